/* Marks where one hold of a lock ends and the next begins, and reports who held it. User space
 * divides each sampled wait among the holds that it overlaps. */
#pragma once

#include "bpf/shared/ring.h"
#include "bpf/shared/slots.h"

#define JOIN_TRIES 16
/* A sleeping lock's release is reported after the fact, so the next owner can come first. */
#define LATE_RELEASE_NS 100000

static __always_inline __u64 instance_tag(__u64 lock)
{
    return (scramble(lock) | 1ULL << 63) & ~WAITER_MASK;
}

/* A lock may have any of some neighbouring instances. */
static __always_inline __u32 instance_index(__u64 tag, __u32 way)
{
    return ((tag >> 32) ^ way) % INSTANCE_COUNT;
}

/* The index of the lock's own instance; or, with `or_free`, of one that has no waiters; or -1. */
__noinline int find_instance(__u64 lock, int or_free)
{
    __u64 tag = instance_tag(lock);
    int found = -1;

    for (__u32 way = 0; way < INSTANCE_WAYS; way++) {
        struct instance *instance = at(&instances, instance_index(tag, way));
        __u64 word = instance ? ONCE(instance->word) : ~0ULL;

        if ((word & ~WAITER_MASK) == tag)
            return (int)instance_index(tag, way);
        if (or_free && found < 0 && !(word & WAITER_MASK))
            found = (int)instance_index(tag, way);
    }
    return found;
}

static __always_inline struct instance *instance_of(const struct slot *slot)
{
    return slot->instance ? at(&instances, slot->instance - 1) : NULL;
}

static __always_inline void start_hold(struct instance *instance, __u64 now_ns, __u32 acquirer,
                                       __u8 flags)
{
    instance->previous_hold_ns = instance->hold_ns;
    instance->hold_ns = now_ns;
    instance->acquirer = acquirer;
    instance->seen_task = 0;
    instance->flags = flags;
}

/* Counts the slot among its lock's waiters. The first waiter starts a hold at `since_ns`.
 * Of the tasks that spin only one joins, so that the rest write nothing that they share. */
__noinline int join_instance(struct slot *slot, __u64 lock, __u64 since_ns)
{
    if (!slot)
        return 0;

    __u64 tag = instance_tag(lock);
    bool spins = !(slot->flags & SLOT_SLEPT);

    for (int try = 0; try < JOIN_TRIES; try++) {
        int index = find_instance(lock, true);
        struct instance *instance = at(&instances, index);

        if (!instance)
            break;

        __u64 word = ONCE(instance->word), waiters = word & WAITER_MASK;

        if (waiters && spins)
            return 0;
        if ((waiters && word - waiters != tag) ||
            __sync_val_compare_and_swap(&instance->word, word, tag + waiters + 1) != word)
            continue;
        if (!waiters) {
            instance->hold_ns = 0;
            instance->class_id = slot->class_id;
            start_hold(instance, since_ns, 0, spins ? HOLD_SPINLOCK : 0);
        }
        slot->instance = index + 1;
        return 0;
    }
    count_loss(LOSS_INSTANCES_FULL);
    return 0;
}

/* Whether a reader has had the lock since before it woke up, so that the end of its wait starts no
 * hold. Readers are given the lock together and wake up one by one. And a reader may be given an
 * rwsem before its wait is even traced, which shows in there having been no release since. */
static __always_inline bool held_already(const struct instance *instance, const struct slot *slot)
{
    __u64 traced_since_ns = control.set.releases_since_ns;

    if (slot->mode != LOCK_READ)
        return false;
    if (instance->flags)
        return instance->flags == HOLD_SHARED;
    return slot->type == LOCK_RWSEM && !instance->previous_hold_ns && !instance->seen_task &&
           traced_since_ns && traced_since_ns < instance->hold_ns;
}

/* Other waiters can overtake one that was woken and has no CPU yet. Their releases wake no one, so
 * their holds seem never to end. If it has been queued for a CPU all along, the lock was waiting
 * for it, and the time since its wake-up is one stretch after a release. */
__noinline int undo_overtaking(struct instance *instance, const struct slot *slot, __u64 now_ns)
{
    if (!instance || !slot || instance->woken != slot->tid || !instance->acquirer ||
        instance->seen_task || instance->released_ns < slot->begin_ns)
        return 0;

    __u64 awake_ns = now_ns - instance->released_ns;

    if (queued_ns_of(slot->task) - instance->woken_queued_ns >= awake_ns - awake_ns / 8) {
        start_hold(instance, instance->released_ns, 0, HOLD_AFTER_RELEASE);
        instance->previous_hold_ns = 0;
    }
    return 0;
}

/* A waiter that leaves with an error does not become the owner. */
static __always_inline void leave_instance(struct instance *instance, const struct slot *slot,
                                           __u64 now_ns, bool acquired)
{
    if (acquired && held_already(instance, slot))
        instance->flags = HOLD_SHARED;
    else if (acquired)
        start_hold(instance, now_ns, slot->tid,
                   (instance->flags & HOLD_SPINLOCK) | (slot->mode == LOCK_READ ? HOLD_SHARED : 0));
    if (instance->word & WAITER_MASK)
        __sync_fetch_and_add(&instance->word, -1);
}

static __always_inline void note_hold(struct subject *subject, const struct instance *instance)
{
    subject->hold_ns = instance->hold_ns;
    subject->previous_hold_ns = instance->previous_hold_ns;
    subject->hold_flags = instance->flags;
}

static __always_inline __u64 mutex_owner_word(__u64 lock)
{
    struct mutex *mutex = (struct mutex *)lock;

    if (!bpf_core_field_exists(mutex->owner))
        return 0;
    return read_word((__u64)&mutex->owner);
}

