#include "base/clock.h"

#include "base/util.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>
#include <time.h>

#define LONGEST_NS (100.0 * 365 * 86400 * NS_PER_S)

#define LATEST_UNIX_SECONDS 1e10 /* anything later is meant as milliseconds */

static const struct unit {
    const char *name;
    uint64_t ns;
} units[] = {
    {"ns", 1},
    {"us", NS_PER_US},
    {"ms", NS_PER_MS},
    {"s", NS_PER_S},
    {"m", 60 * NS_PER_S},
    {"h", 3600 * NS_PER_S},
    {"d", 86400 * NS_PER_S},
    {"w", 7 * 86400 * NS_PER_S},
    {"y", 365 * 86400 * NS_PER_S},
    {"µs", NS_PER_US},
};

static uint64_t read_clock(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec;
}

uint64_t clock_now_ns(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

uint64_t clock_process_ns(void)
{
    return read_clock(CLOCK_PROCESS_CPUTIME_ID);
}

uint64_t clock_tick_ns(void)
{
    struct timespec period;

    clock_getres(CLOCK_MONOTONIC_COARSE, &period);
    return period.tv_nsec;
}

double clock_unix_seconds(uint64_t monotonic_ns)
{
    return ns_to_seconds(read_clock(CLOCK_REALTIME) - clock_now_ns() + monotonic_ns);
}

/* Reads digits with an optional fraction, and moves on past them. */
static double read_decimal(const char **text)
{
    AUTO_FREE char *digits = xasprintf("%.*s", (int)strspn(*text, "0123456789."), *text);
    char *end;
    double number = strtod(digits, &end);

    *text += end - digits;
    return number;
}

/* A query string turns the plus of a time zone into a space. */
static int read_rfc3339(const char *text, double *unix_seconds)
{
    struct tm time = {0};
    const char *rest = strptime(text, "%Y-%m-%d", &time);

    if (!rest || !*rest || !strchr("Tt ", *rest) || !(rest = strptime(rest + 1, "%H:%M:%S", &time)))
        return -EINVAL;

    double fraction = *rest == '.' ? read_decimal(&rest) : 0;
    AUTO_FREE char *zone =
        xasprintf("%c%s", *rest == ' ' ? '+' : toupper((unsigned char)*rest), rest + !!*rest);
    int day = time.tm_mday;

    if (!(rest = strptime(zone, "%z", &time)) || *rest)
        return -EINVAL;
    fraction -= (double)time.tm_gmtoff;
    *unix_seconds = (double)timegm(&time) + fraction;
    return time.tm_mday == day ? 0 : -EINVAL; /* timegm moves the 30th of February on */
}

int time_parse(const char *text, uint64_t *monotonic_ns)
{
    const char *rest = text;
    double seconds = read_decimal(&rest);

    if (((*rest || rest == text) && read_rfc3339(text, &seconds)) || seconds > LATEST_UNIX_SECONDS)
        return -EINVAL;
    *monotonic_ns = (uint64_t)MAX((seconds - clock_unix_seconds(0)) * (double)NS_PER_S, 1);
    return 0;
}

double period_overlap(struct period period, struct period range)
{
    uint64_t from_ns = MAX(period.from_ns, range.from_ns), to_ns = MIN(period.to_ns, range.to_ns);

    return to_ns > from_ns ? (double)(to_ns - from_ns) / (double)(period.to_ns - period.from_ns)
                           : 0;
}

static const struct unit *unit_at(const char *text)
{
    for (size_t i = 0; i < ARRAY_SIZE(units); i++)
        if (starts_with(text, units[i].name))
            return &units[i];
    return NULL;
}

int duration_parse(const char *text, uint64_t *ns)
{
    double total = 0;

    if (!*text)
        return -EINVAL;
    for (text += strcmp(text, "0") == 0; *text;) {
        char *end;
        double count = strtod(text, &end);
        const struct unit *unit = unit_at(end);

        /* strtod alone would also take signs, exponents and "nan". */
        if (end == text || end != text + strspn(text, "0123456789.") || !unit)
            return -EINVAL;
        total += count * (double)unit->ns;
        text = end + strlen(unit->name);
    }
    if (total > LONGEST_NS)
        return -ERANGE;
    *ns = (uint64_t)__builtin_round(total);
    return 0;
}

struct duration_text duration_format(uint64_t ns)
{
    struct duration_text out;
    const struct unit *unit = units;

    while (unit->ns < NS_PER_S && ns >= unit[1].ns)
        unit++;
    (void)snprintf(out.text, sizeof(out.text), "%.*f %s", unit == units ? 0 : 2,
                   (double)ns / (double)unit->ns, unit->name);
    return out;
}
