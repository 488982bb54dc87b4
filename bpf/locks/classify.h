/* From a lock's address to its class, as classes.h describes. */
#pragma once

#include "bpf/shared/maps.h"

/* An entry of the name cache is one word, so that it cannot be read half written:
 * a tag from the address, the class, and the tick at which it expires. */
#define TICK_SHIFT 24 /* 17 ms */
#define TICK_BITS 18
#define TICK_MASK ((1U << TICK_BITS) - 1)
/* An address may be reused. What is cheap to find out again is forgotten soonest. */
#define BRIEF_TICKS 2
#define WALKED_TICKS 15

static __always_inline bool contains(const struct address_range *range, __u64 address)
{
    return address >= range->start && address < range->end;
}

/* An index below a power of two, in a form that the compiler cannot hide from the verifier. */
static __always_inline __u64 below(__u64 limit, __u64 index)
{
    barrier_var(index);
    return index & (limit - 1);
}

/* The lock's offset into some CPU's static data, or -1. */
__noinline int percpu_offset(__u64 lock)
{
    __u64 found = 0;

    for (__u32 step = MAX_CPUS / 2; step; step /= 2) {
        __u64 next = below(MAX_CPUS, found + step);
        /* Branch-free, for the verifier's sake: the sign bits say next < count and start <= lock.
         */
        __u64 further = (next - places.percpu_count) & (places.percpu_starts[next] - lock - 1);

        found += sign_bit(further) * step;
    }

    __u64 offset = lock - places.percpu_starts[below(MAX_CPUS, found)];

    return offset < places.percpu_size ? (int)offset : -1;
}

__noinline int is_machinery(__u64 return_address)
{
    __u64 call = return_address - 1;
    __u64 found = 0;

    for (__u32 step = MAX_MACHINERY / 2; step; step /= 2) {
        __u64 next = below(MAX_MACHINERY, found + step);
        __u64 further = (next - places.machinery_count) & (places.machinery[next].start - call - 1);

        found += sign_bit(further) * step;
    }
    return contains(&places.machinery[below(MAX_MACHINERY, found)], call);
}

/* Linux 6.10 and 6.11: a page with a type has the base's bits set, and its type's bit clear. */
enum pagetype___bits {
    PG_slab___bits,
    PAGE_TYPE_BASE___bits
};

static __always_inline bool is_slab_page(const struct page *page)
{
    if (bpf_core_enum_value_exists(enum pageflags, PG_slab))
        return read_word((__u64)page) >> bpf_core_enum_value(enum pageflags, PG_slab) & 1;
    if (bpf_core_enum_value_exists(enum pagetype___bits, PG_slab___bits)) {
        __u32 base = bpf_core_enum_value(enum pagetype___bits, PAGE_TYPE_BASE___bits);
        __u32 slab = bpf_core_enum_value(enum pagetype___bits, PG_slab___bits);

        return (BPF_CORE_READ(page, page_type) & (base | slab)) == base;
    }
    return bpf_core_enum_value_exists(enum pagetype, PGTY_slab) &&
           BPF_CORE_READ(page, page_type) >> 24 == bpf_core_enum_value(enum pagetype, PGTY_slab);
}

/* Returns the cache of the slab around an address, and sets where that slab starts. */
static __always_inline struct kmem_cache *find_slab(__u64 lock, __u64 *start)
{
#if WITH_SLAB_KFUNC
    enum {
        ORDER_SHIFT = 16
    };
    struct kmem_cache *cache = bpf_get_kmem_cache(lock);

    /* A slab is aligned to its size. */
    if (cache)
        *start = lock & ~(((__u64)settings.page_size << (cache->oo.x >> ORDER_SHIFT)) - 1);
    return cache;
#else
    __u64 page_size = bpf_core_type_size(struct page);

    if (!places.vmemmap || lock < places.direct_map ||
        !bpf_core_field_exists(((struct page *)0)->compound_head))
        return NULL;

    struct page *page = (struct page *)(places.vmemmap +
                                        ((lock - places.direct_map) >> X86_PAGE_SHIFT) * page_size);
    __u64 head = BPF_CORE_READ(page, compound_head);

    if (head & 1)
        page = (struct page *)(head - 1);
    *start = places.direct_map + (((__u64)page - places.vmemmap) / page_size << X86_PAGE_SHIFT);
    return is_slab_page(page) ? BPF_CORE_READ((struct slab *)page, slab_cache) : NULL;
#endif
}

