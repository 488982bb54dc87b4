/* What the kernel's functions mean for critical sections and for spinning. Any thread. */
#pragma once

#include "exporter/naming/frames.h"

/* Whether a section that ends in this frame is its doing, rather than its caller's. */
bool code_answers_for_section(const char *function, enum frame_role role);
bool code_serves_interrupt(const char *function);
bool code_sends_signal(const char *function);
/* As naming_code. */
size_t code_find_roles(const struct symbols *image, struct code_range *ranges, size_t room);
