#include "exporter/query/query.h"

#include <string.h>

static const struct {
    const char *name;
    unsigned keys;
} groupings[] = {
    {"lock", BY_LOCK},
    {"instance", BY_LOCK | BY_INSTANCE},
    {"caller", BY_LOCK | BY_FUNCTION},
    {"stack", BY_LOCK | BY_STACK},
    {"thread", BY_THREAD},
    {"cgroup", BY_CGROUP},
    {"owner", OF_OWNER | BY_LOCK | BY_STACK},
    {"owner_thread", OF_OWNER | BY_THREAD},
    {"owner_cgroup", OF_OWNER | BY_CGROUP},
    {"reason", BY_REASON},
    {"cause", BY_CAUSE},
    {"culprit_thread", OF_CULPRIT | BY_THREAD},
    {"culprit_cgroup", OF_CULPRIT | BY_CGROUP},
    {"object", BY_OBJECT},
    {"syscall", BY_SYSCALL},
};

/* Each with the names that `perf lock contention` has for it. */
static const char *const sort_names[][3] = {
    [SORT_TOTAL] = {"total", "wait_total"},
    [SORT_COUNT] = {"count", "contended", "acquired"},
    [SORT_MAX] = {"max", "wait_max"},
    [SORT_AVG] = {"avg", "avg_wait"},
    [SORT_P99] = {"p99"},
    [SORT_MIN] = {"min", "wait_min"},
};

const char *query_parse_grouping(const char *name, unsigned *keys)
{
    for (size_t i = 0; i < ARRAY_SIZE(groupings); i++) {
        if (strcmp(name, groupings[i].name) == 0) {
            *keys = groupings[i].keys;
            return NULL;
        }
    }
    return "lock, instance, caller, stack, thread, cgroup, owner, owner_thread, owner_cgroup, "
           "reason, cause, culprit_thread, culprit_cgroup, object or syscall";
}

const char *query_parse_sort(const char *name, enum sort_key *sort)
{
    for (size_t i = 0; i < ARRAY_SIZE(sort_names); i++) {
        for (size_t j = 0; j < ARRAY_SIZE(*sort_names) && sort_names[i][j]; j++) {
            if (strcmp(name, sort_names[i][j]) == 0) {
                *sort = (enum sort_key)i;
                return NULL;
            }
        }
    }
    return "total, count, max, avg, p99 or min";
}
