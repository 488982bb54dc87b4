/* A result's rows while they are added up. For query.c only. */
#pragma once

#include "exporter/query/query.h"

#define MOST_GROUPS 50000 /* more than history has samples, so only a long `report` gets there */

struct weighted_bin {
    unsigned bucket;
    double count;
};

/* A row, and the sums behind it. */
struct row_sums {
    struct row row;
    struct estimate estimate;
    bool has_resource;
    double largest_ns, lead_ns; /* see rows_add_to_story */
    VEC(struct weighted_bin) bins;
};

static const struct party nobody;

static inline const struct party *culprit_of(const struct sample *sample)
{
    return sample->roles & ROLE_CULPRIT ? &sample->owner : NULL;
}

/* Returns NULL if there is no room. Exact totals have no `sample`, and a cgroup's no `lock`. */
struct row_sums *rows_find(struct result *result, const struct resource *lock,
                           const struct party *party, const struct sample *sample);
void rows_add_bin(struct row_sums *group, unsigned bucket, double count);
/* A story is told of the sample that has the most of its time. */
void rows_add_to_story(struct row_sums *group, const struct sample *sample, double ns,
                       double parts);
struct estimate *rows_samples_of_lock(struct result *result, const char *name);
