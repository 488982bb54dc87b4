/* Weighs how well kernel memory matches a struct: its lists are linked, its pointers are pointers,
 * its numbers are not, and what it points to points back. The harvest thread only. */
#pragma once

#include "base/map.h"
#include "exporter/naming/kernel.h"

/* Points, on the scale that inference.c adds its own to. */
enum {
    SHAPE_LIST = 4,
    SHAPE_BACK_POINTER = 12,
};

/* Memory as it was first read, so that rival structs are judged on the same bytes. Set `kernel`
 * and zero the rest to start. */
struct memory {
    const struct kernel_view *kernel;
    struct map chunks;
    const struct memory_block *latest; /* most reads are near the one before */
};

void memory_free(struct memory *memory);

struct shape {
    int evidence, faults;
    bool back_pointer; /* another object says, by its type, that this is such a struct */
};

/* Whether the memory around an address is as empty as a table of bare locks. */
bool shape_is_bare(struct memory *memory, uint64_t address);

/* Matches a struct at `object`. The lock at `lock_offset` is common to all rivals, so it is no
 * evidence. Gives up early on a struct that plainly does not match. */
struct shape shape_match(struct memory *memory, const struct btf *btf, uint32_t type,
                         uint64_t object, uint32_t lock_offset);
