/* Log lines on standard error. Any thread.
 *
 * A full pipe must not stop the harvest or a scrape, so after log_start_writer lines go through a
 * bounded queue to a thread of their own, and those that do not fit are counted. */
#pragma once

#include "base/util.h"

enum log_level {
    LOG_LEVEL_DEBUG,
    LOG_LEVEL_INFO,
    LOG_LEVEL_WARN,
    LOG_LEVEL_ERROR
};

enum log_format {
    LOG_FORMAT_LOGFMT,
    LOG_FORMAT_JSON,
    LOG_FORMAT_PLAIN, /* "klock_exporter: message", for commands that a person runs */
};

struct log_field {
    const char *key, *value;
};

/* Call before starting any thread. */
void log_configure(enum log_level level, enum log_format format);
void log_start_writer(void);
/* Gives the writer a moment to empty its queue. */
void log_flush(void);
uint64_t log_dropped_lines(void);
bool log_wants(enum log_level level);

void log_fields(enum log_level level, const char *message, const struct log_field *fields,
                size_t count);
void log_printf(enum log_level level, const char *format, ...) PRINTF(2, 3);

#define log_debug(...) log_printf(LOG_LEVEL_DEBUG, __VA_ARGS__)
#define log_info(...) log_printf(LOG_LEVEL_INFO, __VA_ARGS__)
#define log_warn(...) log_printf(LOG_LEVEL_WARN, __VA_ARGS__)

/* The error helper: logs what failed, why, and the cure, and is worth `error`, a negative errno.
 * Callers pass the value up and log nothing more. */
#define fail(error, ...)                          \
    ({                                            \
        int error_ = (error);                     \
        log_printf(LOG_LEVEL_ERROR, __VA_ARGS__); \
        error_;                                   \
    })
