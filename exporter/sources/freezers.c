#include "exporter/sources/freezers.h"

/* The three locks lie within this, and the superblock around them has no other of their type. */
#define LOCKS_BYTES 512
#define MOST_FREEZERS 64

static bool covers(const struct freezer *freezer, uint64_t lock)
{
    return lock - freezer->locks < LOCKS_BYTES;
}

static void forget(struct freezers *freezers, uint64_t lock)
{
    vec_keep(freezer, &freezers->list,
             !covers(freezer, lock) || (party_release(&freezer->task), false));
}

void freezers_take(struct freezers *freezers, struct resolver *resolver,
                   const struct record *record)
{
    const struct subject *subject = &record->subject;
    bool sleeps = subject->type == RECORD_SLEEP && subject->freeze_locks;
    bool wakes = (subject->type == RECORD_WAKE || subject->type == RECORD_RELEASE) &&
                 freezers_find(freezers, subject->lock);

    if (!sleeps && !wakes)
        return;

    CLEANUP(party_release)
    struct party task =
        resolver_sampled_party(resolver, record, sleeps ? STACK_ASLEEP : STACK_WAKER);
    uint64_t lock = sleeps ? subject->freeze_locks : subject->lock;

    if (task.stack && (task.stack->thaws || (sleeps && task.stack->freezes)))
        forget(freezers, lock);
    if (!sleeps || !task.stack || !task.stack->freezes)
        return;
    if (freezers->list.count == MOST_FREEZERS)
        forget(freezers, freezers->list.at[0].locks);
    task.state = RUN_UNSEEN;
    party_retain(&task);
    *vec_push(&freezers->list) = (struct freezer){lock, task};
}

const struct party *freezers_find(const struct freezers *freezers, uint64_t lock)
{
    vec_for_each(freezer, &freezers->list)
        if (covers(freezer, lock))
            return &freezer->task;
    return NULL;
}

void freezers_free(struct freezers *freezers)
{
    vec_for_each(freezer, &freezers->list)
        party_release(&freezer->task);
    vec_free(&freezers->list);
}
