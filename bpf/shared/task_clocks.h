/* Reads the scheduler's running totals for a task. */
#pragma once

#include "bpf/shared/maps.h"

#define MOST_LIMITS 4 /* levels of cgroups */

/* How long a task has been runnable without a CPU, or 0 if the kernel does not count that. */
static __always_inline __u64 queued_ns_of(__u64 task)
{
    if (!bpf_core_field_exists(((struct task_struct *)0)->sched_info.run_delay))
        return 0;
    return PEEK(struct task_struct, task, sched_info.run_delay);
}

/* Returns in ns how long the CPU limits of a task's cgroup and its ancestors have held it back. */
__noinline __u64 limited_ns_of(__u64 queue)
{
    if (!bpf_core_field_exists(((struct cfs_rq *)0)->throttle_count))
        return 0;

    struct task_group *group = BPF_CORE_READ((struct cfs_rq *)queue, tg);
    __u64 ns = 0;

    for (int level = 0; level < MOST_LIMITS; level++) {
        struct task_group *parent = BPF_CORE_READ(group, parent);

        if (!parent)
            break;
        ns += BPF_CORE_READ(group, cfs_bandwidth.throttled_time);
        group = parent;
    }
    return ns;
}

__noinline int read_clocks(struct task_clocks *clocks, __u64 address)
{
    struct task_struct *task = (struct task_struct *)address;

    if (!clocks || !settings.owners || !bpf_core_field_exists(task->sched_info.run_delay))
        return 0;
    *clocks = (struct task_clocks){
        .ran_us = PEEK(struct task_struct, address, se.sum_exec_runtime) / 1000,
        .queued_us = queued_ns_of(address) / 1000,
        .sleeps = PEEK(struct task_struct, address, nvcsw),
        .valid = true};
    /* From Linux 6.18 a limit stops a task only on its way back to user space. */
    if (bpf_core_field_exists(((struct cfs_rq *)0)->throttle_count) &&
        !bpf_core_field_exists(task->throttle_node)) {
        struct cfs_rq *queue = BPF_CORE_READ(task, se.cfs_rq);

        clocks->limited = BPF_CORE_READ(queue, throttle_count) > 0;
        clocks->limited_us = limited_ns_of((__u64)queue) / 1000;
    }
    return 0;
}
