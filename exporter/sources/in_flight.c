#include "exporter/sources/in_flight.h"

#include "base/clock.h"
#include "exporter/collection/standstill.h"

#include <string.h>

#define LOOK_AFTER_NS (10 * NS_PER_MS)
/* Each look costs a system call and up to two stack walks. */
#define LOOKS_PER_POLL 16
#define FIRST_LOOKS_PER_HARVEST 256
#define FURTHER_LOOKS_PER_HARVEST 64
#define WATCHED_PER_LOCK 4
#define MOST_LISTED 256 /* of each source */
#define STALL_NS NS_PER_S

struct watched_wait {
    struct wait wait; /* with its waiter, and no shares */
    struct slot_copy copy;
    uint64_t scanned_ns, looked_ns;
    bool doubted, first_in_queue;
    enum sleep_clue clue;
};

typedef VEC(struct watched_wait *) watched_list;

#define WAIT_KEY(of) ((const uint64_t[]){(of)->lock, (of)->begin_ns, (of)->cpu})
#define WAIT_KEY_SIZE (3 * sizeof(uint64_t))

static int older_first(const void *a, const void *b)
{
    return COMPARE(((const struct slot_copy *)a)->slot.begin_ns,
                   ((const struct slot_copy *)b)->slot.begin_ns);
}

static int longest_unseen_first(const void *a, const void *b)
{
    const struct watched_wait *const *first = a, *const *second = b;

    return COMPARE((*second)->doubted, (*first)->doubted)
               ?: COMPARE((*first)->looked_ns, (*second)->looked_ns);
}

static void scan(struct in_flight *in_flight, const struct tracer *tracer, bool with_blocked)
{
    in_flight->scanned_ns = clock_now_ns();
    tracer_scan_slots(tracer, with_blocked, &in_flight->slots);
    vec_sort(&in_flight->slots, older_first);
}

static uint64_t age_ns(const struct in_flight *in_flight, const struct slot *slot)
{
    return in_flight->scanned_ns - MIN(slot->begin_ns, in_flight->scanned_ns);
}

/* How often this key came before. */
static unsigned rank_of(struct map *ranks, const void *key, size_t size)
{
    return (*(unsigned *)map_put(ranks, key, size, sizeof(unsigned), NULL))++;
}

/* The newest first, since the harvests look after the rest. */
void in_flight_poll(struct in_flight *in_flight, struct source_context *context)
{
    CLEANUP(map_free) struct map locks = {0};

    if (!context->config->collector.owner ||
        LOAD(context->facts->control->slept_ns) + context->config->harvest_interval_ns <
            clock_now_ns())
        return;
    scan(in_flight, context->tracer, false);
    for (size_t i = in_flight->slots.count; i > 0 && locks.count < LOOKS_PER_POLL; i--) {
        const struct slot_copy *copy = &in_flight->slots.at[i - 1];

        if (age_ns(in_flight, &copy->slot) >= LOOK_AFTER_NS && copy->slot.flags & SLOT_SLEPT &&
            rank_of(&locks, &copy->slot.lock, sizeof(copy->slot.lock)) == 0)
            tracer_look(context->tracer, copy, false, false);
    }
}

/* A slot is freed when two looks in a row doubt it, and is not shown in between. */
static void look(const struct in_flight *in_flight, struct tracer *tracer,
                 struct watched_wait *watched)
{
    bool doubted =
        !tracer_look(tracer, &watched->copy, !watched->wait.waiter.stack, watched->first_in_queue);

    if (doubted && watched->doubted)
        tracer_abandon(tracer, &watched->copy);
    watched->doubted = doubted;
    watched->looked_ns = in_flight->scanned_ns;
}

