/* What the programs for critical sections and untraced spinning share with user space. */
#pragma once

#include "bpf/shared/abi.h"

/* After a pause the CPUs come back one by one, and only the later ones may show that it was one. */
#define WITNESS_NS 100000000ULL
#define MAX_CODE_RANGES 32

/* A section whose tracepoint has fired once. */
struct open_section {
    __u64 begin_ns; /* 0: none */
    __u64 steal_ns;
    __u64 began_at[2];
};

/* Consecutive ticks that found preemption off within one visit to the kernel. */
struct preempt_run {
    __u64 visit; /* a hash that tells visits apart */
    __u64 length_ns;
    __u32 ticks;
    __u32 breaks; /* how often this visit has been seen to turn preemption back on */
    __u8 context, wanted;
    struct task_info task;
    __u32 depth, shared; /* of the first stack, and how many outer frames all others had too */
    __u64 frames[STACK_DEPTH], scratch[STACK_DEPTH];
};

/* What one tick found. */
struct tick {
    __u64 now_ns, due_ns, late_ns;
    __u64 stolen_ns; /* since the last tick */
    __u64 address;   /* that it interrupted */
    __u8 context;    /* enum context, of what it interrupted */
    __u8 role;       /* enum code_role, of the address */
    __u8 in_kernel;  /* and working: not idle, and not running a guest */
    __u8 preempt_off;
    __u8 held_up; /* it is late because interrupts were off */
};

struct longest_section {
    __u64 length_ns; /* user space resets it */
    __u64 end_ns;
};

struct section_cpu {
    /* From user space: this CPU's copies of kernel variables, or 0 where there is none. */
    __u64 steal_at, syscall_token_at, kernel_stat_at;
    __u32 replugged; /* its timer has to be opened again; user space resets it */
    __u32 in_idle_softirq;
    __u64 steal_ns, steal_read_ns; /* as the tracepoints last read it */
    struct open_section open[SECTION_KINDS];
    struct longest_section longest[SECTION_KINDS];
    __u64 tick_ns, tick_steal_ns; /* at the last tick */
    __u64 unblamed_ns;
    __u32 has_tick_count, tick_count; /* the preempt count that a tick brings with it */
    struct preempt_run run;
    struct tick tick; /* here, as the verifier would follow each mix of its values on the stack */
} __attribute__((aligned(128)));

/* Fixed when the programs load. */
struct section_settings {
    __u64 period_ns;
    __u8 by_timer[SECTION_KINDS];
    __u8 spins;
};

struct section_control {
    __u32 code_count; /* from user space, before the programs attach */
    struct code_range code[MAX_CODE_RANGES];
    __u64 tick_functions[2]; /* of the kernel's own tick; older kernels have a namesake */
    __u64 tick_spin_ns;      /* its period, if it is to look for spinning */
    __u64 CACHE_LINE bar_ns[SECTION_KINDS]; /* from user space: longer sections are sampled */
    __u64 CACHE_LINE tick_ns;               /* roughly the last tick on any CPU */
    __u64 silence_from_ns, silence_to_ns;   /* the last time that there was none for long */
    __u64 reported_to_ns;
};
