/* Time in nanoseconds, and durations as users write them. Any thread. */
#pragma once

#include <stdint.h>

#define NS_PER_US 1000ULL
#define NS_PER_MS 1000000ULL
#define NS_PER_S 1000000000ULL

/* CLOCK_MONOTONIC, which is also the clock of the BPF programs. */
uint64_t clock_now_ns(void);
/* The CPU time that this process has used. */
uint64_t clock_process_ns(void);
/* The period of the kernel's tick. */
uint64_t clock_tick_ns(void);
/* The Unix time, in seconds, of a reading of clock_now_ns. */
double clock_unix_seconds(uint64_t monotonic_ns);

static inline double ns_to_seconds(uint64_t ns)
{
    return (double)ns / (double)NS_PER_S;
}

/* Reads "0", or numbers with the units ns, us, ms, s, m, h and d, as in "1m30s" or "1.5ms".
 * Returns 0, -EINVAL, or -ERANGE past 100 years. */
int duration_parse(const char *text, uint64_t *ns);

struct duration_text {
    char text[24];
};

/* A duration for people to read, such as "1.25 ms". */
struct duration_text duration_format(uint64_t ns);
