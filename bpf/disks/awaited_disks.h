/* Which disk a sleeping task waits for. */
#pragma once

#include "bpf/disks/async_io.h"
#include "bpf/shared/objects.h"

#define LAST_REQUESTS 2048
#define MOMENT_SHIFT 7 /* jiffies: from an eighth of a second to a little over one */

/* It changes once a moment and with each sleep, so that a storm of requests mostly reads it. */
struct last_request {
    __u64 disk;
    __u32 tid;
    __u32 moment, sleeps;
};

struct last_request last_requests[LAST_REQUESTS];

static __always_inline void note_request(__u64 disk, const struct task_struct *task, __u64 jiffy)
{
    struct last_request now = {disk, task->pid, jiffy >> MOMENT_SHIFT, task->nvcsw};
    struct last_request *last = &last_requests[now.tid % LAST_REQUESTS];

    if (last->disk != disk || last->tid != now.tid || last->moment != now.moment ||
        last->sleeps != now.sleeps)
        *last = now;
}

/* The disk that got a request from a task just before its present sleep, or 0. One that a limit
 * holds back has not got there. */
static __always_inline __u64 disk_just_asked(__u64 task)
{
    const struct last_request *last = &last_requests[tid_of(task) % LAST_REQUESTS];

    return last->tid == tid_of(task) &&
                   (__u32)PEEK(struct task_struct, task, nvcsw) == last->sleeps + 1
               ? last->disk
               : 0;
}

/* That of its page or its file. A journal's thread has neither, and the files of an overlay or of
 * btrfs have no one disk. Then it is the one that the task has just sent a request to; or 0. */
__noinline __u64 awaited_disk(__u64 task, __u64 wait_ns)
{
    __u64 inode = awaited_inode(task);

    if (!inode &&
        !(PEEK(struct task_struct, task, flags) & (TASK_IS_KERNEL_THREAD | TASK_SERVES_IO_URING))) {
        inode = ADDRESS_IN(struct dentry, dentry_in_use(task), d_inode);
        if (file_type_of(inode) == FILE_TYPE_BLOCK_DEVICE)
            inode = data_inode_of(file_in_use(task));
    }

    __u32 tid = tid_of(task);
    __u32 began = (bpf_jiffies64() - wait_ns / sleep_settings.jiffy_ns) >> MOMENT_SHIFT;
    const struct last_request *last = &last_requests[tid % LAST_REQUESTS];

    return disk_of(inode)
               ?: last->tid == tid && (__s32)(began - last->moment) <= 1 ? last->disk
                                                                         : 0;
}

/* For the subject of a blocked wait, once it has its clue. */
__noinline int note_disk(struct subject *subject, const struct slot *slot, __u64 now_ns)
{
    if (!subject || !slot || subject->freeze_locks)
        return 0;

    const struct io_ring *ring = subject->clue == CLUE_ASYNC_IO ? find_ring(slot->task) : NULL;

    if (!ring && subject->clue != CLUE_NONE && subject->clue != CLUE_DEVICE)
        return 0;
    subject->disk = ring ? ring->disk : awaited_disk(slot->task, now_ns - slot->begin_ns);
    subject->on_disk = true;
    return 0;
}
