/* The hash map: byte-string keys, and values of one size that the map owns.
 *
 * A value never moves, and iteration is in order of insertion. Zero a map to start. Any number of
 * threads may read one that no thread changes. */
#pragma once

#include "base/util.h"

struct map_node;

struct map {
    struct map_node **buckets, *first, *last;
    size_t count, bucket_count;
};

/* FNV-1a. Pass HASH_SEED, or an earlier result to continue it. The result is the same on every
 * machine and in every release, so it may appear in output. */
#define HASH_SEED 0xcbf29ce484222325ULL
uint64_t hash_bytes(uint64_t seed, const void *bytes, size_t size);

/* Several times as fast, for tables in memory only. */
uint64_t hash_key(const void *key, size_t size);

void *map_find(const struct map *map, const void *key, size_t key_size);
/* Returns the key's value, after adding it zeroed if it is new. `added` may be NULL. */
void *map_put(struct map *map, const void *key, size_t key_size, size_t value_size, bool *added)
    __attribute__((returns_nonnull));
/* For a map of counters: how often this key came before. */
static inline unsigned map_count_up(struct map *map, const void *key, size_t key_size)
{
    return (*(unsigned *)map_put(map, key, key_size, sizeof(unsigned), NULL))++;
}

void map_remove(struct map *map, void *value);
/* Frees every entry. The map can be used again. */
void map_free(struct map *map);
/* The map's copy of a value's key, aligned for any integer and followed by a NUL. */
const void *map_key(const void *value);

void *map_first(const struct map *map);
void *map_next(const void *value);

/* The body may remove the value that it is given, and no other. */
/* NOLINTBEGIN(bugprone-macro-parentheses): `value` is declared here */
#define map_for_each(type, value, map)                            \
    for (__typeof__(type) *value = map_first(map), *next_##value; \
         (value) && (next_##value = map_next(value), true); (value) = next_##value)
/* NOLINTEND(bugprone-macro-parentheses) */
