#include "exporter/collection/features.h"

#include <sys/stat.h>

/* The kernel gives the first PID namespace this inode number. */
#define HOST_PID_NAMESPACE 0xeffffffcU

static bool in_host_pid_namespace(void)
{
    struct stat namespace;

    return stat("/proc/self/ns/pid", &namespace) == 0 && namespace.st_ino == HOST_PID_NAMESPACE;
}

static void survey_names(struct status *status, struct naming_sources names)
{
    const char *hidden = names.functions ? NULL
                                         : "/proc/kallsyms hides its addresses; grant CAP_SYSLOG, "
                                           "and keep kernel.kptr_restrict below 2";

    status_set(status, FEATURE_FUNCTION_NAMES, hidden);
    status_set(status, FEATURE_GLOBAL_NAMES,
               names.globals ? NULL
               : hidden
                   ? hidden
                   : "the kernel lacks CONFIG_KALLSYMS_ALL, so only well-known globals are named; "
                     "give its System.map or vmlinux with --path.kernel-symbols");
    status_set(status, FEATURE_PERCPU_NAMES,
               names.percpu
                   ? NULL
                   : "the per-CPU areas cannot be found; that takes CONFIG_FAIR_GROUP_SCHED, and "
                     "per-CPU variables in BTF");
    status_set(status, FEATURE_SLAB_NAMES,
               names.slab ? NULL : "it takes Linux 6.13, or on x86 the data symbols");
    status_set(status, FEATURE_TASK_PATH_NAMES,
               names.task_paths ? NULL : "the kernel's BTF does not describe task_struct");
}

void features_survey(struct status *status, struct tracer *tracer, struct naming_sources names,
                     const char *no_cgroups)
{
    enum build look = programs_build(tracer_facts(tracer)->programs, "klock_look");
    bool sees_all =
        look < BUILD_PLAIN || (tracer_facts(tracer)->iterator && in_host_pid_namespace());

    status_set(status, FEATURE_TRACING, NULL);
    status_set(status, FEATURE_CGROUPS, no_cgroups);
    status_set(status, FEATURE_OWNER_LOOK,
               sees_all ? NULL
               : look == BUILD_REFUSED
                   ? PROGRAM_REFUSED
                   : "on this kernel it takes the host's PID namespace; run there "
                     "(hostPID: true, or --pid=host)");
    survey_names(status, names);
}
