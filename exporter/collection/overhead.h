/* Decides how much detail the node can afford. Pure; one thread.
 *
 * Counting is never shed, and in a storm it alone can pass the limit. That is level 1. Each further
 * level halves the budgets of stack walks, until they fit into what counting leaves of the limit,
 * or into a quarter of it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Totals since the start. */
struct spent {
    uint64_t bpf_ns, process_ns, walks;
};

/* Set `limit` and zero the rest to start. */
struct overhead {
    double limit; /* as a share of all CPUs */
    unsigned level;
    uint64_t time_ns; /* of the last update */
    struct spent spent;
};

void overhead_update(struct overhead *overhead, uint64_t now_ns, unsigned cpus, struct spent spent);
unsigned overhead_halvings(const struct overhead *overhead);
