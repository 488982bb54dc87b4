/* The exact source: sections between the preemptirq tracepoints. */
#pragma once

#include "bpf/sections/section_records.h"

/* Any steal longer than this makes the next section read the total again. */
#define STEAL_FRESH_NS 50000

/* It overwrites a section whose end was missed, so that one is never paired with a later end. */
static __always_inline void open_section(struct section_cpu *state, enum section_kind kind,
                                         __u64 address, __u64 caller)
{
    __u64 now_ns = bpf_ktime_get_ns();

    if (now_ns - state->steal_read_ns > STEAL_FRESH_NS) {
        state->steal_ns = read_steal_ns(state);
        state->steal_read_ns = now_ns;
    }
    state->open[kind] = (struct open_section){now_ns, state->steal_ns, {address, caller}};
}

static __always_inline void close_section(void *context, struct cpu_state *cpu,
                                          struct section_cpu *state, enum section_kind kind)
{
    struct open_section *open = &state->open[kind];
    __u64 begin_ns = open->begin_ns, now_ns = bpf_ktime_get_ns(), length_ns = now_ns - begin_ns;

    open->begin_ns = 0;
    if (!begin_ns || now_ns < begin_ns ||
        (length_ns <= state->longest[kind].length_ns && length_ns <= section_control.bar_ns[kind]))
        return;

    struct task_struct *task = bpf_get_current_task_btf();
    struct subject subject = subject_here(
        RECORD_SECTION, without_steal(length_ns, read_steal_ns(state) - open->steal_ns),
        current_context(cpu, task));

    subject.began_at[0] = open->began_at[0];
    subject.began_at[1] = open->began_at[1];
    subject.irqs_off = kind == SECTION_IRQ || state->open[SECTION_IRQ].begin_ns;
    /* The tracepoint itself accounts for one. */
    subject.preempt_off = kind == SECTION_PREEMPT || state->open[SECTION_PREEMPT].begin_ns ||
                          (preempt_count(cpu, task) & PREEMPT_TASK_MASK) > 1;
    if (!is_wanted(KIND_SECTION, LOCK_WRITE, subject.context))
        return;
    /* Only its stack tells an interrupt of the idle task from idling, so user space decides. */
    if (!is_idle(task) || subject.context != CONTEXT_TASK)
        note_length(state, kind, subject.length_ns, now_ns);
    if (deserves_sample(&subject, kind, now_ns))
        report_current(context, &subject, subject.context, now_ns);
}

/* The idle task and a guest run with preemption off, yet give way at once. Neither can start or
 * stop without switching interrupts, which is when this is called. */
static __always_inline void excuse_preemption(struct section_cpu *state)
{
    struct task_struct *task = bpf_get_current_task_btf();

    if ((is_idle(task) && !state->in_idle_softirq) || runs_guest(task))
        state->open[SECTION_PREEMPT].begin_ns = 0;
}
