// SPDX-License-Identifier: MIT OR GPL-2.0
/*
 * Holds any kind of lock for a known time, while kernel threads wait for it. For guests only.
 *
 *     echo "rwsem read write 2 50" > /proc/klock_locks
 *
 * holds an rwsem for reading, in klock_test_hold, until 2 threads have each waited 50 ms to write
 * in klock_test_wait. Reading the file then gives their waits as JSON, in order of arrival,
 * and how long the owner took to get the lock.
 */
#include <linux/completion.h>
#include <linux/delay.h>
#include <linux/kthread.h>
#include <linux/module.h>
#include <linux/percpu-rwsem.h>
#include <linux/proc_fs.h>
#include <linux/rtmutex.h>
#include <linux/semaphore.h>
#include <linux/seq_file.h>

#define MAX_WAITERS 3
#define MAX_HOLD_MS 5000
/* Long enough for a waiter to join the queue before the next, even on an emulated CPU. */
#define STAGGER_MS 10

static DEFINE_RAW_SPINLOCK(klock_test_raw_spinlock);
static DEFINE_SPINLOCK(klock_test_spinlock);
static DEFINE_RWLOCK(klock_test_rwlock);
static DEFINE_MUTEX(klock_test_mutex);
static DECLARE_RWSEM(klock_test_rwsem);
DEFINE_STATIC_PERCPU_RWSEM(klock_test_percpu_rwsem);
static struct semaphore klock_test_semaphore;
static DEFINE_RT_MUTEX(klock_test_rt_mutex);

enum kind {
    RAW_SPINLOCK,
    SPINLOCK,
    RWLOCK,
    MUTEX,
    RWSEM,
    PERCPU_RWSEM,
    SEMAPHORE,
    RT_MUTEX
};

static const char *const kind_names[] = {
    "raw_spinlock", "spinlock", "rwlock", "mutex", "rwsem", "percpu_rwsem", "semaphore", "rt_mutex",
};

static struct {
    enum kind kind;
    bool owner_reads, waiters_read;
    unsigned int count, hold_ms;
    struct waiter {
        bool ready, go, began;
        u64 wait_ns;
        struct completion done;
    } waiters[MAX_WAITERS];
    u64 owner_wait_ns;
} scene;
static DEFINE_MUTEX(scene_mutex);

/* Inlined, so that the locking call's caller is the function that the tests look for. */
static __always_inline void take(bool read)
{
    switch (scene.kind) {
    case RAW_SPINLOCK:
        raw_spin_lock(&klock_test_raw_spinlock);
        break;
    case SPINLOCK:
        spin_lock(&klock_test_spinlock);
        break;
    case RWLOCK:
        if (read)
            read_lock(&klock_test_rwlock);
        else
            write_lock(&klock_test_rwlock);
        break;
    case MUTEX:
        mutex_lock(&klock_test_mutex);
        break;
    case RWSEM:
        read ? down_read(&klock_test_rwsem) : down_write(&klock_test_rwsem);
        break;
    case PERCPU_RWSEM:
        read ? percpu_down_read(&klock_test_percpu_rwsem)
             : percpu_down_write(&klock_test_percpu_rwsem);
        break;
    case SEMAPHORE:
        down(&klock_test_semaphore);
        break;
    case RT_MUTEX:
        rt_mutex_lock(&klock_test_rt_mutex);
        break;
    }
}

static __always_inline void release(bool read)
{
    switch (scene.kind) {
    case RAW_SPINLOCK:
        raw_spin_unlock(&klock_test_raw_spinlock);
        break;
    case SPINLOCK:
        spin_unlock(&klock_test_spinlock);
        break;
    case RWLOCK:
        if (read)
            read_unlock(&klock_test_rwlock);
        else
            write_unlock(&klock_test_rwlock);
        break;
    case MUTEX:
        mutex_unlock(&klock_test_mutex);
        break;
    case RWSEM:
        read ? up_read(&klock_test_rwsem) : up_write(&klock_test_rwsem);
        break;
    case PERCPU_RWSEM:
        read ? percpu_up_read(&klock_test_percpu_rwsem) : percpu_up_write(&klock_test_percpu_rwsem);
        break;
    case SEMAPHORE:
        up(&klock_test_semaphore);
        break;
    case RT_MUTEX:
        rt_mutex_unlock(&klock_test_rt_mutex);
        break;
    }
    barrier(); /* no tail call: the caller's frame stays on the stack */
}

static __always_inline void pass_time(unsigned int ms)
{
    u64 end_ns = ktime_get_ns() + ms * NSEC_PER_MSEC;

    if (scene.kind >= MUTEX)
        usleep_range(ms * USEC_PER_MSEC, ms * USEC_PER_MSEC + 100);
    while (ktime_get_ns() < end_ns)
        cpu_relax();
}

