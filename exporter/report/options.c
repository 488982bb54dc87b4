#include "exporter/report/options.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#define AT(member) offsetof(struct report_options, member)

/* A report is brief and wants to miss nothing, so some defaults are not the server's. */
static const struct {
    const char *flag, *fallback;
} own_defaults[] = {
    {"bpf.ring-size", "8192"}, /* the samples of some polls at the default --stacks.rate */
    {"owner.release-hook", "on"},
};

/* clang-format off */
static const struct flag report_flags[] = {
    {"all-cpus", FLAG_BOOL, AT(all_cpus), .letter = 'a',
     .help = "Trace the whole node, and not only COMMAND and its children."},
    {"use-bpf", FLAG_BOOL, AT(use_bpf), .letter = 'b', .help = "Accepted, and always so."},
    {"duration", FLAG_DURATION, AT(duration_ns), NULL, "DURATION", .min = NS_PER_MS,
     .help = "Stop after this long."},
    {"threads", FLAG_BOOL, AT(threads), .letter = 't', .help = "A row for each thread."},
    {"lock-addr", FLAG_BOOL, AT(instances), .letter = 'l',
     .help = "A row for each lock instance, with its address."},
    {"lock-cgroup", FLAG_BOOL, AT(cgroups), .help = "A row for each pod or cgroup."},
    {"lock-owner", FLAG_BOOL, AT(owners), .letter = 'o',
     .help = "Rows are about who held the lock, and the waiting that they caused."},
    {"by", FLAG_STRING, AT(by), NULL, "GROUPING",
     .help = "Group as the API does: lock, caller, stack, owner and so on."},
    {"source", FLAG_STRING, AT(source), NULL, "locks|blocked|all",
     .help = "Which waits: those for locks (the default), all other sleeps, or both."},
    {"reason", FLAG_LIST, AT(config.filter.reason), NULL, "REASONS", .min = 1,
     .help = "Only waits with these reasons, such as disk or journal."},
    {"cause", FLAG_LIST, AT(config.filter.cause), NULL, "CAUSES", .min = 1,
     .help = "Only the parts of waits with these causes, such as cpu_limit."},
    {"culprit-cgroup", FLAG_LIST, AT(config.filter.culprit_cgroup), NULL, "PATHS", .min = 1,
     .help = "Only the parts of waits whose culprit is in or below these cgroups."},
    {"critical", FLAG_BOOL, AT(critical),
     .help = "A row for each long section with interrupts or preemption off, and none for waits."},
    {"type-filter", FLAG_LIST, AT(config.filter.type), NULL, "TYPES", .letter = 'Y', .min = 1,
     .help = "Only these lock types, such as mutex or rwsem:R."},
    {"lock-filter", FLAG_LIST, AT(config.filter.lock), NULL, "LOCKS", .letter = 'L', .min = 1,
     .help = "Only these locks, by name, member name or address."},
    {"callstack-filter", FLAG_LIST, AT(config.filter.stack), NULL, "TEXTS", .letter = 'S', .min = 1,
     .help = "Only waits with one of these in a frame."},
    {"cgroup-filter", FLAG_LIST, AT(config.filter.cgroup), NULL, "PATHS", .letter = 'G', .min = 1,
     .help = "Only waits in or below these cgroups."},
    {"pid", FLAG_LIST, AT(config.filter.pid), NULL, "PIDS", .letter = 'p', .min = 1,
     .help = "Only these processes, by their ids on the host."},
    {"tid", FLAG_LIST, AT(config.filter.tid), NULL, "TIDS", .min = 1,
     .help = "Only these threads."},
    {"cpu", FLAG_LIST, AT(config.filter.cpu), NULL, "CPUS", .letter = 'C', .min = 1,
     .help = "Only waits that begin on these CPUs, such as 0,4-7."},
    {"entries", FLAG_COUNT, AT(entries), NULL, "N", .letter = 'E', .min = 1,
     .help = "Print only the first N rows."},
    {"key", FLAG_STRING, AT(key), "wait_total", "KEY", .letter = 'k',
     .help = "Sort by wait_total, contended, wait_max, wait_min, avg_wait or p99."},
    {"verbose", FLAG_BOOL, AT(verbose), .letter = 'v',
     .help = "A row for each whole stack, with its frames."},
    {"max-stack", FLAG_COUNT, AT(max_stack), "32", "N", .min = 1,
     .help = "Most frames to print for a stack."},
    {"quiet", FLAG_BOOL, AT(quiet), .letter = 'q', .help = "Print no heading and no notes."},
    {"field-separator", FLAG_STRING, AT(separator), NULL, "TEXT", .letter = 'x',
     .help = "Print CSV with this separator, and times in nanoseconds."},
    {"json", FLAG_BOOL, AT(json), .help = "Print JSON, as /api/v1/contention does."},
    {"stacks.rate", FLAG_COUNT, AT(config.stacks_rate), "20000", "N", .max = 1000000,
     .help = "Waits sampled per second; beyond that, figures are estimates. 0 lifts the limit."},
    {"log.level", FLAG_CHOICE, AT(config.log.level), "info", "debug|info|warn|error",
     .help = "Least severity of the notes on standard error."},
};
/* clang-format on */

