/* Loads --web.config.file and the files that it names, and follows changes to any of them.
 * Server thread only; after the start, files are read by a worker, since a read may stall. */
#pragma once

#include "base/ref.h"
#include "exporter/http/tls.h"
#include "exporter/http/worker.h"

struct http;

/* One version of the files. Immutable and counted. */
struct security {
    struct ref ref;
    struct web_config config;
    struct tls *tls; /* NULL for plain HTTP */
};

struct reload {
    struct worker worker;
    const struct security *security; /* NULL without the flag */
    uint64_t due_ns;                 /* NEVER while the worker has the job */
    atomic_bool requested;           /* any thread may set it */
    struct reload_job {
        struct job job;
        const char *path;
        const struct security *in_force; /* not replaced while the worker has the job */
        bool requested;
        uint64_t last_read, last_tried; /* hashes of the files */
        const struct security *loaded;
    } job;
};

/* `path` may be NULL. Returns 0, or -EINVAL after logging what is wrong. */
int reload_start(struct reload *reload, const char *path);
uint64_t reload_tick(struct http *http, uint64_t now_ns);
void reload_free(struct reload *reload);
