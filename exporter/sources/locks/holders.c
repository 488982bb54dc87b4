#include "exporter/sources/locks/holders.h"

#define KEEP_NS (2 * NS_PER_S)
#define MOST_SAMPLES 2048 /* in one list */
#define MOST_LISTS 256
/* With fewer ticks, a wait gets only those of the task that it is known to have spun on. */
#define ENOUGH_TICKS 8
/* Releases stand only for holds of about their own time, when the budget was as tight. That is the
 * time in which it allows a few samples. */
#define NEAR_NS (20 * NS_PER_MS)
#define NEAR_SAMPLES 8

enum found_by {
    BY_TICK,
    BY_RELEASE,
    BY_QUEUE
};

struct holder {
    struct party party;
    uint64_t time_ns, held_ns;
    double claim;  /* to waiting, in the list's own unit */
    double waited; /* this and the next: BY_QUEUE only */
    uint32_t weight;
    bool trimmed;
};

typedef VEC(struct holder) holder_list; /* oldest first */

#define LIST_KEY(address, way) (const uint64_t[]){address, way}, 2 * sizeof(uint64_t)

static void add(struct holders *holders, uint64_t address, enum found_by way,
                const struct holder *holder)
{
    if (!holder->party.stack ||
        (holders->lists.count == MOST_LISTS && !map_find(&holders->lists, LIST_KEY(address, way))))
        return;

    holder_list *list = map_put(&holders->lists, LIST_KEY(address, way), sizeof(*list), NULL);

    if (list->count == MOST_SAMPLES)
        vec_keep(old, list,
                 old - list->at >= MOST_SAMPLES / 4 || (party_release(&old->party), false));
    party_retain(&holder->party);
    *vec_push(list) = *holder;
}

void holders_add_tick(struct holders *holders, uint64_t address, uint64_t time_ns,
                      const struct party *party, uint32_t weight)
{
    add(holders, address, BY_TICK, &(struct holder){*party, time_ns, .claim = weight});
}

void holders_add_release(struct holders *holders, uint64_t address, struct period hold,
                         const struct party *party, uint32_t weight)
{
    uint64_t held_ns = hold.to_ns - hold.from_ns;

    add(holders, address, BY_RELEASE,
        &(struct holder){*party, hold.to_ns, held_ns,
                         .claim = (double)(weight - 1) * (double)(held_ns + WAKE_UP_NS)});
}

void holders_add_acquirer(struct holders *holders, const struct wait *wait)
{
    add(holders, wait->address, BY_QUEUE,
        &(struct holder){wait->waiter, wait->end_ns, .weight = wait->weight,
                         .waited = (double)wait->wait_ns * wait->weight});
}

void holders_measure(struct holders *holders, uint64_t address, uint64_t acquired_ns,
                     uint64_t held_ns, uint64_t caused_ns)
{
    holder_list *list = map_find(&holders->lists, LIST_KEY(address, BY_QUEUE));
    struct holder *last = list ? &list->at[list->count - 1] : NULL;

    if (last && last->time_ns == acquired_ns) {
        last->held_ns = held_ns;
        last->claim = (double)caused_ns * last->weight;
    }
}

static unsigned common_outer_frames(const struct stack *a, const struct stack *b)
{
    unsigned same = 0;

    while (same < MIN(a->depth, b->depth) &&
           a->frames[a->depth - 1 - same] == b->frames[b->depth - 1 - same])
        same++;
    return same;
}

/* A tick falls anywhere under the lock, which would make countless stacks. A waiter shows where the
 * lock is taken, so a holder that came the same way is cut off at that depth. */
static void trim(holder_list *ticks, const struct stack *waiter, struct naming *naming)
{
    vec_for_each(holder, ticks) {
        const struct stack *whole = holder->party.stack;
        unsigned same = holder->trimmed ? 0 : common_outer_frames(whole, waiter);

        if (!same || same + 1 < waiter->depth)
            continue;
        holder->party.stack = naming_outer_stack(naming, whole, waiter->depth);
        holder->trimmed = true;
        ref_put(whole);
    }
}

static size_t first_from(const holder_list *list, uint64_t ns)
{
    return vec_partition(holder, list, holder->time_ns < ns);
}

/* Part of a list; borrowed. */
static holder_list during(const holder_list *list, struct period period)
{
    size_t first = first_from(list, period.from_ns);

    return (holder_list){list->at + first, MAX(first_from(list, period.to_ns), first) - first, 0};
}

static holder_list around(const holder_list *list, const struct wait *wait, uint64_t margin_ns)
{
    uint64_t begin_ns = wait->end_ns - wait->wait_ns;

    return during(list,
                  (struct period){begin_ns - MIN(margin_ns, begin_ns), wait->end_ns + margin_ns});
}

static double claim_of(const struct holder *holder, const struct wait *wait, uint32_t only_tid)
{
    uint32_t tid = holder->party.tid;

    return (tid && tid == wait->waiter.tid) || (only_tid && tid != only_tid) ? 0 : holder->claim;
}

/* Draws one by its claim, unless all claims come to less than `least`. `only_tid` may be 0. */
static const struct holder *draw(holder_list list, const struct wait *wait, uint32_t only_tid,
                                 double least)
{
    double mark = 0;

    vec_for_each(holder, &list)
        mark += claim_of(holder, wait, only_tid);
    if (mark < least)
        return NULL;
    mark *= (double)(wait->id >> 11) / (double)(1ULL << 53); /* the id is a random number */
    vec_for_each(holder, &list)
        if ((mark -= claim_of(holder, wait, only_tid)) < 0)
            return holder;
    return NULL;
}

