#include "exporter/collection/filter.h"

#include "base/text.h"

#include <ctype.h>
#include <string.h>

#define LARGEST_PID (4 * 1024 * 1024) /* the kernel's PID_MAX_LIMIT */

static bool is_called(const struct kind *kind, const char *name)
{
    for (size_t i = 0; i < ARRAY_SIZE(kind->aliases); i++)
        if (kind->aliases[i] && strcmp(name, kind->aliases[i]) == 0)
            return true;
    return strcmp(name, kind->name) == 0;
}

/* "rwsem", "rwsem:read" or "rwsem:R". Returns false for anything else. */
static bool add_kind(struct filter *filter, const char *text)
{
    const char *suffix = strchrnul(text, ':');
    AUTO_FREE char *name = xasprintf("%.*s", (int)(suffix - text), text);
    bool valid = false;

    for (enum wait_kind kind = 0; kind < LOCK_TYPES; kind++)
        for (enum lock_mode mode = 0; mode < LOCK_MODES && is_called(&kinds[kind], name); mode++)
            if (!*suffix || strcmp(suffix + 1, lock_mode_name(mode)) == 0 ||
                strcmp(suffix + 1, mode == LOCK_READ ? "R" : "W") == 0)
                valid = filter->by_kind = filter->kinds[kind][mode] = true;
    return valid;
}

static char *refuse(const char *filter, const char *value, const char *wanted)
{
    AUTO_BUFFER struct buffer shown = {0};

    text_printable(&shown, value);
    return xasprintf("%s filter: \"%s\" is not valid; give %s", filter, buffer_text(&shown),
                     wanted);
}

static char *add_kinds(struct filter *filter, const string_list *items)
{
    vec_for_each(item, items) {
        AUTO_BUFFER struct buffer wanted = {0};

        if (add_kind(filter, *item))
            continue;
        for (enum wait_kind type = 0; type < LOCK_TYPES; type++)
            buffer_printf(&wanted, "%s, ", kind_name(type));
        buffer_puts(&wanted, "or one of them with :R or :W");
        return refuse("type", *item, wanted.data);
    }
    return NULL;
}

/* Reasons are the first causes, so `count` says which are meant. */
static char *add_causes(bool *chosen, unsigned count, const string_list *items, const char *name)
{
    vec_for_each(item, items) {
        AUTO_BUFFER struct buffer wanted = {0};
        unsigned at = 0;

        for (; at < count && strcmp(*item, cause_name(at)) != 0; at++)
            buffer_printf(&wanted, "%s%s",
                          !at              ? ""
                          : at + 1 < count ? ", "
                                           : " or ",
                          cause_name(at));
        if (at == count)
            return refuse(name, *item, wanted.data);
        chosen[at] = true;
    }
    return NULL;
}

const char *filter_set_source(struct filter *filter, const char *name)
{
    bool all = strcmp(name, "all") == 0, valid = all;

    for (enum wait_source source = 0; source < WAIT_SOURCES; source++) {
        filter->without[source] = !all && strcmp(name, source_names[source]) != 0;
        valid |= !filter->without[source];
    }
    return valid ? NULL : "locks, blocked or all";
}

static bool read_id(const char **text, uint32_t largest, uint32_t *id)
{
    char *end;
    unsigned long long value = strtoull(*text, &end, 10);
    bool valid = isdigit((unsigned char)**text) && value <= largest;

    *text = end;
    *id = (uint32_t)value;
    return valid;
}

static char *add_ranges(id_ranges *ranges, const string_list *items, const char *name,
                        uint32_t largest)
{
    vec_for_each(item, items) {
        struct id_range *range = vec_push(ranges);
        const char *text = *item;
        bool valid = read_id(&text, largest, &range->first);

        range->last = range->first;
        if (valid && *text == '-') {
            text++;
            valid = read_id(&text, largest, &range->last);
        }
        if (!valid || *text || range->last < range->first) {
            AUTO_FREE char *wanted = xasprintf("numbers up to %u, or ranges such as 4-7", largest);

            return refuse(name, *item, wanted);
        }
    }
    return NULL;
}

/* Kept as a workload's path is written, except that the root is empty: "/a/b". */
static void add_cgroup(string_list *paths, const char *text)
{
    struct buffer path = {0};

    buffer_puts(&path, strcmp(text, "interrupt") == 0 || strcmp(text, "unknown") == 0 ? text : "");
    for (bool is_path = !path.length; is_path && *(text += strspn(text, "/"));) {
        size_t length = strcspn(text, "/");

        buffer_putc(&path, '/');
        text_sanitize(&path, text, length);
        text += length;
    }
    *vec_push(paths) = path.data;
}

