#include "exporter/naming/stacks.h"

#include "base/text.h"
#include "exporter/naming/code_roles.h"
#include "exporter/naming/frames.h"

#include <string.h>

#define MAX_FRAMES 127 /* PERF_MAX_STACK_DEPTH */
#define MAX_CACHED_ADDRESSES 8192

typedef struct stack *stack_pointer;

struct frame {
    const char *name;
    enum frame_role role;
    bool wakes;
};

/* Has no padding, as it is a key. Only the frames in use count. */
struct contents {
    const char *function;
    uint8_t through_unlock, through_lock, on_semaphore, reason;
    uint32_t user_depth;
    const char *frames[MAX_FRAMES];
};

static struct frame frame_at(struct stacks *stacks, const struct symbols *image,
                             const struct symbols *modules, uint64_t address)
{
    struct frame *frame = map_find(&stacks->functions, &address, sizeof(address));
    const struct symbol *symbol;

    if (frame)
        return *frame;
    if ((symbol = symbols_at(image, address, SYMBOL_FUNCTION))) {
        if (stacks->functions.count == MAX_CACHED_ADDRESSES)
            map_free(&stacks->functions);
        frame = map_put(&stacks->functions, &address, sizeof(address), sizeof(*frame), NULL);
        *frame = (struct frame){text_intern(symbol_name(image, symbol)), frame_role(image, symbol),
                                frame_wakes(symbol_name(image, symbol))};
        return *frame;
    }
    symbol = symbols_at(modules, address, SYMBOL_FUNCTION);
    return (struct frame){symbol ? text_lease(symbol_name(modules, symbol)) : NULL, FRAME_WORK,
                          false};
}

/* The index of the first frame after the tracer's own. A BPF program has no symbol, or a stale
 * one, but a tracing frame follows it before any locking does. */
static unsigned skip_tracer(const struct frame *frames, unsigned count)
{
    unsigned first = 0;

    for (unsigned i = 0; i < count && frames[i].role <= FRAME_TRACING; i++)
        if (frames[i].role == FRAME_TRACING || (i == first && !frames[i].name))
            first = i + 1;
    return first;
}

static bool has_tracer(const struct frame *frames, unsigned count)
{
    for (unsigned i = skip_tracer(frames, count); i > 0; i--)
        if (frames[i - 1].role == FRAME_TRACING)
            return true;
    return false;
}

static bool is_answerable(const struct frame *frame, enum stack_cut cut)
{
    return cut == STACK_SECTION && frame->name
               ? code_answers_for_section(frame->name, frame->role)
               : frame->role == FRAME_WORK && !(cut == STACK_WAKER && frame->wakes);
}

static void destroy(void *object)
{
    struct stack *stack = object;

    for (unsigned i = 0; i < stack->depth; i++)
        text_hold(stack->frames[i], -1);
    free(stack);
}

static const struct stack *share(struct stacks *stacks, const struct contents *contents,
                                 unsigned depth)
{
    size_t frames_size = depth * sizeof(contents->frames[0]);
    struct stack **slot =
        map_put(&stacks->shared, contents, offsetof(struct contents, frames) + frames_size,
                sizeof(struct stack *), NULL);

    if (!*slot) {
        struct stack *stack = *slot = xcalloc(1, sizeof(*stack) + frames_size);

        *stack = (struct stack){.ref = REF_INIT(destroy),
                                .id = HASH_SEED,
                                .function = contents->function,
                                .through_unlock = contents->through_unlock,
                                .through_lock = contents->through_lock,
                                .on_semaphore = contents->on_semaphore,
                                .reason = contents->reason,
                                .depth = depth,
                                .user_depth = contents->user_depth};
        for (unsigned i = 0; i < depth; i++) {
            text_hold(stack->frames[i] = contents->frames[i], 1);
            stack->id = hash_bytes(stack->id, stack->frames[i], strlen(stack->frames[i]) + 1);
            if (i + stack->user_depth >= depth)
                continue;
            stack->in_interrupt |= code_serves_interrupt(stack->frames[i]);
            stack->sends_signal |= code_sends_signal(stack->frames[i]);
            stack->freezes |= strcmp(stack->frames[i], "freeze_super") == 0;
            stack->thaws |= starts_with(stack->frames[i], "thaw_super");
        }
    }
    return ref_get(*slot);
}

struct sleep_site {
    unsigned plumbing; /* how many frames lie below it */
    enum reason reason;
    bool on_semaphore;
};

