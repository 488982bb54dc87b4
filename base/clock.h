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

/* The reverse, for a time in RFC 3339 or Unix seconds. One before the machine started gives 1.
 * Returns 0 or -EINVAL. */
int time_parse(const char *text, uint64_t *monotonic_ns);

/* Of clock_now_ns. */
struct period {
    uint64_t from_ns, to_ns;
};

static inline struct period period_union(struct period a, struct period b)
{
    return !a.to_ns ? b
                    : (struct period){a.from_ns < b.from_ns ? a.from_ns : b.from_ns,
                                      a.to_ns > b.to_ns ? a.to_ns : b.to_ns};
}

/* How much of the first lies within the second, from 0 to 1. */
double period_overlap(struct period period, struct period range);

static inline double ns_to_seconds(uint64_t ns)
{
    return (double)ns / (double)NS_PER_S;
}

/* Reads "0", or numbers with the units ns, us, ms, s, m, h, d, w and y, as in "1m30s" or "1.5ms".
 * Returns 0, -EINVAL, or -ERANGE past 100 years. */
int duration_parse(const char *text, uint64_t *ns);

struct duration_text {
    char text[24];
};

/* A duration for people to read, such as "1.25 ms". */
struct duration_text duration_format(uint64_t ns);
