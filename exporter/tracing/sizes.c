#include "exporter/tracing/sizes.h"

#include "bpf/cpu/cpu_abi.h"
#include "bpf/shared/abi.h"
#include "bpf/sleeps/mutex_state.h"

#define FEWEST_CPU_TASKS 4096
#define SMALL_NODE_CPUS 4 /* with so few, fewer threads get to run in a second */
/* The rings of the CPUs share this many events, within bounds. */
#define CPU_EVENTS 32768
#define FEWEST_CPU_EVENTS 512
#define MOST_CPU_EVENTS 2048

static unsigned power_of_two_from(unsigned least)
{
    unsigned power = 1;

    while (power < least)
        power *= 2;
    return power;
}

struct table_sizes sizes_for(const struct map_sizes *wanted, unsigned possible_cpus)
{
    return (struct table_sizes){
        .cpus = possible_cpus,
        .shards = 1 + MIN(2 * possible_cpus, SHARED_SHARDS),
        .buckets = power_of_two_from(howmany(wanted->max_waiters, BUCKET_WAYS)),
        .classes = OVERFLOW_CLASSES + wanted->max_classes,
        .cgroups = RESERVED_CGROUPS + wanted->max_cgroups,
        .ring = power_of_two_from(wanted->ring_size),
        .cpu_tasks = power_of_two_from(
            MAX(wanted->max_waiters / (possible_cpus > SMALL_NODE_CPUS ? 2 : 4), FEWEST_CPU_TASKS)),
        .cpu_events = MIN(MAX(CPU_EVENTS / power_of_two_from(possible_cpus), FEWEST_CPU_EVENTS),
                          MOST_CPU_EVENTS),
    };
}

uint64_t sizes_bytes(const struct table_sizes *sizes)
{
    return sizes->cpus * (sizeof(struct cpu_state) + sizeof(struct cpu_ring) +
                          sizes->cpu_events * sizeof(struct cpu_event)) +
           sizes->cpu_tasks * sizeof(struct cpu_task) +
           sizes->buckets * (sizeof(struct claim_bucket) + BUCKET_WAYS * sizeof(struct slot)) +
           sizes->classes *
               (sizeof(struct lock_class) + sizes->shards * sizeof(struct class_counts)) +
           sizes->cgroups *
               (sizeof(struct cgroup_entry) + sizes->shards * sizeof(struct cgroup_totals)) +
           sizes->ring * sizeof(struct record) +
           (NAME_CACHE_SIZE + UNSAMPLED_PLACES + COMMON_IDS) * sizeof(__u64) +
           TAKINGS * sizeof(struct taking) + MUTEXES * sizeof(struct mutex_state) +
           INSTANCE_COUNT * sizeof(struct instance) + sizeof(struct control) +
           sizeof(struct lock_places);
}
