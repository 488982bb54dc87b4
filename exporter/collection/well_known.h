/* Well-known stalls in plain words, with their cures. `why` and the runbooks both use these. */
#pragma once

#include "exporter/collection/batch.h"

struct well_known {
    const char *name;  /* a lock's label. The other tables are indexed by what they describe */
    const char *what;  /* completes "waited for" */
    const char *of;    /* the same, for an object to follow; NULL for the object alone */
    const char *holds; /* completes "it was ... by" */
    const char *means; /* a sentence that explains a term in `what`, or NULL */
    const char *cure;  /* a sentence or two, or NULL */
};

/* Ends with one that has no name. */
extern const struct well_known well_known_locks[];
/* For a cause that is no reason, `what` completes "the time went to". */
extern const struct well_known well_known_causes[CAUSES];

/* NULL for a lock that is not well known. `object` is what it was waited for, or NULL. */
const struct well_known *well_known_resource(const struct resource *resource,
                                             const struct object *object);
