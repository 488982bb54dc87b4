/*
 * Waits whose owners are held up in their turn. slow_scene.h lists the options that they share.
 *
 * In all of them the victim waits for a file's f_pos_lock, in lseek. The holder's own clocks say
 * what it did while it had the lock, since that is nearly all of its step.
 */
#include "slow_disk.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

#define BUFFER_BYTES (2UL << 20)
#define MAX_BUFFERS 1000 /* one call reads less than 2 GiB */
#define TRIAL_BYTES (8 * BUFFER_BYTES)
/* Against a task of the usual weight, this leaves about 3% of a CPU. */
#define STARVED_NICE 15

static int contested, backing;
static char *buffer, *page;
static size_t run_bytes;

static void step_seek(void)
{
    CHECK(lseek(contested, 0, SEEK_CUR));
}

/* Reads zeroes, which takes only CPU time, and then one more byte into `last`. */
static void read_holes(size_t bytes, void *last)
{
    struct iovec parts[MAX_BUFFERS + 1];
    int count = 0;

    for (; bytes > 0 && count < MAX_BUFFERS; bytes -= parts[count++].iov_len)
        parts[count] = (struct iovec){buffer, MIN(bytes, BUFFER_BYTES)};
    parts[count++] = (struct iovec){last, 1};
    CHECK(lseek(contested, 0, SEEK_SET));
    CHECK(readv(contested, parts, count));
}

static uint64_t cpu_time_ns(void)
{
    struct timespec time;

    CHECK(clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time));
    return time.tv_sec * NS_PER_SECOND + time.tv_nsec;
}

static void open_holes(void)
{
    contested = scratch_file(1);
    CHECK(ftruncate(contested, (MAX_BUFFERS + 1) * BUFFER_BYTES));
}

/* Finds how much can be read in --ms. */
static void prepare_run(void)
{
    uint64_t quickest_ns = UINT64_MAX;

    buffer = populated_memory(BUFFER_BYTES);
    for (int trial = 0; trial < 3; trial++) {
        uint64_t began_ns = cpu_time_ns();

        read_holes(TRIAL_BYTES, buffer);
        uint64_t took_ns = cpu_time_ns() - began_ns;
        quickest_ns = MIN(quickest_ns, took_ns);
    }
    run_bytes = TRIAL_BYTES * scene_stall_ns() / quickest_ns;
}

static void step_run(void)
{
    read_holes(run_bytes, buffer);
}

static void step_hog(void)
{
    for (uint64_t end_ns = now_ns() + 10 * NS_PER_MS; now_ns() < end_ns;)
        continue;
}

/* The victim has another CPU, so that it gets its turn between two holds. */
static void play_hold(struct party holder)
{
    holder.name = "holder";
    holder.pinned = true;
    holder.pause_ms = 5;
    scene_add(holder);
    scene_add((struct party){.name = "victim", .step = step_seek, .pinned = true, .cpu = 1});
    scene_play();
}

/* --starved   a party named `hog` takes nearly all of the holder's CPU */
WORKLOAD(chains_running, "a lock's holder needs --ms of CPU time")
{
    bool starved = option_flag("starved");

    scene_begin(50);
    open_holes();
    if (starved)
        scene_add(
            (struct party){.name = "hog", .step = step_hog, .restless = true, .pinned = true});
    play_hold((struct party){
        .prepare = prepare_run, .step = step_run, .nice = starved ? STARVED_NICE : -20});
}

static void step_read_block(void)
{
    CHECK(lseek(contested, 0, SEEK_SET));
    CHECK(read(contested, block, sizeof(block)));
}

WORKLOAD(chains_disk, "a lock's holder waits for a slow disk")
{
    scene_begin(50);
    slow_disk_mount();
    contested = uncached_file("data", 1, O_DIRECT);
    slow_down();
    play_hold((struct party){.step = step_read_block});
}

WORKLOAD(chains_fuse, "a lock's holder waits for a slow FUSE daemon")
{
    scene_begin(50);
    slow_fuse_mount();
    contested = CHECK(open(FUSE_DIRECT_FILE, O_RDONLY));
    slow_down();
    play_hold((struct party){.step = step_read_block});
}

static void step_run_then_fault(void)
{
    char *mapped = (char *)CHECK(mmap(NULL, BLOCK_BYTES, PROT_WRITE, MAP_PRIVATE, backing, 0));

    CHECK(madvise(mapped, BLOCK_BYTES, MADV_RANDOM));
    read_holes(run_bytes, mapped);
    CHECK(munmap(mapped, BLOCK_BYTES));
    posix_fadvise(backing, 0, 0, POSIX_FADV_DONTNEED);
}

WORKLOAD(chains_halves, "in each hold, a lock's holder runs for --ms and then waits for the disk")
{
    scene_begin(40);
    slow_disk_mount();
    backing = uncached_file("data", 1, 0);
    open_holes();
    slow_down();
    play_hold((struct party){.prepare = prepare_run, .step = step_run_then_fault, .nice = -20});
}

/* It takes the position's lock, and then the inode's. */
static void step_write(void)
{
    CHECK(write(contested, block, 1));
}

static void prepare_page(void)
{
    page = slow_page();
}

/* It takes only the inode's. */
static void step_write_slowly(void)
{
    CHECK(pwrite(contested, page, 1, 0));
    forget_page(page);
}

/*
 * The victim waits for `middle`, on f_pos_lock. That waits for `holder`, on the file's i_rwsem.
 * That waits in a page fault for its thread `handler`, which sleeps in user space for --ms.
 *
 * --threads=1   of the victim. The benchmark has 500.
 */
WORKLOAD(chains_queue, "threads queue behind a chain three deep")
{
    scene_begin(200);
    contested = scratch_file(1);
    scene_add((struct party){
        .name = "victim", .step = step_seek, .threads = (int)option_number("threads", 1)});
    scene_add((struct party){.name = "middle", .step = step_write});
    scene_add((struct party){
        .name = "holder", .prepare = prepare_page, .step = step_write_slowly, .pause_ms = 10});
    scene_play();
}
