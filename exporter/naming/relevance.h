/* The structs that a function is likely to work on. Any thread. */
#pragma once

#include "base/map.h"
#include "exporter/naming/catalog.h"

/* Weakest first. */
enum relevance {
    RELEVANCE_NONE,
    RELEVANCE_WORD,      /* the struct starts with a word of the function's name */
    RELEVANCE_INDIRECT,  /* one pointer on from a parameter */
    RELEVANCE_PARAMETER, /* or the result */
    RELEVANCE_METHOD,    /* a small parameter that the function is named after */
};

struct relevant_types {
    const struct btf *btf;
    struct map types; /* id -> enum relevance */
    const char *function;
};

/* `catalog` is that of the function's module, if it has one. `function` may be NULL, and must
 * outlive the result. */
void relevance_find(struct relevant_types *relevant, const struct catalog *catalog,
                    const char *function);
enum relevance relevance_of(const struct relevant_types *relevant, uint32_t type);
void relevance_free(struct relevant_types *relevant);
