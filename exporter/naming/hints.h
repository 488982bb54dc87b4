/* What the kernel does not say about itself, as tables. See docs/internals/lock-names.md.
 * Each ends with a zeroed entry. An entry that does not apply to the running kernel is ignored. */
#pragma once

#include "bpf/shared/classes.h"

#include <stdbool.h>
#include <stddef.h>

#define FUNCTIONS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* A global lock, for kernels without data symbols, and functions that take no other global lock
 * of its type. */
struct global_hint {
    const char *symbol;
    enum wait_kind lock;
    const char *const *functions;
};

enum hint_kind {
    HINT_OBJECT, /* the struct is a slab object of its own */
    HINT_BUCKET, /* it is an element of a table, wherever that is */
    HINT_LOCKS,  /* the member is, or points to, a table of bare locks */
    HINT_GLOBAL, /* the name is that of a global table of locks */
};

/* A lock that some functions take, although their prototypes do not lead to it. A function's name
 * may start or end with a `*`. */
struct site_hint {
    const char *name; /* struct.member */
    enum hint_kind kind;
    const char *const *functions;
};

/* The struct of a cache or a global whose name does not tell it. */
struct alias_hint {
    const char *name, *type;
};

extern const struct global_hint hint_globals[];
extern const struct site_hint hint_sites[];
extern const struct alias_hint hint_caches[], hint_variables[];

const char *hints_alias(const struct alias_hint *table, const char *name);