char *filter_build(struct filter *filter, const struct filter_settings *settings)
{
    *filter =
        (struct filter){.by_reason = settings->reason.count, .by_cause = settings->cause.count};
    vec_for_each(item, &settings->lock)
        *vec_push(&filter->locks) = xstrdup(*item);
    vec_for_each(item, &settings->stack)
        *vec_push(&filter->stacks) = xstrdup(*item);
    vec_for_each(item, &settings->cgroup)
        add_cgroup(&filter->cgroups, *item);
    vec_for_each(item, &settings->culprit_cgroup)
        add_cgroup(&filter->culprit_cgroups, *item);

    char *problem = add_kinds(filter, &settings->type) ?: add_causes(filter->reasons, REASONS, &settings->reason, "reason")
        ?: add_causes(filter->causes, CAUSES, &settings->cause, "cause");

    if (!problem)
        problem = add_ranges(&filter->cpus, &settings->cpu, "cpu", MAX_CPUS - 1);
    if (!problem)
        problem = add_ranges(&filter->pids, &settings->pid, "pid", LARGEST_PID);
    if (!problem)
        problem = add_ranges(&filter->tids, &settings->tid, "tid", LARGEST_PID);
    if (problem)
        filter_free(filter);
    return problem;
}

void filter_free(struct filter *filter)
{
    string_list_free(&filter->locks);
    string_list_free(&filter->stacks);
    string_list_free(&filter->cgroups);
    string_list_free(&filter->culprit_cgroups);
    vec_free(&filter->cpus);
    vec_free(&filter->pids);
    vec_free(&filter->tids);
    *filter = (struct filter){0};
}

bool filter_names_lock(const char *item, const char *name)
{
    const char *dot = strrchr(name, '.');

    return strcmp(item, name) == 0 || (dot && strcmp(item, dot + 1) == 0) ||
           (strcmp(item, "rq_lock") == 0 && strcmp(name, "rq.lock") == 0);
}

bool filter_passes_resource(const struct filter *filter, const struct resource *lock)
{
    if (filter->without[source_of(lock)] ||
        (filter->by_kind && !filter->kinds[lock->type][lock->mode]) ||
        (filter->by_reason && !filter->reasons[resource_reason(lock)]))
        return false;
    vec_for_each(item, &filter->locks)
        if (source_of(lock) == SOURCE_LOCKS && filter_names_lock(*item, lock->name))
            return true;
    return !filter->locks.count;
}

bool filter_passes_id(const id_ranges *ranges, bool known, uint32_t id)
{
    vec_for_each(range, ranges)
        if (known && id >= range->first && id <= range->last)
            return true;
    return !ranges->count;
}

static bool passes_stack(const string_list *texts, const struct stack *stack)
{
    vec_for_each(text, texts)
        for (unsigned i = 0; stack && i < stack->depth; i++)
            if (strstr(stack->frames[i], *text))
                return true;
    return !texts->count;
}

static bool passes_paths(const string_list *paths, const struct workload *workload)
{
    /* With mixed cgroup drivers a pod's label ends inside a name, so it is no ancestor. */
    vec_for_each(path, paths)
        if ((starts_with(workload->path, *path) && strchr("/", workload->path[strlen(*path)])) ||
            strcmp(workload->cgroup, *path) == 0)
            return true;
    return !paths->count;
}

bool filter_passes_workload(const struct filter *filter, const struct workload *workload)
{
    return passes_paths(&filter->cgroups, workload);
}

bool filter_passes_part(const struct filter *filter, enum cause cause, const struct party *culprit)
{
    return (!filter->by_cause || filter->causes[cause]) &&
           passes_paths(&filter->culprit_cgroups, culprit ? culprit->workload : workload_unknown());
}

bool filter_passes_party(const struct filter *filter, const struct party *party, uint32_t cpu)
{
    return filter_passes_id(&filter->cpus, true, cpu) &&
           filter_passes_id(&filter->pids, party->known, party->pid) &&
           filter_passes_id(&filter->tids, party->known, party->tid) &&
           filter_passes_workload(filter, party->workload) &&
           passes_stack(&filter->stacks, party->stack);
}

bool filter_passes_wait(const struct filter *filter, const struct wait *wait)
{
    return filter_passes_resource(filter, &wait->resource) &&
           filter_passes_party(filter, &wait->waiter, wait->cpu);
}
