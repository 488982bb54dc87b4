#include "calls.h"

#include <fcntl.h>
#include <string.h>
#include <sys/ioctl.h>

static const char *const lock_names[CALL_LOCKS] = {
    [CALL_SPINLOCK] = "spinlock",
    [CALL_RWLOCK] = "rwlock",
    [CALL_MUTEX] = "mutex",
    [CALL_RWSEM] = "rwsem",
    [CALL_PERCPU_RWSEM] = "percpu_rwsem",
    [CALL_SEMAPHORE] = "semaphore",
    [CALL_RT_MUTEX] = "rt_mutex",
};

static int module;

enum call_lock option_call_lock(void)
{
    const char *name = option_text("lock", "mutex");

    for (enum call_lock lock = 0; lock < CALL_LOCKS; lock++)
        if (strcmp(lock_names[lock], name) == 0)
            return lock;
    die("the module has no lock called %s", name);
}

static void open_module(void)
{
    module = CHECK(open("/proc/klock_calls", O_RDONLY));
}

void call_module(unsigned long command, void *argument)
{
    static pthread_once_t opened = PTHREAD_ONCE_INIT;

    pthread_once(&opened, open_module);
    CHECK(ioctl(module, command, argument));
}

static void hold(void *call)
{
    call_module(CALL_HOLD, call);
}

void standoff_begin(struct standoff *standoff)
{
    stall_init(&standoff->stall);
    standoff->holding = (struct call){.lock = option_call_lock(),
                                      .function = CALL_FIRST,
                                      .read = option_flag("owner-reads"),
                                      .touch = (uintptr_t)standoff->stall.page};
    standoff->waiting = (struct call){
        .lock = option_call_lock(), .function = CALL_SECOND, .read = option_flag("waiter-reads")};
    standoff->owner = actor_start((struct actor_options){
        .call = hold, .argument = &standoff->holding, .comm = "klock-owner"});
    standoff->waiter = actor_start((struct actor_options){
        .call = hold, .argument = &standoff->waiting, .comm = "klock-waiter"});

    stall_call(&standoff->stall, standoff->owner);
    stall_wait(&standoff->stall);
    actor_call(standoff->waiter);
    actor_wait_blocked(standoff->waiter);
}

uint64_t standoff_end_ns(struct standoff *standoff)
{
    stall_release(&standoff->stall);
    actor_wait_ns(standoff->owner);
    return actor_wait_ns(standoff->waiter);
}
