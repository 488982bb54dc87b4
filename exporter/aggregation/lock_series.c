#include "exporter/aggregation/lock_series.h"

#include "base/clock.h"

#include <string.h>

static const char *const long_wait_levels[LONG_WAIT_LEVELS] = {"0.001", "0.01", "0.1", "1", "10"};

static void release_member(void *member)
{
    window_free(&((struct lock_member *)member)->longest);
}

static void init(void *state, const struct config *config)
{
    struct lock_series *series = state;

    table_init_capped(&series->locks, config, config->series.max_locks, 2,
                      sizeof(struct lock_member));
    series->locks.release = release_member;
}

static void release(void *state)
{
    struct lock_series *series = state;

    table_free(&series->locks);
}

struct lock_member *lock_series_member(struct lock_series *series, const struct resource *lock)
{
    struct lock_member *member =
        table_find(&series->locks, LABELS(lock->name, kind_name(lock->type)));

    return member ? member : table_pin(&series->locks, LABELS("other", kind_name(lock->type)));
}

static void offer(struct lock_series *series, const struct resource *lock, uint64_t wait_ns)
{
    if (strcmp(lock->name, "other") != 0)
        table_offer(&series->locks, LABELS(lock->name, kind_name(lock->type)), wait_ns);
}

/* Before anything is counted, so that nothing goes to a member that this harvest then evicts. */
static void settle_members(struct lock_series *series, const struct harvest *harvest)
{
    const struct batch *batch = harvest->batch;

    table_start(&series->locks, harvest);
    vec_for_each(counts, &batch->locks)
        offer(series, &counts->resource, counts->waits.sum_ns);
    for_each_of_source(queue, &batch->queues, SOURCE_LOCKS)
        offer(series, &queue->resource, MIN(queue->oldest_ns, batch->end_ns - batch->start_ns));
    map_for_each(struct lock_member, member, &series->locks.members)
        member->waiters = member->oldest_ns = 0;
}

static void add_counts(struct lock_series *series, const struct harvest *harvest,
                       const struct resource_counts *counts)
{
    struct lock_member *member = lock_series_member(series, &counts->resource);
    __auto_type type = &series->types[counts->resource.type];

    histogram_merge(lazy_touch(&member->waits[counts->resource.mode], harvest), &counts->waits);
    window_add(&member->longest, harvest->batch->end_ns, counts->max_ns);
    member->aborted += counts->aborted;
    type->count += histogram_count(&counts->waits);
    type->wait_ns += counts->waits.sum_ns;
    for (unsigned level = 0; level < LONG_WAIT_LEVELS; level++)
        type->longer_than[level] += counts->longer_than[level];
}

static void add_batch(struct lock_series *series, const struct harvest *harvest)
{
    const struct batch *batch = harvest->batch;

    vec_for_each(counts, &batch->locks)
        add_counts(series, harvest, counts);
    for_each_of_source(queue, &batch->queues, SOURCE_LOCKS) {
        struct lock_member *member = lock_series_member(series, &queue->resource);

        member->waiters += queue->waiters;
        member->oldest_ns = MAX(member->oldest_ns, queue->oldest_ns);
    }
    for_each_of_source(wait, &batch->waits, SOURCE_LOCKS)
        if (wait->wait_ns >= NS_PER_MS && wait->origin == ORIGIN_SAMPLED)
            lazy_offer_exemplar(
                &lock_series_member(series, &wait->resource)->waits[wait->resource.mode], harvest,
                wait->id, wait->wait_ns);
}

static void expose_types(const struct lock_series *series, struct exposition *out)
{
    for (unsigned type = 0; type < LOCK_TYPES; type++) {
        const char *name = kind_name(type);

        expose(out, CONTENTIONS, LABELS(name), (double)series->types[type].count);
        expose(out, CONTENTION_SECONDS, LABELS(name), ns_to_seconds(series->types[type].wait_ns));
        for (unsigned level = 0; level < LONG_WAIT_LEVELS; level++)
            expose(out, LONG_WAITS, LABELS(name, long_wait_levels[level]),
                   (double)series->types[type].longer_than[level]);
    }
}

static void expose_lock(struct lock_member *member, const struct harvest *harvest)
{
    const struct series *like = &member->member.series;
    struct exposition *out = harvest->out;
    uint64_t count = 0, wait_ns = 0;

    for (unsigned mode = 0; mode < LOCK_MODES; mode++) {
        lazy_expose(&member->waits[mode], harvest, WAIT_SECONDS,
                    LABELS(like->labels[0], like->labels[1], lock_mode_name(mode)));
        count += histogram_count(&member->waits[mode].histogram);
        wait_ns += member->waits[mode].histogram.sum_ns;
    }
    expose_like(out, LOCK_CONTENTIONS, like, (double)count);
    expose_like(out, LOCK_WAIT_SECONDS, like, ns_to_seconds(wait_ns));
    expose_like(out, WAIT_MAX, like,
                ns_to_seconds(window_max(&member->longest, harvest->batch->end_ns,
                                         harvest->config->max_window_ns)));
    expose_like(out, ABORTED_WAITS, like, (double)member->aborted);
    expose_like(out, WAITERS, like, (double)member->waiters);
    expose_like(out, OLDEST_WAIT, like, ns_to_seconds(member->oldest_ns));
}

static void add_harvest(void *state, const struct harvest *harvest)
{
    struct lock_series *series = state;

    settle_members(series, harvest);
    add_batch(series, harvest);
    expose_types(series, harvest->out);
    map_for_each(struct lock_member, member, &series->locks.members)
        expose_lock(member, harvest);
    table_expose_usage(&series->locks, harvest, WAIT_SECONDS);
}

const struct series_group lock_series = {sizeof(struct lock_series), init, add_harvest, release};
