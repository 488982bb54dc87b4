/* Names lock classes, by the cheapest means that each place allows, and remembers what was costly
 * to find out. The harvest thread only. */
#pragma once

#include "exporter/naming/globals.h"
#include "exporter/naming/memory_layout.h"
#include "exporter/naming/modules.h"
#include "exporter/naming/slab.h"

struct locks {
    /* The caller sets these and zeroes the rest. They outlive this struct. */
    const struct kernel_view *kernel;
    const struct symbols *image;
    struct modules *modules;

    struct naming_sources sources;
    struct catalog catalog;
    struct globals globals;
    struct percpu_layout percpu;
    struct slab_layout slab;
    uint32_t path_types[MAX_PATHS], page_type;

    struct map classes; /* struct class_key -> struct verdict */
    uint64_t harvest, now_ns;
    unsigned inquiries; /* in this harvest */
};

void locks_init(struct locks *locks, struct lock_places *places);
void locks_free(struct locks *locks);
void locks_refresh(struct locks *locks);
struct lock_name locks_name(struct locks *locks, const struct class_key *key, uint64_t example);
