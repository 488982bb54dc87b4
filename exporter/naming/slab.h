/* What a slab cache says about its objects. The harvest thread only. */
#pragma once

#include "exporter/naming/catalog.h"
#include "exporter/naming/kernel.h"

struct slab_layout {
    struct field name, object_size, refcount, constructor; /* of struct kmem_cache */
};

struct slab_cache {
    char name[48];
    uint32_t object_size;
    uint64_t constructor;
    bool general; /* it serves kmalloc */
    bool shared;  /* general, or merged with another cache: its name proves nothing */
};

struct slab_layout slab_layout(const struct btf *btf);
bool slab_read(const struct kernel_view *kernel, const struct slab_layout *layout, uint64_t address,
               struct slab_cache *cache);
/* Whether allocating that struct could have given an object of this cache. */
bool slab_fits(const struct slab_cache *cache, const struct btf *btf, uint32_t type);
/* The struct that the cache is named after, if it holds a lock and fits; or 0. */
uint32_t slab_struct(const struct slab_cache *cache, const struct catalog *catalog);
