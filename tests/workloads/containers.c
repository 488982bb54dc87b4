/* What starting containers does to a node, in miniature. loop.h lists the options they share. */
#include "loop.h"

#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#define TASKS 4

static int procs_files[2];

/* Moves the process whose threads come and go. */
static void step_move(struct loop *loop)
{
    for (size_t i = 0; i < ARRAY_SIZE(procs_files); i++) {
        TIMED(loop, dprintf(procs_files[i], "%d", getppid()));
        loop_pause(loop, 5 * NS_PER_MS);
    }
}

static void *do_nothing(void *unused)
{
    return unused;
}

static void step_start_thread(struct loop *loop)
{
    pthread_t thread;
    int error = pthread_create(&thread, NULL, do_nothing, NULL);

    if (error)
        die("cannot start a thread: %s", strerror(error));
    pthread_join(thread, NULL);
    loop_count(loop, 0);
}

static int open_new_cgroup(int parent, const char *name)
{
    CHECK(mkdirat(parent, name, 0755));
    int cgroup = CHECK(openat(parent, name, O_PATH | O_DIRECTORY));
    int procs = CHECK(openat(cgroup, "cgroup.procs", O_WRONLY));

    close(cgroup);
    return procs;
}

static void *idle(void *unused)
{
    for (;;)
        pause();
    return unused;
}

/* --under=DIRECTORY, a cgroup that the caller empties afterwards
 * --idle-threads=N, each of which makes a move take longer */
WORKLOAD(incident_migrate, "forks stall while a process changes cgroup: cgroup_threadgroup_rwsem")
{
    const struct loop loops[] = {
        {.step = step_move, .name = "runtime", .process = true},
        {.step = step_start_thread, .name = "service", .count = TASKS - 1},
    };
    int parent = CHECK(open(option_text("under", ""), O_PATH | O_DIRECTORY));

    for (long left = option_number("idle-threads", 0); left > 0; left--)
        if (pthread_create(&(pthread_t){0}, NULL, idle, NULL))
            die("cannot start a thread");
    procs_files[0] = open_new_cgroup(parent, "here");
    procs_files[1] = open_new_cgroup(parent, "there");
    run_loops(loops, ARRAY_SIZE(loops));
}

static void step_mount(struct loop *loop)
{
    TIMED(loop, unshare(CLONE_NEWNS));
    TIMED(loop, mount("none", "/tmp", "tmpfs", 0, NULL));
    TIMED(loop, umount("/tmp"));
}

WORKLOAD(incident_mounts, "mounts in new namespaces queue up: rcu_state.exp_mutex, namespace_sem")
{
    /* From here on, no mount reaches the node's own namespace. */
    CHECK(unshare(CLONE_NEWNS));
    CHECK(mount("none", "/", "none", MS_REC | MS_PRIVATE, NULL));
    run_loops(
        &(struct loop){.step = step_mount, .name = "runtime", .count = TASKS, .process = true}, 1);
}
