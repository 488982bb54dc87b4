/* What both sources of critical sections use: their tables, and the way into the ring. */
#pragma once

#include "bpf/sections/section_abi.h"
#include "bpf/shared/ring.h"
#include "bpf/shared/selection.h"
#include "bpf/shared/slots.h"

TABLE(section_cpus, struct section_cpu, 1);

const volatile struct section_settings section_settings;
struct section_control section_control;

static __always_inline struct section_cpu *this_section_cpu(void)
{
    return at(&section_cpus, bpf_get_smp_processor_id());
}

static __always_inline bool is_idle(const struct task_struct *task)
{
    return !task->pid;
}

static __always_inline bool runs_guest(struct task_struct *task)
{
    return task->flags & TASK_RUNS_GUEST;
}

/* All the time that the hypervisor admits to having taken from this CPU. */
static __always_inline __u64 read_steal_ns(const struct section_cpu *state)
{
    return state->steal_at ? read_word(state->steal_at) : 0;
}

/* Steal is not measured exactly, so where it explains most of a stall the rest is not trusted. */
static __always_inline __u64 without_steal(__u64 stall_ns, __u64 stolen_ns)
{
    return stolen_ns > stall_ns / 2 ? 0 : stall_ns - stolen_ns;
}

static __always_inline struct subject subject_here(enum record_type type, __u64 length_ns,
                                                   enum context context)
{
    struct subject subject;

    __builtin_memset(&subject, 0, sizeof(subject));
    subject.type = type;
    subject.cpu = bpf_get_smp_processor_id();
    subject.length_ns = length_ns;
    subject.context = context;
    return subject;
}

/* Decides whether it is sampled, and gives it its weight. */
static __always_inline bool is_in_budget(struct subject *subject, enum budget_id id, __u64 now_ns)
{
    subject->weight_shift =
        budget_weight_shift(NODE_BUDGET(id), now_ns, log2_floor(subject->length_ns));
    if (!is_drawn(bpf_get_prandom_u32(), subject->weight_shift))
        return false;
    budget_spend(NODE_BUDGET(id), now_ns, 1);
    return true;
}

static __always_inline void note_length(struct section_cpu *state, enum section_kind kind,
                                        __u64 length_ns, __u64 now_ns)
{
    struct longest_section *longest = &state->longest[kind];

    if (length_ns > longest->length_ns) {
        longest->end_ns = now_ns;
        publish(longest->length_ns, length_ns); /* pairs with the loads in take_longest */
    }
}

static __always_inline bool deserves_sample(struct subject *subject, enum section_kind kind,
                                            __u64 now_ns)
{
    subject->kind = kind;
    return subject->length_ns > section_control.bar_ns[kind] &&
           is_in_budget(subject, BUDGET_SECTION, now_ns);
}
