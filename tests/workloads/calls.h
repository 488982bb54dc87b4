/* Locks of every kind, taken through tests/module/klock_calls.c. For guests only. */
#pragma once

#include "../module/klock_calls.h"
#include "stall.h"

/* --lock=spinlock|rwlock|mutex|rwsem|percpu_rwsem|semaphore|rt_mutex */
enum call_lock option_call_lock(void);
void call_module(unsigned long command, void *argument);

/* An owner asleep in klock_call_first, and a waiter in klock_call_second. */
struct standoff {
    struct stall stall;
    struct call holding, waiting;
    struct actor *owner, *waiter;
};

/* Reads --lock, --owner-reads and --waiter-reads. Returns once the waiter is asleep. */
void standoff_begin(struct standoff *standoff);
/* Gives the length of the wait. Both threads stay, asleep on a futex. */
uint64_t standoff_end_ns(struct standoff *standoff);
