#include "exporter/query/query.h"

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
    double largest_ns; /* of its samples */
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

static const struct party *culprit_of(const struct sample *sample)
{
    return sample->roles & ROLE_CULPRIT ? &sample->owner : NULL;
}

static uint64_t story_key(const struct sample *sample, bool ongoing)
{
    const struct party *culprit = culprit_of(sample) ?: &nobody;
    uint64_t words[] = {hash_bytes(HASH_SEED, sample->waiter.comm, strlen(sample->waiter.comm)),
                        hash_bytes(HASH_SEED, culprit->comm, strlen(culprit->comm)),
                        (uintptr_t)culprit->workload, sample->chain_shape, ongoing};

    return hash_bytes(HASH_SEED, words, sizeof(words));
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
        keys & BY_OBJECT && sample && sample->object ? sample->object->id : 0,
        keys & BY_SYSCALL && sample ? (uintptr_t)sample->syscall : 0,
        keys & BY_CHAIN && sample ? story_key(sample, result->adding_ongoing) : 0,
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

/* A bit for each detail that the rows or the filters go by, and one for what only samples have and
 * never forget. */
static unsigned details_needed(const struct query *query)
{
    const struct filter *filter = query->filter;
    unsigned keys = query->keys;
    bool parts = query_takes_parts(keys, filter);
    unsigned of_rows = !!(keys & BY_THREAD) << DETAIL_THREAD |
                       !!(keys & (BY_FUNCTION | BY_STACK)) << DETAIL_STACK |
                       !!(keys & BY_CGROUP) << DETAIL_CGROUP;

    return of_rows << (keys & (OF_OWNER | OF_CULPRIT) ? DETAIL_OF_OWNER : 0) | parts << DETAILS |
           !!filter->culprit_cgroups.count << (DETAIL_OF_OWNER + DETAIL_CGROUP) |
           (filter_picks_owners(filter) || query->range.to_ns) << DETAILS |
           !!filter->owner_cgroups.count
               << (parts ? DETAIL_CHAIN : DETAIL_OF_OWNER + DETAIL_CGROUP) |
           !!filter->owner_comms.count
               << (parts ? DETAIL_CHAIN : DETAIL_OF_OWNER + DETAIL_PROCESS) |
           (keys & BY_INSTANCE || filter->instances.count) << DETAIL_INSTANCE |
           (keys & BY_OBJECT && !(keys & BY_CHAIN)) << DETAIL_OBJECT |
           !!filter->tids.count << DETAIL_THREAD |
           (filter->pids.count || filter->comms.count || keys & BY_CHAIN) << DETAIL_PROCESS |
           (filter->stacks.count || (keys & BY_SYSCALL && !(keys & BY_CHAIN))) << DETAIL_STACK |
           filter_picks_workloads(filter) << DETAIL_CGROUP | !!filter->cpus.count << DETAIL_CPU;
}

/* Whether each cgroup's waits of a source go into one row, so that its exact total will do. */
static bool keeps_cgroups_whole(const struct query *query)
{
    const struct filter *filter = query->filter;

    return query->keys == BY_CGROUP && details_needed(query) == 1 << DETAIL_CGROUP &&
           !filter->by_kind && !filter->by_reason && !filter->locks.count;
}

/* The sample as a wait with one share and one part, which it borrows. */
struct sample_view {
    struct wait wait;
    struct share share;
    struct part part;
};

static void view_sample(struct sample_view *view, const struct sample *sample, bool parts)
{
    view->share.owner = !parts ? sample->owner : sample->chain ? sample->chain->task : nobody;
    view->part = (struct part){.chain = sample->chain, .cause = sample->cause};
    view->wait = (struct wait){.resource = sample->resource,
                               .instance = sample->instance,
                               .cpu = sample->cpu,
                               .waiter = sample->waiter,
                               .shares = &view->share,
                               .share_count = 1,
                               .parts = &view->part,
                               .part_count = 1};
}

/* Waits are taken to be spread evenly over their sample's period, which is exact for a single one.
 */
static struct estimate part_in_range(const struct sample *sample, struct period range)
{
    const struct estimate *all = &sample->estimate;
    double share = range.to_ns ? period_overlap(sample->period, range) : 1;
    double count = MAX(all->count * share, share > 0 ? MIN(all->count, 1) : 0);

    if (share >= 1)
        return *all;
    return (struct estimate){count,
                             all->ns * share,
                             all->inferred_count * share,
                             (all->count > 1 ? all->ns : all->inferred_ns) * share,
                             all->lost_ns * share,
                             all->variance * share};
}

/* A story is told of the sample that has the most of its time. */
static void add_to_story(struct row_sums *group, const struct sample *sample, double ns)
{
    struct row *row = &group->row;

    row->period = period_union(row->period, sample->period);
    row->adopted |= sample->adopted;
    if (ns <= group->largest_ns)
        return;
    group->largest_ns = ns;
    party_release(&row->party);
    party_release(&row->culprit);
    ref_put(row->chain);
    row->party = sample->waiter;
    row->culprit = *(culprit_of(sample) ?: &nobody);
    row->chain = ref_get(sample->chain);
    party_retain(&row->party);
    party_retain(&row->culprit);
}

/* With `shape_only`, the sums come from elsewhere, and a sample adds to the percentiles alone. */
static void add_sample(struct result *result, const struct sample *sample, struct period range,
                       bool shape_only)
{
    const struct query *query = &result->query;
    bool owner = query->keys & (OF_OWNER | OF_CULPRIT);
    bool parts = query_takes_parts(query->keys, query->filter);
    bool shares = owner || filter_picks_owners(query->filter);

    if (!(sample->roles & (parts ? ROLE_PART : shares ? ROLE_SHARE : ROLE_WAIT)))
        return;

    struct estimate own = part_in_range(sample, range), *estimate = &own;
    const struct party *culprit = culprit_of(sample);
    struct party party = owner ? sample->owner : sample->waiter;
    struct sample_view view;

    if (!(own.ns > 0))
        return;
    view_sample(&view, sample, parts);
    audit_wait(&result->audit, query->filter, &view.wait);
    if (query->keys & BY_CHAIN && !(sample->roles & ROLE_MAIN_PART))
        own.count = 0;
    if (query->keys & OF_CULPRIT && !culprit)
        party = (struct party){.workload = workload_unknown()};
    if (source_of(&sample->resource) == SOURCE_BLOCKED && keeps_cgroups_whole(query))
        own = (struct estimate){.count = own.count, .ns = own.ns};
    if (!shape_only && source_of(&sample->resource) == SOURCE_LOCKS &&
        filter_passes_workload(query->filter, sample->waiter.workload))
        estimate_add(&result->in_cgroups, estimate);
    if (!shape_only && filter_passes_resource(query->filter, &sample->resource)) {
        estimate_add(&result->whole, estimate);
        estimate_add(samples_of_lock(result, sample->resource.name), estimate);
        result->forgotten_ns += sample->forgotten & details_needed(query) ? estimate->ns : 0;
    }
    if (!filter_passes_wait(query->filter, &view.wait) ||
        !filter_passes_owner(query->filter, &view.share.owner) ||
        !filter_passes_part(query->filter, sample->cause, culprit))
        return;
    if (sample->forgotten >> (owner ? DETAIL_OF_OWNER : 0) & 1 << DETAIL_THREAD)
        party.known = false;

    struct row_sums *group = find_group(result, &sample->resource, &party, sample);

    if (!shape_only)
        add_sums(result, group, estimate);
    if (!group)
        return;
    group->row.cause = sample->cause;
    group->row.syscall = sample->syscall;
    group->row.ongoing = result->adding_ongoing;
    if (query->keys & BY_OBJECT && !group->row.object)
        group->row.object = ref_get(sample->object);
    if (query->keys & BY_CHAIN)
        add_to_story(group, sample, own.ns);
    if (!estimate->count)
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

static void add_segment(struct result *result, const struct segment *segment, struct period range)
{
    const struct filter *filter = result->query.filter;
    bool from_locks = segment->exact.locks && !details_needed(&result->query);
    bool from_cgroups = segment->exact.cgroups && keeps_cgroups_whole(&result->query);

    if (!result->end_ns)
        result->start_ns = segment->start_ns;
    result->end_ns = segment->end_ns;
    result->adding_ongoing = segment->ongoing;
    result->cgroups_inexact |= !segment->exact.cgroups || range.to_ns;
    vec_for_each(total, &segment->locks) {
        if (!range.to_ns)
            audit_resource(&result->audit, filter, &total->resource);
        if (from_locks && filter_passes_resource(filter, &total->resource))
            add_lock_total(result, segment, total);
    }
    vec_for_each(counts, &segment->cgroups) {
        struct party party = {.workload = counts->workload};
        struct estimate total = {.count = (double)counts->count, .ns = (double)counts->wait_ns};

        if (!range.to_ns)
            audit_workload(&result->audit, filter, counts->workload);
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
            add_sample(result, sample, range, source == SOURCE_LOCKS && from_cgroups);
    }
}

void result_add(struct result *result, const struct segment *segment)
{
    add_segment(result, segment, result->query.range);
}

/* Samples are settled lock by lock, so those of a cgroup can miss its own exact total. */
static void fit_to_cgroups(const struct result *result, struct estimate *part)
{
    struct estimate exact = result->cgroups_total;

    /* Shares and parts are more than waits. */
    if (result->query.keys & OF_OWNER || filter_picks_owners(result->query.filter) ||
        query_takes_parts(result->query.keys, result->query.filter))
        exact.count = result->in_cgroups.count;
    if (filter_picks_workloads(result->query.filter) &&
        result->query.filter->without[SOURCE_BLOCKED] && !result->cgroups_inexact)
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
    row->inferred_ns = (uint64_t)llround(group->estimate.inferred_ns);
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

uint64_t row_figure(const struct row *row, enum sort_key sort)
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

    if (row_figure(first, sort) == row_figure(second, sort))
        sort = SORT_TOTAL;
    return COMPARE(row_figure(second, sort), row_figure(first, sort));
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
        party_release(&group->row.culprit);
        ref_put(group->row.object);
        ref_put(group->row.chain);
        vec_free(&group->bins);
    }
    map_free(&result->groups);
    map_free(&result->locks);
    audit_free(&result->audit);
    vec_free(&result->rows);
}

struct result query_history(const struct query *query, const struct history_view *view,
                            uint64_t window_ns)
{
    struct result result = {.query = *query, .inherited_warnings = &view->warnings};
    struct period range = query->range;
    uint64_t start_ns = view->end_ns - MIN(window_ns, view->end_ns - view->start_ns);

    /* A wait is kept with the moment that it ended, so any later segment may reach into a range. */
    vec_for_each(segment, &view->segments)
        if ((*segment)->end_ns > (range.to_ns ? range.from_ns : start_ns))
            result_add(&result, *segment);
    vec_for_each(queue, &view->queues)
        audit_resource(&result.audit, query->filter, &queue->resource);
    start_ns = result.end_ns ? MIN(result.start_ns, start_ns) : start_ns;
    if (query->ongoing)
        add_segment(&result, view->ongoing,
                    range.to_ns
                        ? range
                        : (struct period){start_ns > view->start_ns ? start_ns : 0, UINT64_MAX});
    result.range_cut = range.to_ns && range.from_ns + NS_PER_S < view->start_ns && range.from_ns;
    result.end_ns =
        range.to_ns ? MAX(MIN(range.to_ns, view->end_ns), view->start_ns) : view->end_ns;
    result.start_ns =
        range.to_ns ? MIN(MAX(range.from_ns, view->start_ns), result.end_ns) : start_ns;
    result_finish(&result);
    return result;
}

void result_warn_of_request(const struct result *result, string_list *warnings)
{
    for (size_t i = 0; result->inherited_warnings && i < result->inherited_warnings->count; i++)
        *vec_push(warnings) = xstrdup(result->inherited_warnings->at[i]);
    audit_warnings(&result->audit, result->query.filter, false, warnings);
    if (result->range_cut)
        *vec_push(warnings) = xstrdup("the range starts before what this node remembers, which is "
                                      "the last hour or the time since the exporter started");
}

void result_warn_of_figures(const struct result *result, string_list *warnings)
{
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
    if (keys == BY_OBJECT)
        return row->object ? row->object->text : "unknown";
    if (keys == BY_SYSCALL)
        return row->syscall ?: "unknown";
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
