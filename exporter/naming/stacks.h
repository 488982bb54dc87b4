/* Names call stacks, and keeps one copy of each. The harvest thread only. Zero to start. */
#pragma once

#include "exporter/naming/naming.h"
#include "exporter/naming/symbols.h"

struct stacks {
    struct map functions; /* an address in the image -> struct frame */
    struct map sleeps;    /* a hash of a blocked task's frames -> what they mean */
    struct map shared;    /* what a stack holds -> struct stack * */
};

const struct stack *stacks_get(struct stacks *stacks, const struct symbols *image,
                               const struct symbols *modules, const __u64 *addresses,
                               unsigned count, enum stack_cut cut);
const struct stack *stacks_extend(struct stacks *stacks, const struct stack *stack,
                                  const char *const *user_frames, unsigned count);
const struct stack *stacks_outer(struct stacks *stacks, const struct stack *stack, unsigned depth);
/* Frees the stacks that no one else holds. */
void stacks_sweep(struct stacks *stacks);
void stacks_free(struct stacks *stacks);
