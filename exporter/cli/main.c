#include "exporter/cli/commands.h"
#include "exporter/report/report.h"

#include <errno.h>
#include <string.h>

#define EXIT_USAGE 2

static const char usage[] =
    "Shows Prometheus who waits in the Linux kernel, for locks and all else, and why.\n\n"
    "Usage:\n"
    "  klock_exporter [FLAGS]                      serve metrics\n"
    "  klock_exporter why [FLAGS] [-- COMMAND]     trace, then say who stalled and why\n"
    "  klock_exporter check [FLAGS]                say what this kernel and these privileges "
    "allow\n"
    "  klock_exporter report [FLAGS] [-- COMMAND]  trace, then print a table; see report --help\n"
    "  klock_exporter --version\n\n"
    "Flags:\n";

static int run(const struct config *config, bool checking)
{
    CLEANUP(filter_free) struct filter filter = {0};
    AUTO_FREE char *complaint = filter_build(&filter, &config->filter);

    if (complaint)
        return fail(-EINVAL, "%s", complaint);
    log_configure(config->log.level, checking ? LOG_FORMAT_PLAIN : config->log.format);
    return checking ? check(config, &filter) : serve(config, &filter);
}

static int parse_and_run(int argc, char **argv, bool checking)
{
    struct config config = {0};
    const struct flag_set sets[] = {config_server_flags(&config), config_tracing_flags(&config)};
    int result = flags_parse(sets, ARRAY_SIZE(sets), argc, argv);

    if (result == FLAGS_HELP) {
        (void)fputs(usage, stdout);
        flags_help(sets, ARRAY_SIZE(sets), stdout);
    } else if (result == argc) {
        result = run(&config, checking);
    } else if (result > 0) {
        result = fail(-EINVAL,
                      "unexpected argument \"%s\"; the commands are why, check and report, and "
                      "they come first",
                      argv[result]);
    }
    flags_free(sets, ARRAY_SIZE(sets));
    return result;
}

int main(int argc, char **argv)
{
    const char *command = argc > 1 ? argv[1] : "";

    if (strcmp(command, "--version") == 0)
        return puts("klock_exporter " KLOCK_VERSION) < 0;
    if (strcmp(command, "report") == 0 || strcmp(command, "why") == 0)
        return report_main(argc - 1, argv + 1);

    bool checking = strcmp(command, "check") == 0;
    int error = parse_and_run(argc - checking, argv + checking, checking);

    log_flush();
    return error == -EINVAL ? EXIT_USAGE : error ? EXIT_FAILURE : EXIT_SUCCESS;
}
