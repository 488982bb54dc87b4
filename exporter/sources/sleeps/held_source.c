/* The holders of blocked waits that the kernel side can name, as holds for the engine. */
#include "exporter/sources/in_flight.h"
#include "exporter/sources/sleeps/task_walks.h"

#include <string.h>

#define MOST_INQUIRIES 4096   /* in one harvest */
#define INQUIRIES_PER_QUEUE 2 /* a waiter that holds the lock too is not in its own way */
/* The pause after a search that found nothing doubles, so that old waits leave room for new. */
#define FIRST_SEARCH_PAUSE_NS (5 * NS_PER_S)
#define LONGEST_SEARCH_PAUSE_NS (640 * NS_PER_S)

struct search_pause {
    uint64_t until_ns, length_ns;
};

struct held {
    struct holder_inquiry *inquiry; /* NULL if the programs are not there */
    struct map notes;               /* of this harvest's waits, by their ids */
    struct map pauses;              /* by the key of a search */
    uint64_t search_due_ns;
};

static const char *const programs_needed[] = {"klock_flock", "klock_fcntl", "klock_exit",
                                              "klock_find_holder", "klock_search"};

/* The reasons that have such holders, and what the programs call them. */
static const enum sleep_clue clues[REASONS] = {
    [REASON_FILE_LOCK] = CLUE_FILE_LOCK, [REASON_FUSE] = CLUE_FUSE,
    [REASON_PIPE] = CLUE_PIPE,           [REASON_FANOTIFY] = CLUE_FANOTIFY,
    [REASON_FROZEN] = CLUE_FROZEN,       [REASON_USER_LOCK] = CLUE_USER_LOCK,
};

static int probe(UNUSED void *state, struct source_context *context)
{
    const struct config *config = context->config;

    for (size_t i = 0; i < ARRAY_SIZE(programs_needed); i++)
        if (config->collector.blocked && config->collector.owner)
            programs_want(context->facts->programs, programs_needed[i]);
    return 0;
}

static int attach(void *state, struct source_context *context)
{
    struct held *held = state;
    struct programs *programs = context->facts->programs;
    const char *missing = !context->config->collector.owner ? "turned off with --no-collector.owner"
                          : !context->status.features[FEATURE_BLOCKED].enabled
                              ? "it takes the feature blocked"
                              : NULL;

    if (!missing && (programs_fd(programs, "klock_find_holder") < 0 ||
                     programs_attach(programs, "klock_flock") < 0 ||
                     programs_attach(programs, "klock_fcntl") < 0 ||
                     programs_attach(programs, "klock_exit") < 0))
        missing = PROGRAM_REFUSED;
    status_set(&context->status, FEATURE_OWNER_PROGRAMS, missing);
    if (missing)
        return 0;
    held->inquiry = programs_variable(programs, "holder_inquiry");
    held->inquiry->takings_since_ns = clock_now_ns();
    held->inquiry->boot_unix_ns = clock_boot_unix_ns();
    return 0;
}

/* Places the wait, and tells the engine of the hold that was seen in its way at `time_ns`. */
static void add_hold(struct source_context *context, const struct held_note *note, uint64_t time_ns,
                     struct wait *wait)
{
    const struct task_info *task = note->agent.state ? &note->agent : &note->holder;
    const struct party *waker = note->by_waker && wait->shares ? &wait->shares->owner : NULL;
    CLEANUP(party_release) struct party holder = resolver_party(context->resolver, &note->holder);
    uint64_t seen_ns = note->until_ns ?: time_ns;
    struct hold_news news = {
        .address = wait->address = note->address,
        /* One with no holder is a new hold, so that it is not taken for that of a task now gone. */
        .start_ns = holder.known ? MIN(note->since_ns, seen_ns) : seen_ns,
        .time_ns = seen_ns,
        .outcome = note->released ? HOLD_RELEASED : HOLD_GOES_ON,
        .owner = waker && waker->known ? *waker : holder,
        .evidence = !holder.known ? EVIDENCE_NONE
                    : waker       ? EVIDENCE_RELEASE
                                  : EVIDENCE_TASK,
        .weight = 1U << note->weight_shift,
        .agent = note->agent.state ? TASK_KEY(task->tid, task->birth) : 0,
        .as_a_whole = note->as_a_whole,
        .awaits_user = note->awaits_user,
        .range = note->held,
    };

    wait->range = note->wanted;
    wait->abandoned = note->abandoned;
    if (note->held.owner)
        context->status.dropped[DROPPED_BACKLOG_FULL] += !holds_note(&context->engine.holds, &news);
    if (note->clocks.valid)
        tasks_note_clocks(&context->engine.tasks, TASK_KEY(task->tid, task->birth), time_ns,
                          task->state, &note->clocks);
}

static void take(void *state, struct source_context *context, const struct record *record)
{
    struct map *notes = &((struct held *)state)->notes;

    if (record->subject.type != RECORD_HELD || !record->held.address)
        return;
    if (record->held.without_wait) {
        add_hold(context, &record->held, record->time_ns, &(struct wait){0});
    } else if (context->batch.waits.count < MAX_BATCH_WAITS) {
        uint64_t id = resolver_wait(context->resolver, &record->subject, record->time_ns).id;

        *(struct held_note *)map_put(notes, &id, sizeof(id), sizeof(record->held), NULL) =
            record->held;
    }
}

