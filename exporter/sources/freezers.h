/* Who has frozen each file system, as its locks name no owner. One thread. Zero one to start. */
#pragma once

#include "exporter/sources/source.h"

struct freezers {
    VEC(struct freezer {
        uint64_t locks; /* the address of the first */
        struct party task;
    })
    list; /* oldest first */
};

void freezers_take(struct freezers *freezers, struct resolver *resolver,
                   const struct record *record);
/* NULL unless the lock is one of a file system that was seen to be frozen. */
const struct party *freezers_find(const struct freezers *freezers, uint64_t lock);
void freezers_free(struct freezers *freezers);