static noinline int klock_test_wait(void *argument)
{
    struct waiter *waiter = argument;
    u64 began_ns;

    WRITE_ONCE(waiter->ready, true);
    while (!READ_ONCE(waiter->go))
        usleep_range(500, 1000);
    WRITE_ONCE(waiter->began, true);
    began_ns = ktime_get_ns();
    take(scene.waiters_read);
    waiter->wait_ns = ktime_get_ns() - began_ns;
    release(scene.waiters_read);
    kthread_complete_and_exit(&waiter->done, 0);
}

static noinline int klock_test_hold(void *done)
{
    u64 began_ns = ktime_get_ns();
    unsigned int i;

    take(scene.owner_reads);
    scene.owner_wait_ns = ktime_get_ns() - began_ns;
    for (i = 0; i < scene.count; i++) {
        WRITE_ONCE(scene.waiters[i].go, true);
        while (!READ_ONCE(scene.waiters[i].began))
            pass_time(1);
        pass_time(i + 1 < scene.count ? STAGGER_MS : scene.hold_ms);
    }
    release(scene.owner_reads);
    kthread_complete_and_exit(done, 0);
}

/* The owner and each waiter have a CPU to themselves, since any of them may spin. */
static void start_on(unsigned int nth_cpu, int (*function)(void *), void *argument,
                     const char *name)
{
    struct task_struct *thread;

    while (IS_ERR(thread = kthread_create(function, argument, "%s", name)))
        msleep(10);
    kthread_bind(thread, cpumask_nth(nth_cpu, cpu_online_mask));
    wake_up_process(thread);
}

static void play(void)
{
    DECLARE_COMPLETION_ONSTACK(released);
    unsigned int i;

    memset(scene.waiters, 0, sizeof(scene.waiters));
    for (i = 0; i < scene.count; i++) {
        init_completion(&scene.waiters[i].done);
        start_on(i + 1, klock_test_wait, &scene.waiters[i], "klock-waiter");
        while (!READ_ONCE(scene.waiters[i].ready))
            usleep_range(500, 1000);
    }
    start_on(0, klock_test_hold, &released, "klock-owner");
    wait_for_completion(&released);
    for (i = 0; i < scene.count; i++)
        wait_for_completion(&scene.waiters[i].done);
}

static ssize_t write_command(struct file *file, const char __user *from, size_t size, loff_t *at)
{
    char line[64] = "", name[16], owner_mode[8], waiter_mode[8];
    unsigned int count, hold_ms;
    int kind;

    if (size >= sizeof(line) || copy_from_user(line, from, size) ||
        sscanf(line, "%15s %7s %7s %u %u", name, owner_mode, waiter_mode, &count, &hold_ms) != 5)
        return -EINVAL;
    kind = match_string(kind_names, ARRAY_SIZE(kind_names), name);
    if (kind < 0 || count > MAX_WAITERS || count >= num_online_cpus() || hold_ms > MAX_HOLD_MS)
        return -EINVAL;

    mutex_lock(&scene_mutex);
    scene.kind = kind;
    scene.owner_reads = strcmp(owner_mode, "read") == 0;
    scene.waiters_read = strcmp(waiter_mode, "read") == 0;
    scene.count = count;
    scene.hold_ms = hold_ms;
    play();
    mutex_unlock(&scene_mutex);
    return size;
}

static int show_waits(struct seq_file *out, void *unused)
{
    unsigned int i;

    seq_printf(out, "{\"owner_wait_ns\": %llu, \"waits_ns\": [", scene.owner_wait_ns);
    for (i = 0; i < scene.count; i++)
        seq_printf(out, "%s%llu", i ? ", " : "", scene.waiters[i].wait_ns);
    seq_puts(out, "]}\n");
    return 0;
}

static int open_waits(struct inode *inode, struct file *file)
{
    return single_open(file, show_waits, NULL);
}

static const struct proc_ops operations = {
    .proc_open = open_waits,
    .proc_read = seq_read,
    .proc_write = write_command,
    .proc_release = single_release,
};

static int __init klock_locks_init(void)
{
    sema_init(&klock_test_semaphore, 1);
    return proc_create(KBUILD_MODNAME, 0600, NULL, &operations) ? 0 : -ENOMEM;
}

static void __exit klock_locks_exit(void)
{
    remove_proc_entry(KBUILD_MODNAME, NULL);
}

module_init(klock_locks_init);
module_exit(klock_locks_exit);
MODULE_DESCRIPTION("Holds locks for known times, for klock_exporter's tests");
MODULE_LICENSE("Dual MIT/GPL");
