/* Short cuts for a storm, in which a task spins briefly for the same lock over and over.
 *
 * Its slot still describes the wait before, so the next needs only a new time and a new draw. At
 * its end it only remains to be counted. Anything unusual takes the way through contention.h. */
#pragma once

#include "bpf/locks/contention.h"

#define DESCRIPTION_NS (1 << 20) /* a slot is filled in afresh in each such period */

static __always_inline __u64 interrupts_spinning(const struct cpu_state *cpu)
{
    return cpu->spins[CONTEXT_SOFTIRQ].lock | cpu->spins[CONTEXT_HARDIRQ].lock |
           cpu->spins[CONTEXT_NMI].lock;
}

/* Not 0 if the slot is another task's, or was for more than a spin that goes unsampled. */
static __always_inline __u64 is_unusual(const struct slot *slot, struct task_struct *task)
{
    __u64 differences = (slot->tid ^ task->pid) | (slot->switches ^ switches_of(task)) |
                        (slot->flags & (SLOT_DRAWN | SLOT_SLEPT)) | slot->instance;

    barrier_var(differences);
    return differences;
}

static __always_inline bool reopen_slot(struct cpu_state *cpu, struct slot *slot, __u64 lock,
                                        __u32 flags)
{
    if (unlikely(slot->storm != storm_key(lock, flags) ||
                 is_unusual(slot, bpf_get_current_task_btf())))
        return false;
    count_leftover(cpu, own_shard(TIMED_BEGIN));

    __u64 now_ns = bpf_ktime_get_ns();

    if (unlikely((now_ns ^ slot->begin_ns) >= DESCRIPTION_NS))
        return false;
    slot->begin_ns = now_ns;
    draw_in_advance(cpu, slot);
    /* Reading a mutex takes its cache line from the owner, whom the ticks find anyway. */
    slot->spun_on = unlikely(slot->flags & SLOT_DRAWN) ? owner_to_spin_on(lock, flags) : 0;
    set_slot_lock(slot, lock);
    return true;
}

static __always_inline bool begin_again(struct cpu_state *cpu, __u64 lock, __u32 flags)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct slot *slot = &cpu->spins[CONTEXT_TASK];

    if (!(flags & CONTENTION_MUTEX))
        return likely(!(slot->lock | interrupts_spinning(cpu)) &&
                      current_context(cpu, task) == CONTEXT_TASK) &&
               reopen_slot(cpu, slot, lock, flags);

    int index = flags & CONTENTION_SPIN ? claim_empty_bucket(task->pid) : -1;

    if (unlikely(!(slot = at(&slots, index))))
        return false;
    if (likely(reopen_slot(cpu, slot, lock, flags)))
        return true;
    release_slot(index);
    return false;
}

static __always_inline bool end_briefly(struct cpu_state *cpu, __u64 lock, __u64 now_ns)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct slot *slot = &cpu->spins[CONTEXT_TASK];
    int index = -1;

    if (!slot->lock && unlikely(!(slot = at(&slots, index = find_slot(task->pid)))))
        return false;

    __u64 wait_ns = now_ns - slot->begin_ns;
    __u64 unusual = is_unusual(slot, task) | (slot->lock ^ lock) | interrupts_spinning(cpu) |
                    cpu->uncounted.word | control.measured_locks[watch_index(lock)];

    barrier_var(unusual);
    if (unlikely(unusual || !wait_ns || !was_drawn_for(slot, wait_ns)))
        return false;
    ONCE(cpu->uncounted.word) =
        (union uncounted){.wait_ns = wait_ns, .class_id = slot->class_id, .cgroup = slot->cgroup}
            .word;
    set_slot_lock(slot, 0);
    if (index >= 0)
        release_slot(index);
    if (unlikely(interrupts_spinning(cpu)))
        abandon_spins(cpu, CONTEXT_SOFTIRQ);
    return true;
}