static struct sleep_site find_sleep_site(struct stacks *stacks, const struct frame *frames,
                                         unsigned count)
{
    static const char *const semaphore[] = {"__down",
                                            "__down_common",
                                            "___down_common",
                                            "down",
                                            "down_interruptible",
                                            "down_killable",
                                            "down_timeout",
                                            NULL};
    const char *names[MAX_FRAMES];
    uint64_t hash = HASH_SEED;
    bool added;

    for (unsigned i = 0; i < count; i++) {
        names[i] = frames[i].name ?: "";
        hash = hash_bytes(hash, &names[i], sizeof(names[i]));
    }
    if (stacks->sleeps.count == MAX_CACHED_ADDRESSES)
        map_free(&stacks->sleeps);

    struct sleep_site *site = map_put(&stacks->sleeps, &hash, sizeof(hash), sizeof(*site), &added);

    if (!added)
        return *site;
    site->reason = reason_of(names, count);
    for (; site->plumbing + 1 < count &&
           (frames[site->plumbing].role != FRAME_WORK || reason_is_plumbing(names[site->plumbing]));
         site->plumbing++)
        site->on_semaphore |= name_matches(names[site->plumbing], semaphore);
    return *site;
}

const struct stack *stacks_get(struct stacks *stacks, const struct symbols *image,
                               const struct symbols *modules, const __u64 *addresses,
                               unsigned count, enum stack_cut cut)
{
    struct frame frames[MAX_FRAMES];
    struct contents contents = {0};
    const char *lock_function = NULL;
    unsigned depth = 0, at;

    count = MIN(count, MAX_FRAMES);
    for (unsigned i = 0; i < count; i++) {
        /* A call that is its function's last instruction returns into the next function. */
        bool exact = i == 0 || frames[i - 1].role == FRAME_INTERRUPT;

        frames[i] = frame_at(stacks, image, modules, addresses[i] - !exact);
    }
    /* A timer's stack starts in the interrupted code, which may be a module with no symbols yet. */
    at = cut == STACK_SECTION && !has_tracer(frames, count) ? 0 : skip_tracer(frames, count);
    if (cut == STACK_ASLEEP) {
        struct sleep_site site = find_sleep_site(stacks, frames + at, count - at);

        at += site.plumbing;
        contents.reason = site.reason;
        contents.on_semaphore = site.on_semaphore;
    }
    while (cut == STACK_INTERRUPTED && at < count && frames[at].role != FRAME_INTERRUPT)
        at++;
    if (cut == STACK_INTERRUPTED && at == count)
        return NULL;
    for (; at < count && !is_answerable(&frames[at], cut); at++) {
        contents.through_lock |= frames[at].role == FRAME_ACQUIRE;
        contents.through_unlock |= frames[at].role == FRAME_RELEASE;
        if (frames[at].role == FRAME_ACQUIRE || frames[at].role == FRAME_RELEASE)
            lock_function = frames[at].name;
    }
    /* A walk can end inside the machinery, as the idle task's does. */
    if (at == count && count && frames[count - 1].role != FRAME_TRACING) {
        at--;
        lock_function = NULL;
    }
    /* Code without a symbol (a module that has just loaded) is not its caller's doing. */
    if (at == count || !frames[at].name)
        return NULL;

    contents.function = frames[at].name;
    if ((cut == STACK_WHOLE || cut == STACK_INTERRUPTED) && lock_function)
        contents.frames[depth++] = lock_function;
    for (; at < count; at++)
        if (frames[at].name && frames[at].role != FRAME_TRACING)
            contents.frames[depth++] = frames[at].name;
    return share(stacks, &contents, depth);
}

const struct stack *stacks_extend(struct stacks *stacks, const struct stack *stack,
                                  const char *const *user_frames, unsigned count)
{
    struct contents contents = {
        stack->function,     stack->through_unlock,
        stack->through_lock, stack->on_semaphore,
        stack->reason,       .user_depth = MIN(count, MAX_FRAMES - stack->depth)};

    memcpy(contents.frames, stack->frames, stack->depth * sizeof(char *));
    memcpy(contents.frames + stack->depth, user_frames, contents.user_depth * sizeof(char *));
    return share(stacks, &contents, stack->depth + contents.user_depth);
}

const struct stack *stacks_outer(struct stacks *stacks, const struct stack *stack, unsigned depth)
{
    if (depth >= stack->depth)
        return ref_get(stack);

    struct contents contents = {.function = stack->frames[stack->depth - depth],
                                .user_depth = MIN(depth, stack->user_depth)};

    memcpy(contents.frames, stack->frames + stack->depth - depth, depth * sizeof(char *));
    return share(stacks, &contents, depth);
}

void stacks_sweep(struct stacks *stacks)
{
    map_for_each(stack_pointer, slot, &stacks->shared) {
        if (ref_is_last(*slot)) {
            ref_put(*slot);
            map_remove(&stacks->shared, slot);
        }
    }
}

void stacks_free(struct stacks *stacks)
{
    map_for_each(stack_pointer, slot, &stacks->shared)
        ref_put(*slot);
    map_free(&stacks->shared);
    map_free(&stacks->sleeps);
    map_free(&stacks->functions);
}
