/* The recent times in which the whole machine stood still. Pure; one thread. Zero to start. */
#pragma once

#include "base/util.h"

struct pause {
    uint64_t from_ns, to_ns;
};

struct pauses {
    VEC(struct pause) list; /* in order, and disjoint */
};

void pauses_add(struct pauses *pauses, uint64_t from_ns, uint64_t to_ns);
/* Whether they take up at least half of a stall, which is then not the kernel's doing. */
bool pauses_explain(const struct pauses *pauses, uint64_t end_ns, uint64_t length_ns);
