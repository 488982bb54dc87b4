/* Waits on the locks of tests/module/klock_calls.c. For guests only. */
#include "calls.h"
#include "loop.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

/*
 * The options of standoff_begin, and --ms=50
 * --hold      print a line once the waiter is asleep, then hold until standard input closes
 */
WORKLOAD(standoff, "one wait for any kind of sleeping lock")
{
    struct standoff standoff;

    standoff_begin(&standoff);
    if (option_flag("hold")) {
        printf("{}\n");
        wait_for_end_of_input();
    }
    sleep_until_ns(standoff.waiter->began_ns + (uint64_t)(option_number("ms", 50) * NS_PER_MS));
    printf("{\"waits\": [%.9f]}\n", to_seconds(standoff_end_ns(&standoff)));
}

static enum call_lock contended;
static uint32_t busy_us[CALL_FUNCTIONS];

/* The function is chosen by chance, so that the holds do not fall in step with the tick. */
static void step_contend(struct loop *loop)
{
    enum call_function function = random() % CALL_FUNCTIONS;

    /* A mutex's waiter stops spinning when another task is due to have its CPU. */
    if (contended == CALL_MUTEX && !loop->calls)
        CHECK(sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){1}));
    call_module(CALL_HOLD, &(struct call){.lock = contended,
                                          .function = function,
                                          .busy_us = busy_us[function],
                                          .contender = loop->index + 1});
    loop_count(loop, 0);
}

static void run_until(uint64_t deadline_ns)
{
    while (now_ns() < deadline_ns)
        continue;
}

static void step_stand_by(struct loop *loop)
{
    run_until(now_ns() + NS_PER_MS);
    loop_pause(loop, 2 * NS_PER_MS);
}

/*
 * --lock=mutex --contenders=3 --first-us=700 --second-us=300, and the options in loop.h. The last
 * task is a bystander. A second line has the waiting that each function caused.
 */
WORKLOAD(two_holders, "two functions hold one lock for unequal times, without sleeping")
{
    const struct loop loops[] = {
        {.step = step_contend, .count = (int)option_number("contenders", 3)},
        {.step = step_stand_by},
    };
    struct call_tally tally;

    contended = option_call_lock();
    busy_us[CALL_FIRST] = (uint32_t)option_number("first-us", 700);
    busy_us[CALL_SECOND] = (uint32_t)option_number("second-us", 300);
    call_module(CALL_TALLY, &tally);
    run_loops(loops, ARRAY_SIZE(loops));
    call_module(CALL_TALLY, &tally);
    printf("{\"first_seconds\": %.9f, \"second_seconds\": %.9f}\n",
           to_seconds(tally.caused_ns[CALL_FIRST]), to_seconds(tally.caused_ns[CALL_SECOND]));
}

static void leave_to_timer(void *ms)
{
    call_module(CALL_LEAVE_TO_TIMER, ms);
}

static void take_semaphore(void *unused)
{
    (void)unused;
    call_module(CALL_HOLD, &(struct call){.lock = CALL_SEMAPHORE});
}

static void run_during_call(void *actor)
{
    while (!((const struct actor *)actor)->ended_ns)
        continue;
}

/* --ms=300 */
WORKLOAD(timer_release, "a timer releases a semaphore, on a CPU that is running a bystander")
{
    uint32_t ms = (uint32_t)option_number("ms", 300);
    struct actor *waiter = actor_start(
        (struct actor_options){.call = take_semaphore, .comm = "klock-waiter", .pinned = true});
    struct actor *taker = actor_start((struct actor_options){
        .call = leave_to_timer, .argument = &ms, .comm = "klock-owner", .pinned = true, .cpu = 1});
    struct actor *bystander = actor_start((struct actor_options){.call = run_during_call,
                                                                 .argument = waiter,
                                                                 .comm = "klock-bystander",
                                                                 .pinned = true,
                                                                 .cpu = 1});

    actor_call(taker);
    actor_wait_ns(taker);
    actor_call(waiter);
    actor_call(bystander);
    printf("{\"waits\": [%.9f], ", to_seconds(actor_wait_ns(waiter)));
    actor_print("waiter", waiter);
    printf(", ");
    actor_print("bystander", bystander);
    printf("}\n");
}
