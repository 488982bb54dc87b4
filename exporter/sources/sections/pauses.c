#include "exporter/sources/sections/pauses.h"

#include <string.h>

/* A pause takes two periods of the timer, so these cover the time for which sections are held. */
#define MOST_PAUSES 1024

void pauses_add(struct pauses *pauses, uint64_t from_ns, uint64_t to_ns)
{
    struct pause *at = pauses->list.at;

    /* Several CPUs may report the same one. */
    if (pauses->list.count)
        from_ns = MAX(from_ns, at[pauses->list.count - 1].to_ns);
    if (from_ns >= to_ns)
        return;
    if (pauses->list.count == MOST_PAUSES)
        memmove(at, at + 1, --pauses->list.count * sizeof(*at));
    *vec_push(&pauses->list) = (struct pause){from_ns, to_ns};
}

bool pauses_explain(const struct pauses *pauses, uint64_t end_ns, uint64_t length_ns)
{
    uint64_t begin_ns = end_ns - MIN(length_ns, end_ns), paused_ns = 0;

    for (size_t i = pauses->list.count; i > 0 && pauses->list.at[i - 1].to_ns > begin_ns; i--) {
        const struct pause *pause = &pauses->list.at[i - 1];

        if (pause->from_ns < end_ns)
            paused_ns += MIN(pause->to_ns, end_ns) - MAX(pause->from_ns, begin_ns);
    }
    return paused_ns && paused_ns * 2 >= length_ns;
}
