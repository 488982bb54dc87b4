/* A background thread that takes one step after another. It handles no signal but the one that
 * drops its capabilities. Any thread may call in. */
#pragma once

#include "base/util.h"

struct thread;

#define THREAD_UNTIL_WOKEN (-1)

struct thread_options {
    const char *name;
    /* Returns how many milliseconds to pause for. It may name a descriptor that ends the pause. */
    int (*step)(void *context, int *readable);
    void *context;
    const char *consequence; /* what is lost if the thread cannot start, for the warning */
};

/* NULL, which the other calls accept, if it cannot start. */
struct thread *thread_start(const struct thread_options *options);
/* Ends the pause, or the next one. */
void thread_wake(struct thread *thread);
/* False if the thread is stuck in the kernel. It must not hold up the exit, so it is left to
 * itself, and its context must not be freed. */
bool thread_stop(struct thread *thread);
