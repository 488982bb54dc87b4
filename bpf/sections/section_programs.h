/* The programs that find critical sections and untraced spinning. */
#pragma once

#include "bpf/sections/preemptirq.h"
#include "bpf/sections/timer_source.h"

/* A program whose body has this CPU's `state` too. */
#define SECTION_PROGRAM(name, place, timed)                                                \
    static __always_inline void name##_with(__u64 *arguments, struct cpu_state *cpu,       \
                                            struct section_cpu *state);                    \
    PROGRAM(name, place, timed)                                                            \
    {                                                                                      \
        struct section_cpu *state = this_section_cpu();                                    \
                                                                                           \
        if (state)                                                                         \
            name##_with(arguments, cpu, state);                                            \
    }                                                                                      \
    static __always_inline void name##_with(__u64 *arguments __attribute__((unused)),      \
                                            struct cpu_state *cpu __attribute__((unused)), \
                                            struct section_cpu *state)

SECTION_PROGRAM(klock_tick, "perf_event", TIMED_TICK)
{
    on_tick(arguments, cpu, state);
}

/* A CPU's timer does not outlast its going offline. The first argument is that CPU. */
SEC("tp_btf/cpuhp_exit")
int klock_hotplug(const __u64 *arguments)
{
    struct section_cpu *state = at(&section_cpus, arguments[0]);

    if (state)
        state->replugged = true;
    return 0;
}

SECTION_PROGRAM(klock_irq_off, "tp_btf/irq_disable", TIMED_IRQ_OFF)
{
    excuse_preemption(state);
    open_section(state, SECTION_IRQ, arguments[0], arguments[1]);
}

SECTION_PROGRAM(klock_irq_on, "tp_btf/irq_enable", TIMED_IRQ_ON)
{
    excuse_preemption(state);
    close_section(arguments, cpu, state, SECTION_IRQ);
}

/* Many ways of idling leave interrupts off, or turn them on without a trace. */
SECTION_PROGRAM(klock_idle, "tp_btf/cpu_idle", TIMED_IRQ_OFF)
{
    state->open[SECTION_IRQ].begin_ns = 0;
}

SECTION_PROGRAM(klock_pre_off, "tp_btf/preempt_disable", TIMED_PREEMPT_OFF)
{
    open_section(state, SECTION_PREEMPT, arguments[0], arguments[1]);
}

SECTION_PROGRAM(klock_pre_on, "tp_btf/preempt_enable", TIMED_PREEMPT_ON)
{
    close_section(arguments, cpu, state, SECTION_PREEMPT);
}

/* The idle task never turns preemption on, so the softirqs that interrupt it need these two. */
SECTION_PROGRAM(klock_soft_in, "tp_btf/softirq_entry", TIMED_PREEMPT_OFF)
{
    if (is_idle(bpf_get_current_task_btf())) {
        state->in_idle_softirq = true;
        open_section(state, SECTION_PREEMPT, 0, 0);
    }
}

SECTION_PROGRAM(klock_soft_out, "tp_btf/softirq_exit", TIMED_PREEMPT_ON)
{
    if (state->in_idle_softirq) {
        close_section(arguments, cpu, state, SECTION_PREEMPT);
        state->in_idle_softirq = false;
    }
}
