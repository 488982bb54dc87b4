#include "exporter/query/query.h"

#include "base/text.h"
#include "exporter/query/describe.h"

#include <math.h>
#include <string.h>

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
    VEC(struct weighted_bin) bins;
};

static const struct party nobody;

static void widen(struct row_sums *group, const struct resource *more)
{
    struct row *row = &group->row;
    struct resource *lock = &row->resource;

    if (!group->has_resource) {
        *lock = *more;
        row->reason = resource_reason(more);
        row->source = source_of(more);
        group->has_resource = true;
    }
    if (row->reason != resource_reason(more))
        row->reason = REASONS;
    if (row->source != source_of(more))
        row->source = WAIT_SOURCES;
    if (lock->name != more->name)
        lock->name = NULL;
    if (lock->type != more->type)
        lock->type = WAIT_KINDS;
    if (lock->mode != more->mode)
        lock->mode = LOCK_MODES;
}

/* Returns NULL if there is no room. Exact totals have no `sample`, and a cgroup's no `lock`. */
static struct row_sums *find_group(struct result *result, const struct resource *lock,
                                   const struct party *party, const struct sample *sample)
{
    unsigned keys = result->query.keys;
    const char *text = keys & BY_CGROUP ? party->workload->cgroup : "";
    bool thread = keys & BY_THREAD && party->known, added;
    uint64_t key[] = {
        keys & BY_LOCK && lock ? (uintptr_t)lock->name : 0,
        keys & BY_LOCK && lock ? lock->type : 0,
        keys & BY_MODE && lock ? lock->mode : 0,
        keys & BY_REASON && lock ? resource_reason(lock) : 0,
        keys & BY_INSTANCE && sample ? sample->instance : 0,
        keys & BY_CAUSE && sample ? sample->cause : 0,
        keys & BY_FUNCTION && party->stack ? (uintptr_t)party->stack->function : 0,
        keys & BY_STACK && party->stack ? party->stack->id : 0,
        /* Interrupts and all idle tasks have the id 0. */
        !thread      ? 0
        : party->tid ? party->tid
                     : hash_bytes(HASH_SEED, party->comm, strlen(party->comm)),
        hash_bytes(HASH_SEED, text, strlen(text)),
    };

    if (result->groups.count == MOST_GROUPS && !map_find(&result->groups, key, sizeof(key))) {
        result->overflowed = true;
        return NULL;
    }

    struct row_sums *group = map_put(&result->groups, key, sizeof(key), sizeof(*group), &added);
    struct row *row = &group->row;

    if (added)
        *row = (struct row){{NULL, WAIT_KINDS, LOCK_MODES}, REASON_LOCK, .source = SOURCE_LOCKS};
    if (lock)
        widen(group, lock);

    /* The latest names are the best: a thread is renamed, and a pod's name is learned. */
    if (added || (thread && strcmp(row->party.comm, party->comm) != 0) ||
        (keys & BY_CGROUP && *party->workload->pod && !*row->party.workload->pod)) {
        party_release(&row->party);
        row->party = *party;
        party_retain(party);
    }
    return group;
}

static void add_sums(struct result *result, struct row_sums *group, const struct estimate *more)
{
    estimate_add(&result->sum, more);
    if (group)
        estimate_add(&group->estimate, more);
}

static void add_bin(struct row_sums *group, unsigned bucket, double count)
{
    vec_for_each(bin, &group->bins) {
        if (bin->bucket == bucket) {
            bin->count += count;
            return;
        }
    }
    *vec_push(&group->bins) = (struct weighted_bin){bucket, count};
}

static void add_lock_total(struct result *result, const struct segment *segment,
                           const struct resource_total *total)
{
    struct row_sums *group = find_group(result, &total->resource, &nobody, NULL);
    const struct bin *bins = segment->bins.at + total->first_bin;

    add_sums(result, group,
             &(struct estimate){.count = (double)total->count, .ns = (double)total->total_ns});
    if (!group)
        return;
    group->row.max_ns = MAX(group->row.max_ns, total->max_ns);
    for (uint32_t i = 0; i < total->bin_count; i++)
        add_bin(group, bins[i].bucket, (double)bins[i].count);
}