/* The task that the lock itself names as its exclusive owner, or 0. A reader in an rwsem's field
 * may have left long ago, and a writer that waits for an RT lock's readers is in the field itself.
 */
static __always_inline __u64 owner_in_field(const struct slot *slot)
{
    __u64 lock = slot->lock, word = 0;
    struct rw_semaphore *rwsem = (struct rw_semaphore *)lock;

    if (slot->type == LOCK_MUTEX) {
        word = mutex_owner_word(lock);
    } else if (slot->type == LOCK_RWSEM && bpf_core_field_exists(rwsem->owner)) {
        word = read_word((__u64)&rwsem->owner);
        word = word & RWSEM_OWNED_BY_READER ? 0 : word;
    } else if (slot->type == LOCK_RT_MUTEX && bpf_core_type_exists(struct rt_mutex_base)) {
        word = (__u64)BPF_CORE_READ((struct rt_mutex_base *)lock, owner);
    } else if (slot->type == LOCK_RT_RWLOCK && bpf_core_type_exists(struct rwbase_rt)) {
        word = (__u64)BPF_CORE_READ((struct rwbase_rt *)lock, rtmutex.owner);
    }
    return word & ~OWNER_FLAGS;
}

/* Readers take a free rwsem with no tracepoint, even while others are queued for it. */
static __always_inline bool lost_to_a_reader(const struct slot *slot, __u64 writer)
{
    struct rw_semaphore *rwsem = (struct rw_semaphore *)slot->lock;

    if (slot->type != LOCK_RWSEM || !bpf_core_field_exists(rwsem->owner))
        return false;

    __u64 word = read_word((__u64)&rwsem->owner);

    return word & RWSEM_OWNED_BY_READER && (word & ~OWNER_FLAGS) != writer;
}

enum report_when {
    REPORT_IF_IN_BUDGET,
    REPORT_IF_NEW,
    REPORT_ALWAYS
};

/* Reports the owner that the lock's field shows, and leaves it in `seen`. */
__noinline int report_owner(const struct slot *slot, struct stack_request *seen, __u64 now_ns,
                            enum report_when when)
{
    if (!slot || !seen)
        return 0;

    struct instance *instance = instance_of(slot);
    struct lock_class *class = at(&classes, slot->class_id);
    __u64 owner = owner_in_field(slot);

    if (instance && instance->seen_task && lost_to_a_reader(slot, instance->seen_task))
        start_hold(instance, now_ns, 0, HOLD_SHARED);
    /* An owner that is itself still waking up has a stack that says nothing about its hold. */
    if (!instance || !class || !owner || find_lock_wait(tid_of(owner), slot->lock) >= 0)
        return 0;

    bool known = instance->seen_task == owner;

    if (known && when != REPORT_ALWAYS &&
        (instance->seen_stack || !WITH_TASK_KFUNCS || is_on_cpu(owner)))
        return 0;
    /* It took the lock with no wait that we followed. */
    if (!known && (instance->seen_task || instance->flags == HOLD_SHARED))
        start_hold(instance, now_ns, 0, 0);
    if (when == REPORT_IF_IN_BUDGET && !budget_take(CLASS_BUDGET(class, BUDGET_OWNER), now_ns))
        return 0;

    seen->task = owner;
    seen->switches = switches_at(owner);
    seen->let_go = owner_in_field(slot) != owner;
    seen->subject = subject_of(slot, RECORD_OWNER);
    note_hold(&seen->subject, instance);
    instance->seen_task = owner;
    instance->seen_stack = report_task(seen, now_ns) || (known && instance->seen_stack);
    return 0;
}

/* The current task is releasing a lock that has an instance. */
static __always_inline void note_release(void *context, struct cpu_state *cpu,
                                         struct instance *instance, __u64 lock,
                                         enum record_type type)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct lock_class *class = at(&classes, instance->class_id);
    struct subject subject = {.type = type, .lock = lock, .class_id = instance->class_id};
    __u64 now_ns = bpf_ktime_get_ns(), end_ns = now_ns, waiters = instance->word & WAITER_MASK;
    __u32 draw = next_draw(cpu, now_ns);
    bool spinlock = instance->flags & HOLD_SPINLOCK;

    note_hold(&subject, instance);
    if (instance->acquirer && instance->acquirer != task->pid && !instance->flags &&
        now_ns - instance->hold_ns < LATE_RELEASE_NS) {
        end_ns = subject.hold_ns;
        subject.hold_ns = subject.previous_hold_ns;
        subject.previous_hold_ns = 0;
        waiters++;
    } else if (waiters || (spinlock && instance->acquirer == task->pid)) {
        start_hold(instance, now_ns, 0, instance->flags | HOLD_AFTER_RELEASE);
        instance->draw = draw;
        instance->released_ns = now_ns;
    } else {
        return;
    }
    if (!class || !subject.hold_ns || end_ns < subject.hold_ns)
        return;

    bool wakes = !(subject.hold_flags & (HOLD_SPINLOCK | HOLD_AFTER_RELEASE));
    __u64 size_ns = (end_ns - subject.hold_ns + (wakes ? WAKE_UP_NS : 0)) * (waiters ?: 1);

    subject.weight_shift =
        budget_weight_shift(CLASS_BUDGET(class, BUDGET_RELEASE), now_ns, log2_floor(size_ns));
    if (!is_drawn(draw, subject.weight_shift))
        return;
    budget_spend(CLASS_BUDGET(class, BUDGET_RELEASE), now_ns, 1);
    report_current(context, &subject, current_context(cpu, task) != CONTEXT_TASK, end_ns);
}
