/* Tasks that each repeat a step as fast as they can, timing every call. */
#pragma once

#include "workload.h"

struct loop {
    void (*step)(struct loop *loop);
    void *argument;
    const char *name; /* the default of --comm */
    int count;        /* how many such tasks; 0 means 1 */
    bool process;     /* rather than a thread */

    /* Each task has its own copy of the struct, with these filled in. */
    int index;
    uint64_t calls, slowest_ns, last_ns;
} __attribute__((aligned(64)));

/* Counts a call, as having lasted since the previous one ended. Gives the call's result. */
#define TIMED(loop, call) loop_count(loop, CHECK(call))
long loop_count(struct loop *loop, long result);
/* Sleeps. That counts as a call, since it takes locks too. */
void loop_pause(struct loop *loop, uint64_t ns);

/*
 * Runs the tasks, spread over the CPUs, and prints their pids and tids, the number of calls and the
 * slowest one. Reads these options:
 *
 * --seconds=1 --comm= --cgroup=DIRECTORY
 * --hold      print a line once running, then go on until standard input closes
 */
void run_loops(const struct loop *loops, size_t count);
