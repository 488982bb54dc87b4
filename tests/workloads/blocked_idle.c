/* Sleeps that a task asks for. None of them is a stall, however long it lasts. */
#include "workload.h"

#include <fcntl.h>
#include <poll.h>
#include <pty.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define STACK_BYTES (64 * 1024)

static char buffer[256];
static int directory;

static int idle_pause(void *unused)
{
    (void)unused;
    CHECK(prctl(PR_SET_PDEATHSIG, SIGKILL));
    return pause();
}

static void idle_poll(void)
{
    poll(NULL, 0, -1);
}

static void idle_epoll(void)
{
    epoll_wait(CHECK(epoll_create1(0)), &(struct epoll_event){0}, 1, -1);
}

static void idle_futex(void)
{
    sem_t never;

    sem_init(&never, 0, 0);
    sem_wait(&never);
}

static void idle_nanosleep(void)
{
    sleep_ns(20 * NS_PER_MS);
}

static void idle_wait(void)
{
    if (CHECK(fork()) == 0)
        _exit(idle_pause(NULL));
    wait(NULL);
}

static void idle_vfork(void)
{
    char *stack = populated_memory(STACK_BYTES);

    CHECK(clone(idle_pause, stack + STACK_BYTES, CLONE_VM | CLONE_VFORK | SIGCHLD, NULL));
}

static void idle_stopped(void)
{
    raise(SIGSTOP);
}

static void idle_pipe(void)
{
    int ends[2];

    CHECK(pipe(ends));
    CHECK(read(ends[0], buffer, 1));
}

static void idle_fifo(void)
{
    CHECK(mkfifoat(directory, "fifo", 0600));
    CHECK(openat(directory, "fifo", O_RDONLY));
}

static void idle_socket(void)
{
    int ends[2];

    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    CHECK(read(ends[0], buffer, 1));
}

/* One of its descriptors is a regular file, but it waits for the other. */
static void idle_splice(void)
{
    int ends[2];

    CHECK(pipe(ends));
    CHECK(splice(ends[0], NULL, scratch_file(1), NULL, 1, 0));
}

static void idle_eventfd(void)
{
    CHECK(read(CHECK(eventfd(0, 0)), buffer, sizeof(eventfd_t)));
}

static void idle_inotify(void)
{
    CHECK(read(CHECK(inotify_init()), buffer, sizeof(buffer)));
}

static void idle_terminal(void)
{
    int master, terminal;

    CHECK(openpty(&master, &terminal, NULL, NULL, NULL));
    CHECK(read(terminal, buffer, 1));
}

static const struct {
    const char *name;
    void (*sleep)(void);
} kinds[] = {
    {"poll", idle_poll},       {"epoll", idle_epoll},       {"futex", idle_futex},
    {"wait", idle_wait},       {"vfork", idle_vfork},       {"nanosleep", idle_nanosleep},
    {"stopped", idle_stopped}, {"pipe", idle_pipe},         {"fifo", idle_fifo},
    {"socket", idle_socket},   {"splice", idle_splice},     {"eventfd", idle_eventfd},
    {"inotify", idle_inotify}, {"terminal", idle_terminal},
};

/* --cgroup=DIRECTORY. Prints each kind's pid, and kills them all at the end of standard input. */
WORKLOAD(blocked_idle, "a process in each kind of sleep that is not a stall")
{
    const char *cgroup = option_text("cgroup", NULL);
    pid_t pids[ARRAY_SIZE(kinds)];
    int status;

    directory = scratch_directory();
    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
        if ((pids[i] = CHECK(fork())) != 0)
            continue;
        CHECK(prctl(PR_SET_PDEATHSIG, SIGKILL));
        join_cgroup(cgroup);
        set_comm(kinds[i].name);
        for (;;)
            kinds[i].sleep();
    }
    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
        printf("%s\"%s\": %d", i ? ", " : "{", kinds[i].name, pids[i]);
    printf("}\n");
    wait_for_end_of_input();
    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
        CHECK(kill(pids[i], SIGKILL));
        if (CHECK(waitpid(pids[i], &status, 0)) && !WIFSIGNALED(status))
            die("%s failed", kinds[i].name);
    }
}