static bool give(struct share *share, const struct holder *holder, bool typical)
{
    if (!holder)
        return false;
    share->typical = typical && (!share->owner.known || share->owner.tid != holder->party.tid);
    share->like = (struct period){holder->time_ns - holder->held_ns, holder->time_ns};
    party_release(&share->owner);
    share->owner = holder->party;
    party_retain(&share->owner);
    return true;
}

static void give_to_ticks(const holder_list *ticks, const struct wait *wait, struct share *share)
{
    /* A release to a waiter that spins wakes no one, so a recorded hold too may lack its stack. */
    if (share->hold_ns) {
        struct period hold = {share->hold_ns, share->released_ns ?: share->end_ns};

        give(share, draw(during(ticks, hold), wait, share->owner.tid, 0), false);
        return;
    }

    /* A spinner may see several holds, so the task that it found at first is not the best answer.
     */
    uint32_t only_tid = ticks->count < ENOUGH_TICKS ? share->owner.tid : 0;

    if (!give(share, draw(around(ticks, wait, 0), wait, 0, 0), false))
        give(share, draw(*ticks, wait, only_tid, 0), true);
}

/* A holder that did not have to wait is not seen. So the measured holds answer only for the part of
 * the waiting that they caused, and for no more than a full queue of them could last. */
static void give_to_queue(const holder_list *queue, struct wait *wait, unsigned cpus)
{
    double caused = 0, waited = 0;
    uint64_t longest_ns = 0;

    vec_for_each(holder, queue) {
        caused += holder->claim;
        waited += holder->waited;
        longest_ns = MAX(longest_ns, holder->held_ns);
    }

    const struct holder *holder = draw(*queue, wait, 0, 0);
    uint64_t ns =
        MIN((uint64_t)(MIN(caused / waited, 1) * (double)wait->wait_ns), (cpus - 1) * longest_ns);
    struct share *shares = xrealloc((void *)wait->shares, 2, sizeof(*shares));

    wait->shares = shares;
    if (holder && ns && ns < wait->wait_ns) {
        shares[wait->share_count++] = shares[0];
        party_retain(&shares[1].owner);
        shares[1].ns -= shares[0].ns = ns;
    }
    give(shares, ns ? holder : NULL, true);
}

/* How much skipped holding it takes to account for a share. Its hold's release was skipped for
 * being brief, however long the woken waiter then took to run. */
static double claim_needed(const struct share *share)
{
    return (double)(share->released_ns
                        ? MIN(share->released_ns - share->hold_ns + WAKE_UP_NS, share->ns)
                        : share->ns);
}

static void give_to_releases(holder_list releases, const struct wait *wait, struct share *share)
{
    give(share, draw(releases, wait, 0, claim_needed(share)), true);
}

static void assign(const struct holders *holders, struct wait *wait, unsigned cpus)
{
    uint64_t near_ns = MAX(NEAR_NS, NEAR_SAMPLES * holders->release_period_ns);
    const holder_list *ticks = map_find(&holders->lists, LIST_KEY(wait->address, BY_TICK));
    const holder_list *releases = map_find(&holders->lists, LIST_KEY(wait->address, BY_RELEASE));
    const holder_list *queue = map_find(&holders->lists, LIST_KEY(wait->address, BY_QUEUE));

    if (queue && wait->resource.type == LOCK_SPINLOCK && wait->share_count == 1 &&
        !wait->shares[0].owner.stack)
        give_to_queue(queue, wait, cpus);
    for (unsigned i = 0; i < wait->share_count; i++) {
        struct share *share = (struct share *)&wait->shares[i];

        if (!share->owner.stack && releases && wait->slept)
            give_to_releases(around(releases, wait, near_ns), wait, share);
        if (!share->owner.stack && ticks && wait->resource.type == LOCK_MUTEX)
            give_to_ticks(ticks, wait, share);
        /* Ticks show best whom a spinner waited for, but a few do not stand for all holders. */
        if (!share->owner.stack && releases && !wait->slept &&
            (!ticks || ticks->count < ENOUGH_TICKS))
            give_to_releases(around(releases, wait, near_ns), wait, share);
    }
}

static void forget_before(struct holders *holders, uint64_t ns)
{
    map_for_each(holder_list, list, &holders->lists) {
        vec_keep(holder, list, holder->time_ns >= ns || (party_release(&holder->party), false));
        if (!list->count) {
            vec_free(list);
            map_remove(&holders->lists, list);
        }
    }
}

void holders_assign(struct holders *holders, struct naming *naming, unsigned cpus,
                    struct batch *batch)
{
    CLEANUP(map_free) struct map seen = {0};

    for_each_of_source(wait, &batch->waits, SOURCE_LOCKS) {
        holder_list *ticks = map_find(&holders->lists, LIST_KEY(wait->address, BY_TICK));
        bool first = false;

        if (ticks && naming && wait->waiter.stack)
            map_put(&seen, LIST_KEY(wait->address, (uintptr_t)wait->waiter.stack), 0, &first);
        if (first)
            trim(ticks, wait->waiter.stack, naming);
    }
    for_each_of_source(wait, &batch->waits, SOURCE_LOCKS)
        assign(holders, wait, cpus);
    forget_before(holders, batch->end_ns - MIN(KEEP_NS, batch->end_ns));
}

void holders_free(struct holders *holders)
{
    forget_before(holders, UINT64_MAX);
    map_free(&holders->lists);
}
