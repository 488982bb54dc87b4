/* The stacks in user space of tasks that leave their CPU. The resolver takes their records. */
#include "exporter/sources/source.h"

#include <errno.h>
#include <unistd.h>

static int probe(UNUSED void *state, struct source_context *context)
{
    if (context->config->user_stacks)
        programs_want(context->facts->programs, "klock_leave");
    return 0;
}

static int attach(UNUSED void *state, struct source_context *context)
{
    if (!context->config->user_stacks)
        return 0;
    if (context->facts->control->set.own_pid != (uint32_t)getpid())
        return fail(-EINVAL, "--user-stacks reads /proc by the host's process ids; run it in the "
                             "host's PID namespace");
    if (programs_attach(context->facts->programs, "klock_leave") < 0)
        log_warn("tasks that are seen asleep get no frames in user space: %s", PROGRAM_REFUSED);
    return 0;
}

const struct source user_stack_source = {.state_size = 1, .probe = probe, .attach = attach};
