/* What a look at a lock wait in flight finds out. */
#pragma once

#include "bpf/locks/owners.h"

/* The word after the count starts a list head, or is the pointer that newer kernels have. */
static __always_inline bool semaphore_has_waiters(__u64 lock)
{
    __u64 list = ((__u64) & ((struct semaphore *)lock)->count | 7) + 1, first = read_word(list);

    return first && first != list;
}

static __always_inline bool is_queued_for_rt_lock(const struct slot *slot)
{
    struct task_struct *task = (struct task_struct *)slot->task;

    /* A writer that has the inner rt_mutex goes on to wait for the readers. */
    return (bpf_core_field_exists(task->pi_blocked_on) && BPF_CORE_READ(task, pi_blocked_on)) ||
           (slot->type == LOCK_RT_RWLOCK && owner_in_field(slot) == slot->task);
}

/* Whether the task and the lock bear out what the slot says. */
static __always_inline bool is_still_contending(const struct slot *slot)
{
    struct percpu_rw_semaphore *percpu = (struct percpu_rw_semaphore *)slot->lock;
    __u64 word = read_word(slot->lock); /* a spinlock's value, or an rwsem's count */

    if (slot->type == LOCK_SPINLOCK || slot->type == LOCK_RWLOCK)
        return (__u32)word && switches_at(slot->task) == slot->switches;
    /* Most locks take a waiter off their queue as they wake it, long before it may get a CPU. */
    if (run_state_of(slot->task) == RUN_RUNNABLE)
        return true;
    switch (slot->type) {
    case LOCK_MUTEX:
        return slot->flags & SLOT_SLEPT ? mutex_owner_word(slot->lock) & MUTEX_HAS_WAITERS
                                        : is_on_cpu(slot->task);
    case LOCK_RWSEM:
        return word & RWSEM_HAS_WAITERS;
    case LOCK_PERCPU_RWSEM:
        return BPF_CORE_READ(percpu, block.counter);
    case LOCK_SEMAPHORE:
        return semaphore_has_waiters(slot->lock);
    default:
        return is_queued_for_rt_lock(slot);
    }
}

static __always_inline void look_at_owner(const struct slot *slot, bool again, __u64 now_ns)
{
    struct stack_request seen = {0};

    if (settings.owners && slot->flags & SLOT_SLEPT)
        report_owner(slot, &seen, now_ns, again ? REPORT_ALWAYS : REPORT_IF_NEW);
    if (again)
        leave_to_iterator(&seen);
}
