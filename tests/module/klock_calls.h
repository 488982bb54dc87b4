/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/* What klock_calls.c and the workloads that call it agree on. */
#pragma once

#include <linux/ioctl.h>
#include <linux/types.h>

/* Each kind is one lock. The owner can sleep from CALL_MUTEX on. */
enum call_lock {
    CALL_SPINLOCK,
    CALL_RWLOCK,
    CALL_MUTEX,
    CALL_RWSEM,
    CALL_PERCPU_RWSEM,
    CALL_SEMAPHORE,
    CALL_RT_MUTEX,
    CALL_LOCKS
};

/* The function that takes the lock and holds it: klock_call_first, or klock_call_second. */
enum call_function {
    CALL_FIRST,
    CALL_SECOND,
    CALL_FUNCTIONS
};

struct call {
    __u32 lock;     /* enum call_lock */
    __u32 function; /* enum call_function */
    __u32 read;     /* take it for reading, if it has modes */
    __u32 busy_us;  /* how long to run with the lock held */
    __u64 touch;    /* an address to read with the lock held, which may sleep; or 0 */
};

/* Takes a lock, holds it and releases it. */
#define CALL_HOLD _IOW('k', 1, struct call)
