/* The content of a scrape: families and their series, ready for any encoder.
 *
 * One thread builds an exposition, which copies all that it is given. After that any number of
 * threads may encode it. */
#pragma once

#include "metrics/histogram.h"

#include <stdbool.h>
#include <stddef.h>

#define FAMILY_MAX_LABELS 8

enum family_kind {
    FAMILY_COUNTER,
    FAMILY_GAUGE,
    FAMILY_HISTOGRAM
};

/* Must outlive the expositions that use it. */
struct family {
    const char *name; /* a counter's ends in _total */
    enum family_kind kind;
    const char *help;
    const char *labels[FAMILY_MAX_LABELS]; /* up to the first NULL */
    /* A histogram's classic bounds: 2^first, 2^(first + step) ... 2^last seconds. */
    struct {
        int first, last, step;
    } powers;
};

/* Points from an observation to its entry in /api/v1/slow, as the label `id`: 16 hex digits. */
struct exemplar {
    uint64_t id; /* 0: none */
    uint64_t value_ns;
    double unix_seconds;
};

struct series {
    const char *labels[FAMILY_MAX_LABELS]; /* the values, valid UTF-8, in the family's order */
    /* The harvest that created the series, or 0 if it has been there from the start. A counter or
     * histogram is sent as zero to a scraper that has not yet seen that harvest. */
    uint64_t born;
    double value;                      /* of a counter or a gauge */
    const struct histogram *histogram; /* of a histogram */
    struct exemplar exemplar;          /* of a histogram */
};

struct exposition;

struct exposition *exposition_new(void);
void exposition_free(struct exposition *exposition);
/* Families come out in the order of their first series. Series of different families may be added
 * in any order. The caller keeps the label sets of a family distinct. */
void exposition_add(struct exposition *exposition, const struct family *family,
                    const struct series *series);
/* The greatest `born` of its counters and histograms. */
uint64_t exposition_newest(const struct exposition *exposition);
