/* The BPF programs and the tables that they share. Zero one to start; one thread at a time. */
#pragma once

#include "base/map.h"

/* The builds of the programs, richest first. */
enum build {
    BUILD_SLAB_KFUNC,
    BUILD_TASK_KFUNCS,
    BUILD_PLAIN,
    BUILD_REFUSED
};

struct mapping {
    void *address;
    size_t size;
};

struct programs {
    struct map wanted, sizes, constants; /* by name */
    struct map tables, offsets;          /* by name, once loaded; the second is of variables */
    VEC(struct mapping) mappings;
    VEC(const char *) attached;
    char *variables;
};

/* Before loading. The constant is copied. */
void programs_want(struct programs *programs, const char *name);
bool programs_wants(const struct programs *programs, const char *name);
void programs_resize(struct programs *programs, const char *table, unsigned entries);
void programs_set_constant(struct programs *programs, const char *name, const void *value,
                           size_t size);
/* Loads each wanted program from the richest build, from `richest` on, that the kernel takes it
 * from. Returns the last refusal as a negative errno, or 0; the reasons go to the debug log. */
int programs_load(struct programs *programs, enum build richest);

/* After loading. NULL or a negative number if there is no such thing. */
enum build programs_build(const struct programs *programs, const char *name);
void *programs_table(struct programs *programs, const char *name);
void *programs_variable(struct programs *programs, const char *name);
int programs_fd(const struct programs *programs, const char *name);
/* Returns the link's descriptor, or a negative errno. `name` is a string constant. */
int programs_attach(struct programs *programs, const char *name);
/* Detaches all that were attached after the first `keep`, the last first. */
void programs_detach(struct programs *programs, size_t keep);
/* Runs a SEC("syscall") program on `request`. Returns its result or a negative errno. */
int programs_run(const struct programs *programs, const char *name, void *request, size_t size);

/* How often the kernel skipped a program because it was already running. */
uint64_t programs_recursion_misses(const struct programs *programs);
uint64_t programs_map_bytes(const struct programs *programs);

void programs_free(struct programs *programs);
