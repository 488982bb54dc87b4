#include "base/thread.h"

#include "base/log.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/eventfd.h>

#define PATIENCE_SECONDS 2

struct thread {
    struct thread_options options;
    pthread_t id;
    int wake_fd;
    _Atomic bool stopping;
};

static void *run(void *argument)
{
    struct thread *thread = argument;

    while (!thread->stopping) {
        struct pollfd fds[] = {{thread->wake_fd, POLLIN, 0}, {-1, POLLIN, 0}};

        poll(fds, ARRAY_SIZE(fds), thread->options.step(thread->options.context, &fds[1].fd));
        eventfd_read(thread->wake_fd, &(eventfd_t){0});
    }
    return NULL;
}

struct thread *thread_start(const struct thread_options *options)
{
    struct thread *thread = xcalloc(1, sizeof(*thread));
    sigset_t all, outer;

    *thread = (struct thread){*options, .wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
    sigfillset(&all);
    sigdelset(&all, SIGURG);
    pthread_sigmask(SIG_SETMASK, &all, &outer);

    int error = thread->wake_fd < 0 ? errno : pthread_create(&thread->id, NULL, run, thread);

    pthread_sigmask(SIG_SETMASK, &outer, NULL);
    if (!error) {
        pthread_setname_np(thread->id, options->name);
        return thread;
    }
    log_warn("cannot start a thread (%s), so %s; raise the limits on tasks and open files",
             strerror(error), options->consequence);
    close_indirect(&thread->wake_fd);
    free(thread);
    return NULL;
}

void thread_wake(struct thread *thread)
{
    if (thread)
        eventfd_write(thread->wake_fd, 1);
}

bool thread_stop(struct thread *thread)
{
    if (!thread)
        return true;
    thread->stopping = true;
    thread_wake(thread);
    if (pthread_timedjoin_np(thread->id, NULL,
                             &(struct timespec){time(NULL) + PATIENCE_SECONDS, 0}))
        return false;
    close_indirect(&thread->wake_fd);
    free(thread);
    return true;
}
