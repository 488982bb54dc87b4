/* The system calls in which an interruptible sleep is a wait, by this architecture's numbers. */
#pragma once

#include "bpf/sleeps/sleep_abi.h"

void syscall_classes_fill(struct sleep_settings *settings);