/* kmalloc's large objects include tables of hundreds of locks. */
#define TABLE_BYTES 1024
#define KMALLOC_WORD 0x2d636f6c6c616d6bULL /* "kmalloc-", little-endian */

/* Sets the place of a key that has only its type and mode. Returns 1 if it may be in a table. */
__noinline int locate(struct class_key *key, __u64 lock)
{
    if (!key)
        return 0;

    int offset = percpu_offset(lock);

    if (offset >= 0) {
        key->place = PLACE_PERCPU;
        key->offset = offset;
    } else if (contains(&places.statics, lock)) {
        key->place = PLACE_STATIC;
        key->where = lock;
    } else if (contains(&places.pages, lock)) {
        key->place = PLACE_PAGE;
        key->offset = (lock - places.pages.start) % bpf_core_type_size(struct page);
    } else {
        __u64 start = 0;
        struct kmem_cache *cache = find_slab(lock, &start);
        __u32 size = cache ? BPF_CORE_READ(cache, size) : 0;

        key->place = size ? PLACE_SLAB : PLACE_OTHER;
        if (size) {
            key->where = (__u64)cache;
            key->offset = (lock - start) % size - BPF_CORE_READ(cache, red_left_pad);
            return size >= TABLE_BYTES &&
                   read_word((__u64)BPF_CORE_READ(cache, name)) == KMALLOC_WORD;
        }
    }
    return 0;
}

/* Follows one more path. Returns the lock's offset in the object there, or -1. */
__noinline int follow_path(struct path_objects *objects, __u64 index, __u64 lock)
{
    if (!objects || index >= MAX_PATHS)
        return -1;

    const struct task_path *path = &places.paths[index];
    __u64 parent = path->parent;

    if (parent >= MAX_PATHS)
        return -1;

    __u64 object = objects->addresses[parent];

    if (index)
        object = object ? read_word(object + path->offset) : 0;
    objects->addresses[index] = object;
    return object && lock - object < path->size ? (int)(lock - object) : -1;
}

/* Moves the key to PLACE_PATH, if the waiting task leads to the lock. */
static __always_inline bool find_path(struct class_key *key, __u64 lock, __u64 task,
                                      struct path_objects *objects)
{
    if (key->place != PLACE_SLAB && key->place != PLACE_OTHER)
        return false;
    objects->addresses[0] = task;
    for (__u32 index = 0; index < MAX_PATHS && index < places.path_count; index++) {
        int offset = follow_path(objects, index, lock);

        if (offset >= 0) {
            key->place = PLACE_PATH;
            key->where = index;
            key->offset = offset;
            return true;
        }
    }
    return false;
}

/* The index of the site in a stack, or -1. */
__noinline int find_site(const struct site_frames *stack)
{
    bool inside = false;

    for (int i = 0; stack && i < SITE_DEPTH && stack->frames[i]; i++) {
        if (is_machinery(stack->frames[i]))
            inside = true;
        else if (inside)
            return i;
    }
    return -1;
}

static __always_inline __u64 site_of(const __u64 *frames)
{
    __u64 index = find_site((const struct site_frames *)frames);

    barrier_var(index);
    return index < SITE_DEPTH ? frames[index] : 0;
}

/* Returns the index of a key's class, which is added if it is new. With `any_offset`, that is the
 * class of the first key that differed in no more than its offset. */
__noinline int find_class(const struct class_key *key, __u64 lock, int any_offset)
{
    if (!key)
        return 0;

    __u64 rest = (__u64)(any_offset ? ~0U : key->offset) << 24 | key->place << 16 | key->type << 8 |
                 key->mode;
    __u64 hash = scramble(scramble(scramble(rest) ^ key->where) ^ key->site) >> 2 | 1;
    bool fresh = false;
    __u32 index = claim_entry(&classes, OVERFLOW_CLASSES, settings.class_count, hash, &fresh);
    struct lock_class *class = at(&classes, index);

    if (!index || !class)
        return key->type * LOCK_MODES + key->mode;
    if (fresh || class->key.offset == key->offset)
        class->example = lock;
    if (fresh) {
        class->key = *key;
        publish(class->head.ready, 1); /* pairs with the acquiring load in tracer_class */
        __sync_fetch_and_add(&control.classes_added, 1);
    }
    return (int)index;
}

