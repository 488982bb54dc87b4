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
#include <linux/timer.h>
#include <linux/uaccess.h>

#define MAX_BUSY_US 1000000

static DEFINE_SPINLOCK(klock_call_spinlock);
static DEFINE_RWLOCK(klock_call_rwlock);
static DEFINE_MUTEX(klock_call_mutex);
static DECLARE_RWSEM(klock_call_rwsem);
DEFINE_STATIC_PERCPU_RWSEM(klock_call_percpu_rwsem);
static struct semaphore klock_call_semaphore;
static DEFINE_RT_MUTEX(klock_call_rt_mutex);

static struct timer_list release_timer;

/* The contended lock itself guards these, but for a contender's own `waiting_since_ns`. */
static struct call_tally tally;
static u64 waiting_since_ns[CALL_CONTENDERS + 1];
static u64 hold_began_ns;
static enum call_function holder;

/* Charges the previous hold, and begins the next. */
static void tally_hold(unsigned int contender, enum call_function function)
{
    u64 now_ns = ktime_get_ns();
    unsigned int i;

    for (i = 1; i <= CALL_CONTENDERS; i++) {
        u64 since_ns = READ_ONCE(waiting_since_ns[i]);

        if (since_ns && since_ns < now_ns)
            tally.caused_ns[holder] += now_ns - max(since_ns, hold_began_ns);
    }
    WRITE_ONCE(waiting_since_ns[contender], 0);
    hold_began_ns = now_ns;
    holder = function;
}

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

    if (call->contender)
        WRITE_ONCE(waiting_since_ns[call->contender], ktime_get_ns());
    take(call);
    if (call->contender)
        tally_hold(call->contender, function);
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
    if (call.lock >= CALL_LOCKS || call.busy_us > MAX_BUSY_US || call.contender > CALL_CONTENDERS ||
        (call.touch && call.lock < CALL_MUTEX))
        return -EINVAL;
    return call.function == CALL_FIRST ? klock_call_first(&call) : klock_call_second(&call);
}

static long read_tally(void __user *to)
{
    if (copy_to_user(to, &tally, sizeof(tally)))
        return -EFAULT;
    memset(&tally, 0, sizeof(tally));
    return 0;
}

static void klock_call_timer(struct timer_list *timer)
{
    up(&klock_call_semaphore);
}

static long leave_to_timer(const u32 __user *from)
{
    u32 ms;

    if (get_user(ms, from))
        return -EFAULT;
    down(&klock_call_semaphore);
    mod_timer(&release_timer, jiffies + msecs_to_jiffies(ms));
    return 0;
}

static long control(struct file *file, unsigned int command, unsigned long argument)
{
    switch (command) {
    case CALL_HOLD:
        return make_call((void __user *)argument);
    case CALL_TALLY:
        return read_tally((void __user *)argument);
    case CALL_LEAVE_TO_TIMER:
        return leave_to_timer((u32 __user *)argument);
    default:
        return -ENOTTY;
    }
}

static const struct proc_ops operations = {.proc_ioctl = control};

static int __init klock_calls_init(void)
{
    sema_init(&klock_call_semaphore, 1);
    timer_setup(&release_timer, klock_call_timer, TIMER_PINNED);
    return proc_create(KBUILD_MODNAME, 0600, NULL, &operations) ? 0 : -ENOMEM;
}

static void __exit klock_calls_exit(void)
{
    remove_proc_entry(KBUILD_MODNAME, NULL);
    timer_delete_sync(&release_timer);
}

module_init(klock_calls_init);
module_exit(klock_calls_exit);
MODULE_DESCRIPTION("Lets user threads take any kind of lock, for klock_exporter's tests");
MODULE_LICENSE("Dual MIT/GPL");
