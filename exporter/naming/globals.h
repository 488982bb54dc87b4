/* Names global locks on a kernel without data symbols, from hint_globals.
 *
 * On x86 a function's machine code shows which address it locks, so the names are known from the
 * start, whoever takes the lock. Elsewhere, an address gets its name when a hinted function first
 * waits for it. The harvest thread only. */
#pragma once

#include "exporter/naming/hints.h"
#include "exporter/naming/kernel.h"
#include "exporter/naming/symbols.h"

struct global {
    const struct global_hint *hint;
    uint64_t address; /* 0 while unknown */
    uint32_t size;
    bool disputed; /* the evidence names two addresses, or another lock at this one */
};

struct globals {
    VEC(struct global) list;
    bool real_time; /* PREEMPT_RT, where most locks are rt_mutexes */
    bool from_code; /* the addresses were read from machine code */
};

void globals_locate(struct globals *globals, const struct kernel_view *kernel,
                    const struct symbols *image);
void globals_free(struct globals *globals);
/* `function` waited for the lock, or is NULL. Returns the symbol, or NULL. */
const char *globals_name(struct globals *globals, uint64_t address, enum wait_kind lock,
                         const char *function);
/* Logs at debug level how the addresses compare with data symbols, to check the hints. */
void globals_audit(const struct globals *globals, const struct symbols *image);
