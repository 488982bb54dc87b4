#include "exporter/collection/batch.h"

const struct kind kinds[WAIT_KINDS] = {
    [LOCK_SPINLOCK] = {.name = "spinlock"},
    [LOCK_RWLOCK] = {"rwlock", .has_readers = true},
    [LOCK_MUTEX] = {"mutex", .aliases = {"mutex-spin"}},
    [LOCK_RWSEM] = {"rwsem", .has_readers = true},
    [LOCK_PERCPU_RWSEM] = {"percpu_rwsem", true, {"pcpu-sem", "percpu-rwsem"}},
    [LOCK_SEMAPHORE] = {.name = "semaphore"},
    [LOCK_RT_MUTEX] = {"rt_mutex", .aliases = {"rt-mutex", "rtmutex"}},
    [LOCK_RT_RWLOCK] = {"rt_rwlock", true, {"rwlock-rt"}},
    [KIND_SECTION] = {.name = "section"},
};
