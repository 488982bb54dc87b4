/* Finds the slot of a wait. */
#pragma once

#include "bpf/shared/maps.h"

static __always_inline __u32 preempt_count(const struct cpu_state *cpu, struct task_struct *task)
{
    __u32 count = 0;

    if (bpf_core_field_exists(task->thread_info.preempt_count))
        count = task->thread_info.preempt_count;
    else if (cpu->preempt_count_at)
        count = read_int(cpu->preempt_count_at);
    return count;
}

static __always_inline enum context current_context(const struct cpu_state *cpu,
                                                    struct task_struct *task)
{
    __u32 count = preempt_count(cpu, task);

    /* Four bits count hard interrupts, and those above them NMIs; the top bit is something else. */
    __u32 interrupts = (count & 0x7fffffff) >> settings.hardirq_shift;

    if (interrupts)
        return interrupts >> 4 ? CONTEXT_NMI : CONTEXT_HARDIRQ;
    return count & PREEMPT_SERVING_SOFTIRQ ? CONTEXT_SOFTIRQ : CONTEXT_TASK;
}

static __always_inline __u8 daemon_flag(__u32 task_flags)
{
    return (task_flags & (TASK_IS_KERNEL_THREAD | TASK_RUNS_WORK_ITEMS)) == TASK_IS_KERNEL_THREAD
               ? SLOT_DAEMON
               : 0;
}

/* An odd factor spreads neighbouring threads over distant lines, and evenly. */
static __always_inline __u32 bucket_index(__u32 claim)
{
    return claim * 0x9e3779b1 & settings.bucket_mask;
}

/* Replaces the first claim that is `old` by `new`, and returns the index of its slot; or -1. */
__noinline int search_bucket_ways(__u32 index, __u32 old, __u32 new)
{
    struct claim_bucket *bucket = at(&claims, index);

    for (int way = 0; bucket && way < BUCKET_WAYS; way++)
        if (bucket->claims[way] == old &&
            (old == new || __sync_val_compare_and_swap(&bucket->claims[way], old, new) == old))
            return (int)(index * BUCKET_WAYS + way);
    return -1;
}

static __always_inline bool is_empty(const struct claim_bucket *bucket)
{
    return !(bucket->pairs[0] | bucket->pairs[1] | bucket->pairs[2] | bucket->pairs[3]);
}

/* Nearly always false, which is all that most context switches need to know. */
static __always_inline bool may_have_slot(__u32 claim)
{
    struct claim_bucket *bucket = at(&claims, bucket_index(claim));

    return likely(bucket) && !is_empty(bucket);
}

/* What a thread is waiting for: the index of the slot with this claim, or -1. */
static __always_inline int find_slot(__u32 claim)
{
    __u32 index = bucket_index(claim);
    struct claim_bucket *bucket = at(&claims, index);

    /* The usual cases need no call, which is dear on CPUs that guard their returns. */
    if (!bucket || !claim || is_empty(bucket))
        return -1;
    return bucket->claims[0] == claim ? (int)(index * BUCKET_WAYS)
                                      : search_bucket_ways(index, claim, claim);
}

/* Like claim_slot, but fails wherever the thread might have a slot already. */
static __always_inline int claim_empty_bucket(__u32 claim)
{
    __u32 index = bucket_index(claim);
    struct claim_bucket *bucket = at(&claims, index);

    return likely(bucket && is_empty(bucket) &&
                  !__sync_val_compare_and_swap(&bucket->claims[0], 0, claim))
               ? (int)(index * BUCKET_WAYS)
               : -1;
}

/* The index of a newly claimed slot, or -1. As a barrier, it pairs with release_slot. */
static __always_inline int claim_slot(__u32 claim)
{
    int index = claim_empty_bucket(claim);

    return index >= 0 ? index : search_bucket_ways(bucket_index(claim), 0, claim);
}

static __always_inline void release_slot(__u32 index)
{
    struct claim_bucket *bucket = at(&claims, index / BUCKET_WAYS);

    if (bucket) /* pairs with claim_slot, so that the next thread finds the slot cleared */
        publish(bucket->claims[index % BUCKET_WAYS], 0);
}

/* Opens a slot once it is filled in, or clears it before it is filled again. Pairs with the loads
 * on both sides of the copy in copy_slot. */
static __always_inline void set_slot_lock(struct slot *slot, __u64 lock)
{
    publish(slot->lock, lock);
}

/* The index of the slot that a thread has for a certain lock, or -1. */
__noinline int find_lock_wait(__u32 tid, __u64 lock)
{
    for (__u32 nested = 0; nested < 2; nested++) {
        int index = find_slot(tid + nested * NESTED_CLAIM);
        struct slot *slot = at(&slots, index);

        if (slot && slot->lock == lock)
            return index;
    }
    return -1;
}
