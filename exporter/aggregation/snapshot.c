#include "exporter/aggregation/snapshot.h"

#include "base/clock.h"
#include "base/util.h"

static void destroy(void *object)
{
    struct snapshot *snapshot = object;

    exposition_free(snapshot->exposition);
    ref_put(snapshot->history);
    free(snapshot);
}

struct snapshot *snapshot_new(uint64_t harvest, struct exposition *exposition,
                              const struct status *status, const struct history_view *history)
{
    struct snapshot *snapshot = xcalloc(1, sizeof(*snapshot));

    *snapshot =
        (struct snapshot){REF_INIT(destroy), harvest, clock_now_ns(), exposition, *status, history};
    return snapshot;
}

void board_publish(struct board *board, const struct snapshot *snapshot)
{
    pthread_mutex_lock(&board->mutex);
    const struct snapshot *old = board->latest;
    board->latest = snapshot;
    pthread_mutex_unlock(&board->mutex);
    ref_put(old);
}

const struct snapshot *board_latest(struct board *board)
{
    pthread_mutex_lock(&board->mutex);
    const struct snapshot *snapshot = ref_get(board->latest);
    board->read = snapshot ? snapshot->harvest : 0;
    pthread_mutex_unlock(&board->mutex);
    return snapshot;
}
