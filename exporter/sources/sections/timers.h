/* A cpu-clock event on each CPU that runs a BPF program. Opening one takes kernel mutexes, so the
 * CPUs that come online later get theirs from a thread of this module's own. */
#pragma once

#include "bpf/sections/section_abi.h"

#include <stdbool.h>
#include <stdint.h>

struct timers;

/* The arrays have an entry for each possible CPU, and outlive the timers. */
struct timer_plan {
    int program_fd;
    uint64_t period_ns;
    unsigned cpu_count;
    const struct cpu_state *cpus;
    struct section_cpu *section_cpus;
};

/* Returns NULL, or why the kernel refuses and the cure, as static text. */
const char *timers_start(struct timers **timers, const struct timer_plan *plan);
void timers_stop(struct timers *timers);
/* How often a CPU that came online was refused one. Any thread. */
uint64_t timers_refused(const struct timers *timers);

/* Whether this kernel keeps perf events from CAP_PERFMON, as Debian's and Ubuntu's do. */
bool timers_need_admin(void);
