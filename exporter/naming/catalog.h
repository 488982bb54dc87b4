/* Every lock in every struct of one BTF, and an index of its functions. The BTF is the kernel's, or
 * what a module adds to it. Immutable once built, so any thread may read it. */
#pragma once

#include "exporter/naming/types.h"

struct catalog_entry {
    uint32_t type;
    uint32_t offset : 24;
    uint32_t lock : 7;   /* enum wait_kind */
    uint32_t direct : 1; /* only primitives lie between the struct and the lock */
};

/* Some functions that are adjacent in BTF. */
struct function_run {
    uint32_t first, last;     /* type ids */
    uint32_t lowest, highest; /* the offsets of the names that sort first and last */
};

struct catalog {
    const struct btf *btf;
    VEC(struct catalog_entry) entries; /* those of one struct are adjacent */
    VEC(struct function_run) functions;
};

void catalog_build(struct catalog *catalog, const struct btf *btf);
void catalog_free(struct catalog *catalog);
/* Like type_find, but quick, and only for structs that hold a lock. */
uint32_t catalog_find(const struct catalog *catalog, const char *name);
/* The prototype of the first function of that name, or NULL. */
const struct btf_type *catalog_prototype(const struct catalog *catalog, const char *function);
