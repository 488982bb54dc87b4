/* The series that say which workload suffered and which caused it, and the totals of subtrees.
 * */
#include "base/clock.h"
#include "exporter/aggregation/harvest.h"
#include "exporter/workloads/cgroup_path.h"

#include <string.h>

struct cgroup_series {
    struct table suffered, blamed, subtrees;
    struct map gains; /* those not yet counted */
};

/* What a pod with no name yet has gained is held back this long, so that it gets one series. */
#define HOLD_BACK_NS (2500 * NS_PER_MS)
#define MOST_HELD_BACK 1024

struct cgroup_member {
    struct member member;
    uint64_t count, wait_ns;
};

enum gain_kind {
    GAIN_SUFFERED,
    GAIN_BLAMED_BY_SELF,
    GAIN_BLAMED_BY_OTHER
};

/* What one series is about to gain. Adding up first lets a table judge a whole harvest's worth. */
struct gain {
    enum gain_kind kind;
    const char *lock;
    const struct workload *workload;
    uint64_t count, wait_ns, since_ns;
};

static struct cgroup_member *overflow(struct cgroup_series *series, enum gain_kind kind)
{
    bool self = kind == GAIN_BLAMED_BY_SELF;
    const char *labels[] = {"other", "", "", "", self ? "self" : "other", self ? "" : "other"};

    return table_pin(kind == GAIN_SUFFERED ? &series->suffered : &series->blamed, labels);
}

static void init(void *state, const struct config *config)
{
    struct cgroup_series *series = state;

    unsigned cap = config->series.max_cgroups;

    table_init_capped(&series->suffered, config, cap, 4, sizeof(struct cgroup_member));
    table_init_capped(&series->blamed, config, cap, 6, sizeof(struct cgroup_member));
    table_init_capped(&series->subtrees, config, cap, 1, sizeof(struct cgroup_member));
    for (enum gain_kind kind = GAIN_SUFFERED; kind <= GAIN_BLAMED_BY_OTHER; kind++)
        overflow(series, kind);
    table_pin(&series->subtrees, LABELS("/"));
}

static void release(void *state)
{
    struct cgroup_series *series = state;

    map_for_each(struct gain, gain, &series->gains)
        ref_put(gain->workload);
    map_free(&series->gains);
    table_free(&series->suffered);
    table_free(&series->blamed);
    table_free(&series->subtrees);
}

static void add_gain(struct cgroup_series *series, const struct gain *more)
{
    const char *cgroup = more->workload->cgroup;
    uint64_t key[] = {hash_bytes(HASH_SEED, cgroup, strlen(cgroup)), more->kind,
                      (uintptr_t)more->lock};
    bool added;
    struct gain *gain = map_put(&series->gains, key, sizeof(key), sizeof(*gain), &added);

    if (added) {
        *gain = *more;
        ref_get(gain->workload);
        return;
    }
    gain->count += more->count;
    gain->wait_ns += more->wait_ns;
    if (gain->workload->provisional || (*more->workload->pod && !*gain->workload->pod)) {
        ref_put(gain->workload);
        gain->workload = ref_get(more->workload);
    }
}

static bool is_unknown(const struct workload *workload)
{
    return workload == workload_unknown();
}

/* With either side unknown, so is whether the victim was another, and no one is blamed. */
static void add_blame(struct cgroup_series *series, const struct wait *wait, uint64_t now_ns)
{
    for (unsigned i = 0; i < wait->share_count && !is_unknown(wait->waiter.workload); i++) {
        const struct workload *owner = wait->shares[i].owner.workload;
        bool self = owner->tenant == wait->waiter.workload->tenant;

        if (!is_unknown(owner))
            add_gain(series, &(struct gain){self ? GAIN_BLAMED_BY_SELF : GAIN_BLAMED_BY_OTHER,
                                            self ? NULL : wait->resource.name, owner, 0,
                                            share_total_ns(wait, &wait->shares[i]), now_ns});
    }
}