static int choose_keys(struct report_options *options)
{
    unsigned *keys = &options->keys;
    const char *wanted = options->by ? query_parse_grouping(options->by, keys) : NULL;

    if (wanted)
        return fail(-EINVAL, "--by: \"%s\" is not valid; give %s", options->by, wanted);
    *keys |= (options->threads ? BY_THREAD : 0) | (options->cgroups ? BY_CGROUP : 0) |
             (options->instances ? BY_LOCK | BY_INSTANCE : 0);
    if (options->owners && !(*keys & ~(BY_LOCK | BY_INSTANCE)))
        *keys |= BY_LOCK | BY_THREAD | BY_FUNCTION;
    if (!*keys)
        *keys = BY_LOCK | BY_MODE | BY_FUNCTION;
    *keys |= (options->owners ? OF_OWNER : 0) | (options->verbose ? BY_STACK : 0);
    return 0;
}

static int check_output(struct report_options *options)
{
    const char *wanted = query_parse_sort(options->key, &options->sort);

    if (wanted)
        return fail(-EINVAL, "--key: \"%s\" is not valid; give %s", options->key, wanted);
    if (!options->separator)
        return 0;
    if (options->json)
        return fail(-EINVAL, "--field-separator and --json are different outputs; give one");
    if (strcmp(options->separator, "\\t") == 0)
        options->separator = "\t";
    if (!*options->separator || strpbrk(options->separator, "\"\r\n"))
        return fail(-EINVAL, "--field-separator: give some text without quotes or line breaks");
    return 0;
}

static int check_critical(const struct report_options *options)
{
    const struct filter_settings *filter = &options->config.filter;

    if (options->critical &&
        (options->threads || options->instances || options->cgroups || options->owners ||
         options->by || filter->type.count || filter->lock.count))
        return fail(-EINVAL, "--critical lists single sections, which have no lock; leave out -t, "
                             "-l, -o, -Y, -L, --lock-cgroup and --by");
    return 0;
}

/* Locks are filtered by class everywhere else, so only `report` itself can pick an instance. */
static void take_addresses(struct report_options *options)
{
    vec_for_each(item, &options->config.filter.lock) {
        char *end;
        uint64_t address = strtoull(*item, &end, 16);

        if (!*end && address > UINT32_MAX)
            *vec_push(&options->addresses) = address;
    }
    if (options->addresses.count) {
        options->names = options->config.filter.lock;
        options->config.filter.lock = (string_list){0};
    }
}

static int parse_flags(struct report_options *options, int argc, char **argv)
{
    struct flag_set server = config_server_flags(&options->config);
    struct flag_set tracing = config_tracing_flags(&options->config);
    AUTO_FREE struct flag *flags = xcalloc(tracing.count, sizeof(*flags));
    const struct flag_set sets[] = {{report_flags, ARRAY_SIZE(report_flags), options},
                                    {flags, tracing.count, tracing.settings}};

    /* The server's defaults, except that every wait is sampled, whatever that costs. */
    flags_parse(&server, 1, 1, argv);
    options->config.stacks_threshold_ns = 0;
    options->config.overhead_limit = 1;
    for (size_t i = 0; i < tracing.count; i++) {
        flags[i] = tracing.flags[i];
        for (size_t j = 0; j < ARRAY_SIZE(own_defaults); j++)
            if (strcmp(flags[i].name, own_defaults[j].flag) == 0)
                flags[i].fallback = own_defaults[j].fallback;
    }

    int next = flags_parse(sets, ARRAY_SIZE(sets), argc, argv);

    if (next == FLAGS_HELP) {
        puts("Usage: klock_exporter report [FLAGS] [-- COMMAND]\n\n"
             "Traces lock waits until COMMAND ends, --duration passes or Ctrl-C, then prints a\n"
             "table, with a row for each caller unless told otherwise.\n");
        flags_help(sets, ARRAY_SIZE(sets), stdout);
    }
    return next;
}

int report_options_parse(struct report_options *options, int argc, char **argv)
{
    *options = (struct report_options){0};

    const struct filter_settings *settings = &options->config.filter;
    int next = parse_flags(options, argc, argv);

    if (next <= 0)
        return next == FLAGS_HELP ? 1 : next;
    if (choose_keys(options) || check_output(options) || check_critical(options))
        return -EINVAL;
    take_addresses(options);

    AUTO_FREE char *problem = filter_build(&options->filter, settings);

    if (problem)
        return fail(-EINVAL, "%s", problem);

    const char *wanted =
        filter_set_source(&options->filter, options->source
                                                ?: options->filter.by_reason ? "all"
                                                                             : "locks");

    if (wanted)
        return fail(-EINVAL, "--source: \"%s\" is not valid; give %s", options->source, wanted);
    bool parts = query_takes_parts(options->keys, &options->filter);

    if (parts && options->keys & OF_OWNER)
        return fail(-EINVAL, "owners cannot be combined with causes or culprits; give "
                             "--by=culprit_thread or --by=culprit_cgroup");
    options->config.collector.blocked = parts || !options->filter.without[SOURCE_BLOCKED];
    options->command = next < argc ? argv + next : NULL;
    options->config.collector.owner = parts || options->keys & OF_OWNER;
    options->config.collector.critical = options->critical;
    if (!options->config.collector.owner)
        options->config.release_hook = HOOK_OFF;
    if (options->command && !options->all_cpus && !settings->pid.count && !settings->tid.count &&
        !settings->cpu.count)
        options->config.follow_children = true;
    return 0;
}

void report_options_free(struct report_options *options)
{
    const struct flag_set sets[] = {{report_flags, ARRAY_SIZE(report_flags), options},
                                    config_server_flags(&options->config),
                                    config_tracing_flags(&options->config)};

    flags_free(sets, ARRAY_SIZE(sets));
    filter_free(&options->filter);
    vec_free(&options->addresses);
    string_list_free(&options->names);
}
