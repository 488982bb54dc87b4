/* What the kernel's own tick shows, at no cost in interrupts and with no further capability. */
#pragma once

#include "bpf/locks/running.h"
#include "bpf/sections/timer_source.h"

PROGRAM(klock_hrtimer, "tp_btf/hrtimer_expire_entry", TIMED_KERNEL_TICK)
{
    struct task_struct *task = bpf_get_current_task_btf();

    if (is_idle(task) ||
        (__u64)((struct hrtimer *)arguments[0])->function != section_control.tick_function)
        return;

    struct tick tick = {.address = interrupted_address(read_word(cpu->irq_regs_at))};

    if ((__s64)tick.address >= 0)
        return;
    tick.now_ns = bpf_ktime_get_ns();
    tick.context =
        preempt_count(cpu, task) & PREEMPT_SERVING_SOFTIRQ ? CONTEXT_SOFTIRQ : CONTEXT_TASK;
    if (settings.owners)
        sample_mutex_owner(arguments, cpu, tick.now_ns);
    if (section_control.tick_spin_ns) {
        tick.role = role_of(tick.address);
        note_spin(arguments, cpu, &tick, RECORD_TICK_SPIN, section_control.tick_spin_ns);
    }
}