static void start_watching(struct in_flight *in_flight, struct source_context *context,
                           const struct slot_copy *copy)
{
    const struct slot *slot = &copy->slot;
    struct watched_wait *watched =
        map_put(&in_flight->watched, WAIT_KEY(slot), WAIT_KEY_SIZE, sizeof(*watched), NULL);
    struct subject subject = {.lock = slot->lock,
                              .begin_ns = slot->begin_ns,
                              .cpu = slot->cpu,
                              .flags = slot->flags & SLOT_ADOPTED};

    *watched =
        (struct watched_wait){resolver_wait(context->resolver, &subject, in_flight->scanned_ns),
                              *copy, in_flight->scanned_ns, .first_in_queue = true};
    watched->wait.waiter =
        resolver_party(context->resolver, slot->flags & SLOT_INTERRUPT ? &INTERRUPT_TASK : NULL);
    look(in_flight, context->tracer, watched);
}

/* The first look goes to the newest waits, so that no number of old stalls hides a new one. */
void in_flight_look(struct in_flight *in_flight, struct source_context *context)
{
    CLEANUP(map_free) struct map queues = {0};
    VEC(const struct slot_copy *) fresh = {0};
    watched_list known = {0};

    scan(in_flight, context->tracer, true);
    vec_for_each(copy, &in_flight->slots) {
        const struct slot *slot = &copy->slot;
        unsigned rank =
            slot->type == KIND_BLOCKED ? 0 : rank_of(&queues, &slot->lock, sizeof(slot->lock));

        if (age_ns(in_flight, slot) < LOOK_AFTER_NS || rank >= WATCHED_PER_LOCK)
            continue;

        struct watched_wait *watched = map_find(&in_flight->watched, WAIT_KEY(slot), WAIT_KEY_SIZE);

        if (!watched) {
            *vec_push(&fresh) = copy;
            continue;
        }
        watched->copy = *copy;
        watched->scanned_ns = in_flight->scanned_ns;
        watched->first_in_queue = rank == 0;
        *vec_push(&known) = watched;
    }
    vec_sort(&known, longest_unseen_first);
    for (size_t i = 0; i < MIN(fresh.count, FIRST_LOOKS_PER_HARVEST); i++)
        start_watching(in_flight, context, fresh.at[fresh.count - 1 - i]);
    for (size_t i = 0; i < MIN(known.count, FURTHER_LOOKS_PER_HARVEST); i++)
        look(in_flight, context->tracer, known.at[i]);
    tracer_finish_looks(context->tracer);
    vec_free(&fresh);
    vec_free(&known);
}

/* The iterator reports a waiter a second time, with its stack. */
void in_flight_take(struct in_flight *in_flight, struct source_context *context,
                    const struct record *record)
{
    struct watched_wait *watched =
        record->subject.type == RECORD_WAITING
            ? map_find(&in_flight->watched, WAIT_KEY(&record->subject), WAIT_KEY_SIZE)
            : NULL;

    freezers_take(&in_flight->freezers, context->resolver, record);
    if (watched && !(watched->copy.slot.flags & SLOT_INTERRUPT)) {
        party_release(&watched->wait.waiter);
        watched->wait.waiter = resolver_sampled_party(
            context->resolver, record,
            watched->copy.slot.type == KIND_BLOCKED ? STACK_ASLEEP : STACK_FROM_CALLER);
        watched->clue = record->subject.clue;
    }
}

/* A wait in flight whose one share is its present owner. It borrows all that it points to. */
struct listed_wait {
    struct wait wait;
    struct share share;
    struct obstacle obstacle;
    uint32_t tid;
};

