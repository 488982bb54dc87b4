/* A thread or process that makes one call each time it is told to, and times it. */
#pragma once

#include "workload.h"

#include <pthread.h>
#include <semaphore.h>

struct actor_options {
    void (*call)(void *argument);
    void *argument;
    const char *comm;
    const char *cgroup; /* a directory; for a thread, its whole process moves */
    bool process;
    bool pinned;
    int cpu; /* as for pin_to_cpu */
};

struct actor {
    struct actor_options options;
    pid_t pid, tid;
    _Atomic uint64_t began_ns, ended_ns; /* of the latest call; 0 until then */
    uint64_t blocked_ns;                 /* when actor_wait_blocked last returned */
    sem_t go, done;
    bool stopping;
    pthread_t thread;
};

struct actor *actor_start(struct actor_options options);
void actor_call(struct actor *actor);
/* Returns once the call is in an uninterruptible sleep, as it is when it waits for a lock. */
void actor_wait_blocked(struct actor *actor);
/* Waits for the call to return, and gives its length. */
uint64_t actor_wait_ns(struct actor *actor);
void actor_stop(struct actor *actor);

/* Prints the JSON member "name": {"pid": ..., "tid": ...}. */
void actor_print(const char *name, const struct actor *actor);
