/* A task's stack in user space. Shared by the BPF programs and user space. */
#pragma once

#include <linux/types.h>

#define USER_DEPTH 26
#define USER_TOP_WORDS 21

struct user_stack {
    __u64 first_stack; /* where the program's stack began, which tells it from the next exec's */
    __u64 top[USER_TOP_WORDS]; /* from the stack pointer on; zeros on other CPUs than x86 */
    __u64 frames[USER_DEPTH];  /* where it entered the kernel, then what frame pointers lead to */
};
