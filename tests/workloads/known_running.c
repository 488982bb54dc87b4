/* Waits of about a given length, behind an owner that stays on its CPU. */
#include "actor.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

/* Reading maps only the zero page, so this costs no memory but its page tables. */
#define REGION_BYTES (16ULL << 30)
#define FIRST_PAGES 64
#define TRIES_PER_ROUND 50

static char *region, *spare_page;
static size_t pages = FIRST_PAGES;
static uint64_t wanted_ns, hold_ns, wait_ns;
static bool slept;
static _Atomic bool waiter_ready;
static _Atomic uint64_t hold_began_ns;

static void populate(void *unused)
{
    (void)unused;
    while (!waiter_ready)
        continue;
    hold_began_ns = now_ns();
    CHECK(madvise(region, pages * getpagesize(), MADV_POPULATE_READ));
    hold_ns = now_ns() - hold_began_ns;
}

static long sleeps_so_far(void)
{
    struct rusage usage;

    CHECK(getrusage(RUSAGE_THREAD, &usage));
    return usage.ru_nvcsw;
}

static void protect(void *unused)
{
    long sleeps = sleeps_so_far();

    (void)unused;
    waiter_ready = true;
    while (!hold_began_ns || now_ns() < hold_began_ns + wanted_ns / 10)
        continue;

    uint64_t began_ns = now_ns();
    CHECK(mprotect(spare_page, getpagesize(), PROT_READ | PROT_WRITE));
    wait_ns = now_ns() - began_ns;
    slept = sleeps_so_far() != sleeps;
}

/* Sizes the next hold by the last. One that was preempted must not throw that far off. */
static void resize_hold(void)
{
    double factor = 1.1 * (double)wanted_ns / (double)hold_ns;

    pages = (size_t)((double)pages * (factor < 0.7 ? 0.7 : factor > 8 ? 8 : factor)) + 1;
    if (pages > REGION_BYTES / getpagesize())
        pages = REGION_BYTES / getpagesize();
}

/* --rounds=1 --ms=50. Prints the calls that slept, until that many have lasted half as long. */
WORKLOAD(known_running, "madvise holds mm_struct.mmap_lock while it fills page tables")
{
    int rounds = (int)option_number("rounds", 1), most_tries = TRIES_PER_ROUND * rounds;
    struct actor *owner = actor_start(
        (struct actor_options){.call = populate, .comm = "klock-owner", .pinned = true});
    struct actor *waiter = actor_start(
        (struct actor_options){.call = protect, .comm = "klock-waiter", .pinned = true, .cpu = 1});

    wanted_ns = (uint64_t)(option_number("ms", 50) * NS_PER_MS);
    spare_page = shared_alloc(getpagesize());
    region = mmap(NULL, REGION_BYTES, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (region == MAP_FAILED)
        die("cannot map the region: %s", strerror(errno));
    /* This fails only on a kernel that has no huge pages to avoid. */
    madvise(region, REGION_BYTES, MADV_NOHUGEPAGE);

    printf("{\"waits\": [");
    for (int tries = 0, printed = 0; rounds > 0; tries++) {
        if (tries == most_tries)
            die("the waiter keeps missing the hold");
        waiter_ready = false;
        hold_began_ns = 0;
        actor_call(owner);
        actor_call(waiter);
        actor_wait_ns(owner);
        actor_wait_ns(waiter);
        if (slept)
            printf("%s%.9f", printed++ ? ", " : "", to_seconds(wait_ns));
        rounds -= slept && wait_ns > wanted_ns / 2;
        CHECK(madvise(region, pages * getpagesize(), MADV_DONTNEED));
        resize_hold();
    }
    printf("], \"waiters\": [{\"pid\": %d, \"tid\": %d}]}\n", waiter->pid, waiter->tid);
}
