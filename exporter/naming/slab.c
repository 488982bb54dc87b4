#include "exporter/naming/slab.h"

#include "exporter/naming/hints.h"

#include <string.h>

/* Caches merge when their sizes are equal once aligned to a cache line, which is 128 bytes on
 * some machines. */
#define MAX_PADDING 128

struct slab_layout slab_layout(const struct btf *btf)
{
    uint32_t type = type_find(btf, "kmem_cache");

    return (struct slab_layout){type_field(btf, type, "name"), type_field(btf, type, "object_size"),
                                type_field(btf, type, "refcount"), type_field(btf, type, "ctor")};
}

bool slab_read(const struct kernel_view *kernel, const struct slab_layout *layout, uint64_t address,
               struct slab_cache *cache)
{
    uint64_t name = kernel_word(kernel, address + layout->name.offset);
    int users = 0;

    *cache = (struct slab_cache){0};
    if (!layout->name.type || !layout->object_size.type || !layout->refcount.type ||
        !kernel_bytes(kernel, name, cache->name, sizeof(cache->name) - 1) ||
        !kernel_bytes(kernel, address + layout->object_size.offset, &cache->object_size, 4) ||
        !kernel_bytes(kernel, address + layout->refcount.offset, &users, sizeof(users)))
        return false;

    size_t length = strlen(cache->name);

    memset(cache->name + length, 0, sizeof(cache->name) - length);
    if (layout->constructor.type)
        cache->constructor = kernel_word(kernel, address + layout->constructor.offset);
    cache->general = strstr(cache->name, "kmalloc-");
    cache->shared = cache->general || users > 1;
    return true;
}

bool slab_fits(const struct slab_cache *cache, const struct btf *btf, uint32_t type)
{
    uint32_t size = type_size(btf, type), room = cache->object_size;

    if (size > room)
        return false;
    /* kmalloc's sizes are the powers of two, 96 and 192. */
    if (cache->general && size > (room == 96 || room == 192    ? room / 3 * 2
                                  : room == 128 || room == 256 ? room / 4 * 3
                                                               : room / 2))
        return true;
    return (!cache->general && room - size < MAX_PADDING) || type_is_open_ended(btf, type);
}

uint32_t slab_struct(const struct slab_cache *cache, const struct catalog *catalog)
{
    static const char *const cache_suffixes[] = {"_cachep", "_cache", "_jar", "_pool", "_slab"};
    static const char *const struct_suffixes[] = {"", "_info", "_struct", "_s"};
    const char *alias = hints_alias(hint_caches, cache->name);
    int length = (int)strlen(cache->name);

    /* An alias holds whatever the size: a task's depends on the CPU's registers. */
    if (alias)
        return catalog_find(catalog, alias);
    for (size_t i = 0; i < ARRAY_SIZE(cache_suffixes); i++)
        if (ends_with(cache->name, cache_suffixes[i]))
            length -= (int)strlen(cache_suffixes[i]);
    for (size_t i = 0; !cache->general && i < ARRAY_SIZE(struct_suffixes); i++) {
        AUTO_FREE char *name = xasprintf("%.*s%s", length, cache->name, struct_suffixes[i]);
        uint32_t type = catalog_find(catalog, name);

        if (type && slab_fits(cache, catalog->btf, type))
            return type;
    }
    return 0;
}