static bool search(struct held *held, struct programs *programs)
{
    const struct holder_search *search = &held->inquiry->search;
    uint64_t key = search->key, now_ns = clock_now_ns();
    const struct search_pause *last = map_find(&held->pauses, &key, sizeof(key));

    if (!key || (last && last->until_ns > now_ns) ||
        !walk_tasks(programs, "klock_search", &held->search_due_ns))
        return false;

    uint64_t pause_ns = last && !search->settled ? MIN(2 * last->length_ns, LONGEST_SEARCH_PAUSE_NS)
                                                 : FIRST_SEARCH_PAUSE_NS;

    if (!search->settled || search->sought.how == OPEN_CONNECTION)
        *(struct search_pause *)map_put(&held->pauses, &key, sizeof(key), sizeof(*last), NULL) =
            (struct search_pause){now_ns + pause_ns, pause_ns};
    return true;
}

static void inquire(struct held *held, struct source_context *context, struct watched_wait *watched)
{
    struct programs *programs = context->facts->programs;
    const struct slot *slot = &watched->copy.slot;
    struct holder_request request = {slot->task, slot->switches,
                                     clues[resource_reason(&watched->wait.resource)]};
    int valid = programs_run(programs, "klock_find_holder", &request, sizeof(request));

    if (valid == 1 && search(held, programs))
        valid = programs_run(programs, "klock_find_holder", &request, sizeof(request));
    if (valid == 1 && held->inquiry->note.address)
        add_hold(context, &held->inquiry->note, clock_now_ns(), &watched->wait);
}

static void look(void *state, struct source_context *context, struct in_flight *in_flight)
{
    struct held *held = state;
    CLEANUP(map_free) struct map queues = {0};
    unsigned left = held->inquiry ? MOST_INQUIRIES : 0;

    if (held->inquiry) /* the wall clock may have been set */
        held->inquiry->boot_unix_ns = clock_boot_unix_ns();
    map_for_each(struct search_pause, pause, &held->pauses)
        if (pause->until_ns + WALK_BURST_NS < in_flight->scanned_ns)
            map_remove(&held->pauses, pause);
    map_for_each(struct watched_wait, watched, &in_flight->watched) {
        const struct wait *wait = &watched->wait;
        enum reason reason = resource_reason(&wait->resource);
        uint64_t key[] = {wait->address, wait->range.from, wait->range.to, wait->range.shared};

        if (left && clues[reason] &&
            map_count_up(&queues, key, sizeof(key)) < INQUIRIES_PER_QUEUE) {
            inquire(held, context, watched);
            left--;
        }
    }
}

static bool has_frame(const struct stack *stack, const char *part)
{
    for (unsigned i = 0; stack && i < stack->depth; i++)
        if (strstr(stack->frames[i], part))
            return true;
    return false;
}

/* Anyone may abort a connection, and a daemon that exits does. */
static bool is_daemon(const struct party *waker, const struct held_note *note)
{
    if (note && note->holder.state)
        return waker->pid == note->holder.pid;
    return !has_frame(waker->stack, "_abort") || has_frame(waker->stack, "fuse_dev_release");
}

/* No lease is granted while another is being broken, so its holder had it for the whole wait. */
static void add_lease(struct source_context *context, const struct wait *wait)
{
    holds_note(&context->engine.holds,
               &(struct hold_news){wait->address, wait_period(wait).from_ns, wait->end_ns,
                                   .outcome = HOLD_RELEASED, .evidence = EVIDENCE_RELEASE,
                                   .owner = wait->shares->owner, .weight = 1});
}

static void finish(void *state, struct source_context *context, UNUSED bool last)
{
    struct map *notes = &((struct held *)state)->notes;

    for_each_of_source(wait, &context->batch.waits, SOURCE_BLOCKED) {
        const struct held_note *note = map_find(notes, &wait->id, sizeof(wait->id));
        struct party *waker = (struct party *)&wait->shares->owner;
        enum reason reason = resource_reason(&wait->resource);

        if (note && clues[reason])
            add_hold(context, note, wait->end_ns, wait);
        else if (reason == REASON_FILE_LOCK && waker->tid &&
                 has_frame(wait->waiter.stack, "break_lease"))
            add_lease(context, wait);
        if ((reason == REASON_FUSE || reason == REASON_FANOTIFY) && !is_daemon(waker, note)) {
            party_release(waker);
            *waker = (struct party){.workload = ref_get(workload_unknown())};
        }
    }
    for_each_of_source(wait, &context->batch.waits, SOURCE_BLOCKED)
        engine_divide(&context->engine, wait);
    map_free(notes);
}

static void close_source(void *state)
{
    map_free(&((struct held *)state)->notes);
    map_free(&((struct held *)state)->pauses);
}

const struct source held_source = {
    sizeof(struct held),  probe, attach, take, .look = look, .finish = finish,
    .close = close_source};
