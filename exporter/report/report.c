#include "exporter/report/report.h"

#include "exporter/report/print.h"
#include "exporter/report/section_report.h"
#include "exporter/sources/collector.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define HARVEST_NS (250 * NS_PER_MS)

struct run {
    const struct report_options *options;
    struct collector *collector;
    struct result result;
    struct section_report sections;
    string_list warnings;
    sigset_t signals, outer_mask;
    pid_t child; /* 0 if none is running */
};

static bool is_chosen(const struct report_options *options, const struct wait *wait)
{
    vec_for_each(address, &options->addresses)
        if (*address == wait->address)
            return true;
    vec_for_each(name, &options->names)
        if (filter_names_lock(*name, wait->resource.name))
            return true;
    return false;
}

static const struct batch *harvest(struct run *run, bool last)
{
    const struct batch *batch = collector_harvest(run->collector, last);
    struct batch chosen = {.start_ns = batch->start_ns, .end_ns = batch->end_ns};
    bool choosing = run->options->addresses.count;

    for (size_t i = 0; choosing && i < batch->waits.count; i++)
        if (is_chosen(run->options, &batch->waits.at[i]))
            *vec_push(&chosen.waits) = batch->waits.at[i];

    const struct segment *segment = segment_new(choosing ? &chosen : batch, SIZE_MAX);

    result_add(&run->result, segment);
    section_report_add(&run->sections, run->options, batch);
    ref_put(segment);
    vec_free(&chosen.waits);
    return batch;
}

static int start_command(struct run *run)
{
    char **command = run->options->command;
    posix_spawnattr_t attributes;

    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &run->outer_mask);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);

    int error = posix_spawnp(&run->child, command[0], NULL, &attributes, command, environ);

    posix_spawnattr_destroy(&attributes);
    return error ? fail(-error, "cannot run %s: %s", command[0], strerror(error)) : 0;
}

static bool command_ended(struct run *run)
{
    int status;

    if (!run->child || waitpid(run->child, &status, WNOHANG) != run->child)
        return false;
    run->child = 0;
    if (status)
        *vec_push(&run->warnings) =
            xasprintf("the command ended with %s %d", WIFEXITED(status) ? "status" : "signal",
                      WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status));
    return true;
}

static void trace(struct run *run)
{
    uint64_t now_ns = clock_now_ns(), harvest_ns = now_ns + HARVEST_NS;
    uint64_t end_ns = run->options->duration_ns ? now_ns + run->options->duration_ns : UINT64_MAX;

    for (; now_ns < end_ns; now_ns = clock_now_ns()) {
        struct timespec pause = {.tv_nsec = (long)MIN(COLLECTOR_POLL_NS, end_ns - now_ns)};
        int number = sigtimedwait(&run->signals, NULL, &pause);

        if (number == SIGINT || number == SIGTERM || command_ended(run))
            return;
        collector_poll(run->collector);
        if (now_ns >= harvest_ns) {
            harvest(run, false);
            harvest_ns = now_ns + HARVEST_NS;
        }
    }
}

static void gather_warnings(struct run *run, const struct batch *last)
{
    const struct status *status = collector_status(run->collector);
    const struct report_options *options = run->options;
    bool about_cgroups = options->keys & BY_CGROUP || options->filter.cgroups.count;

    result_warnings(&run->result, &run->warnings);
    if (options->addresses.count && !run->result.count)
        *vec_push(&run->warnings) =
            xstrdup("the lock filter matches no lock that had a traced wait");
    if (about_cgroups && !status->features[FEATURE_CGROUPS].enabled)
        *vec_push(&run->warnings) =
            xasprintf("cgroups are unknown: %s", status->features[FEATURE_CGROUPS].note);
    for (enum drop_reason reason = 0; reason < DROP_REASONS; reason++)
        if (status->dropped[reason])
            *vec_push(&run->warnings) = xasprintf("%" PRIu64 " events were lost: %s",
                                                  status->dropped[reason], drop_reasons[reason]);
    vec_for_each(queue, &last->queues)
        if (queue->oldest_ns >= SLOW_WAIT_NS)
            *vec_push(&run->warnings) = xasprintf(
                "not counted, as they had not ended: %" PRIu64 " waits for %s, up to %s old",
                queue->waiters, queue->resource.name, duration_format(queue->oldest_ns).text);
}

static int print(struct run *run)
{
    AUTO_BUFFER struct buffer out = {0};
    bool critical = run->options->critical;

    if (critical)
        section_report_print(&out, &run->sections, run->options, &run->warnings);
    else
        report_print(&out, run->options, &run->result, &run->warnings);
    if (fputs(buffer_text(&out), stdout) < 0 || fflush(stdout))
        return fail(-errno, "cannot write the report: %s", strerror(errno));
    if (run->options->quiet || run->options->json)
        return 0;
    if (run->result.estimated && !critical)
        log_warn("figures are estimates, since not every wait was sampled; raise --stacks.rate, or "
                 "narrow with -Y, -p or -C");
    if (critical ? !run->sections.count : !run->result.row_count)
        log_info("no %s were traced%s", critical ? "sections over --critical.threshold" : "waits",
                 run->options->config.follow_children ? " in the command; -a traces the whole node"
                                                      : "");
    vec_for_each(warning, &run->warnings)
        log_warn("%s", *warning);
    return 0;
}

static int run_report(struct run *run)
{
    const struct report_options *options = run->options;
    int error = collector_new(&run->collector, &options->config, &options->filter);

    if (!error && options->critical)
        error = section_report_check(collector_status(run->collector));
    if (error || (options->command && (error = start_command(run))))
        return error;
    if (!options->command && !options->duration_ns && !options->quiet)
        log_info("tracing; Ctrl-C prints the report");
    trace(run);

    const struct batch *last = harvest(run, true);

    if (run->child)
        kill(run->child, SIGTERM);
    result_finish(&run->result);
    gather_warnings(run, last);
    return print(run);
}

int report_main(int argc, char **argv)
{
    CLEANUP(report_options_free) struct report_options options;

    log_configure(LOG_LEVEL_INFO, LOG_FORMAT_PLAIN);

    int parsed = report_options_parse(&options, argc, argv);

    if (parsed)
        return parsed < 0 ? 2 : 0;
    log_configure(options.config.log.level, LOG_FORMAT_PLAIN);

    /* The kernel side applies the filters by id even to the exact counts, which the query may use
     * only if it does not have to apply them again. */
    struct filter rest = filter_without_ids(&options.filter);
    struct run run = {.options = &options,
                      .result.query = {&rest, options.keys, options.sort,
                                       options.entries ? options.entries : SIZE_MAX}};

    sigemptyset(&run.signals);
    sigaddset(&run.signals, SIGINT);
    sigaddset(&run.signals, SIGTERM);
    sigaddset(&run.signals, SIGCHLD);
    signal(SIGCHLD, SIG_DFL); /* if ignored, the command would be reaped unseen */
    sigprocmask(SIG_BLOCK, &run.signals, &run.outer_mask);

    int error = run_report(&run);

    result_free(&run.result);
    section_report_free(&run.sections);
    string_list_free(&run.warnings);
    collector_free(run.collector);
    return error ? 1 : 0;
}
