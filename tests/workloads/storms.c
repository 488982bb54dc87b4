/* Very many short waits. loop.h lists the options that these share. */
#include "loop.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#define PIPE_BYTES (64 * 1024)
#define OVERWRITTEN_BYTES (1024 * 1024)

static int file, pipe_ends[2];

static void step_dup(struct loop *loop)
{
    int copy = TIMED(loop, dup(file));

    TIMED(loop, close(copy));
}

static void step_sigprocmask(struct loop *loop)
{
    sigset_t signals;

    sigemptyset(&signals);
    sigaddset(&signals, SIGUSR1);
    TIMED(loop, sigprocmask(SIG_BLOCK, &signals, NULL));
    TIMED(loop, sigprocmask(SIG_UNBLOCK, &signals, NULL));
}

static void step_lseek(struct loop *loop)
{
    char byte;

    TIMED(loop, lseek(file, 0, SEEK_SET));
    TIMED(loop, read(file, &byte, 1));
}

static void step_mmap(struct loop *loop)
{
    size_t size = getpagesize();
    long page = TIMED(loop, mmap(NULL, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));

    TIMED(loop, munmap((void *)page, size));
}

static const struct {
    const char *name;
    void (*step)(struct loop *loop);
} storms[] = {
    {"dup", step_dup},                 /* files_struct.file_lock */
    {"sigprocmask", step_sigprocmask}, /* sighand_struct.siglock */
    {"lseek", step_lseek},             /* file.f_pos_lock */
    {"mmap", step_mmap},               /* mm_struct.mmap_lock */
};

/* --kind=dup|sigprocmask|lseek|mmap --threads=2. One thread makes an uncontended loop. */
WORKLOAD(storm, "threads on different CPUs fight over one lock")
{
    const char *kind = option_text("kind", "dup");
    struct loop loop = {.count = (int)option_number("threads", 2)};

    for (size_t i = 0; i < ARRAY_SIZE(storms); i++)
        if (strcmp(storms[i].name, kind) == 0)
            loop.step = storms[i].step;
    if (!loop.step)
        die("--kind takes dup, sigprocmask, lseek or mmap, not %s", kind);
    file = scratch_file(getpagesize());
    run_loops(&loop, 1);
}

static void step_overwrite(struct loop *loop)
{
    static char buffer[OVERWRITTEN_BYTES];

    TIMED(loop, pwrite(file, buffer, sizeof(buffer), 0));
}

WORKLOAD(overwriters, "two writers spin for a file's i_rwsem, whose holds outlast an interrupt")
{
    file = scratch_file(OVERWRITTEN_BYTES);
    run_loops(&(struct loop){.step = step_overwrite, .count = 2}, 1);
}

static void step_fill_pipe(struct loop *loop)
{
    static char buffer[PIPE_BYTES];

    TIMED(loop, write(pipe_ends[1], buffer, sizeof(buffer)));
    TIMED(loop, read(pipe_ends[0], buffer, sizeof(buffer)));
}

static void step_ask_pipe(struct loop *loop)
{
    int queued;

    TIMED(loop, ioctl(pipe_ends[0], FIONREAD, &queued));
}

WORKLOAD(uneven_storm, "pipe_ioctl waits long for a pipe's mutex, and those that copy wait briefly")
{
    const struct loop loops[] = {{.step = step_fill_pipe}, {.step = step_ask_pipe}};

    CHECK(pipe(pipe_ends));
    CHECK(fcntl(pipe_ends[0], F_SETPIPE_SZ, PIPE_BYTES));
    run_loops(loops, ARRAY_SIZE(loops));
}
