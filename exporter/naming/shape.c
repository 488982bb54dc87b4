#include "exporter/naming/shape.h"

#include <string.h>

#define CHUNK KERNEL_READ_MAX
#define MAX_FOLLOWED 12      /* pointers followed per struct */
#define SEARCHED_BYTES 1536  /* of an object, for a pointer back */
#define HOPELESS 12          /* faults beyond the evidence */
#define MAX_POINTER_POINTS 4 /* any struct has pointers */
#define UNTYPED_BACK_POINTER 6
#define IMPOSSIBLE 6 /* short of memory that was never initialised, or a race */
#define UNLIKELY 2
#define MIN_PERCPU_OFFSET 4096
#define MAX_HELD_LOCKS 4 /* at one moment, in one chunk of a table */

struct memory_block {
    uint64_t start;
    bool mapped;
    uint64_t words[CHUNK / sizeof(uint64_t)];
};

struct match {
    struct memory *memory;
    const struct btf *btf;
    uint64_t object;
    uint32_t lock_offset;
    struct shape shape;
    unsigned pointer_count, target_count;
    struct target {
        uint64_t address;
        uint32_t type, offset;
    } targets[MAX_FOLLOWED];
};

void memory_free(struct memory *memory)
{
    map_free(&memory->chunks);
    memory->latest = NULL;
}

static const struct memory_block *chunk_at(struct memory *memory, uint64_t address)
{
    uint64_t start = address - address % CHUNK;
    bool added;

    if (memory->latest && memory->latest->start == start)
        return memory->latest;

    struct memory_block *chunk =
        map_put(&memory->chunks, &start, sizeof(start), sizeof(*chunk), &added);

    if (added) {
        chunk->start = start;
        chunk->mapped = kernel_bytes(memory->kernel, start, chunk->words, CHUNK);
    }
    return memory->latest = chunk;
}

/* The aligned word that holds an address, or 0. */
static uint64_t word_at(struct memory *memory, uint64_t address)
{
    const struct memory_block *chunk = chunk_at(memory, address);

    return chunk->mapped ? chunk->words[address % CHUNK / sizeof(uint64_t)] : 0;
}

/* In the top half, with five-level paging too; but not a small negative number. */
static bool is_kernel_address(uint64_t word)
{
    return word >> 56 == 0xff && word < (uint64_t) - (1 << 20);
}

/* What list_del leaves behind. */
static bool is_poison(uint64_t word)
{
    return word >> 48 == 0xdead;
}

bool shape_is_bare(struct memory *memory, uint64_t address)
{
    const struct memory_block *chunk = chunk_at(memory, address);
    unsigned used = 0;

    for (size_t i = 0; i < ARRAY_SIZE(chunk->words); i++)
        used += is_kernel_address(chunk->words[i]) ? MAX_HELD_LOCKS + 1 : chunk->words[i] != 0;
    return chunk->mapped && used <= MAX_HELD_LOCKS;
}

static void match_list(struct match *match, const struct type_part *part)
{
    uint64_t head = match->object + part->offset;
    uint64_t next = word_at(match->memory, head), previous = word_at(match->memory, head + 8);

    if ((!next && !previous) || is_poison(next) || is_poison(previous))
        return;
    if (!is_kernel_address(next) || !is_kernel_address(previous))
        match->shape.faults += IMPOSSIBLE;
    else if (word_at(match->memory, next + 8) != head && word_at(match->memory, previous) != head)
        match->shape.faults += 1; /* it may have changed between the reads */
    else                          /* A spinlock before a list is every wait queue, and much else. */
        match->shape.evidence += part->offset == match->lock_offset + 8 ? 1 : SHAPE_LIST;
}

static void match_pointer(struct match *match, const struct type_part *part)
{
    uint64_t address = match->object + part->offset, word = word_at(match->memory, address);

    if (!word || is_poison(word))
        return;

    uint32_t type = type_pointee(match->btf, part->type);

    if (!is_kernel_address(word)) {
        /* A per-CPU pointer is an offset. Counters are the usual case, and structs the rare one. */
        if (word < MIN_PERCPU_OFFSET || word % 4 != 0 || type)
            match->shape.faults += UNLIKELY;
        return;
    }
    if (word == address && word_at(match->memory, address + 8) == address) {
        match->shape.faults += UNLIKELY; /* an empty list, which few structs spell as pointers */
        return;
    }
    match->shape.evidence += match->pointer_count++ < MAX_POINTER_POINTS;
    if (type && word != match->object && word % 8 == 0 && match->target_count < MAX_FOLLOWED)
        match->targets[match->target_count++] = (struct target){word, type, part->offset};
}

static bool match_part(void *context, const struct type_part *part)
{
    struct match *match = context;
    uint64_t address = match->object + part->offset;

    if (part->in_lock && part->offset - match->lock_offset < 32)
        return true;
    if (!chunk_at(match->memory, address)->mapped)
        match->shape.faults += HOPELESS + match->shape.evidence;
    else if (part->kind == PART_LIST)
        match_list(match, part);
    else if (part->kind == PART_POINTER)
        match_pointer(match, part);
    else if (address % 8 == 4 && word_at(match->memory, address) >> 32 != UINT32_MAX &&
             is_kernel_address(word_at(match->memory, address)))
        match->shape.faults += IMPOSSIBLE; /* the top half of a pointer */
    return match->shape.faults < HOPELESS + match->shape.evidence;
}

/* The points for what a target says about the object. */
static int follow(struct match *match, const struct target *target, uint32_t type)
{
    uint32_t size = type_size(match->btf, target->type);
    uint64_t distance = match->object - target->address;
    int points = 0;

    /* It contains the object, as a node does its zones. */
    if (distance < size && type_holds(match->btf, target->type, distance, type, false))
        return SHAPE_BACK_POINTER;
    /* Inside the object, a list at its start would pass for a pointer to it. */
    if (-distance < type_size(match->btf, type) &&
        !type_holds(match->btf, type, -distance, target->type, false))
        return 0;
    if (type_is_open_ended(match->btf, target->type))
        size += CHUNK;
    for (uint32_t offset = 0; offset + 8 <= MIN(size, SEARCHED_BYTES); offset += 8) {
        /* Any two neighbours in a list point at each other from their first two words. */
        if (word_at(match->memory, target->address + offset) != match->object ||
            (offset <= 8 && target->offset <= 8))
            continue;
        if (type_holds(match->btf, target->type, offset, type, true))
            return SHAPE_BACK_POINTER;
        if (type_holds(match->btf, target->type, offset, 0, true))
            points = UNTYPED_BACK_POINTER;
    }
    return points;
}

struct shape shape_match(struct memory *memory, const struct btf *btf, uint32_t type,
                         uint64_t object, uint32_t lock_offset)
{
    struct match match = {
        .memory = memory, .btf = btf, .object = object, .lock_offset = lock_offset};
    int points = 0;

    if (!type_walk(btf, type, match_part, &match) || match.shape.faults > match.shape.evidence)
        return match.shape;
    for (unsigned i = 0; i < match.target_count && points < SHAPE_BACK_POINTER; i++) {
        int more = follow(&match, &match.targets[i], type);

        points = MAX(points, more);
    }
    match.shape.evidence += points;
    match.shape.back_pointer = points == SHAPE_BACK_POINTER;
    return match.shape;
}
