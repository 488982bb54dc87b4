/* Decides how much detail the node can afford. Pure; one thread.
 *
 * Counting is never shed, and in a storm it alone can pass the limit. That is level 1. Each further
 * level halves the budgets of stack walks, until they fit into what counting leaves of the limit,
 * or into a quarter of it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Set `limit` and zero the rest to start. */
struct overhead {
    double limit; /* as a share of all CPUs */
    unsigned level;
    uint64_t time_ns, run_ns, walks; /* at the last update */
};

/* Takes the totals since the start. */
void overhead_update(struct overhead *overhead, uint64_t now_ns, unsigned cpus, uint64_t run_ns,
                     uint64_t walks);
unsigned overhead_halvings(const struct overhead *overhead);
