/* A bounded set of series that stays the same from scrape to scrape. Harvest thread only.
 *
 * A set of labels is admitted once it has recent waiting worth a look. The bar rises as the table
 * fills, and a full table gives up its weakest member for a newcomer with twice its recent waiting.
 * A member that gains nothing for long is dropped. One that comes back before anyone has seen it
 * missing goes on from where it was; later it is new, and starts at zero. The caller counts what is
 * refused as `other`. */
#pragma once

#include "base/map.h"
#include "metrics/exposition.h"

/* The first member of the caller's own struct. */
struct member {
    struct series series; /* the labels and `born` are set; they belong to the table */
    double score_ns;      /* waiting, halved every minute */
    uint64_t active_ns;   /* when it last gained something */
    uint64_t gone;        /* the first harvest that lacked it */
    bool pinned;
};

struct table_limits {
    unsigned members;
    uint64_t min_wait_ns, idle_timeout_ns;
};

struct table {
    struct map members; /* of the caller's struct; iterate with map_for_each */
    struct map candidates, retired;
    struct table_limits limits;
    size_t member_size, label_count, pinned_count;
    uint64_t harvest, now_ns;
    double weakest_ns;             /* no member's score is lower */
    void (*release)(void *member); /* optional: called before a member is forgotten */
};

void table_init(struct table *table, const struct table_limits *limits, size_t label_count,
                size_t member_size);
void table_free(struct table *table);

/* Starts a harvest: ages the scores and drops idle members. `read` is the last harvest whose
 * snapshot anyone has read. */
void table_advance(struct table *table, uint64_t harvest, uint64_t read, uint64_t now_ns);

/* The member with these labels, credited with `wait_ns`; NULL if they have not earned a place.
 * A new member is zeroed. It may take the place of another, so no pointer outlasts the next offer.
 */
void *table_offer(struct table *table, const char *const *labels, uint64_t wait_ns);

/* The member with these labels, added outside the cap and never dropped: for `other`. */
void *table_pin(struct table *table, const char *const *labels);

void *table_find(const struct table *table, const char *const *labels);
/* Removes the members whose first labels are not those of a member of `parents`. */
void table_drop_orphans(struct table *table, const struct table *parents);
