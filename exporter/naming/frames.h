/* Tells the functions that do the kernel's work from the machinery around a wait. Any thread. */
#pragma once

#include "bpf/shared/classes.h"
#include "exporter/naming/symbols.h"

enum frame_role {
    FRAME_WORK,
    FRAME_TRACING,
    FRAME_SCHEDULING,
    FRAME_INTERRUPT, /* entry code: the frame above it is an exact address, not a return address */
    FRAME_LOCKING,   /* spinning locks, and wrappers that only pass on a primitive */
    FRAME_ACQUIRE,   /* of a sleeping lock */
    FRAME_RELEASE,
};

/* `symbol` is a function in `image`. */
enum frame_role frame_role(const struct symbols *image, const struct symbol *symbol);
bool frame_wakes(const char *function);
void frames_fill_machinery(const struct symbols *image, struct lock_places *places);
