/* The exact series: the node's totals, and those of each lock. Harvest thread only. */
#pragma once

#include "exporter/aggregation/harvest.h"
#include "exporter/aggregation/window.h"

struct tally {
    uint64_t born, count, wait_ns;
};

/* Labels: lock, type. */
struct lock_member {
    struct member member;
    struct lazy_histogram waits[LOCK_MODES];
    struct window longest;
    uint64_t aborted, waiters, oldest_ns;

    /* What its owners' and callers' own series leave over, which comes and goes with the lock. */
    struct lazy_histogram unknown_owners, other_owners;
    struct tally other_callers, unknown_causes;
};

struct lock_series {
    struct table locks;
    struct {
        uint64_t count, wait_ns, longer_than[LONG_WAIT_LEVELS];
    } types[LOCK_TYPES];
};

/* The lock's member, or else that of `other`. */
struct lock_member *lock_series_member(struct lock_series *series, const struct resource *lock);
