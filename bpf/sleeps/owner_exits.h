/* Whether the id in a shared mutex may be that of a thread that has exited with it.
 *
 * Each container counts its ids from 1, so a neighbour or a successor is likely to have the same
 * one. A living thread is therefore believed only if none with its id has exited in any container
 * since the mutex was last known to be free. */
#pragma once

#include "bpf/shared/files.h"
#include "bpf/sleeps/takings.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct timespec64 {
    __s64 tv_sec;
    long tv_nsec;
};

struct shmem_inode_info {
    struct timespec64 i_crtime;
    struct inode vfs_inode;
};

#pragma clang attribute pop

TABLE(id_exits, __u64, COMMON_IDS); /* when a thread of a container last exited with each id */

static __always_inline __u64 *last_exit_with_id_of(__u64 task)
{
    return own_id_of(task) != tid_of(task) ? at(&id_exits, own_id_of(task)) : NULL;
}

PROGRAM(klock_exit, "tp_btf/sched_process_exit", TIMED_TAKING)
{
    __u64 *exit_ns = last_exit_with_id_of(bpf_get_current_task());

    if (exit_ns)
        *exit_ns = bpf_ktime_get_ns();
}

/* When a file in memory was made, or 0. No other kind has that where it can be read. */
static __always_inline __s64 made_ns_of(__u64 inode)
{
    if (!bpf_core_field_exists(((struct shmem_inode_info *)0)->i_crtime) ||
        magic_of(inode) != TMPFS_MAGIC)
        return 0;

    __u64 info = inode - OFFSET_IN(struct shmem_inode_info, vfs_inode);

    return (__s64)(ADDRESS_IN(struct shmem_inode_info, info, i_crtime.tv_sec) * 1000000000 +
                   ADDRESS_IN(struct shmem_inode_info, info, i_crtime.tv_nsec)) -
           holder_inquiry.boot_unix_ns;
}

/* `task` has the id in a mutex that is among a file's `pages`, and was let go at `released_ns`. */
__noinline int may_be_namesake(__u64 task, __u64 pages, __u64 released_ns)
{
    const __u64 *exit_ns = last_exit_with_id_of(task);
    __s64 made_ns = made_ns_of(ADDRESS_IN(struct address_space, pages, host));
    __u64 free_ns = made_ns > (__s64)released_ns ? (__u64)made_ns : released_ns;

    return exit_ns && (*exit_ns >= free_ns || free_ns < holder_inquiry.takings_since_ns);
}
