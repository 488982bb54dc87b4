#include "exporter/naming/address_spaces.h"

#include "base/clock.h"
#include "base/map.h"
#include "base/thread.h"

#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define READERS 4
#define MAX_PROCESSES 16384
#define FORGET_EVERY (MAX_PROCESSES / 4) /* new processes */
#define MAX_IMAGES 2048
#define PATIENCE_NS (250 * NS_PER_MS)
/* A stack with no frame pointers has stray addresses, which no further reading will explain. */
#define READ_AGAIN_NS NS_PER_S

struct address_space {
    uint32_t pid;
    code_mappings known; /* the caller's alone */
    uint64_t asked_ns;
    uint64_t used; /* how many spaces had been added when it was last needed */
    /* Under the mutex. */
    enum {
        SPACE_IDLE,
        SPACE_QUEUED,
        SPACE_BEING_READ,
        SPACE_READ
    } state;
    struct user_stack wanted;
    code_mappings fresh;
};

struct address_spaces {
    struct thread *readers[READERS];
    struct map spaces; /* a pid and the start of its stack -> struct address_space */
    uint64_t added;
    pthread_mutex_t mutex;
    pthread_cond_t progress;
    VEC(struct address_space *) queue;
    struct map images; /* a file's identity -> struct elf_image * */
    bool stuck;        /* the last wait was in vain, and no reading has ended since */
};

const struct code_mapping *code_mapping_at(const code_mappings *mappings, uint64_t address)
{
    size_t at = vec_partition(mapping, mappings, mapping->end <= address);

    return at < mappings->count && mappings->at[at].start <= address ? &mappings->at[at] : NULL;
}

/* This link leads to the very file that is mapped, in any container and even once it is deleted. */
static const struct elf_image *read_image(struct address_spaces *spaces, uint32_t pid,
                                          const struct code_mapping *mapping)
{
    AUTO_FREE char *link =
        xasprintf("/proc/%u/map_files/%" PRIx64 "-%" PRIx64, pid, mapping->start, mapping->end);
    AUTO_CLOSE int place = open(link, O_PATH | O_CLOEXEC); /* opening a device would start it */
    struct stat status;

    if (place < 0 || fstat(place, &status) || !S_ISREG(status.st_mode))
        return NULL;

    uint64_t key[] = {status.st_dev, status.st_ino, status.st_ctim.tv_sec, status.st_ctim.tv_nsec};

    pthread_mutex_lock(&spaces->mutex);

    struct elf_image **kept = map_find(&spaces->images, key, sizeof(key));
    bool full = spaces->images.count >= MAX_IMAGES;

    pthread_mutex_unlock(&spaces->mutex);
    if (kept || full)
        return kept ? *kept : NULL;

    AUTO_FREE char *path = xasprintf("/proc/self/fd/%d", place);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct elf_image *image = elf_image_read(fd);

    pthread_mutex_lock(&spaces->mutex);
    kept = map_put(&spaces->images, key, sizeof(key), sizeof(void *), NULL);
    if (!*kept)
        *kept = TAKE(image);
    pthread_mutex_unlock(&spaces->mutex);
    elf_image_free(image);
    return *kept;
}

/* Nothing, unless the process still runs the program that the stack is from. */
static code_mappings read_mappings(uint32_t pid, uint64_t first_stack)
{
    AUTO_FREE char *path = xasprintf("/proc/%u/maps", pid);
    AUTO_FCLOSE FILE *maps = fopen(path, "re");
    AUTO_FREE char *line = NULL;
    code_mappings mappings = {0};
    bool same_program = false;

    for (size_t room = 0; maps && getline(&line, &room, maps) > 0;) {
        char *next = line, *name = strpbrk(line, "/[");
        struct code_mapping mapping = {.start = strtoull(next, &next, 16)};

        mapping.end = strtoull(next + 1, &next, 16);
        same_program |= mapping.start <= first_stack && first_stack < mapping.end;
        if (strlen(next) < sizeof(" rwxp ") || next[3] != 'x')
            continue;
        mapping.offset = strtoull(next + sizeof(" rwxp"), NULL, 16);
        name = name && *name == '/' ? strrchr(name, '/') + 1 : name;
        (void)snprintf(mapping.file, sizeof(mapping.file), "%.*s",
                       name ? (int)strcspn(name, "\n") : -1, name ?: "[anonymous]");
        *vec_push(&mappings) = mapping;
    }
    if (!same_program)
        vec_free(&mappings);
    return mappings;
}

static void read_images_at(struct address_spaces *spaces, uint32_t pid, code_mappings *mappings,
                           const __u64 *addresses, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        struct code_mapping *mapping =
            (struct code_mapping *)code_mapping_at(mappings, addresses[i]);

        if (mapping && !mapping->tried) {
            mapping->image = read_image(spaces, pid, mapping);
            mapping->tried = true;
        }
    }
}

/* The newest first, as the process of an older request is more likely to have gone. */
static int read_next(void *context, UNUSED int *readable)
{
    struct address_spaces *spaces = context;

    pthread_mutex_lock(&spaces->mutex);

    struct address_space *space =
        spaces->queue.count ? spaces->queue.at[--spaces->queue.count] : NULL;

    if (space)
        space->state = SPACE_BEING_READ;
    pthread_mutex_unlock(&spaces->mutex);
    if (!space)
        return THREAD_UNTIL_WOKEN;

    code_mappings mappings = read_mappings(space->pid, space->wanted.first_stack);

    read_images_at(spaces, space->pid, &mappings, space->wanted.frames, USER_DEPTH);
    read_images_at(spaces, space->pid, &mappings, space->wanted.top, USER_TOP_WORDS);
    pthread_mutex_lock(&spaces->mutex);
    space->fresh = mappings;
    space->state = SPACE_READ;
    spaces->stuck = false;
    pthread_cond_signal(&spaces->progress);
    pthread_mutex_unlock(&spaces->mutex);
    return 0;
}

