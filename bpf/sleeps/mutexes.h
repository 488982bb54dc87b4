/* Recognises the waits for a program's mutexes, and keeps the state of each: see mutex_state.h. */
#pragma once

#include "bpf/sleeps/mutex_owners.h"
#include "bpf/sleeps/mutex_state.h"
#include "bpf/sleeps/owner_exits.h"

#define MUTEX_WAYS 4
#define STILL_A_MUTEX_NS 1000000000 /* after it was last seen to be one */

TABLE(mutexes, struct mutex_state, MUTEXES);

static __always_inline bool may_wait_for_mutex(__u64 registers)
{
    struct futex_call call = futex_call_in(registers);

    return guess_layout(&call, false) != LAYOUT_NONE;
}

static __always_inline bool has_sleeper(const struct mutex_state *state)
{
    return state->sleeper && switches_at(state->sleeper) == state->sleeper_switches &&
           PEEK(struct task_struct, state->sleeper, __state) & STATE_INTERRUPTIBLE;
}

static __always_inline __u32 place_of_mutex(__u64 key, __u32 way)
{
    return ((key >> 32) + way) % MUTEXES;
}

/* The index of a mutex's state, or -1. With `add`, it displaces one that no task waits for. */
__noinline int find_mutex(__u64 key, __u32 add)
{
    for (__u32 way = 0; way < MUTEX_WAYS; way++) {
        const struct mutex_state *state = at(&mutexes, place_of_mutex(key, way));

        if (state && state->key == key)
            return (int)place_of_mutex(key, way);
    }
    for (__u32 way = 0; add && way < MUTEX_WAYS; way++) {
        __u32 index = place_of_mutex(key, way);
        struct mutex_state *state = at(&mutexes, index);

        if (state && !has_sleeper(state)) {
            *state = (struct mutex_state){.key = key};
            return (int)index;
        }
    }
    if (add)
        count_loss(LOSS_INSTANCES_FULL);
    return -1;
}

/* Copies a task's lock, as far as the layout needs it. Returns whether it could. */
__noinline int copy_lock(union lock_words *lock, __u64 task, __u64 address, __u32 layout)
{
    if (!lock)
        return false;
    if (task == bpf_get_current_task())
        return layout == LAYOUT_PI
                   ? !bpf_probe_read_user(lock, sizeof(lock->words[0]), (const void *)address)
                   : !bpf_probe_read_user(lock, sizeof(*lock), (const void *)address);
    if (layout == LAYOUT_PI) {
        lock->words[0] = read_int(kernel_address_of(task, address));
        return true; /* the call alone proves the wait */
    }
    for (__u64 i = 0; i < LOCK_WORDS / 2; i++) {
        __u64 place = kernel_address_of(task, address + i * sizeof(__u64));

        if (!place)
            return false;
        lock->pairs[i] = read_word(place);
    }
    return true;
}

/* Improves on a reading by one guess at the lock that a task waits for. */
__noinline int read_awaited_lock(struct lock_reading *best, __u64 task, __u32 second)
{
    struct futex_call call = futex_call_in(registers_of(task));
    enum lock_layout layout = guess_layout(&call, second);
    union lock_words lock = {0};

    if (!best || !layout || !(FINDS_AREAS || call.operation & OPERATION_PRIVATE) ||
        !copy_lock(&lock, task, lock_address(&call, layout), layout))
        return 0;

    struct lock_reading reading = read_lock(&call, layout, &lock);

    if (reading.state > best->state)
        *best = reading;
    return 0;
}

/* For a task that sleeps in futex. Returns whether it waits for a lock, and notes who has that. */
__noinline int sight_mutex(__u64 task)
{
    __u64 now_ns = bpf_ktime_get_ns(); /* first, so that a release meanwhile is the later one */
    struct lock_reading reading = {NO_LOCK, 0};

    read_awaited_lock(&reading, task, false);
    if (reading.state < HELD_BY_ONE)
        read_awaited_lock(&reading, task, true);
    if (reading.state == NO_LOCK)
        return false;

    bool proven = reading.state != CHANGING_HANDS;
    struct mutex_state *state = at(&mutexes, find_mutex(awaited_mutex(task), proven));

    if (!state)
        return proven;
    if (proven)
        state->proven_ns = now_ns;
    else if ((__s64)(now_ns - state->proven_ns) > STILL_A_MUTEX_NS)
        return false;

    bool queue_goes_on = has_sleeper(state);

    mutex_note_sighting(state, reading, task, queue_goes_on, now_ns);
    if (task == bpf_get_current_task())
        mutex_count_sleep(state, now_ns);
    if (!queue_goes_on || task == bpf_get_current_task()) {
        state->sleeper = task;
        state->sleeper_switches = switches_at(task);
    }
    return true;
}

/* Only where it is quick to find. */
static __always_inline struct mutex_state *state_in_storm(__u64 key, __u64 now_ns)
{
    struct mutex_state *state = at(&mutexes, place_of_mutex(key, 0));

    return state && state->key == key && now_ns < state->storm_until_ns ? state : NULL;
}

/* The state of a plain, private mutex that a task goes to sleep on, if that has a storm; or NULL.
 */
static __always_inline struct mutex_state *storm_of_sleeper(__u64 task, __u32 sleep_state,
                                                            __u64 now_ns)
{
    __u64 registers = registers_of(task);

    if (!(sleep_state & STATE_INTERRUPTIBLE) ||
        native_syscall_of(registers).number != sleep_settings.futex ||
        PEEK(struct task_struct, task, jobctl) & JOB_FREEZES)
        return NULL;

    struct futex_call call = futex_call_in(registers);

    return call.operation == (OPERATION_WAIT | OPERATION_PRIVATE) && call.value == 2
               ? state_in_storm(mutex_key(memory_of(task), call.address), now_ns)
               : NULL;
}

/* The kernel wipes an exiting owner's id from a robust mutex, and from any shared one of musl's. */
__noinline int is_owner_doubtful(__u64 waiter, __u64 owner, __u64 released_ns)
{
    struct futex_call call = futex_call_in(registers_of(waiter));
    enum lock_layout layout = guess_layout(&call, false);
    __u64 area = area_of_mutex(waiter, &call);

    return area && layout != LAYOUT_GLIBC_ROBUST && layout != LAYOUT_MUSL &&
           may_be_namesake(owner, pages_of_area(area), released_ns);
}

/* Who has a mutex as far as is known, or 0. An id may have passed to a thread that is newer. */
static __always_inline __u64 mutex_holder(const struct mutex_state *state, __u64 waiter,
                                          __u32 most_sharers)
{
    if (!state)
        return 0;

    __u64 task = !mutex_is_seen(state) ? state->woken
                 : state->seen_id      ? find_mutex_owner(waiter, state->seen_id, most_sharers)
                                       : 0;

    if (!task || !memory_of(task) || birth_ns_of(task) > mutex_named_ns(state))
        return 0;
    return mutex_is_seen(state) && is_owner_doubtful(waiter, task, state->released_ns) ? 0 : task;
}