static struct listed_wait describe(const struct in_flight *in_flight,
                                   struct source_context *context, const struct slot *slot,
                                   const struct watched_wait *watched)
{
    struct listed_wait listed = {watched ? watched->wait : (struct wait){0},
                                 {.owner.workload = workload_unknown(), .weight = 1},
                                 .tid = slot->tid};
    struct wait *wait = &listed.wait;
    struct obstacle *obstacle = &listed.obstacle;

    if (slot->type == LOCK_PERCPU_RWSEM)
        obstacle->owner = freezers_find(&in_flight->freezers, slot->lock);
    obstacle->frozen = obstacle->owner;
    if (!obstacle->owner && slot->type != KIND_BLOCKED)
        obstacle->owner =
            timeline_present_owner(&context->timeline, slot->lock, &obstacle->owner_seen_ns);
    if (obstacle->owner && obstacle->owner->tid == slot->tid)
        obstacle->owner = NULL;
    if (obstacle->owner)
        listed.share.owner = *obstacle->owner;
    wait->end_ns = in_flight->scanned_ns;
    wait->wait_ns = listed.share.ns = age_ns(in_flight, slot);
    wait->slept = slot->flags & SLOT_SLEPT;
    wait->resource =
        slot->type == KIND_BLOCKED
            ? blocked_resource(wait->waiter.stack, watched ? watched->clue : CLUE_NONE, NULL)
            : resolver_lock(context->resolver, slot->class_id);
    wait->waiter.workload = resolver_workload(context->resolver, slot->cgroup);
    wait->parked = is_parked(wait, slot->flags & SLOT_DAEMON && !(watched && watched->clue));
    obstacle->waiter = wait->waiter;
    obstacle->resource = wait->resource;
    obstacle->begin_ns = slot->begin_ns;
    return listed;
}

/* What it takes to follow a wait from task to task. */
struct pursuit {
    struct standstill standstill;
    const struct in_flight *in_flight;
    struct source_context *context;
    struct map slots; /* a thread's id -> its newest slot. Filled when first needed */
};

static bool find_obstacle(void *state, uint32_t tid, struct obstacle *obstacle)
{
    struct pursuit *pursuit = state;
    const struct in_flight *in_flight = pursuit->in_flight;

    if (!pursuit->slots.count)
        vec_for_each(copy, &in_flight->slots)
            if (!(copy->slot.flags & SLOT_INTERRUPT))
                *(const struct slot **)map_put(&pursuit->slots, &copy->slot.tid, sizeof(tid),
                                               sizeof(void *), NULL) = &copy->slot;

    const struct slot **slot = map_find(&pursuit->slots, &tid, sizeof(tid));
    const struct watched_wait *watched =
        slot ? map_find(&in_flight->watched, WAIT_KEY(*slot), WAIT_KEY_SIZE) : NULL;

    if (!slot || (watched && watched->doubted))
        return false;
    *obstacle = describe(in_flight, pursuit->context, *slot, watched).obstacle;
    return true;
}

/* A copy of its own, with its chain. */
static struct wait explained(struct pursuit *pursuit, struct listed_wait *listed)
{
    struct part part = standstill_explain(&pursuit->standstill, listed->tid, &listed->obstacle);
    struct wait wait = listed->wait;

    wait.shares = &listed->share;
    wait.parts = &part;
    wait.share_count = wait.part_count = 1;
    wait = wait_copy(&wait);
    ref_put(part.chain);
    return wait;
}

/* There may be tens of thousands, so each is described only when it is needed. */
struct listing_entry {
    const struct watched_wait *watched;
    bool chosen;
};

typedef VEC(struct listing_entry) listing;

static struct listed_wait describe_entry(struct pursuit *pursuit, const struct listing_entry *entry)
{
    struct slot slot = entry->watched->copy.slot;

    return describe(pursuit->in_flight, pursuit->context, &slot, entry->watched);
}

/* Lists the oldest of each sort of wait, and then the newest of all. */
static void list_waits(struct pursuit *pursuit, listing *waits, struct batch *batch)
{
    CLEANUP(map_free) struct map sorts = {0};
    size_t room = MOST_LISTED;

    for (size_t i = 0; i < waits->count && room > MOST_LISTED / 4; i++) {
        struct listed_wait listed = describe_entry(pursuit, &waits->at[i]);
        uint64_t key[] = {(uintptr_t)listed.wait.resource.name, listed.wait.waiter.workload->tenant,
                          (uintptr_t)listed.share.owner.stack, listed.share.owner.workload->tenant};

        room -= waits->at[i].chosen = rank_of(&sorts, key, sizeof(key)) == 0;
    }
    for (size_t i = waits->count; i > 0 && room; i--) {
        room -= !waits->at[i - 1].chosen;
        waits->at[i - 1].chosen = true;
    }
    vec_for_each(entry, waits) {
        /* Even a lock wait that is not listed may be in a deadlock. */
        if (!entry->chosen && entry->watched->copy.slot.type == KIND_BLOCKED)
            continue;

        struct listed_wait listed = describe_entry(pursuit, entry);
        struct wait wait = explained(pursuit, &listed);

        if (entry->chosen)
            *vec_push(&batch->in_flight) = wait;
        else
            wait_release(&wait);
    }
    vec_free(waits);
}

