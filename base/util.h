/* Allocation, scope cleanup and small macros.
 *
 * Every table in the program is bounded, so running out of memory means that the node is in
 * trouble. The x functions then abort, which frees the exporter's memory and detaches it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h> /* MIN, MAX */

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF(format_at, args_at) __attribute__((format(printf, format_at, args_at)))
#define UNUSED __attribute__((unused))
/* For qsort: the lesser comes first. */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

#define CLEANUP(function) __attribute__((cleanup(function)))
#define AUTO_FREE CLEANUP(free_indirect)
#define AUTO_CLOSE CLEANUP(close_indirect)
#define AUTO_FCLOSE CLEANUP(fclose_indirect)

/* Moves a pointer out of a variable, so that the variable's cleanup leaves it alone. */
#define TAKE(pointer)                   \
    ({                                  \
        __auto_type taken_ = (pointer); \
        (pointer) = NULL;               \
        taken_;                         \
    })

void *xcalloc(size_t count, size_t size) __attribute__((returns_nonnull));
void *xrealloc(void *memory, size_t count, size_t size) __attribute__((returns_nonnull));
void *xmemdup(const void *bytes, size_t size); /* NULL for a size of 0 */
char *xstrdup(const char *text) __attribute__((returns_nonnull));
char *xasprintf(const char *format, ...) PRINTF(1, 2) __attribute__((returns_nonnull));

static inline void free_indirect(void *pointer)
{
    free(*(void **)pointer);
}

void close_indirect(const int *fd);
void fclose_indirect(FILE **file);

bool starts_with(const char *text, const char *prefix);
bool ends_with(const char *text, const char *suffix);

/* A growable array. Zero it to start; vec_push returns a zeroed element and may move the rest. */
#define VEC(type)               \
    struct {                    \
        type *at;               \
        size_t count, capacity; \
    }
#define vec_push(vec)                                                                      \
    ((__typeof__((vec)->at))vec_grow((void **)&(vec)->at, &(vec)->count, &(vec)->capacity, \
                                     sizeof(__typeof__(*(vec)->at))))
#define vec_for_each(item, vec)                                                                   \
    for (__typeof__(*(vec)->at) *(item) = (vec)->at; (item) && (item) < (vec)->at + (vec)->count; \
         (item)++)
#define vec_sort(vec, compare)                                                             \
    ((vec)->count                                                                          \
         ? qsort((void *)(vec)->at, (vec)->count, sizeof(__typeof__(*(vec)->at)), compare) \
         : (void)0)
/* A binary search: how many items come before the first for which `condition` is false. */
#define vec_partition(item, vec, condition)                             \
    ({                                                                  \
        size_t low_ = 0, high_ = (vec)->count;                          \
                                                                        \
        while (low_ < high_) {                                          \
            size_t middle_ = low_ + (high_ - low_) / 2;                 \
            const __typeof__(*(vec)->at) *(item) = &(vec)->at[middle_]; \
                                                                        \
            if (condition)                                              \
                low_ = middle_ + 1;                                     \
            else                                                        \
                high_ = middle_;                                        \
        }                                                               \
        low_;                                                           \
    })
/* Removes the items for which `condition` is false, and keeps the order. */
#define vec_keep(item, vec, condition)        \
    do {                                      \
        size_t kept_ = 0;                     \
                                              \
        vec_for_each(item, vec)               \
            if (condition)                    \
                (vec)->at[kept_++] = *(item); \
        (vec)->count = kept_;                 \
    } while (0)
#define vec_free(vec) \
    (free((void *)(vec)->at), (vec)->at = NULL, (vec)->count = (vec)->capacity = 0)

void *vec_grow(void **at, size_t *count, size_t *capacity, size_t size)
    __attribute__((returns_nonnull));
