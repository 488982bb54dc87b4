/* What the programs find out about the holder of a blocked wait. */
#pragma once

#include "bpf/shared/task_abi.h"

#define TAKINGS 4096
#define COMMON_IDS 4096 /* two containers have a higher thread id in common only by chance */

/* What is held or wanted of a resource that can be held in parts, such as a file's bytes. */
struct lock_range {
    __u64 owner;    /* ranges of one owner never conflict. 0: there is no range */
    __u64 from, to; /* up to, and not including */
    __u8 shared;
};

static inline _Bool ranges_conflict(const struct lock_range *a, const struct lock_range *b)
{
    return a->owner != b->owner && !(a->shared && b->shared) && a->from < b->to && b->from < a->to;
}

/* Who took a lock on a file last, or serves a FUSE connection. A key that collides with it takes
 * its place, unless tasks are waiting for it. */
struct taking {
    __u64 key, since_ns;
    __u64 others_ns; /* no other key with this place was taken later */
    __u64 wanted_ns; /* when a waiter last asked */
    __u64 task;
    __u32 tid;
    __u32 inherited; /* the task need not have taken it, but has its file open */
};

struct held_note {
    __u64 address; /* of what is held, such as a file's list of locks. 0: nothing was found */
    struct lock_range wanted, held;
    __u64 since_ns;
    __u64 until_ns;            /* if the hold was last seen before the note was taken; or 0 */
    struct task_info holder;   /* RUN_UNSEEN if it is not known */
    struct task_info agent;    /* a child that the holder waits for, and that is in a wait itself */
    struct task_clocks clocks; /* the agent's, or else the holder's */
    __u8 released;             /* the hold ends now */
    __u8 by_waker;             /* the holder is the task that ends the wait */
    __u8 weight_shift;         /* the hold stands for 2^weight_shift like it */
    __u8 without_wait;         /* no record of a wait follows */
    __u8 as_a_whole;           /* it has several threads, and none is known to be the one */
    __u8 awaits_user;          /* it is reading from a terminal */
    __u8 abandoned;            /* its holder is gone, so no one will let go */
};

/* The ways in which an open file can lead to a thing. */
enum open_as {
    OPEN_FILE,       /* it is the thing */
    OPEN_CONNECTION, /* of FUSE */
    OPEN_TO_READ,    /* a pipe, or a fanotify group */
    OPEN_TO_WRITE,
    OPEN_SOCKET,
    OPEN_TERMINAL,
};

struct opening {
    __u64 thing;
    __u64 how; /* enum open_as */
};

/* A walk through all processes, for those that have a thing open. */
struct holder_search {
    __u64 key; /* of the record that it fills in. 0: no search is needed */
    struct opening sought;
    __u64 waiter, written; /* only in a search for a reader: who waits, and for which file or 0 */
    __u64 process, oldest; /* the latter of those that fit best */
    __u8 fit;              /* enum fit */
    __u8 several, apart;   /* fit as well as that one; in more than one cgroup */
    __u8 settled;          /* it has ended, with a holder */
};

/* The variable `holder_inquiry`, which klock_find_holder and klock_search work on. */
struct holder_inquiry {
    struct held_note note;
    struct holder_search search;
    __u64 takings_since_ns; /* when klock_flock, klock_fcntl and klock_exit were attached, or 0 */
    __s64 boot_unix_ns;     /* the Unix time at which the programs' clock was 0 */
};

struct holder_request {
    __u64 waiter;
    __u32 switches; /* its count when it went to sleep */
    __u32 clue;     /* the enum sleep_clue of its reason */
};