static int older_wait_first(const void *a, const void *b)
{
    return COMPARE(((const struct wait *)b)->wait_ns, ((const struct wait *)a)->wait_ns);
}

static void add_to_queue(struct batch *batch, const struct resource *resource, uint64_t wait_ns)
{
    struct resource_queue *found = NULL;

    vec_for_each(queue, &batch->queues)
        if (resource_equals(&queue->resource, resource))
            found = queue;
    if (!found)
        (found = vec_push(&batch->queues))->resource = *resource;
    found->waiters++;
    found->oldest_ns = MAX(found->oldest_ns, wait_ns);
}

static void forget(struct in_flight *in_flight, struct watched_wait *watched)
{
    wait_release(&watched->wait);
    map_remove(&in_flight->watched, watched);
}

void in_flight_report(struct in_flight *in_flight, struct source_context *context,
                      struct oldest_waits *oldest)
{
    listing listings[WAIT_SOURCES] = {0};
    CLEANUP(map_free) struct map stalled = {0};
    struct pursuit pursuit = {{find_obstacle, &pursuit, &context->activity, in_flight->scanned_ns,
                               .recent_ns = context->batch.start_ns},
                              in_flight,
                              .context = context};

    oldest->harvest_ns = in_flight->scanned_ns;
    vec_for_each(copy, &in_flight->slots) {
        const struct slot *slot = &copy->slot;
        const struct watched_wait *watched =
            map_find(&in_flight->watched, WAIT_KEY(slot), WAIT_KEY_SIZE);
        struct listed_wait listed = describe(in_flight, context, slot, watched);
        const struct wait *wait = &listed.wait;
        enum wait_source source = source_of(&wait->resource);

        if (source == SOURCE_LOCKS && !map_find(&oldest->begins, &slot->lock, sizeof(slot->lock)))
            *(uint64_t *)map_put(&oldest->begins, &slot->lock, sizeof(slot->lock), sizeof(uint64_t),
                                 NULL) = slot->begin_ns;
        /* Only the waits that were looked at have a stack to filter by. */
        if ((watched && watched->doubted) || (wait->parked && source == SOURCE_BLOCKED) ||
            !filter_passes_wait(&context->filter, wait))
            continue;
        add_to_queue(&context->batch, &wait->resource, wait->parked ? 0 : wait->wait_ns);
        if (watched && !wait->parked)
            vec_push(&listings[source])->watched = watched;

        const char *cgroup = wait->waiter.workload->cgroup;

        if (wait->wait_ns > STALL_NS && !wait->parked &&
            context->batch.stalls.count < context->config->series.max_cgroups &&
            rank_of(&stalled, cgroup, strlen(cgroup)) == 0)
            *vec_push(&context->batch.stalls) = explained(&pursuit, &listed);
    }
    for (enum wait_source source = 0; source < WAIT_SOURCES; source++)
        list_waits(&pursuit, &listings[source], &context->batch);
    context->batch.deadlocked = (unsigned)pursuit.standstill.deadlocked.count;
    map_free(&pursuit.standstill.deadlocked);
    map_free(&pursuit.slots);
    vec_sort(&context->batch.in_flight, older_wait_first);
    map_for_each(struct watched_wait, watched, &in_flight->watched)
        if (watched->scanned_ns != in_flight->scanned_ns)
            forget(in_flight, watched);
}

void in_flight_free(struct in_flight *in_flight)
{
    map_for_each(struct watched_wait, watched, &in_flight->watched)
        forget(in_flight, watched);
    map_free(&in_flight->watched);
    vec_free(&in_flight->slots);
    freezers_free(&in_flight->freezers);
}
