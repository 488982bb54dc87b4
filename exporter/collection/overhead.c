#include "exporter/collection/overhead.h"

#include "base/clock.h"
#include "base/util.h"

#define WALK_NS 2500 /* measured: a stack walk and the sample around it */
#define LEAST_DETAIL_SHARE 0.25
#define MAX_LEVEL 7
/* Shorter periods have too few timed runs. */
#define PERIOD_NS (500 * NS_PER_MS)

void overhead_update(struct overhead *overhead, uint64_t now_ns, unsigned cpus, uint64_t run_ns,
                     uint64_t walks)
{
    if (now_ns - overhead->time_ns < PERIOD_NS)
        return;

    double allowed_ns = overhead->limit * cpus * (double)(now_ns - overhead->time_ns);
    double total_ns = (double)(run_ns - overhead->run_ns);
    double detail_ns = MIN((double)(walks - overhead->walks) * WALK_NS, total_ns);
    double room_ns = MAX(allowed_ns - (total_ns - detail_ns), allowed_ns * LEAST_DETAIL_SHARE);
    unsigned halvings = overhead_halvings(overhead);

    /* Undoing a halving may double the detail. */
    for (; halvings && detail_ns * 2 <= room_ns; halvings--)
        detail_ns *= 2;
    if (detail_ns > room_ns)
        halvings++;
    overhead->level = MIN(halvings || total_ns > allowed_ns ? halvings + 1 : 0, MAX_LEVEL);
    overhead->time_ns = now_ns;
    overhead->run_ns = run_ns;
    overhead->walks = walks;
}

unsigned overhead_halvings(const struct overhead *overhead)
{
    return MAX(overhead->level, 1) - 1;
}
