#include "exporter/aggregation/table.h"

#include "base/buffer.h"
#include "base/clock.h"

#include <math.h>
#include <string.h>

#define HALF_LIFE_NS (60.0 * NS_PER_S)
/* The bar for the first member, as a share of that for the last. */
#define FIRST_BAR 0.001
/* Without a margin, two equals would keep evicting each other. */
#define EVICTION_MARGIN 2
#define CANDIDATES_PER_MEMBER 8
#define RETIRED_PER_MEMBER 8

static void make_key(const struct table *table, const char *const *labels, struct buffer *key)
{
    for (size_t i = 0; i < table->label_count; i++)
        buffer_append(key, labels[i], strlen(labels[i]) + 1);
}

static struct member *add(struct table *table, const struct buffer *key)
{
    struct member *member =
        map_put(&table->members, key->data, key->length, table->member_size, NULL);
    struct member *retired = map_find(&table->retired, key->data, key->length);
    const char *label = map_key(member);

    member->series.born = table->harvest;
    if (retired) {
        memcpy(member, retired, table->member_size);
        map_remove(&table->retired, retired);
    }
    for (size_t i = 0; i < table->label_count; i++, label += strlen(label) + 1)
        member->series.labels[i] = label;
    member->active_ns = table->now_ns;
    return member;
}

void table_init(struct table *table, const struct table_limits *limits, size_t label_count,
                size_t member_size)
{
    *table =
        (struct table){.limits = *limits, .label_count = label_count, .member_size = member_size};
}

static void forget(struct table *table, struct map *map, struct member *member)
{
    if (table->release)
        table->release(member);
    map_remove(map, member);
}

static void retire(struct table *table, struct member *member)
{
    AUTO_BUFFER struct buffer key = {0};

    if (table->retired.count > (size_t)table->limits.members * RETIRED_PER_MEMBER)
        forget(table, &table->retired, map_first(&table->retired));
    make_key(table, member->series.labels, &key);
    member->gone = table->harvest;
    memcpy(map_put(&table->retired, key.data, key.length, table->member_size, NULL), member,
           table->member_size);
    map_remove(&table->members, member);
}

void table_free(struct table *table)
{
    map_for_each(struct member, member, &table->members)
        forget(table, &table->members, member);
    map_for_each(struct member, member, &table->retired)
        forget(table, &table->retired, member);
    map_free(&table->members);
    map_free(&table->retired);
    map_free(&table->candidates);
}

void table_advance(struct table *table, uint64_t harvest, uint64_t read, uint64_t now_ns)
{
    double decay = exp2(-(double)(now_ns - table->now_ns) / HALF_LIFE_NS);

    table->harvest = harvest;
    table->now_ns = now_ns;
    table->weakest_ns *= decay;
    map_for_each(struct member, member, &table->members) {
        member->score_ns *= decay;
        if (!member->pinned && now_ns - member->active_ns > table->limits.idle_timeout_ns)
            retire(table, member);
    }
    map_for_each(struct member, member, &table->retired)
        if (member->gone <= read)
            forget(table, &table->retired, member);
    map_for_each(double, score_ns, &table->candidates)
        if ((*score_ns *= decay) < 1)
            map_remove(&table->candidates, score_ns);
}

static bool evict_for(struct table *table, double score_ns)
{
    struct member *weakest = NULL;

    if (score_ns <= table->weakest_ns * EVICTION_MARGIN)
        return false;
    map_for_each(struct member, member, &table->members)
        if (!member->pinned && (!weakest || member->score_ns < weakest->score_ns))
            weakest = member;
    table->weakest_ns = weakest ? weakest->score_ns : INFINITY;
    if (!weakest || score_ns <= table->weakest_ns * EVICTION_MARGIN)
        return false;
    retire(table, weakest);
    return true;
}

static bool make_room_for(struct table *table, double score_ns)
{
    size_t used = table->members.count - table->pinned_count, limit = table->limits.members;
    double free_share = used < limit ? (double)(limit - used) / (double)limit : 0;

    return score_ns >= (double)table->limits.min_wait_ns * pow(FIRST_BAR, free_share) &&
           (used < limit || evict_for(table, score_ns));
}

void *table_offer(struct table *table, const char *const *labels, uint64_t wait_ns)
{
    AUTO_BUFFER struct buffer key = {0};

    make_key(table, labels, &key);

    struct member *member = map_find(&table->members, key.data, key.length);

    if (member) {
        member->score_ns += (double)wait_ns;
        member->active_ns = table->now_ns;
        return member;
    }
    if (table->candidates.count > (size_t)table->limits.members * CANDIDATES_PER_MEMBER &&
        !map_find(&table->candidates, key.data, key.length))
        map_remove(&table->candidates, map_first(&table->candidates));

    double *score_ns = map_put(&table->candidates, key.data, key.length, sizeof(*score_ns), NULL);

    *score_ns += (double)wait_ns;
    if (!make_room_for(table, *score_ns))
        return NULL;
    member = add(table, &key);
    member->score_ns = *score_ns;
    table->weakest_ns = MIN(table->weakest_ns, *score_ns);
    map_remove(&table->candidates, score_ns);
    return member;
}

void *table_pin(struct table *table, const char *const *labels)
{
    AUTO_BUFFER struct buffer key = {0};

    make_key(table, labels, &key);

    struct member *member = map_find(&table->members, key.data, key.length);

    if (!member)
        member = add(table, &key);
    table->pinned_count += !member->pinned;
    member->pinned = true;
    return member;
}

void *table_find(const struct table *table, const char *const *labels)
{
    AUTO_BUFFER struct buffer key = {0};

    make_key(table, labels, &key);
    return map_find(&table->members, key.data, key.length);
}

void table_drop_orphans(struct table *table, const struct table *parents)
{
    map_for_each(struct member, member, &table->members)
        if (!member->pinned && !table_find(parents, member->series.labels))
            retire(table, member);
}
