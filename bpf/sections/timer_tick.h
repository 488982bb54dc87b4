/* What one tick of a CPU's timer found. */
#pragma once

#include "bpf/sections/irq_enable.h"
#include "bpf/sections/section_records.h"

/* A timer interrupt can take this long with nothing in its way, above all in a guest. */
#define PUNCTUAL_NS 100000

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct hrtimer {
    __s64 _softexpires; /* NOLINT: the kernel's name */
    void *function;
};

struct hw_perf_event {
    struct hrtimer hrtimer;
};

struct perf_event {
    struct hw_perf_event hw;
};

/* What a perf_event program's context really points to. */
struct bpf_perf_event_data_kern {
    void *regs;
    struct perf_event *event;
};

#pragma clang attribute pop

/* Takes the address of a struct pt_regs. */
static __always_inline __u64 interrupted_address(__u64 registers)
{
    return ON_X86 ? BPF_CORE_READ((struct pt_regs___x86 *)registers, ip)
                  : BPF_CORE_READ((struct pt_regs___arm64 *)registers, pc);
}

__noinline int role_of(__u64 address)
{
    for (__u32 i = 0; i < MAX_CODE_RANGES && i < section_control.code_count; i++)
        if (address >= section_control.code[i].start && address < section_control.code[i].end)
            return (int)section_control.code[i].role;
    return CODE_OTHER;
}

__noinline int follows_irq_enable(__u64 address)
{
    union code_before code;

    bpf_probe_read_kernel(&code, sizeof(code), (const void *)(address - sizeof(code)));
    return ON_X86 ? x86_follows_irq_enable(&code) : arm64_follows_irq_enable(&code);
}

/* What the timer's own code adds to the count depends on the kernel's build, so it is learned: it
 * is the least that has been seen. Until then, sections are missed rather than made up. */
static __always_inline bool is_preempt_off(struct section_cpu *state, __u32 count, bool idle)
{
    __u32 own = idle && count ? count - 1 : count;

    if (!state->has_tick_count || own < state->tick_count)
        state->tick_count = own;
    state->has_tick_count = true;
    return own > state->tick_count;
}

/* The time that the tick was due comes from the timer itself. The gap since the last tick would not
 * do, since the kernel skips ticks: while another BPF program runs, and on a CPU long idle. */
static __always_inline void read_tick(struct tick *tick, void *context, struct cpu_state *cpu,
                                      struct section_cpu *state)
{
    struct bpf_perf_event_data_kern *data = context;
    struct task_struct *task = bpf_get_current_task_btf();
    void *registers = BPF_CORE_READ(data, regs);
    __u32 count = preempt_count(cpu, task) & PREEMPT_TASK_MASK;
    __u64 steal_ns = read_steal_ns(state);

    tick->now_ns = bpf_ktime_get_ns();
    tick->due_ns = BPF_CORE_READ(data, event, hw.hrtimer._softexpires);
    tick->late_ns = tick->due_ns && tick->now_ns > tick->due_ns ? tick->now_ns - tick->due_ns : 0;
    tick->stolen_ns = steal_ns - state->tick_steal_ns;
    state->tick_steal_ns = steal_ns;
    tick->address = interrupted_address((__u64)registers);
    tick->context = count & PREEMPT_SERVING_SOFTIRQ ? CONTEXT_SOFTIRQ : CONTEXT_TASK;
    tick->preempt_off = is_preempt_off(state, count, is_idle(task));
    tick->in_kernel = (__s64)tick->address < 0 && !runs_guest(task) &&
                      (!is_idle(task) || tick->context == CONTEXT_SOFTIRQ);
    if (!tick->in_kernel)
        return;
    tick->role = role_of(tick->address);
    /* Softirqs start by turning interrupts on after whichever handler ran before. */
    tick->held_up = tick->late_ns > PUNCTUAL_NS && tick->role != CODE_SOFTIRQ_LOOP &&
                    without_steal(tick->late_ns, tick->stolen_ns) &&
                    follows_irq_enable(tick->address);
}
