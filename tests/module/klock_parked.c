// SPDX-License-Identifier: MIT OR GPL-2.0
/* Parks kernel threads on semaphores, as drivers do while they have no work. For guests only. */
#include <linux/completion.h>
#include <linux/kthread.h>
#include <linux/module.h>
#include <linux/semaphore.h>

static struct parked {
    bool interruptible;
    struct semaphore work;
    struct completion done;
} threads[] = {{.interruptible = false}, {.interruptible = true}};

static int klock_park(void *argument)
{
    struct parked *thread = argument;
    int result = 0;

    if (thread->interruptible)
        result = down_interruptible(&thread->work);
    else
        down(&thread->work);
    kthread_complete_and_exit(&thread->done, result);
}

static void stop_threads(size_t count)
{
    while (count--) {
        up(&threads[count].work);
        wait_for_completion(&threads[count].done);
    }
}

static int __init klock_parked_init(void)
{
    size_t i;

    for (i = 0; i < ARRAY_SIZE(threads); i++) {
        struct task_struct *task;

        sema_init(&threads[i].work, 0);
        init_completion(&threads[i].done);
        task = kthread_run(klock_park, &threads[i], "klock-parked");
        if (IS_ERR(task)) {
            stop_threads(i);
            return PTR_ERR(task);
        }
    }
    return 0;
}

static void __exit klock_parked_exit(void)
{
    stop_threads(ARRAY_SIZE(threads));
}

module_init(klock_parked_init);
module_exit(klock_parked_exit);
MODULE_DESCRIPTION("Parks threads on semaphores, for klock_exporter's tests");
MODULE_LICENSE("Dual MIT/GPL");
