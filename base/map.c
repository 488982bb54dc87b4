#include "base/map.h"

#include <string.h>

/* One allocation: the node, the value, the key. */
struct map_node {
    struct map_node *chain, *previous, *next;
    uint64_t hash;
    uint32_t key_size, key_offset;
    uint64_t value[];
};

static struct map_node *node_of(const void *value)
{
    return (struct map_node *)((const char *)value - offsetof(struct map_node, value));
}

static struct map_node **bucket_of(const struct map *map, uint64_t hash)
{
    return &map->buckets[(hash ^ hash >> 32) & (map->bucket_count - 1)];
}

uint64_t hash_bytes(uint64_t seed, const void *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        seed = (seed ^ ((const uint8_t *)bytes)[i]) * 0x100000001b3ULL;
    return seed;
}

static uint64_t mix(uint64_t hash, uint64_t word)
{
    unsigned __int128 product = (unsigned __int128)(hash ^ word) * 0x9e3779b97f4a7c15ULL;

    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

uint64_t hash_key(const void *key, size_t size)
{
    const char *next = key;
    uint64_t hash = HASH_SEED, word;

    for (; size >= sizeof(word); size -= sizeof(word), next += sizeof(word)) {
        memcpy(&word, next, sizeof(word));
        hash = mix(hash, word);
    }
    return hash_bytes(hash, next, size);
}

static void *find(const struct map *map, uint64_t hash, const void *key, size_t key_size)
{
    for (struct map_node *node = map->count ? *bucket_of(map, hash) : NULL; node;
         node = node->chain)
        if (node->hash == hash && node->key_size == key_size &&
            memcmp(map_key(node->value), key, key_size) == 0)
            return node->value;
    return NULL;
}

static void chain(struct map *map, struct map_node *node)
{
    struct map_node **bucket = bucket_of(map, node->hash);

    node->chain = *bucket;
    *bucket = node;
}

static void grow(struct map *map)
{
    free(map->buckets);
    map->bucket_count = MAX(map->bucket_count * 2, 8);
    map->buckets = xcalloc(map->bucket_count, sizeof(struct map_node *));
    for (struct map_node *node = map->first; node; node = node->next)
        chain(map, node);
}

void *map_find(const struct map *map, const void *key, size_t key_size)
{
    return find(map, hash_key(key, key_size), key, key_size);
}

void *map_put(struct map *map, const void *key, size_t key_size, size_t value_size, bool *added)
{
    uint64_t hash = hash_key(key, key_size);
    void *value = find(map, hash, key, key_size);

    if (added)
        *added = !value;
    if (value)
        return value;
    if (map->count == map->bucket_count)
        grow(map);

    size_t key_offset = roundup(value_size, sizeof(uint64_t));
    struct map_node *node = xcalloc(1, sizeof(*node) + key_offset + key_size + 1);

    *node = (struct map_node){.previous = map->last,
                              .hash = hash,
                              .key_size = (uint32_t)key_size,
                              .key_offset = (uint32_t)key_offset};
    memcpy((char *)node->value + key_offset, key, key_size);
    chain(map, node);
    *(map->last ? &map->last->next : &map->first) = node;
    map->last = node;
    map->count++;
    return node->value;
}

void map_remove(struct map *map, void *value)
{
    struct map_node *node = node_of(value), **link = bucket_of(map, node->hash);

    while (*link != node)
        link = &(*link)->chain;
    *link = node->chain;
    *(node->previous ? &node->previous->next : &map->first) = node->next;
    *(node->next ? &node->next->previous : &map->last) = node->previous;
    map->count--;
    free(node);
}

void map_free(struct map *map)
{
    for (struct map_node *node = map->first, *next; node; node = next) {
        next = node->next;
        free(node);
    }
    free(map->buckets);
    *map = (struct map){0};
}

const void *map_key(const void *value)
{
    return (const char *)value + node_of(value)->key_offset;
}

void *map_first(const struct map *map)
{
    return map->first ? map->first->value : NULL;
}

void *map_next(const void *value)
{
    struct map_node *next = node_of(value)->next;

    return next ? next->value : NULL;
}
