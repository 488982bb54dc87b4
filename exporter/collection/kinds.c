#include "exporter/collection/batch.h"

const struct kind kinds[WAIT_KINDS] = {
    [LOCK_SPINLOCK] = {.name = "spinlock"},
    [LOCK_RWLOCK] = {"rwlock", .has_readers = true},
    [LOCK_MUTEX] = {"mutex", .aliases = {"mutex-spin"}},
    [LOCK_RWSEM] = {"rwsem", .has_readers = true},
    [LOCK_PERCPU_RWSEM] = {"percpu_rwsem", true, .aliases = {"pcpu-sem", "percpu-rwsem"}},
    [LOCK_SEMAPHORE] = {.name = "semaphore"},
    [LOCK_RT_MUTEX] = {"rt_mutex", .aliases = {"rt-mutex", "rtmutex"}},
    [LOCK_RT_RWLOCK] = {"rt_rwlock", true, .aliases = {"rwlock-rt"}},
    [KIND_SECTION] = {.name = "section"},
    [KIND_BLOCKED] = {"blocked", .source = SOURCE_BLOCKED},
};

const char *const source_names[WAIT_SOURCES] = {
    [SOURCE_LOCKS] = "locks", [SOURCE_BLOCKED] = "blocked"};

/* A wait for a page looks the same on every file system, and one for a request that io.max holds
 * back like any other for the disk. */
static enum reason reason_from(const struct stack *sleeper, enum sleep_clue clue,
                               const struct stack *waker)
{
    static const enum reason by_clue[] = {
        [CLUE_NONE] = REASON_UNKNOWN,        [CLUE_IO_LIMIT] = REASON_IO_LIMIT,
        [CLUE_FUSE] = REASON_FUSE,           [CLUE_NFS] = REASON_NETWORK_FS,
        [CLUE_FILE_LOCK] = REASON_FILE_LOCK, [CLUE_DEVICE] = REASON_UNKNOWN};
    enum reason reason = sleeper ? sleeper->reason : REASON_UNKNOWN;

    if (reason == REASON_UNKNOWN || (reason == REASON_DISK && by_clue[clue] != REASON_UNKNOWN) ||
        (reason == REASON_PAGE_LOCK && (clue == CLUE_FUSE || clue == CLUE_NFS)))
        return by_clue[clue];
    return reason == REASON_DISK && waker ? reason_by_waker(waker->frames, waker->depth) : reason;
}

struct resource blocked_resource(const struct stack *sleeper, enum sleep_clue clue,
                                 const struct stack *waker)
{
    return (struct resource){reason_name(reason_from(sleeper, clue, waker)), KIND_BLOCKED,
                             LOCK_WRITE};
}

enum reason resource_reason(const struct resource *resource)
{
    enum reason reason = 0;

    if (resource->type != KIND_BLOCKED)
        return REASON_LOCK;
    while (reason < REASON_UNKNOWN && reason_name(reason) != resource->name)
        reason++;
    return reason;
}

const struct object *wait_object(const struct wait *wait)
{
    static const bool about_files[REASONS] = {
        [REASON_DISK] = true,       [REASON_IO_LIMIT] = true,  [REASON_WRITEBACK] = true,
        [REASON_JOURNAL] = true,    [REASON_PAGE_LOCK] = true, [REASON_FUSE] = true,
        [REASON_NETWORK_FS] = true, [REASON_FILE_LOCK] = true};

    return wait->object && (wait->resource.type != KIND_BLOCKED ||
                            about_files[resource_reason(&wait->resource)])
               ? wait->object
               : NULL;
}

/* Drivers keep their threads on semaphores and completions until there is work. */
bool is_parked(const struct wait *wait, bool daemon)
{
    enum reason reason = resource_reason(&wait->resource);
    const struct stack *stack = wait->waiter.stack;

    if (wait->resource.type != KIND_BLOCKED)
        return daemon && wait->resource.type == LOCK_SEMAPHORE;
    return daemon && (reason >= REASON_OTHER || (stack && stack->on_semaphore));
}
