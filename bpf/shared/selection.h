/* The filters that can be applied before anything is counted. */
#pragma once

#include "bpf/shared/maps.h"

#define MAX_GENERATIONS 64

static __always_inline bool passes_ids(const volatile struct id_filter *filter, __u32 id)
{
    for (__u32 i = 0; i < MAX_ID_RANGES && i < filter->count; i++)
        if (id >= filter->spans[i].first && id <= filter->spans[i].last)
            return true;
    return !filter->count;
}

static __always_inline bool is_our_descendant(struct task_struct *task)
{
    for (int generation = 0; generation < MAX_GENERATIONS; generation++) {
        task = task->real_parent;
        if (task->tgid == control.set.own_pid)
            return true;
        if (!task->tgid)
            break;
    }
    return false;
}

__noinline int is_current_our_descendant(void)
{
    return is_our_descendant(bpf_get_current_task_btf());
}

static __always_inline __u8 child_flag(void)
{
    return settings.mark_children && is_current_our_descendant() ? SLOT_OF_CHILD : 0;
}

/* A wait in an interrupt belongs to no process. */
__noinline int passes_filters(__u64 kind, __u64 mode, __u32 in_interrupt)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct cpu_state *cpu = this_cpu();

    if (!cpu || cpu->excluded || kind >= WAIT_KINDS || settings.unwanted[kind][mode & LOCK_READ])
        return false;
    if (in_interrupt)
        return !settings.pids.count && !settings.tids.count && !settings.children_only;
    return passes_ids(&settings.pids, task->tgid) && passes_ids(&settings.tids, task->pid) &&
           (!settings.children_only || is_current_our_descendant());
}

static __always_inline bool is_wanted(enum wait_kind kind, enum lock_mode mode, bool in_interrupt)
{
    return !settings.filtered || passes_filters(kind, mode, in_interrupt);
}
