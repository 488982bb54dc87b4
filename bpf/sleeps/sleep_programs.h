/* The program that opens blocked waits. Their wake-ups are in bpf/shared/scheduler.h. */
#pragma once

#include "bpf/sleeps/blocked.h"

/* Its arguments are whether the first task was preempted, that task, and the next. */
SCHEDULER_PROGRAM(klock_switch, "tp_btf/sched_switch", TIMED_SWITCH, 1)
{
    if (!(__u8)arguments[0] && task->__state)
        task_sleeps(task);
    task_resumes((struct task_struct *)arguments[2]);
}