/* A site that takes the locks of a table would otherwise fill a class for each. */
static __always_inline __u32 enter_class(const struct class_key *key, __u64 lock)
{
    if (key->place == PLACE_SLAB && key->site) {
        __u32 first = find_class(key, lock, true);
        struct lock_class *class = at(&classes, first);

        if (class && first >= OVERFLOW_CLASSES &&
            (class->key.offset == key->offset || class->head.conclusive))
            return first;
    }
    return find_class(key, lock, false);
}

static __always_inline __u64 cache_hash(const struct slot *slot, __u64 lock)
{
    return scramble(lock ^ ((__u64)(slot->type * LOCK_MODES + slot->mode) << 56));
}

static __always_inline __u64 *cache_entry(__u64 hash)
{
    return at(&name_cache, (hash >> 19) % NAME_CACHE_SIZE);
}

static __always_inline __u32 remember(const struct slot *slot, __u64 lock, __u32 class_id,
                                      __u64 now_ns, __u32 ticks)
{
    __u64 hash = cache_hash(slot, lock), *entry = cache_entry(hash);

    if (entry)
        *entry = (hash >> 32 << 32) | class_id << TICK_BITS |
                 (((now_ns >> TICK_SHIFT) + ticks) & TICK_MASK);
    return class_id;
}

/* The class that this address had a moment ago, or -1. */
static __always_inline int recall(const struct slot *slot, __u64 lock, __u64 now_ns)
{
    __u64 hash = cache_hash(slot, lock), *place = cache_entry(hash);
    __u64 entry = place ? ONCE(*place) : 0;
    __u32 ticks_left = (entry - (now_ns >> TICK_SHIFT) - 1) & TICK_MASK;

    return (entry ^ hash) >> 32 || ticks_left >= WALKED_TICKS ? -1
                                                              : (int)((__u32)entry >> TICK_BITS);
}

/* Sets the key's place and its class. Returns that class if a site could tell more, else NULL. */
static __always_inline struct lock_class *class_by_place(struct class_key *key, __u64 lock,
                                                         __u32 *class_id)
{
    *class_id = find_class(key, lock, locate(key, lock));

    struct lock_class *class = at(&classes, *class_id);

    return class && !class->head.conclusive && *class_id >= OVERFLOW_CLASSES ? class : NULL;
}

/* At the beginning of a wait, for an address that is not in the cache. */
static __noinline __u32 classify(void *context, const struct slot *slot, __u64 lock, __u64 now_ns)
{
    struct class_key key = {.type = slot->type, .mode = slot->mode};
    __u32 class_id;
    struct lock_class *class = class_by_place(&key, lock, &class_id);
    struct cpu_state *cpu = this_cpu();

    if (!class)
        return remember(slot, lock, class_id, now_ns, BRIEF_TICKS);
    if (!cpu || !budget_take(NODE_BUDGET(BUDGET_SITE), now_ns))
        return class_id;
    if (!find_path(&key, lock, bpf_get_current_task(), &cpu->objects) && places.machinery_count) {
        bpf_get_stack(context, &cpu->stack, sizeof(cpu->stack), 0);
        key.site = site_of(cpu->stack.frames);
    }
    return remember(slot, lock, enter_class(&key, lock), now_ns,
                    key.site ? WALKED_TICKS : BRIEF_TICKS);
}

/* At the end of a sampled wait: its own stack overrules what was remembered of the address. */
static __noinline __u32 reclassify(const struct slot *slot, const __u64 *frames, __u64 now_ns)
{
    struct class_key key = {.type = slot->type, .mode = slot->mode};
    struct lock_class *before = at(&classes, slot->class_id);
    __u32 class_id;

    if (!before || (before->head.conclusive && !before->key.site) ||
        before->key.place == PLACE_PATH)
        return slot->class_id;
    if (!class_by_place(&key, slot->lock, &class_id))
        return class_id;
    key.site = site_of(frames);
    if (!key.site)
        return slot->class_id;
    return remember(slot, slot->lock, enter_class(&key, slot->lock), now_ns, WALKED_TICKS);
}
