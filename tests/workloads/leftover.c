/*
 * Makes an exporter miss the end of a wait. Its tables of waits in flight are saved during a real
 * wait and put back afterwards, which needs no knowledge of what is in them.
 */
#include "calls.h"

#include <dirent.h>
#include <errno.h>
#include <linux/bpf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Time for a thread to get from one side of a sleep to the other, even on an emulated CPU. */
#define SETTLE_NS (50 * NS_PER_MS)

struct table {
    volatile uint64_t *live;
    uint64_t *saved;
    size_t words;
};

static bool is_bpf_map(int directory, const char *fd_name)
{
    char target[32] = "";

    return readlinkat(directory, fd_name, target, sizeof(target) - 1) > 0 &&
           strcmp(target, "anon_inode:bpf-map") == 0;
}

/* A copy of the process's descriptor for the map of that name. */
static int borrow_map(pid_t pid, const char *name, struct bpf_map_info *info)
{
    int process = CHECK(syscall(SYS_pidfd_open, pid, 0));
    char path[32];

    snprintf(path, sizeof(path), "/proc/%d/fd", pid);
    DIR *fds = opendir(path);
    for (struct dirent *entry; fds && (entry = readdir(fds));) {
        if (!is_bpf_map(dirfd(fds), entry->d_name))
            continue;
        int map = CHECK(syscall(SYS_pidfd_getfd, process, strtol(entry->d_name, NULL, 10), 0));
        union bpf_attr query = {.info = {map, sizeof(*info), (uintptr_t)info}};

        memset(info, 0, sizeof(*info));
        CHECK(syscall(SYS_bpf, BPF_OBJ_GET_INFO_BY_FD, &query, sizeof(query.info)));
        if (strcmp(info->name, name) == 0) {
            closedir(fds);
            close(process);
            return map;
        }
        close(map);
    }
    die("process %d has no BPF map called %s", pid, name);
}

static struct table open_table(pid_t pid, const char *name)
{
    struct bpf_map_info info;
    int map = borrow_map(pid, name, &info);
    size_t words = (size_t)info.max_entries * ((info.value_size + 7) / 8);
    void *live = mmap(NULL, words * 8, PROT_READ | PROT_WRITE, MAP_SHARED, map, 0);

    if (live == MAP_FAILED)
        die("cannot map %s: %s", name, strerror(errno));
    return (struct table){live, shared_alloc(words * 8), words};
}

static void save(const struct table *table)
{
    for (size_t i = 0; i < table->words; i++)
        table->saved[i] = table->live[i];
}

static void restore(const struct table *table)
{
    for (size_t i = 0; i < table->words; i++)
        if (table->live[i] != table->saved[i])
            table->live[i] = table->saved[i];
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
}

/*
 * --exporter=PID, and the options of standoff_begin. Prints a line once the slot is back, and keeps
 * the former waiter alive until standard input closes.
 */
WORKLOAD(leftover, "leaves the slot of a wait that has ended in an exporter's tables")
{
    pid_t exporter = (pid_t)option_number("exporter", 0);
    struct table slots = open_table(exporter, "slots"), claims = open_table(exporter, "claims");
    struct standoff standoff;

    standoff_begin(&standoff);
    sleep_ns(SETTLE_NS);
    save(&claims);
    save(&slots);
    standoff_end_ns(&standoff);
    sleep_ns(SETTLE_NS);
    restore(&slots); /* first, since a claim tells the exporter that its slot is worth reading */
    restore(&claims);

    printf("{");
    actor_print("waiter", standoff.waiter);
    printf("}\n");
    wait_for_end_of_input();
}
