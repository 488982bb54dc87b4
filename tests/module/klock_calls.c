// SPDX-License-Identifier: MIT OR GPL-2.0
/*
 * Lets a user thread take any kind of lock, with an ioctl on /proc/klock_calls. For guests only.
 * klock_calls.h describes the calls, and tests/workloads/calls.h makes them.
 */
#include "klock_calls.h"

#include <linux/module.h>
#include <linux/percpu-rwsem.h>
#include <linux/proc_fs.h>
#include <linux/rtmutex.h>
#include <linux/semaphore.h>
#include <linux/uaccess.h>

#define MAX_BUSY_US 1000000

static DEFINE_SPINLOCK(klock_call_spinlock);
static DEFINE_RWLOCK(klock_call_rwlock);
static DEFINE_MUTEX(klock_call_mutex);
static DECLARE_RWSEM(klock_call_rwsem);
DEFINE_STATIC_PERCPU_RWSEM(klock_call_percpu_rwsem);
static struct semaphore klock_call_semaphore;
static DEFINE_RT_MUTEX(klock_call_rt_mutex);

static __always_inline void take(const struct call *call)
{
    switch (call->lock) {
    case CALL_SPINLOCK:
        spin_lock(&klock_call_spinlock);
        break;
    case CALL_RWLOCK:
        if (call->read)
            read_lock(&klock_call_rwlock);
        else
            write_lock(&klock_call_rwlock);
        break;
    case CALL_MUTEX:
        mutex_lock(&klock_call_mutex);
        break;
    case CALL_RWSEM:
        call->read ? down_read(&klock_call_rwsem) : down_write(&klock_call_rwsem);
        break;
    case CALL_PERCPU_RWSEM:
        call->read ? percpu_down_read(&klock_call_percpu_rwsem)
                   : percpu_down_write(&klock_call_percpu_rwsem);
        break;
    case CALL_SEMAPHORE:
        down(&klock_call_semaphore);
        break;
    case CALL_RT_MUTEX:
        rt_mutex_lock(&klock_call_rt_mutex);
        break;
    }
}

static __always_inline void release(const struct call *call)
{
    switch (call->lock) {
    case CALL_SPINLOCK:
        spin_unlock(&klock_call_spinlock);
        break;
    case CALL_RWLOCK:
        if (call->read)
            read_unlock(&klock_call_rwlock);
        else
            write_unlock(&klock_call_rwlock);
        break;
    case CALL_MUTEX:
        mutex_unlock(&klock_call_mutex);
        break;
    case CALL_RWSEM:
        call->read ? up_read(&klock_call_rwsem) : up_write(&klock_call_rwsem);
        break;
    case CALL_PERCPU_RWSEM:
        call->read ? percpu_up_read(&klock_call_percpu_rwsem)
                   : percpu_up_write(&klock_call_percpu_rwsem);
        break;
    case CALL_SEMAPHORE:
        up(&klock_call_semaphore);
        break;
    case CALL_RT_MUTEX:
        rt_mutex_unlock(&klock_call_rt_mutex);
        break;
    }
}

/* Inlined, so that the lock is taken, held and released in the function that the tests look for. */
static __always_inline long hold(const struct call *call, enum call_function function)
{
    long error = 0;
    u64 end_ns;
    char byte;

    take(call);
    end_ns = ktime_get_ns() + call->busy_us * NSEC_PER_USEC;
    if (call->touch)
        error = get_user(byte, (char __user *)u64_to_user_ptr(call->touch));
    while (ktime_get_ns() < end_ns)
        continue;
    release(call);
    /* The results differ, or the compiler would make one function of the two. */
    return error ?: function;
}

static noinline long klock_call_first(const struct call *call)
{
    return hold(call, CALL_FIRST);
}

static noinline long klock_call_second(const struct call *call)
{
    return hold(call, CALL_SECOND);
}

static long make_call(const void __user *from)
{
    struct call call;

    if (copy_from_user(&call, from, sizeof(call)))
        return -EFAULT;
    if (call.lock >= CALL_LOCKS || call.busy_us > MAX_BUSY_US ||
        (call.touch && call.lock < CALL_MUTEX))
        return -EINVAL;
    return call.function == CALL_FIRST ? klock_call_first(&call) : klock_call_second(&call);
}

static long control(struct file *file, unsigned int command, unsigned long argument)
{
    switch (command) {
    case CALL_HOLD:
        return make_call((void __user *)argument);
    default:
        return -ENOTTY;
    }
}

static const struct proc_ops operations = {.proc_ioctl = control};

static int __init klock_calls_init(void)
{
    sema_init(&klock_call_semaphore, 1);
    return proc_create(KBUILD_MODNAME, 0600, NULL, &operations) ? 0 : -ENOMEM;
}

static void __exit klock_calls_exit(void)
{
    remove_proc_entry(KBUILD_MODNAME, NULL);
}

module_init(klock_calls_init);
module_exit(klock_calls_exit);
MODULE_DESCRIPTION("Lets user threads take any kind of lock, for klock_exporter's tests");
MODULE_LICENSE("Dual MIT/GPL");
