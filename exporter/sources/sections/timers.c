#include "exporter/sources/sections/timers.h"

#include "base/buffer.h"
#include "base/log.h"
#include "base/thread.h"
#include "exporter/tracing/refusal.h"

#include <errno.h>
#include <linux/capability.h>
#include <linux/perf_event.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define HIGHEST_UPSTREAM_PARANOIA 2
/* Timers in step would keep finding one CPU spinning on a lock whose owner, on another, is held up
 * by its own tick. So their periods differ, by up to 0.75%. */
#define PERIOD_VARIANTS 16
#define VARIANT_ONE_IN 2003
#define HOTPLUG_POLL_MS 1000

struct timers {
    struct timer_plan plan;
    int *fds;
    _Atomic uint64_t refused;
    struct thread *thread;
};

bool timers_need_admin(void)
{
    AUTO_BUFFER struct buffer level = {0};

    buffer_read_file(&level, "/proc/sys/kernel/perf_event_paranoid", 64);
    return strtol(buffer_text(&level), NULL, 10) > HIGHEST_UPSTREAM_PARANOIA;
}

/* Returns 0, also for a CPU that is offline or filtered out, or a negative errno. */
static int open_timer(struct timers *timers, unsigned cpu)
{
    uint64_t step_ns = timers->plan.period_ns / VARIANT_ONE_IN;
    struct perf_event_attr event = {.type = PERF_TYPE_SOFTWARE,
                                    .size = sizeof(event),
                                    .config = PERF_COUNT_SW_CPU_CLOCK,
                                    .sample_period =
                                        timers->plan.period_ns - cpu % PERIOD_VARIANTS * step_ns};
    int *fd = &timers->fds[cpu];

    close_indirect(fd);
    *fd = -1;
    if (timers->plan.cpus[cpu].excluded)
        return 0;
    *fd = (int)syscall(SYS_perf_event_open, &event, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);
    if (*fd < 0)
        return errno == ENODEV ? 0 : -errno;
    return ioctl(*fd, PERF_EVENT_IOC_SET_BPF, timers->plan.program_fd) ? -errno : 0;
}

static int follow_hotplug(void *context, UNUSED int *readable)
{
    struct timers *timers = context;

    for (unsigned cpu = 0; cpu < timers->plan.cpu_count; cpu++) {
        __u32 *replugged = &timers->plan.section_cpus[cpu].replugged;
        int error = *replugged && __atomic_exchange_n(replugged, 0, __ATOMIC_ACQ_REL)
                        ? open_timer(timers, cpu)
                        : 0;

        if (error && !timers->refused++)
            log_warn("cannot open a timer on CPU %u (%s), so it is not watched for critical "
                     "sections or spinning; restart the exporter",
                     cpu, strerror(-error));
    }
    return HOTPLUG_POLL_MS;
}

static const char *explain(int error)
{
    log_debug("perf_event_open: %s", strerror(-error));
    if (error == -EMFILE)
        return "there are too few file descriptors for a timer on each CPU; raise RLIMIT_NOFILE";
    if (error == -EACCES && timers_need_admin() && !has_capability(CAP_SYS_ADMIN))
        return "this kernel refuses perf events to CAP_PERFMON; set kernel.perf_event_paranoid "
               "to 2, or grant CAP_SYS_ADMIN";
    return "the kernel refuses a cpu-clock event; allow perf_event_open() in the seccomp profile "
           "and in any security module";
}

const char *timers_start(struct timers **timers, const struct timer_plan *plan)
{
    struct timers *new = xcalloc(1, sizeof(*new));
    int error = 0;

    new->plan = *plan;
    new->fds = memset(xcalloc(plan->cpu_count, sizeof(int)), -1, plan->cpu_count * sizeof(int));
    for (unsigned cpu = 0; !error && cpu < plan->cpu_count; cpu++)
        error = open_timer(new, cpu);
    if (error) {
        timers_stop(new);
        return explain(error);
    }
    new->thread = thread_start(&(struct thread_options){
        "klock-hotplug", follow_hotplug, new, "CPUs that come online later will have no timer"});
    *timers = new;
    return NULL;
}

void timers_stop(struct timers *timers)
{
    if (!timers || !thread_stop(timers->thread))
        return;
    for (unsigned cpu = 0; cpu < timers->plan.cpu_count; cpu++)
        close_indirect(&timers->fds[cpu]);
    free(timers->fds);
    free(timers);
}

uint64_t timers_refused(const struct timers *timers)
{
    return timers ? timers->refused : 0;
}
