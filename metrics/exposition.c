#include "metrics/layout.h"

#include <math.h>
#include <string.h>

#define CHUNK_WORDS 4000

struct chunk {
    struct chunk *next;
    size_t free_words;
    uint64_t words[];
};

static void *allocate(struct exposition *exposition, size_t size)
{
    size_t words = howmany(size, sizeof(uint64_t));
    struct chunk *chunk = exposition->chunks;

    if (!chunk || chunk->free_words < words) {
        size_t capacity = MAX(words, CHUNK_WORDS);

        chunk = xrealloc(NULL, 1, sizeof(*chunk) + capacity * sizeof(uint64_t));
        *chunk = (struct chunk){exposition->chunks, capacity};
        exposition->chunks = chunk;
    }
    chunk->free_words -= words;
    return &chunk->words[chunk->free_words];
}

struct exposition *exposition_new(void)
{
    return xcalloc(1, sizeof(struct exposition));
}

void exposition_free(struct exposition *exposition)
{
    if (!exposition)
        return;
    for (struct chunk *chunk = exposition->chunks, *next; chunk; chunk = next) {
        next = chunk->next;
        free(chunk);
    }
    vec_free(&exposition->groups);
    free(exposition);
}

/* From the end, since series mostly come family by family. */
static struct group *find_group(const struct exposition *exposition, const struct family *family)
{
    for (size_t i = exposition->groups.count; i--;)
        if (exposition->groups.at[i].family == family)
            return &exposition->groups.at[i];
    return NULL;
}

static struct group *add_group(struct exposition *exposition, const struct family *family)
{
    struct group *group = vec_push(&exposition->groups);

    group->family = family;
    while (group->label_count < FAMILY_MAX_LABELS && family->labels[group->label_count])
        group->label_count++;
    return group;
}

static const char *copy_label(struct exposition *exposition, const char *text)
{
    if (!text || !*text)
        return "";

    size_t size = strlen(text) + 1;

    return memcpy(allocate(exposition, size), text, size);
}

static const struct distribution *copy_histogram(struct exposition *exposition,
                                                 const struct series *series)
{
    const struct histogram *histogram = series->histogram;
    unsigned first = 0, end = HISTOGRAM_BUCKETS;

    while (end && !histogram->buckets[end - 1])
        end--;
    while (first < end && !histogram->buckets[first])
        first++;

    size_t size = (end - first) * sizeof(uint64_t);
    struct distribution *copy = allocate(exposition, sizeof(*copy) + size);

    *copy = (struct distribution){histogram->sum_ns, histogram_count(histogram), series->exemplar,
                                  first, end - first};
    memcpy(copy->counts, &histogram->buckets[first], size);
    return copy;
}

void exposition_add(struct exposition *exposition, const struct family *family,
                    const struct series *series)
{
    struct group *group = find_group(exposition, family) ?: add_group(exposition, family);
    struct entry *entry =
        allocate(exposition, sizeof(*entry) + group->label_count * sizeof(const char *));

    *entry = (struct entry){.born = family->kind == FAMILY_GAUGE ? 0 : series->born,
                            .value = series->value};
    for (size_t i = 0; i < group->label_count; i++)
        entry->labels[i] = copy_label(exposition, series->labels[i]);
    if (family->kind == FAMILY_HISTOGRAM && series->histogram)
        entry->distribution = copy_histogram(exposition, series);
    exposition->newest = MAX(exposition->newest, entry->born);
    *(group->last ? &group->last->next : &group->first) = entry;
    group->last = entry;
    group->entry_count++;
}

static size_t finite_bounds(const struct family *family)
{
    return (size_t)(family->powers.last - family->powers.first) / (size_t)family->powers.step + 1;
}

uint64_t exposition_newest(const struct exposition *exposition)
{
    return exposition->newest;
}

double entry_value(const struct entry *entry, uint64_t seen)
{
    return entry->born > seen ? 0 : entry->value;
}

const struct distribution *entry_distribution(const struct entry *entry, uint64_t seen)
{
    static const struct distribution empty;

    return entry->born > seen || !entry->distribution ? &empty : entry->distribution;
}

size_t classic_buckets(const struct family *family, const struct distribution *distribution,
                       struct classic_bucket buckets[CLASSIC_MAX_BUCKETS])
{
    bool exemplar_due = distribution->exemplar.id != 0;
    size_t finite = finite_bounds(family);
    uint64_t cumulative = 0;
    unsigned taken = 0;

    for (size_t i = 0; i < finite; i++) {
        int power = family->powers.first + (int)i * family->powers.step;
        unsigned last = (unsigned)(power - HISTOGRAM_MIN_POWER) * HISTOGRAM_PER_POWER;
        bool here = exemplar_due && distribution->exemplar.value_ns <= histogram_bound_ns(last);

        while (taken < distribution->length && distribution->first + taken <= last)
            cumulative += distribution->counts[taken++];
        buckets[i] = (struct classic_bucket){ldexp(1, power), cumulative, here};
        exemplar_due &= !here;
    }
    buckets[finite] = (struct classic_bucket){INFINITY, distribution->count, exemplar_due};
    return finite + 1;
}
