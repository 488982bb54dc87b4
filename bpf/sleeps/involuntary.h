/* Tells the sleeps that a task did not ask for from those that it did. */
#pragma once

#include "bpf/shared/maps.h"
#include "bpf/sleeps/sleep_abi.h"

#define FILE_TYPE_MASK 0170000
#define FILE_TYPE_REGULAR 0100000
#define FILE_TYPE_DIRECTORY 0040000
#define FILE_TYPE_LINK 0120000

#define TMPFS_MAGIC 0x01021994
#define OVERLAY_MAGIC 0x794c7630
#define X86_32_BIT_CODE 0x23
#define ARM64_32_BIT_CODE 0x10

const volatile struct sleep_settings sleep_settings;

struct syscall {
    __s32 number; /* negative in a fault */
    __u32 first_argument;
};

/* Takes the address of a task's saved registers. A 32-bit program has other numbers; on x86 the
 * word after the instruction pointer tells one. */
static __always_inline struct syscall syscall_of(__u64 registers)
{
    if (ON_X86)
        return (struct syscall){
            (__u16)read_int(registers + bpf_core_field_offset(((struct pt_regs___x86 *)0)->ip) +
                            sizeof(__u64)) == X86_32_BIT_CODE
                ? MAX_SYSCALLS
                : (__s32)PEEK(struct pt_regs___x86, registers, orig_ax),
            PEEK(struct pt_regs___x86, registers, di)};
    return (struct syscall){PEEK(struct pt_regs___arm64, registers, pstate) & ARM64_32_BIT_CODE
                                ? MAX_SYSCALLS
                                : PEEK(struct pt_regs___arm64, registers, syscallno),
                            PEEK(struct pt_regs___arm64, registers, orig_x0)};
}

__u64 registers_offset; /* they lie equally far into every task's stack */

/* Most verifiers allow no sums with a typed pointer, so its value is read back as a number. */
static __always_inline __u64 registers_of(__u64 task)
{
    if (unlikely(!registers_offset)) {
        struct task_struct *current = bpf_get_current_task_btf();
        volatile __u64 registers = bpf_task_pt_regs(current);

        registers_offset = read_word((__u64)&registers) - (__u64)BPF_CORE_READ(current, stack);
    }
    return (__u64)PEEK(struct task_struct, task, stack) + registers_offset;
}

static __always_inline enum syscall_class class_of(struct syscall call)
{
    __u64 number = (__u32)call.number;

    barrier_var(number);
    return number < MAX_SYSCALLS ? sleep_settings.syscalls[number] : SYSCALL_IDLES;
}

/* The address of a task's open struct file, or 0. */
static __always_inline __u64 file_of(__u64 task, __u32 descriptor)
{
    __u64 files = (__u64)PEEK(struct task_struct, task, files);
    __u64 table = (__u64)PEEK(struct files_struct, files, fdt);

    return descriptor < PEEK(struct fdtable, table, max_fds)
               ? read_word((__u64)PEEK(struct fdtable, table, fd) + descriptor * sizeof(void *))
               : 0;
}

static __always_inline bool is_special(__u64 inode)
{
    __u32 type = PEEK(struct inode, inode, i_mode) & FILE_TYPE_MASK;

    return type != FILE_TYPE_REGULAR && type != FILE_TYPE_DIRECTORY && type != FILE_TYPE_LINK;
}

/* Files such as /proc/kmsg wait for events. Their file systems have no device to write back to. */
static __always_inline bool is_stored(__u64 inode)
{
    if (is_special(inode))
        return false;

    __u64 super = (__u64)PEEK(struct inode, inode, i_sb);
    __u64 magic = PEEK(struct super_block, super, s_magic);
    __u64 backing = (__u64)PEEK(struct super_block, super, s_bdi);

    return magic == TMPFS_MAGIC || magic == OVERLAY_MAGIC ||
           PEEK(struct backing_dev_info, backing, dev);
}

static __always_inline bool opens_special_file(__u64 address)
{
    struct task_struct *task = (struct task_struct *)address;
    __u64 inode = (__u64)BPF_CORE_READ(task, nameidata, path.dentry, d_inode);

    return inode && is_special(inode);
}

/* FUSE, file locks and userfaultfd sleep interruptibly, just as an idle server does. */
static __always_inline bool is_interruptible_wait(__u64 address)
{
    struct task_struct *task = (struct task_struct *)address;
    struct syscall call = syscall_of(registers_of(address));
    enum syscall_class class = class_of(call);

    if (call.number >= 0 &&
        (class == SYSCALL_IDLES || (class == SYSCALL_ON_PATH && opens_special_file(address)) ||
         (class == SYSCALL_ON_DESCRIPTOR &&
          !is_stored((__u64)PEEK(struct file, file_of(address, call.first_argument), f_inode)))))
        return false;
    return !BPF_CORE_READ_BITFIELD_PROBED(task, frozen);
}

/* The parent sleeps until its youngest child has called exec. */
static __always_inline bool is_vfork_parent(__u64 address)
{
    struct task_struct *task = (struct task_struct *)address;
    __u64 youngest = (__u64)BPF_CORE_READ(task, children.prev);
    struct task_struct *child =
        (struct task_struct *)(youngest - bpf_core_field_offset(task->sibling));

    return youngest != (__u64)&task->children && BPF_CORE_READ(child, vfork_done);
}

static __always_inline bool is_involuntary(__u64 task, __u32 state)
{
    __u32 flags = PEEK(struct task_struct, task, flags);

    if (state & STATE_INTERRUPTIBLE)
        return !(flags & (TASK_IS_KERNEL_THREAD | TASK_SERVES_IO_URING | TASK_IS_EXITING)) &&
               is_interruptible_wait(task);
    if (state & STATE_UNINTERRUPTIBLE)
        return !(state & STATE_IDLE) &&
               !(state & STATE_KILLABLE && !(flags & TASK_IS_KERNEL_THREAD) &&
                 is_vfork_parent(task));
    return state & STATE_RT_LOCK;
}
