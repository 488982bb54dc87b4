#include "exporter/naming/relevance.h"

#include <string.h>

#define SMALL_STRUCT_BYTES 64 /* an ida or a percpu_counter: meant to be embedded */

static void add(struct relevant_types *relevant, uint32_t type, enum relevance relevance)
{
    enum relevance *known = map_put(&relevant->types, &type, sizeof(type), sizeof(relevance), NULL);

    *known = MAX(*known, relevance);
}

static bool add_pointee(void *context, const struct type_part *part)
{
    struct relevant_types *relevant = context;

    if (part->kind == PART_POINTER && !part->in_lock)
        add(relevant, type_pointee(relevant->btf, part->type), RELEVANCE_INDIRECT);
    return true;
}

static void add_parameter(struct relevant_types *relevant, uint32_t parameter)
{
    uint32_t type = type_pointee(relevant->btf, parameter);

    add(relevant, type, RELEVANCE_PARAMETER);
    type_walk(relevant->btf, type, add_pointee, relevant);
}

void relevance_find(struct relevant_types *relevant, const struct catalog *catalog,
                    const char *function)
{
    const struct btf_type *prototype = function ? catalog_prototype(catalog, function) : NULL;

    *relevant = (struct relevant_types){.btf = catalog->btf, .function = function ?: ""};
    if (!prototype)
        return;
    add_parameter(relevant, prototype->type);
    for (unsigned i = 0; i < btf_vlen(prototype); i++)
        add_parameter(relevant, btf_params(prototype)[i].type);
}

static bool has_word(const char *function, const char *word, size_t length)
{
    if (!*word || *word == '_')
        return false;
    for (const char *at = function; (at = strchr(at, *word)); at++)
        if ((at == function || at[-1] == '_') && strncmp(at, word, length) == 0 &&
            (!at[length] || at[length] == '_'))
            return true;
    return false;
}

enum relevance relevance_of(const struct relevant_types *relevant, uint32_t type)
{
    const enum relevance *relevance = map_find(&relevant->types, &type, sizeof(type));
    const char *name = type_name(relevant->btf, type);

    if (!relevance)
        return has_word(relevant->function, name, (size_t)(strchrnul(name, '_') - name))
                   ? RELEVANCE_WORD
                   : RELEVANCE_NONE;
    if (*relevance == RELEVANCE_PARAMETER && type_size(relevant->btf, type) <= SMALL_STRUCT_BYTES &&
        has_word(relevant->function, name, strlen(name)))
        return RELEVANCE_METHOD;
    return *relevance;
}

void relevance_free(struct relevant_types *relevant)
{
    map_free(&relevant->types);
}