static struct estimate *samples_of_lock(struct result *result, const char *name)
{
    return map_put(&result->locks, name, strlen(name), sizeof(struct estimate), NULL);
}

/* A bit for each detail that the rows or the filters go by, and one for causes, which are kept. */
static unsigned details_needed(const struct query *query)
{
    const struct filter *filter = query->filter;
    unsigned keys = query->keys;
    unsigned of_rows = !!(keys & BY_THREAD) << DETAIL_THREAD |
                       !!(keys & (BY_FUNCTION | BY_STACK)) << DETAIL_STACK |
                       !!(keys & BY_CGROUP) << DETAIL_CGROUP;

    return of_rows << (keys & (OF_OWNER | OF_CULPRIT) ? DETAIL_OF_OWNER : 0) |
           query_takes_parts(keys, filter) << DETAILS |
           !!filter->culprit_cgroups.count << (DETAIL_OF_OWNER + DETAIL_CGROUP) |
           !!(keys & BY_INSTANCE) << DETAIL_INSTANCE | !!filter->tids.count << DETAIL_THREAD |
           !!filter->pids.count << DETAIL_PROCESS | !!filter->stacks.count << DETAIL_STACK |
           !!filter->cgroups.count << DETAIL_CGROUP | !!filter->cpus.count << DETAIL_CPU;
}

/* Whether each cgroup's waits of a source go into one row, so that its exact total will do. */
static bool keeps_cgroups_whole(const struct query *query)
{
    const struct filter *filter = query->filter;

    return query->keys == BY_CGROUP && details_needed(query) == 1 << DETAIL_CGROUP &&
           !filter->by_kind && !filter->by_reason && !filter->locks.count;
}

/* With `shape_only`, the sums come from elsewhere, and a sample adds to the percentiles alone. */
static void add_sample(struct result *result, const struct sample *sample, bool shape_only)
{
    const struct query *query = &result->query;
    struct estimate own = sample->estimate, *estimate = &own;
    bool owner = query->keys & (OF_OWNER | OF_CULPRIT);
    bool parts = query_takes_parts(query->keys, query->filter);
    const struct party *culprit = sample->roles & ROLE_CULPRIT ? &sample->owner : NULL;
    struct wait wait = {.resource = sample->resource, .cpu = sample->cpu, .waiter = sample->waiter};
    struct party party = owner ? sample->owner : sample->waiter;

    if (!(sample->roles & (parts ? ROLE_PART : owner ? ROLE_SHARE : ROLE_WAIT)))
        return;
    if (query->keys & OF_CULPRIT && !culprit)
        party = (struct party){.workload = workload_unknown()};
    if (source_of(&sample->resource) == SOURCE_BLOCKED && keeps_cgroups_whole(query))
        own = (struct estimate){.count = own.count, .ns = own.ns};
    if (!shape_only && source_of(&sample->resource) == SOURCE_LOCKS &&
        filter_passes_workload(query->filter, wait.waiter.workload))
        estimate_add(&result->in_cgroups, estimate);
    if (!shape_only && filter_passes_resource(query->filter, &wait.resource)) {
        estimate_add(&result->whole, estimate);
        estimate_add(samples_of_lock(result, wait.resource.name), estimate);
        result->forgotten_ns += sample->forgotten & details_needed(query) ? estimate->ns : 0;
    }
    if (!filter_passes_wait(query->filter, &wait) ||
        !filter_passes_part(query->filter, sample->cause, culprit))
        return;
    if (sample->forgotten >> (owner ? DETAIL_OF_OWNER : 0) & 1 << DETAIL_THREAD)
        party.known = false;

    struct row_sums *group = find_group(result, &sample->resource, &party, sample);

    if (!shape_only)
        add_sums(result, group, estimate);
    if (group)
        group->row.cause = sample->cause;
    if (!group || !estimate->count)
        return;
    group->row.address = sample->address;
    group->row.instance = sample->instance;
    group->row.max_ns = MAX(group->row.max_ns, sample->max_ns);
    add_bin(group,
            sample->forgotten & 1 << DETAIL_LENGTH
                ? histogram_bucket((uint64_t)(estimate->ns / estimate->count))
                : sample->bucket,
            estimate->count);
}

