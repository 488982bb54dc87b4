/* The timer source for preemption: a run of ticks that all find it off.
 *
 * Nothing shows that it stayed off between two ticks, and a storm of short sections looks the same
 * to each. So a run must lie within one visit to the kernel, and must be longer the more often that
 * visit has been seen to turn preemption back on. */
#pragma once

#include "bpf/sections/timer_tick.h"

#define FEWEST_TICKS 4
#define MAX_DOUBLINGS 5
#define VISIT_WORDS 21 /* all of x86's saved registers */
#define SOFTIRQ_WORDS 5

struct kernel_stat {
    unsigned int softirqs[SOFTIRQ_WORDS * 2];
} __attribute__((preserve_access_index));

static __always_inline __u64 hash_words(__u64 hash, const __u64 *words, __u32 count)
{
    for (__u32 i = 0; i < count; i++)
        hash = scramble(hash ^ words[i]);
    return hash;
}

/* Changes with each context switch, page fault, softirq handler and system call. The kernel draws a
 * new stack offset for each of the last; where it does not, only the user's registers differ. */
__noinline __u64 identify_visit(const struct section_cpu *state, __u32 context)
{
    struct task_struct *task = bpf_get_current_task_btf();
    __u64 words[VISIT_WORDS];

    if (!state)
        return 0;
    words[0] = bpf_get_current_task() + context;
    words[1] = switches_of(task);
    words[2] = task->min_flt;
    words[3] = bpf_core_field_exists(task->kstack_offset) ? task->kstack_offset
               : state->syscall_token_at ? (__u32)read_word(state->syscall_token_at)
                                         : 0;

    __u64 hash = hash_words(0, words, 4);
    struct kernel_stat *stat = (struct kernel_stat *)state->kernel_stat_at;

    if (context == CONTEXT_SOFTIRQ && stat) {
        bpf_core_read(words, SOFTIRQ_WORDS * sizeof(words[0]), &stat->softirqs);
        hash = hash_words(hash, words, SOFTIRQ_WORDS);
    }
    bpf_probe_read_kernel(words, sizeof(words), (const void *)bpf_task_pt_regs(task));
    return hash_words(hash, words, VISIT_WORDS);
}

/* Lowers `shared` to the number of outer frames that the stack in `scratch` has too. */
__noinline int compare_stacks(struct preempt_run *run, __u64 depth)
{
    for (__u64 same = 0; run && same < STACK_DEPTH && same < run->shared; same++) {
        __u64 first = run->depth - 1 - same, second = depth - 1 - same;

        barrier_var(first);
        barrier_var(second);
        if (first >= STACK_DEPTH || second >= STACK_DEPTH ||
            run->frames[first] != run->scratch[second]) {
            run->shared = same;
            break;
        }
    }
    return 0;
}

/* Walks at the second to fourth ticks, and then ever more rarely. */
static __always_inline void walk_run(void *context, struct preempt_run *run, __u64 now_ns)
{
    __u32 ticks = run->ticks;

    if (ticks < 2 || (ticks > FEWEST_TICKS && ticks & (ticks - 1)) ||
        !budget_take(NODE_BUDGET(BUDGET_TICK), now_ns))
        return;

    long bytes = bpf_get_stack(context, run->scratch, sizeof(run->scratch), 0);

    if (bytes <= 0)
        return;
    if (run->depth) {
        compare_stacks(run, (__u64)bytes / sizeof(__u64));
    } else {
        bpf_probe_read_kernel(run->frames, sizeof(run->frames), run->scratch);
        run->depth = run->shared = (__u64)bytes / sizeof(__u64);
    }
}

/* The section belongs to the innermost function that every stack had. That is one frame further in
 * than their addresses agree, since it may have been at another place in its code each time. */
static __always_inline void copy_common_stack(struct record *record, const struct preempt_run *run)
{
    __u64 depth = run->shared < run->depth ? run->shared + 1 : run->depth;
    __u64 first = run->depth - depth;

    barrier_var(depth);
    barrier_var(first);
    if (!run->shared || depth > STACK_DEPTH || first >= STACK_DEPTH) {
        count_loss(LOSS_STACK_FAILED);
        return;
    }
    bpf_probe_read_kernel(record->frames, depth * sizeof(__u64), &run->frames[first]);
    record->depth = depth;
}

__noinline int end_run(struct section_cpu *state)
{
    if (!state)
        return 0;

    struct preempt_run *run = &state->run;
    struct subject subject = subject_here(RECORD_SECTION, run->length_ns, run->context);
    __u32 doublings = run->breaks < MAX_DOUBLINGS ? run->breaks : MAX_DOUBLINGS;
    __u64 end_ns = state->tick_ns, position;

    if (run->ticks < (__u32)FEWEST_TICKS << doublings || !run->wanted)
        return 0;
    subject.preempt_off = true;
    note_length(state, SECTION_PREEMPT, subject.length_ns, end_ns);
    if (!deserves_sample(&subject, SECTION_PREEMPT, end_ns))
        return 0;

    struct record *record = record_start(&subject, end_ns, &position);

    if (record) {
        record->task = run->task;
        copy_common_stack(record, run);
        record_finish(record, position);
    }
    return 0;
}

static __always_inline void describe_run(struct preempt_run *run, enum context context)
{
    run->context = context;
    run->wanted = is_wanted(KIND_SECTION, LOCK_WRITE, context);
    describe_running(&run->task, context != CONTEXT_TASK);
}

/* What has surely been spent in the section since the last tick. Less than a period of
 * delay is jitter, which the next gap gives back. */
static __always_inline __u64 progress_ns(const struct section_cpu *state, const struct tick *tick)
{
    __u64 gap_ns = tick->now_ns - state->tick_ns, lost_ns = tick->stolen_ns;

    if (!tick->held_up && gap_ns > 2 * section_settings.period_ns + lost_ns)
        return section_settings.period_ns;
    return gap_ns > lost_ns ? gap_ns - lost_ns : 0;
}

static __always_inline void follow_run(void *context, struct section_cpu *state,
                                       const struct tick *tick)
{
    struct preempt_run *run = &state->run;
    bool off = tick->in_kernel && tick->preempt_off;
    __u64 visit = tick->in_kernel ? identify_visit(state, tick->context) : 0;
    bool same_visit = visit && visit == run->visit;

    if (run->ticks && !(off && same_visit)) {
        end_run(state);
        run->ticks = 0;
        run->breaks++;
    }
    if (!same_visit)
        run->breaks = 0;
    run->visit = visit;
    if (!off)
        return;
    if (!run->ticks++) {
        run->length_ns = run->depth = run->shared = 0;
        return;
    }
    if (run->ticks == 2)
        describe_run(run, tick->context);
    run->length_ns += progress_ns(state, tick);
    if (run->wanted)
        walk_run(context, run, tick->now_ns);
}
