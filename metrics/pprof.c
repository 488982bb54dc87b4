#include "metrics/pprof.h"

#include "base/clock.h"
#include "base/map.h"
#include "metrics/gzip.h"
#include "metrics/message.h"
#include "metrics/profile.pb-c.h"

#include <string.h>

#define MAPPING_ID 1
/* Far below the kernel's half of the address space, so that no hash looks like a real address. */
#define ADDRESS_LIMIT (1ULL << 47)

/* A string's index is also the id of its function and of its location, if it names a frame. */
struct string {
    uint64_t index;
    bool is_frame;
};

/* Keyed by the number of frames, the frames' indexes, and those of each label's name and value. */
struct pprof_stack {
    size_t frame_count, label_count;
    int64_t values[2];
};

struct pprof {
    struct map strings, stacks;
    VEC(uint64_t) key;
};

static struct string *intern(struct pprof *pprof, const char *text)
{
    bool added;
    struct string *string = map_put(&pprof->strings, text, strlen(text), sizeof(*string), &added);

    if (added)
        string->index = pprof->strings.count - 1;
    return string;
}

struct pprof *pprof_new(void)
{
    struct pprof *pprof = xcalloc(1, sizeof(*pprof));

    intern(pprof, ""); /* the format reserves index 0 for it */
    return pprof;
}

void pprof_free(struct pprof *pprof)
{
    if (!pprof)
        return;
    map_free(&pprof->strings);
    map_free(&pprof->stacks);
    vec_free(&pprof->key);
    free(pprof);
}

static void push_key(struct pprof *pprof, uint64_t word)
{
    *vec_push(&pprof->key) = word;
}

void pprof_add(struct pprof *pprof, const struct pprof_sample *sample)
{
    size_t label_count = 0;

    pprof->key.count = 0;
    push_key(pprof, sample->frame_count);
    for (size_t i = 0; i < sample->frame_count; i++) {
        struct string *name = intern(pprof, *sample->frames[i] ? sample->frames[i] : "unknown");

        name->is_frame = true;
        push_key(pprof, name->index);
    }
    for (size_t i = 0; i < sample->label_count; i++) {
        const struct pprof_label *label = &sample->labels[i];

        if (label->value && *label->value) {
            push_key(pprof, intern(pprof, label->name)->index);
            push_key(pprof, intern(pprof, label->value)->index);
            label_count++;
        }
    }

    struct pprof_stack *stack = map_put(&pprof->stacks, pprof->key.at,
                                        pprof->key.count * sizeof(uint64_t), sizeof(*stack), NULL);

    stack->frame_count = sample->frame_count;
    stack->label_count = label_count;
    stack->values[0] += (int64_t)sample->contentions;
    stack->values[1] += (int64_t)sample->delay_ns;
}

static Profile__ValueType value_type(struct pprof *pprof, const char *name, const char *unit)
{
    Profile__ValueType type = PROFILE__VALUE_TYPE__INIT;

    type.name = (int64_t)intern(pprof, name)->index;
    type.unit = (int64_t)intern(pprof, unit)->index;
    return type;
}

static void put_header(struct buffer *out, struct pprof *pprof, double unix_seconds,
                       uint64_t duration_ns)
{
    Profile__ValueType contentions = value_type(pprof, "contentions", "count");
    Profile__ValueType delay = value_type(pprof, "delay", "nanoseconds");
    Profile__ValueType *types[] = {&contentions, &delay};
    Profile__Mapping mapping = PROFILE__MAPPING__INIT, *mapping_list = &mapping;
    Profile__Root piece = PROFILE__ROOT__INIT;

    mapping.id = MAPPING_ID;
    mapping.limit = ADDRESS_LIMIT;
    mapping.file_name = (int64_t)intern(pprof, "[kernel]")->index;
    mapping.has_functions = true; /* or readers would look for a binary to symbolise */

    piece.n_sample_types = ARRAY_SIZE(types);
    piece.sample_types = types;
    piece.n_mappings = 1;
    piece.mappings = &mapping_list;
    piece.has_time_ns = piece.has_period = true;
    piece.time_ns = (int64_t)(unix_seconds * NS_PER_S);
    piece.has_duration_ns = duration_ns != 0;
    piece.duration_ns = (int64_t)duration_ns;
    piece.period_type = &contentions;
    piece.period = 1;
    message_append(out, &piece.base);
}

static void put_stack(struct buffer *out, struct pprof_stack *stack)
{
    uint64_t *frames = (uint64_t *)map_key(stack) + 1, *pairs = frames + stack->frame_count;
    AUTO_FREE Profile__Label *labels = xcalloc(stack->label_count + 1, sizeof(*labels));
    AUTO_FREE Profile__Label **label_list = xcalloc(stack->label_count + 1, sizeof(void *));
    Profile__Sample sample = PROFILE__SAMPLE__INIT, *sample_list = &sample;
    Profile__Root piece = PROFILE__ROOT__INIT;

    for (size_t i = 0; i < stack->label_count; i++) {
        profile__label__init(label_list[i] = &labels[i]);
        labels[i].name = (int64_t)pairs[2 * i];
        labels[i].value = (int64_t)pairs[2 * i + 1];
    }
    sample.n_location_ids = stack->frame_count;
    sample.location_ids = frames;
    sample.n_values = ARRAY_SIZE(stack->values);
    sample.values = stack->values;
    sample.n_labels = stack->label_count;
    sample.labels = label_list;
    piece.n_samples = 1;
    piece.samples = &sample_list;
    message_append(out, &piece.base);
}

static void put_string(struct buffer *out, const struct string *string)
{
    char *text = (char *)map_key(string);
    Profile__Function function = PROFILE__FUNCTION__INIT, *function_list = &function;
    Profile__Location location = PROFILE__LOCATION__INIT, *location_list = &location;
    Profile__Line line = PROFILE__LINE__INIT;
    Profile__Root piece = PROFILE__ROOT__INIT;

    function.id = location.id = line.function_id = string->index;
    function.name = function.system_name = (int64_t)string->index;
    location.mapping_id = MAPPING_ID;
    location.address = hash_bytes(HASH_SEED, text, strlen(text)) % (ADDRESS_LIMIT - 1) + 1;
    location.line = &line;

    piece.n_strings = 1;
    piece.strings = &text;
    piece.n_functions = piece.n_locations = string->is_frame;
    piece.functions = &function_list;
    piece.locations = &location_list;
    message_append(out, &piece.base);
}

void pprof_encode(struct pprof *pprof, double unix_seconds, uint64_t duration_ns,
                  struct buffer *out)
{
    AUTO_BUFFER struct buffer profile = {0};

    put_header(&profile, pprof, unix_seconds, duration_ns);
    map_for_each(struct pprof_stack, stack, &pprof->stacks)
        put_stack(&profile, stack);
    map_for_each(struct string, string, &pprof->strings)
        put_string(&profile, string);
    gzip_buffer(&profile);
    buffer_append(out, profile.data, profile.length);
}
