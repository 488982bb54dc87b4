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

#define CALL_CONTENDERS 8

struct call {
    __u32 lock;      /* enum call_lock */
    __u32 function;  /* enum call_function */
    __u32 read;      /* take it for reading, if it has modes */
    __u32 busy_us;   /* how long to run with the lock held */
    __u64 contender; /* from 1 to CALL_CONTENDERS, one for each thread, to be tallied; or 0 */
    __u64 touch;     /* an address to read with the lock held, which may sleep; or 0 */
};

/* A hold lasts until the next one begins, and causes all the waiting in that time. */
struct call_tally {
    __u64 caused_ns[CALL_FUNCTIONS];
};

/* Takes a lock, holds it and releases it. */
#define CALL_HOLD _IOW('k', 1, struct call)
/* Reads and clears the tally. Its contenders must all take one lock, for writing. */
#define CALL_TALLY _IOR('k', 2, struct call_tally)
/* Takes the semaphore, which a timer on this CPU releases after that many milliseconds. */
#define CALL_LEAVE_TO_TIMER _IOW('k', 3, __u32)
