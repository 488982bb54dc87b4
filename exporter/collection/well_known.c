#include "exporter/collection/well_known.h"

#include <string.h>

#define GRACE_PERIOD                                                                         \
    "In an RCU grace period the kernel waits until no CPU can still be using what is being " \
    "removed."
/* Its label is often that of the function that waited, as nothing else tells what it is part of. */
#define FREEZE_LOCK "sb_writers.rw_sem"

/* clang-format off */
const struct well_known well_known_locks[] = {
    {"mm_struct.mmap_lock", "a process's memory map", "the memory map of",
     .cure = "Map and unmap memory less often, as by keeping it in the allocator. If an agent reads /proc/PID/smaps, have it do so less often."},
    {"inode.i_rwsem", "a file or directory",
     .cure = "Spread the work over more files or directories."},
    {"file.f_pos_lock", "the position in an open file", "the position in",
     .means = "Threads that share a file descriptor take turns to move its position.",
     .cure = "Use pread and pwrite, or give each thread a descriptor of its own."},
    {"super_block.s_vfs_rename_mutex", "a turn to move a file between directories", "a turn to move a file between the directories of",
     .cure = "Rename within one directory: moves between directories go one at a time on each file system."},
    {FREEZE_LOCK, "a frozen file system", .holds = "frozen",
     .means = "A frozen file system holds up every write until it is thawed, usually after a snapshot.",
     .cure = "Keep the freeze short. If its program has died, thaw it with fsfreeze --unfreeze."},
    {"super_block.s_umount", "a file system that is being mounted, unmounted or synced",
     .cure = "Avoid sync and unmounts while much data is waiting to be written."},
    {"files_struct.file_lock", "a process's table of open files",
     .cure = "Keep descriptors open, or use more processes with fewer threads each."},
    {"sighand_struct.siglock", "a process's signal settings",
     .cure = "Change signal masks and send signals less often."},
    {"pipe_inode_info.mutex", "a pipe",
     .cure = "Give each writer a pipe of its own."},
    {"cgroup_mutex", "a turn to change cgroups",
     .cure = "Create and remove fewer containers: look for a crash loop."},
    {"cgroup_threadgroup_rwsem", "a turn to start or end a process",
     .means = "Moving a process between cgroups holds up every fork and exit.",
     .cure = "Start processes in their cgroup, or mount cgroup2 with favordynmods."},
    {"kernfs_root.kernfs_rwsem", "the directories of /sys or of the cgroups",
     .cure = "List cgroups less often, and stop any crash loop that creates them."},
    {"namespace_sem", "a turn to change mounts",
     .cure = "Start containers at a slower pace, and keep fewer mounts on the node."},
    {"mount_lock", "the table of mounts",
     .cure = "Start containers at a slower pace, and keep fewer mounts on the node."},
    {"rcu_state.exp_mutex", "a turn to hurry an RCU grace period", .means = GRACE_PERIOD,
     .cure = "Unmount, and remove namespaces, at a slower pace."},
    {"rtnl_mutex", "a turn to read or change network settings",
     .cure = "Add and remove interfaces and pods at a slower pace. Look for a slow driver in the holder's stack."},
    {"tasklist_lock", "the list of processes",
     .cure = "Start fewer short-lived processes."},
    {"zone.lock", "the pool of free memory",
     .cure = "Relieve the memory pressure, or allocate and free less often."},
    {"lruvec.lru_lock", "the list of memory in use",
     .cure = "Relieve the memory pressure, or allocate and free less often."},
    {"futex_hash_bucket.lock", "the kernel's queue for a lock in a program",
     .cure = "Many threads fight over a lock in the program itself: use fewer, or profile it."},
    {"rq.lock", "a CPU's queue of tasks",
     .cure = "Use fewer threads that wake each other often."},
    {0},
};

const struct well_known well_known_causes[CAUSES] = {
    [REASON_DISK] = {.what = "the disk",
     .cure = "Check the disk's latency and who else uses it, as with iostat -x. Move heavy writers to another disk."},
    [REASON_IO_LIMIT] = {.what = "its cgroup's I/O limit",
     .cure = "Raise the limit: io.max, io.cost or io.latency."},
    [REASON_WRITEBACK] = {.what = "changed data to be written out",
     .cure = "Write more slowly or to a faster disk. A lower vm.dirty_bytes makes each pause shorter."},
    [REASON_JOURNAL] = {.what = "the journal", .holds = "being written",
     .means = "The journal is the log in which a file system records its changes.",
     .cure = "Call fsync less often, or move heavy writers to another file system: all its users share one journal."},
    [REASON_PAGE_LOCK] = {.what = "a busy part of a file",
     .cure = "Another task is reading or writing the same data. Check the disk under the file."},
    [REASON_MEMORY] = {.what = "memory to be freed or swapped in",
     .cure = "Raise the workload's memory limit, or free memory on the node."},
    [REASON_RCU] = {.what = "an RCU grace period",
     .means = GRACE_PERIOD,
     .cure = "Keep sockets, mounts and namespaces for reuse, or remove many of them at once."},
    [REASON_FUSE] = {.what = "an answer from a FUSE file system", .holds = "served",
     .means = "A FUSE file system is run by an ordinary program.",
     .cure = "See why that program is slow. If it hangs, restart it, or abort its connection in /sys/fs/fuse/connections."},
    [REASON_NETWORK_FS] = {.what = "an answer from a file server",
     .cure = "Check the file server and the network to it."},
    [REASON_USERFAULT] = {.what = "memory that another program supplies", .holds = "to be supplied",
     .cure = "See why the program that handles its userfaultfd is slow."},
    [REASON_FILE_LOCK] = {.what = "a lock on a file",
     .cure = "Have the holder let go sooner. lslocks lists the holders."},
    [REASON_LOCK] = {.what = "a lock inside the kernel"},
    [REASON_WORKER] = {.what = "work in the kernel's background", .holds = "being done"},
    [REASON_OTHER] = {.what = "an event inside the kernel"},
    [REASON_UNKNOWN] = {.what = "something in the kernel that was not seen"},
    [CAUSE_RUNNING] = {.what = "work in the kernel"},
    [CAUSE_CPU_WAIT] = {.what = "waiting for a CPU",
     .cure = "Free some CPU on the node, or give the holder a higher weight or priority."},
    [CAUSE_CPU_LIMIT] = {.what = "a CPU limit",
     .cure = "Raise or remove the culprit's CPU limit: it is stopped while it holds what others need."},
    [CAUSE_USER_SPACE] = {.what = "a program that had yet to answer or let go"},
    [CAUSE_DEADLOCK] = {.what = "a deadlock",
     .cure = "This is a bug in the kernel or a driver. Save /api/v1/slow for its vendor. Kill a task of the cycle, or else drain and reboot."},
};
/* clang-format on */

const struct well_known *well_known_resource(const struct resource *resource,
                                             const struct object *object)
{
    bool freezes = resource->mode == LOCK_WRITE;
    bool frozen = resource->type == LOCK_PERCPU_RWSEM && !freezes && object &&
                  object->kind == OBJECT_FILE_SYSTEM;

    if (freezes && strcmp(resource->name, FREEZE_LOCK) == 0)
        return NULL; /* it is not frozen yet: the writes under way are waited for */
    if (source_of(resource) == SOURCE_BLOCKED)
        return &well_known_causes[resource_reason(resource)];
    for (const struct well_known *lock = well_known_locks; lock->name; lock++)
        if (strcmp(lock->name, frozen ? FREEZE_LOCK : resource->name) == 0)
            return lock;
    return NULL;
}
