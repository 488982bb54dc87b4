/* What is done with each tick. */
#pragma once

#include "bpf/sections/preempt_runs.h"

/* The section began before the tick was due, so it is up to a period longer than this says. */
static __always_inline void note_lateness(void *context, struct section_cpu *state,
                                          const struct tick *tick)
{
    struct subject subject =
        subject_here(RECORD_SECTION, without_steal(tick->late_ns, tick->stolen_ns), tick->context);

    subject.irqs_off = true;
    subject.preempt_off = tick->preempt_off;
    if (!is_wanted(KIND_SECTION, LOCK_WRITE, tick->context))
        return;
    note_length(state, SECTION_IRQ, subject.length_ns, tick->now_ns);
    if (deserves_sample(&subject, SECTION_IRQ, tick->now_ns))
        report_current(context, &subject, tick->context, tick->now_ns);
}

/* After a pause the CPUs come back unevenly. The short silences of that time must not displace the
 * long one before a CPU has shown what it was. */
static __always_inline bool awaits_witness(__u64 from_ns, __u64 to_ns)
{
    const struct section_control *shared = &section_control;

    return shared->reported_to_ns != shared->silence_to_ns &&
           to_ns < shared->silence_to_ns + WITNESS_NS &&
           to_ns - from_ns < shared->silence_to_ns - shared->silence_from_ns;
}

/* No CPU ticks while a guest is paused, nor while all have interrupts off, as in stop_machine. It
 * was a pause if one of the CPUs that were kept waiting had no such reason. */
static __always_inline void detect_pause(const struct section_cpu *state, const struct tick *tick)
{
    struct section_control *shared = &section_control;
    __u64 period_ns = section_settings.period_ns, last_ns = ONCE(shared->tick_ns), position;

    if (tick->now_ns > last_ns + period_ns / 2) {
        if (last_ns && tick->now_ns > last_ns + 2 * period_ns &&
            !awaits_witness(last_ns, tick->now_ns)) {
            shared->silence_from_ns = last_ns;
            shared->silence_to_ns = tick->now_ns;
        }
        /* Another CPU that misses the silence for want of order finds it at its next tick. */
        ONCE(shared->tick_ns) = tick->now_ns;
    }

    __u64 from_ns = ONCE(shared->silence_from_ns), to_ns = ONCE(shared->silence_to_ns);

    /* A pause that falls into the timer's own handler leaves no tick late, only a gap. */
    bool was_ticking = tick->due_ns <= from_ns + 2 * period_ns ||
                       (state->tick_ns + 2 * period_ns >= from_ns &&
                        state->tick_ns <= from_ns + period_ns && tick->now_ns >= to_ns);

    if (tick->held_up || !was_ticking || to_ns <= from_ns || shared->reported_to_ns == to_ns)
        return;
    shared->reported_to_ns = to_ns;

    struct subject pause = subject_here(RECORD_PAUSE, to_ns - from_ns, CONTEXT_TASK);
    struct record *record = record_start(&pause, to_ns, &position);

    if (record)
        record_finish(record, position);
}

/* Whatever spins inside a traced wait is part of that wait. */
static __always_inline bool is_in_traced_wait(const struct cpu_state *cpu, enum context context)
{

    if (context == CONTEXT_SOFTIRQ)
        return cpu->spins[CONTEXT_SOFTIRQ].lock;
    return cpu->spins[CONTEXT_TASK].lock || find_slot(bpf_get_current_task_btf()->pid) >= 0;
}

static __always_inline void note_spin(void *context, const struct cpu_state *cpu,
                                      const struct tick *tick, enum record_type type,
                                      __u64 period_ns)
{
    struct subject subject = subject_here(type, period_ns, tick->context);

    subject.kind = tick->role == CODE_RWSEM_SPIN ? LOCK_RWSEM : LOCK_SPINLOCK;
    if ((tick->role == CODE_RWSEM_SPIN || tick->role == CODE_SPINLOCK_SPIN) &&
        !is_in_traced_wait(cpu, tick->context) &&
        is_wanted(subject.kind, LOCK_WRITE, tick->context) &&
        is_in_budget(&subject, BUDGET_TICK, tick->now_ns))
        report_current(context, &subject, tick->context, tick->now_ns);
}

static __always_inline void on_tick(void *context, struct cpu_state *cpu, struct section_cpu *state)
{
    struct tick *tick = &state->tick;

    *tick = (struct tick){0};
    read_tick(tick, context, cpu, state);
    barrier();
    detect_pause(state, tick);
    barrier();
    if (!tick->held_up && tick->late_ns > section_settings.period_ns)
        state->unblamed_ns += tick->late_ns;
    if (section_settings.by_timer[SECTION_IRQ] && tick->held_up)
        note_lateness(context, state, tick);
    barrier();
    if (section_settings.by_timer[SECTION_PREEMPT])
        follow_run(context, state, tick);
    barrier();
    if (section_settings.spins)
        note_spin(context, cpu, tick, RECORD_SPIN, section_settings.period_ns);
    state->tick_ns = tick->now_ns;
}
