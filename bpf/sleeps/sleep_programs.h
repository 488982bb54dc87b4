/* The programs for blocked waits. Their wake-ups are in bpf/shared/scheduler.h. */
#pragma once

#include "bpf/sleeps/blocked.h"

/* Its arguments are whether the first task was preempted, that task, and the next. */
SCHEDULER_PROGRAM(klock_switch, "tp_btf/sched_switch", TIMED_SWITCH, 1)
{
    if (!(__u8)arguments[0] && task->__state)
        task_sleeps(task);
    task_resumes((struct task_struct *)arguments[2]);
}

/* A lower bound: the run queue's clock of task time never runs ahead of the real one. */
static __always_inline __u64 asleep_for_ns(__u64 address)
{
    struct task_struct *task = (struct task_struct *)address;

    if (!bpf_core_field_exists(task->se.cfs_rq))
        return 0;

    __s64 ns = BPF_CORE_READ(task, se.cfs_rq, rq, clock_task) - BPF_CORE_READ(task, se.exec_start);

    return ns > 0 && BPF_CORE_READ(task, se.exec_start) ? ns : 0;
}

__noinline int adopt_sleep(__u64 task)
{
    __u64 now_ns = bpf_ktime_get_ns(), age_ns = asleep_for_ns(task);

    if (!is_on_cpu(task) && is_involuntary(task, PEEK(struct task_struct, task, __state)))
        open_sleep(task, settings.cgroups ? enter_cgroup_of(task) : CGROUP_UNKNOWN,
                   age_ns < now_ns ? now_ns - age_ns : now_ns, SLOT_ADOPTED);
    return 0;
}

/* Gives a slot to the next task, if it was asleep before the programs attached. Returns whether
 * there are more. An iterator would see only the tasks of our own PID namespace. */
SEC("syscall")
int klock_adopt(struct adopt_request *place)
{
    struct task_struct *current = (struct task_struct *)bpf_get_current_task();
    __u64 own = (__u64)BPF_CORE_READ(current, group_leader), thread = place->thread;
    struct task_struct *process = (struct task_struct *)(place->process ?: own);
    struct signal_struct *signals = (struct signal_struct *)place->signals;

    if (thread && thread != (__u64)&signals->thread_head) {
        adopt_sleep(thread - bpf_core_field_offset(current->thread_node));
        place->thread = read_word(thread);
        return true;
    }

    __u64 next = (__u64)BPF_CORE_READ(process, tasks.next);

    process = (struct task_struct *)(next - bpf_core_field_offset(current->tasks));
    signals = BPF_CORE_READ(process, signal);
    place->process = (__u64)process;
    place->signals = (__u64)signals;
    place->thread = (__u64)BPF_CORE_READ(signals, thread_head.next);
    return next && (__u64)process != own;
}