struct address_spaces *address_spaces_new(void)
{
    struct address_spaces *spaces = xcalloc(1, sizeof(*spaces));

    pthread_mutex_init(&spaces->mutex, NULL);
    pthread_cond_init(&spaces->progress, NULL);
    for (unsigned i = 0; i < READERS; i++)
        spaces->readers[i] = thread_start(&(struct thread_options){
            "klock-symbols", read_next, spaces, "frames in user space may have no names"});
    return spaces;
}

void address_spaces_free(struct address_spaces *spaces)
{
    for (unsigned i = 0; spaces && i < READERS; i++)
        if (!thread_stop(spaces->readers[i]))
            return;
    if (!spaces)
        return;
    map_for_each(struct address_space, space, &spaces->spaces) {
        vec_free(&space->known);
        vec_free(&space->fresh);
    }
    map_for_each(struct elf_image *, image, &spaces->images)
        elf_image_free(*image);
    map_free(&spaces->spaces);
    map_free(&spaces->images);
    vec_free(&spaces->queue);
    free(spaces);
}

/* A process that has gone keeps what was known of it. With the mutex held. */
static void take_fresh(struct address_space *space)
{
    if (space->state != SPACE_READ)
        return;
    space->state = SPACE_IDLE;
    vec_for_each(mapping, &space->fresh) {
        const struct code_mapping *old = code_mapping_at(&space->known, mapping->start);

        if (old && !mapping->image && old->tried && old->start == mapping->start &&
            strcmp(old->file, mapping->file) == 0)
            *mapping = *old;
    }
    if (space->fresh.count) {
        vec_free(&space->known);
        space->known = space->fresh;
    } else {
        vec_for_each(mapping, &space->known)
            mapping->tried = true;
    }
    space->fresh = (code_mappings){0};
}

static bool needs_reading(const struct address_space *space, const struct user_stack *stack)
{
    for (unsigned i = 0; i < USER_DEPTH && stack->frames[i]; i++) {
        const struct code_mapping *mapping = code_mapping_at(&space->known, stack->frames[i]);

        if (!mapping)
            return !space->asked_ns || space->asked_ns + READ_AGAIN_NS < clock_now_ns();
        if (!mapping->tried)
            return true;
    }
    return false;
}

/* A build starts processes without end. One that lives on is read again when it is next needed. */
static void forget_unused(struct address_spaces *spaces)
{
    map_for_each(struct address_space, space, &spaces->spaces) {
        if (space->used + FORGET_EVERY >= spaces->added ||
            (space->state != SPACE_IDLE && space->state != SPACE_READ))
            continue;
        vec_free(&space->known);
        vec_free(&space->fresh);
        map_remove(&spaces->spaces, space);
    }
}

/* With the mutex held. NULL if there is no room for one more process. */
static struct address_space *prepare(struct address_spaces *spaces, uint32_t pid,
                                     const struct user_stack *stack)
{
    uint64_t key[] = {pid, stack->first_stack};
    struct address_space *space = map_find(&spaces->spaces, key, sizeof(key));

    if (!space && ++spaces->added % FORGET_EVERY == 0)
        forget_unused(spaces);
    if (!space && spaces->spaces.count >= MAX_PROCESSES)
        return NULL;
    space = space ?: map_put(&spaces->spaces, key, sizeof(key), sizeof(*space), NULL);
    space->used = spaces->added;
    take_fresh(space);
    if (space->state == SPACE_IDLE && needs_reading(space, stack)) {
        space->pid = pid;
        space->wanted = *stack;
        space->asked_ns = clock_now_ns();
        space->state = SPACE_QUEUED;
        *vec_push(&spaces->queue) = space;
        for (unsigned i = 0; i < READERS; i++)
            thread_wake(spaces->readers[i]);
    }
    return space;
}

void address_spaces_prepare(struct address_spaces *spaces, uint32_t pid,
                            const struct user_stack *stack)
{
    pthread_mutex_lock(&spaces->mutex);
    prepare(spaces, pid, stack);
    pthread_mutex_unlock(&spaces->mutex);
}

const code_mappings *address_spaces_get(struct address_spaces *spaces, uint32_t pid,
                                        const struct user_stack *stack)
{
    static const code_mappings nothing;

    pthread_mutex_lock(&spaces->mutex);

    struct address_space *space = prepare(spaces, pid, stack);
    uint64_t end_ns = space ? space->asked_ns + PATIENCE_NS : 0;
    struct timespec end = {(time_t)(end_ns / NS_PER_S), (long)(end_ns % NS_PER_S)};

    while (space && space->state != SPACE_IDLE && space->state != SPACE_READ && !spaces->stuck &&
           clock_now_ns() < end_ns)
        spaces->stuck =
            pthread_cond_clockwait(&spaces->progress, &spaces->mutex, CLOCK_MONOTONIC, &end) != 0;
    if (space)
        take_fresh(space);
    pthread_mutex_unlock(&spaces->mutex);
    return space ? &space->known : &nothing;
}
