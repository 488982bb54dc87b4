#include "loop.h"

#include "actor.h"

#include <stdio.h>

#define MAX_TASKS 1024

static _Atomic bool *stopping;

long loop_count(struct loop *loop, long result)
{
    uint64_t now = now_ns();

    if (now - loop->last_ns > loop->slowest_ns)
        loop->slowest_ns = now - loop->last_ns;
    loop->last_ns = now;
    loop->calls++;
    return result;
}

void loop_pause(struct loop *loop, uint64_t ns)
{
    sleep_ns(ns);
    loop_count(loop, 0);
}

static void repeat(void *argument)
{
    struct loop *loop = argument;

    loop->last_ns = now_ns();
    while (!*stopping)
        loop->step(loop);
}

static void print_tasks(struct actor **actors, int count)
{
    printf("\"tasks\": [");
    for (int i = 0; i < count; i++)
        printf("%s{\"pid\": %d, \"tid\": %d}", i ? ", " : "", actors[i]->pid, actors[i]->tid);
    printf("]");
}

static int start_tasks(const struct loop *loops, size_t count, struct actor **actors)
{
    int started = 0;

    for (size_t i = 0; i < count; i++) {
        for (int copy = 0; copy == 0 || copy < loops[i].count; copy++, started++) {
            if (started == MAX_TASKS)
                die("at most %d tasks can loop", MAX_TASKS);
            struct loop *loop = shared_alloc(sizeof(*loop));
            *loop = loops[i];
            loop->index = started;
            actors[started] = actor_start((struct actor_options){
                .call = repeat,
                .argument = loop,
                .comm = option_text("comm", loop->name ?: "klock-loop"),
                .process = loop->process,
                .pinned = true,
                .cpu = started,
            });
        }
    }
    return started;
}

void run_loops(const struct loop *loops, size_t count)
{
    struct actor *actors[MAX_TASKS];
    uint64_t calls = 0, slowest_ns = 0;

    stopping = shared_alloc(sizeof(*stopping));
    join_cgroup(option_text("cgroup", NULL));
    int tasks = start_tasks(loops, count, actors);

    uint64_t began_ns = now_ns();
    for (int i = 0; i < tasks; i++)
        actor_call(actors[i]);
    if (option_flag("hold")) {
        printf("{");
        print_tasks(actors, tasks);
        printf("}\n");
        wait_for_end_of_input();
    } else {
        sleep_ns((uint64_t)(option_number("seconds", 1) * NS_PER_SECOND));
    }
    *stopping = true;

    for (int i = 0; i < tasks; i++) {
        const struct loop *loop = actors[i]->options.argument;
        actor_wait_ns(actors[i]);
        calls += loop->calls;
        if (loop->slowest_ns > slowest_ns)
            slowest_ns = loop->slowest_ns;
    }
    printf("{\"seconds\": %.6f, \"calls\": %lu, \"slowest_call_seconds\": %.9f, ",
           to_seconds(now_ns() - began_ns), calls, to_seconds(slowest_ns));
    print_tasks(actors, tasks);
    printf("}\n");
    for (int i = 0; i < tasks; i++)
        actor_stop(actors[i]);
}
