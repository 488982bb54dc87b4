#include "actor.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define STACK_BYTES (256 * 1024)
#define POLL_NS 200000
#define PATIENCE_NS (60 * NS_PER_SECOND)

static void take(sem_t *semaphore)
{
    while (sem_wait(semaphore) != 0)
        continue;
}

static void *serve(void *argument)
{
    struct actor *actor = argument;

    actor->pid = getpid();
    actor->tid = gettid();
    set_comm(actor->options.comm);
    join_cgroup(actor->options.cgroup);
    if (actor->options.pinned)
        pin_to_cpu(actor->options.cpu);
    for (;;) {
        sem_post(&actor->done);
        take(&actor->go);
        if (actor->stopping)
            return NULL;
        actor->began_ns = now_ns();
        actor->options.call(actor->options.argument);
        actor->ended_ns = now_ns();
    }
}

static void start_thread(struct actor *actor)
{
    pthread_attr_t attributes;

    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    int error = pthread_create(&actor->thread, &attributes, serve, actor);
    if (error)
        die("cannot start a thread: %s", strerror(error));
    pthread_attr_destroy(&attributes);
}

struct actor *actor_start(struct actor_options options)
{
    struct actor *actor = shared_alloc(sizeof(*actor));

    actor->options = options;
    sem_init(&actor->go, options.process, 0);
    sem_init(&actor->done, options.process, 0);
    if (!options.process) {
        start_thread(actor);
    } else if (CHECK(fork()) == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        serve(actor);
        _exit(0);
    }
    take(&actor->done);
    return actor;
}

void actor_call(struct actor *actor)
{
    actor->began_ns = 0;
    actor->ended_ns = 0;
    sem_post(&actor->go);
}

static bool is_blocked(const struct actor *actor)
{
    char path[64], line[128] = "";

    snprintf(path, sizeof(path), "/proc/%d/task/%d/stat", actor->pid, actor->tid);
    int file = CHECK(open(path, O_RDONLY));
    CHECK(read(file, line, sizeof(line) - 1));
    close(file);
    const char *comm_end = strrchr(line, ')');
    return comm_end && comm_end[2] == 'D';
}

void actor_wait_blocked(struct actor *actor)
{
    uint64_t deadline_ns = now_ns() + PATIENCE_NS;

    while (!actor->began_ns || !is_blocked(actor)) {
        if (actor->ended_ns || now_ns() > deadline_ns)
            die("thread %d was meant to wait for a lock, and did not", actor->tid);
        sleep_ns(POLL_NS);
    }
    actor->blocked_ns = now_ns();
}

uint64_t actor_wait_ns(struct actor *actor)
{
    take(&actor->done);
    return actor->ended_ns - actor->began_ns;
}

void actor_stop(struct actor *actor)
{
    int status;

    actor->stopping = true;
    sem_post(&actor->go);
    if (!actor->options.process)
        pthread_join(actor->thread, NULL);
    else if (CHECK(waitpid(actor->pid, &status, 0)) && status != 0)
        die("process %d failed", actor->pid);
}

void actor_print(const char *name, const struct actor *actor)
{
    printf("\"%s\": {\"pid\": %d, \"tid\": %d}", name, actor->pid, actor->tid);
}
