/* Turns class keys into lock names, and addresses into function names.
 *
 * Nothing here knows BPF maps: kernel memory is read through a callback. After naming_new, only the
 * harvest thread calls in, and no call blocks on a kernel lock; the symbols of modules are read
 * again on a thread of this module's own. All names are interned or leased (base/text.h). */
#pragma once

#include "base/ref.h"
#include "bpf/shared/classes.h"
#include "exporter/naming/reasons.h"

#include <stdbool.h>
#include <stdint.h>

struct btf;
struct naming;

/* The running kernel, as the tracing stage shows it. */
struct kernel_view {
    const struct btf *btf; /* outlives the naming */
    /* Copies up to KERNEL_READ_MAX bytes of kernel memory; false if they are not mapped. */
    bool (*read)(void *context, uint64_t address, void *to, size_t size);
    void *context;
    uint64_t task;                /* the task_struct of the thread that calls naming_new */
    uint64_t run_queue;           /* the struct rq of CPU 0, or 0 if unknown */
    const int64_t *percpu_deltas; /* for each possible CPU: from CPU 0's data to its own */
    unsigned cpu_count;
    bool slab_kfunc;  /* the programs have bpf_get_kmem_cache */
    const char *root; /* the folder that holds its proc, sys and boot; NULL for / */
};

#define KERNEL_READ_MAX 256

/* What the names can draw on, for `check` and klock_feature_enabled. */
struct naming_sources {
    bool functions; /* kallsyms shows addresses */
    bool globals;   /* data symbols, from kallsyms or a file */
    bool percpu, slab, task_paths;
};

/* `symbols_path` is --path.kernel-symbols, or NULL to look in the usual places. Fills `places`.
 * Fails only for a file that the user named; hidden addresses just make the names poorer. */
int naming_new(struct naming **result, const struct kernel_view *kernel, const char *symbols_path,
               struct lock_places *places);
void naming_free(struct naming *naming);
struct naming_sources naming_sources(const struct naming *naming);

/* Call once per harvest. Takes in new module symbols and frees the stacks that no one holds. */
void naming_refresh(struct naming *naming);

struct lock_name {
    const char *name; /* the `lock` label: a symbol, struct.member, @function or @unknown */
    /* The place gives this name whatever the site, so the kernel side need not look for one. For a
     * slab's class that has a site: the site gives it at any offset, as in a table of locks. */
    bool conclusive;
};

/* `example` is the address of a lock of the class that was contended lately. Called when a class
 * appears, and again at every harvest in which it had waits, so that a name follows what is learned
 * later and what changes (a module loads, a cache is merged). Repeated calls are cheap. */
struct lock_name naming_lock(struct naming *naming, const struct class_key *key, uint64_t example);

/* A call stack by function names, without tracing frames, offsets or compiler suffixes.
 * Immutable, and shared by every sample with the same names. */
struct stack {
    struct ref ref;
    uint64_t id;          /* hashed from the names: the `owner_stack` label */
    const char *function; /* the innermost frame that is not locking or scheduling machinery */
    bool through_unlock;  /* its innermost frames are releasing a sleeping lock */
    bool through_lock;    /* its innermost frames are waiting for a sleeping lock */
    bool in_interrupt, sends_signal;
    bool freezes, thaws; /* a file system */
    bool on_semaphore;   /* this and the next: with STACK_ASLEEP */
    enum reason reason;
    unsigned depth, user_depth; /* the outermost `user_depth` are in user space */
    const char *frames[];       /* innermost first */
};

/* Returns a new reference, or NULL if no frame can be named. `addresses` are innermost first.
 *
 * With STACK_FROM_CALLER the frames start at `function`, so that every way of waiting for or
 * releasing a lock in one function is one stack. STACK_WHOLE also keeps the locking function that
 * it called, which tells what a sleeping owner is blocked on; the scheduler's frames go in both.
 * STACK_WAKER is like the first, for a stack that ends in waking a task. STACK_INTERRUPTED is like
 * the second, for what the interrupt that took the stack has cut into.
 * STACK_ASLEEP is for a blocked task. It has a reason, and starts above the generic ways to wait.
 * STACK_SECTION is for the end of a critical section, which may be the scheduler's or an
 * interrupt's own doing, and is then not charged to the code that they cut into. */
enum stack_cut {
    STACK_FROM_CALLER,
    STACK_WHOLE,
    STACK_WAKER,
    STACK_ASLEEP,
    STACK_INTERRUPTED,
    STACK_SECTION
};
const struct stack *naming_stack(struct naming *naming, const __u64 *addresses, unsigned count,
                                 enum stack_cut cut);

/* A new reference to a kernel stack, continued by these leased names. */
const struct stack *naming_with_user_frames(struct naming *naming, const struct stack *stack,
                                            const char *const *names, unsigned count);
/* A new reference to the outermost frames of a stack, `depth` at most. */
const struct stack *naming_outer_stack(struct naming *naming, const struct stack *stack,
                                       unsigned depth);

/* Fills in where the functions with a role are, and returns how many ranges that took. */
size_t naming_code(const struct naming *naming, struct code_range *ranges, size_t room);
bool naming_is_interrupt_entry(const char *function);
/* Whether the stack ends where an interrupt, on its way out, starts to serve softirqs. */
bool naming_leaves_interrupt(const struct stack *stack);