static void count_gain(struct cgroup_series *series, const struct gain *gain)
{
    const struct workload *workload = gain->workload;
    const char *labels[] = {workload->cgroup,
                            workload->namespace,
                            workload->pod,
                            workload->container,
                            gain->kind == GAIN_BLAMED_BY_SELF ? "self" : "other",
                            gain->lock ? gain->lock : ""};
    struct cgroup_member *member = table_offer(
        gain->kind == GAIN_SUFFERED ? &series->suffered : &series->blamed, labels, gain->wait_ns);

    if (!member)
        member = overflow(series, gain->kind);
    member->count += gain->count;
    member->wait_ns += gain->wait_ns;
}

struct subtree_gain {
    uint64_t wait_ns;
    bool is_parent;
};

static void add_to_subtree(struct map *gains, const char *path, size_t length, bool is_parent,
                           uint64_t wait_ns)
{
    struct subtree_gain *gain = map_put(gains, path, length, sizeof(*gain), NULL);

    gain->wait_ns += wait_ns;
    gain->is_parent |= is_parent;
}

/* A cgroup is known to be a parent once a wait comes from below it. A pod whose containers count
 * together needs no such total, since its own series is just that. */
static void count_subtrees(struct table *subtrees, const struct batch *batch)
{
    struct map gains = {0};

    vec_for_each(counts, &batch->cgroups) {
        const char *cgroup = counts->workload->cgroup;
        bool folded = strcmp(cgroup, counts->workload->path) != 0;
        struct pod_path pod;

        if (*cgroup != '/')
            continue;
        for (const char *slash = cgroup; slash && slash[1]; slash = strchr(slash + 1, '/'))
            add_to_subtree(&gains, cgroup, MAX((size_t)(slash - cgroup), 1), true, counts->wait_ns);
        add_to_subtree(&gains, cgroup, strlen(cgroup),
                       folded && !cgroup_path_find_pod(cgroup, 0, &pod), counts->wait_ns);
    }
    map_for_each(struct subtree_gain, gain, &gains) {
        const char *labels[] = {map_key(gain)};
        struct cgroup_member *member = gain->is_parent || table_find(subtrees, labels)
                                           ? table_offer(subtrees, labels, gain->wait_ns)
                                           : NULL;

        if (member)
            member->wait_ns += gain->wait_ns;
    }
    map_free(&gains);
}

static void count_workloads(struct cgroup_series *series, const struct batch *batch)
{
    size_t held_back = 0;

    vec_for_each(counts, &batch->cgroups)
        add_gain(series, &(struct gain){GAIN_SUFFERED, NULL, counts->workload, counts->count,
                                        counts->wait_ns, batch->end_ns});
    vec_for_each(wait, &batch->waits)
        add_blame(series, wait, batch->end_ns);
    map_for_each(struct gain, gain, &series->gains) {
        if (gain->workload->provisional && batch->end_ns < gain->since_ns + HOLD_BACK_NS &&
            held_back++ < MOST_HELD_BACK)
            continue;
        count_gain(series, gain);
        ref_put(gain->workload);
        map_remove(&series->gains, gain);
    }
}

static void expose_seconds(const struct table *table, const struct harvest *harvest,
                           enum family_id family)
{
    map_for_each(struct cgroup_member, member, &table->members)
        expose_like(harvest->out, family, &member->member.series, ns_to_seconds(member->wait_ns));
    table_expose_usage(table, harvest, family);
}

static void add_harvest(void *state, const struct harvest *harvest)
{
    struct cgroup_series *series = state;
    const struct batch *batch = harvest->batch;

    if (!harvest->status->features[FEATURE_CGROUPS].enabled)
        return;
    table_start(&series->suffered, harvest);
    table_start(&series->blamed, harvest);
    table_start(&series->subtrees, harvest);
    count_workloads(series, batch);
    count_subtrees(&series->subtrees, batch);
    map_for_each(struct cgroup_member, member, &series->suffered.members)
        expose_like(harvest->out, CGROUP_CONTENTIONS, &member->member.series,
                    (double)member->count);
    expose_seconds(&series->suffered, harvest, CGROUP_WAIT_SECONDS);
    expose_seconds(&series->blamed, harvest, CGROUP_BLAMED_SECONDS);
    expose_seconds(&series->subtrees, harvest, CGROUP_SUBTREE_SECONDS);
}

const struct series_group cgroup_series = {sizeof(struct cgroup_series), init, add_harvest,
                                           release};
