#include "exporter/cli/commands.h"
#include "exporter/sources/collector.h"
#include "exporter/tracing/sizes.h"

#include <sys/utsname.h>

#define LARGE_NODE_CPUS 256
#define MIB (double)(1 << 20)

int check(const struct config *config, const struct filter *filter)
{
    struct collector *collector;
    int error = collector_new(&collector, config, filter);

    if (error)
        return error;

    const struct status *status = collector_status(collector);
    struct table_sizes large = sizes_for(&config->bpf, LARGE_NODE_CPUS);
    struct utsname names = {0};

    uname(&names);
    printf("kernel: %s, %u CPUs\n", names.release, status->cpus);
    printf("spinlocks: %s (%s)\n", coverage_texts[status->spinlocks].name,
           coverage_texts[status->spinlocks].summary);
    printf("maps: %.1f MiB here, %.1f MiB at %d CPUs\n\n", (double)status->map_bytes / MIB,
           (double)sizes_bytes(&large) / MIB, LARGE_NODE_CPUS);
    for (unsigned feature = 0; feature < FEATURES; feature++) {
        const char *note = status->features[feature].note;

        printf("%-3s  %-24s  %s\n", status->features[feature].enabled ? "yes" : "no",
               feature_texts[feature].name, feature_texts[feature].summary);
        if (note)
            printf("%31s%s\n", "", note);
    }
    collector_free(collector);
    return 0;
}