void result_add(struct result *result, const struct segment *segment)
{
    const struct filter *filter = result->query.filter;
    bool from_locks = segment->exact.locks && !details_needed(&result->query);
    bool from_cgroups = segment->exact.cgroups && keeps_cgroups_whole(&result->query);

    if (!result->end_ns)
        result->start_ns = segment->start_ns;
    result->end_ns = segment->end_ns;
    result->cgroups_inexact |= !segment->exact.cgroups;
    vec_for_each(total, &segment->locks) {
        samples_of_lock(result, total->resource.name);
        if (from_locks && filter_passes_resource(filter, &total->resource))
            add_lock_total(result, segment, total);
    }
    vec_for_each(counts, &segment->cgroups) {
        struct party party = {.workload = counts->workload};
        struct estimate total = {.count = (double)counts->count, .ns = (double)counts->wait_ns};

        if (filter->without[SOURCE_LOCKS] || !filter_passes_workload(filter, counts->workload))
            continue;
        if (from_cgroups)
            add_sums(result, find_group(result, NULL, &party, NULL), &total);
        else
            estimate_add(&result->cgroups_total, &total);
    }
    vec_for_each(sample, &segment->samples) {
        enum wait_source source = source_of(&sample->resource);

        if (!filter->without[source] && !(source == SOURCE_LOCKS && from_locks))
            add_sample(result, sample, source == SOURCE_LOCKS && from_cgroups);
    }
}

/* Samples are settled lock by lock, so those of a cgroup can miss its own exact total. */
static void fit_to_cgroups(const struct result *result, struct estimate *part)
{
    struct estimate exact = result->cgroups_total;

    /* Shares and parts are more than waits. */
    if (result->query.keys & OF_OWNER ||
        query_takes_parts(result->query.keys, result->query.filter))
        exact.count = result->in_cgroups.count;
    if (result->query.filter->cgroups.count && result->query.filter->without[SOURCE_BLOCKED] &&
        !result->cgroups_inexact)
        estimate_fit(part, &result->in_cgroups, &exact,
                     !result->whole.lost_ns && !result->forgotten_ns);
}

static void finish_row(struct result *result, struct row_sums *group)
{
    const double parts = 1024; /* of a wait, since the histogram takes whole numbers */
    struct histogram histogram = {0};
    struct row *row = &group->row;
    uint64_t *const quantiles[] = {&row->min_ns, &row->p50_ns, &row->p90_ns, &row->p99_ns};
    static const double ranks[] = {1e-9, 0.5, 0.9, 0.99};

    row->error_ns = (uint64_t)estimate_error_ns(&group->estimate,
                                                row->resource.name && row->source == SOURCE_LOCKS
                                                    ? samples_of_lock(result, row->resource.name)
                                                    : &result->whole);
    fit_to_cgroups(result, &group->estimate);
    row->count = (uint64_t)llround(group->estimate.count);
    row->total_ns = (uint64_t)llround(group->estimate.ns);
    row->avg_ns = (uint64_t)llround(group->estimate.ns / fmax(group->estimate.count, 1));
    row->max_ns = MAX(row->max_ns, row->avg_ns);
    vec_for_each(bin, &group->bins)
        histogram.buckets[bin->bucket] = (uint64_t)(bin->count * parts);

    /* Where all waits are in one bucket, or none was sampled, their mean says more than it does. */
    for (size_t i = 0; i < ARRAY_SIZE(ranks); i++)
        *quantiles[i] = group->bins.count > 1
                            ? MIN(histogram_quantile_ns(&histogram, ranks[i]), row->max_ns)
                            : row->avg_ns;
    if (group->bins.count == 1 && row->count <= 100)
        row->p99_ns = row->max_ns;
}

static uint64_t sort_value(const struct row *row, enum sort_key sort)
{
    const uint64_t values[] = {
        [SORT_TOTAL] = row->total_ns, [SORT_COUNT] = row->count, [SORT_MAX] = row->max_ns,
        [SORT_AVG] = row->avg_ns,     [SORT_P99] = row->p99_ns,  [SORT_MIN] = row->min_ns,
    };

    return values[sort];
}

