/* io.max holds back the request and not the task, whose stack is that of any other I/O. */
#pragma once

#include "bpf/disks/awaited_disks.h"
#include "bpf/shared/disks.h"
#include "bpf/shared/syscalls.h"

#define MOST_POLICIES 6 /* the kernel's BLKCG_MAX_POLS */
#define MOST_DEVICES 16
#define MOST_ANCESTORS 8

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct blkcg {
    struct cgroup_subsys_state css;
    struct hlist_head blkg_list;
};

struct blkcg_gq {
    struct request_queue *q;
    struct hlist_node blkcg_node;
    struct blkcg *blkcg;
    struct blkcg_gq *parent;
    void *pd[1];
};

struct throtl_grp {
    void *td;
    unsigned long disptime;
};

#pragma clang attribute pop

enum cgroup_subsys_id {
    io_cgrp_id
};

/* Whether a disk's requests may pass through a queue: its own, or that of a disk beneath it, as
 * with RAID or the device mapper. What lies further down is not searched. */
__noinline int may_lead_to(__u64 disk, __u64 queue)
{
    if (!disk || ADDRESS_IN(struct gendisk, disk, queue) == queue)
        return true;
    if (!bpf_core_type_exists(struct bd_holder_disk))
        return false;

    __u64 offset = OFFSET_IN(struct gendisk, slave_bdevs), link = disk + offset;

    for (int count = 0; count < MOST_LOWER_DEVICES; count++) {
        if ((link = read_word(link)) == disk + offset)
            return false;

        __u64 lower = lower_disk(link);

        if (ADDRESS_IN(struct gendisk, lower, queue) == queue ||
            read_word(lower + offset) != lower + offset)
            break;
    }
    return true;
}

/* Whether a cgroup's requests to one device, or an ancestor's, were held back after that jiffy. */
__noinline int was_throttled(__u64 group, __u64 jiffy)
{
    __u64 throttle = ADDRESS_IN(struct request_queue, ADDRESS_IN(struct blkcg_gq, group, q), td);

    for (int level = 0; throttle && group && level < MOST_ANCESTORS; level++) {
        for (int policy = 0; policy < MOST_POLICIES; policy++) {
            __u64 limits =
                read_word(group + OFFSET_IN(struct blkcg_gq, pd) + policy * sizeof(void *));

            if (ADDRESS_IN(struct throtl_grp, limits, td) != throttle)
                continue;

            __u64 until = ADDRESS_IN(struct throtl_grp, limits, disptime);

            if (until && (__s64)(until - jiffy) >= 0)
                return true;
            break;
        }
        group = ADDRESS_IN(struct blkcg_gq, group, parent);
    }
    return false;
}

/* `inode` is what the task waits for, or 0. Where its disk is not known, any limit counts. */
__noinline int is_held_by_io_limit(__u64 task, __u64 inode, __u64 wait_ns)
{
    if (!bpf_core_field_exists(((struct throtl_grp *)0)->disptime) ||
        wait_ns <= sleep_settings.jiffy_ns)
        return false;

    __u64 jiffy = bpf_jiffies64() - wait_ns / 2 / sleep_settings.jiffy_ns;
    __u64 disk = disk_of(inode) ?: disk_just_asked(task);
    __u64 cgroup = read_word(
        ADDRESS_IN(struct task_struct, task, cgroups) + OFFSET_IN(struct css_set, subsys) +
        bpf_core_enum_value(enum cgroup_subsys_id, io_cgrp_id) * sizeof(void *));
    __u64 node = ADDRESS_IN(struct blkcg, cgroup, blkg_list.first);

    for (int device = 0; node && device < MOST_DEVICES; device++, node = read_word(node)) {
        __u64 group = node - OFFSET_IN(struct blkcg_gq, blkcg_node);

        if (may_lead_to(disk, ADDRESS_IN(struct blkcg_gq, group, q)) && was_throttled(group, jiffy))
            return true;
    }
    return false;
}