static int compare_rows(const void *a, const void *b, void *query)
{
    const struct row *first = *(const struct row *const *)a,
                     *second = *(const struct row *const *)b;
    enum sort_key sort = ((const struct query *)query)->sort;

    if (sort_value(first, sort) == sort_value(second, sort))
        sort = SORT_TOTAL;
    return COMPARE(sort_value(second, sort), sort_value(first, sort));
}

void result_finish(struct result *result)
{
    map_for_each(struct row_sums, group, &result->groups) {
        if (!(group->estimate.ns > 0))
            continue;
        finish_row(result, group);
        *vec_push(&result->rows) = &group->row;
    }
    if (result->rows.count)
        qsort_r(result->rows.at, result->rows.count, sizeof(void *), compare_rows, &result->query);
    result->row_count = result->rows.count;
    result->rows.count = MIN(result->rows.count, result->query.limit);
    fit_to_cgroups(result, &result->sum);
    result->count = (uint64_t)llround(result->sum.count);
    result->total_ns = (uint64_t)llround(result->sum.ns);
    result->estimated = !estimate_is_exact(&result->whole) || result->forgotten_ns > 0;
}

void result_free(struct result *result)
{
    map_for_each(struct row_sums, group, &result->groups) {
        party_release(&group->row.party);
        vec_free(&group->bins);
    }
    map_free(&result->groups);
    map_free(&result->locks);
    vec_free(&result->rows);
}

struct result query_history(const struct query *query, const struct history_view *view,
                            uint64_t window_ns)
{
    struct result result = {.query = *query};
    uint64_t start_ns = view->end_ns - MIN(window_ns, view->end_ns - view->start_ns);

    vec_for_each(segment, &view->segments)
        if ((*segment)->end_ns > start_ns)
            result_add(&result, *segment);
    vec_for_each(queue, &view->queues)
        samples_of_lock(&result, queue->resource.name);
    result.start_ns = result.end_ns ? MIN(result.start_ns, start_ns) : start_ns;
    result.end_ns = view->end_ns;
    result_finish(&result);
    return result;
}

void result_warnings(const struct result *result, string_list *warnings)
{
    vec_for_each(item, &result->query.filter->locks) {
        AUTO_BUFFER struct buffer shown = {0};
        bool matched = false;

        map_for_each(void, lock, &result->locks)
            matched |= filter_names_lock(*item, map_key(lock));
        text_printable(&shown, *item);
        if (!matched)
            *vec_push(warnings) = xasprintf(
                "the lock filter \"%s\" matches no lock that had a traced wait in this period",
                buffer_text(&shown));
    }
    if (result->whole.lost_ns > 0)
        *vec_push(warnings) = xasprintf("the samples of %s of waiting were lost, so it counts as "
                                        "unknown; the totals are still exact",
                                        duration_format((uint64_t)result->whole.lost_ns).text);
    if (result->forgotten_ns > result->whole.ns / 1000)
        *vec_push(warnings) =
            xasprintf("to save memory, %s of waiting in small parts no longer has "
                      "this detail, so it counts as unknown",
                      duration_format((uint64_t)result->forgotten_ns).text);
    if (result->overflowed)
        *vec_push(warnings) =
            xasprintf("only the first %d groups have rows; narrow the filter", MOST_GROUPS);
}

const char *row_name(const struct row *row, unsigned keys)
{
    if (keys == BY_CAUSE)
        return cause_name(row->cause);
    if (keys == BY_REASON)
        return reason_name(row->reason);
    if (keys & BY_INSTANCE)
        return row->resource.name;
    if (keys & BY_THREAD)
        return party_comm(&row->party);
    if (keys & BY_CGROUP)
        return row->party.workload->cgroup;
    return keys & (BY_FUNCTION | BY_STACK) ? stack_function(row->party.stack) : row->resource.name;
}

const char *row_type(const struct row *row)
{
    return row->resource.type == WAIT_KINDS ? "mixed" : kind_name(row->resource.type);
}
