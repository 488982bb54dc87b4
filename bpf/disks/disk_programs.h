/* Samples the requests to each disk, with whom they are for.
 *
 * A fast disk leaves room for one short program on a request's way. So none runs at its end: user
 * space asks whether a sampled request is still pending. */
#pragma once

#include "bpf/disks/awaited_disks.h"
#include "bpf/disks/dirtiers.h"
#include "bpf/sleeps/io_limits.h"

/* A request's work is its bytes and this, so that one with no data counts too. */
#define REQUEST_WORK 4096
#define BIO_OPERATION_MASK 0xff
#define OPERATION_WRITE 1

/* A sample stands for a sixteenth of what its disk has done in the window so far, or for itself if
 * that is more. So a million requests take 200 samples. Once the node has had many, it is half. */
#define WINDOW_NS 500000000
#define STRIDE_SHIFT 4
#define CROWDED_STRIDE_SHIFT 1
#define CROWDED_SAMPLES 512
#define DISK_WINDOWS 256

/* Only a sample writes it. */
struct disk_window {
    __u64 end_jiffy, sum;
};

struct disk_window disk_windows[DISK_WINDOWS], node_window;

static __always_inline void add_to_window(struct disk_window *window, __u64 more)
{
    __u64 jiffy = bpf_jiffies64();

    if (jiffy >= window->end_jiffy)
        *window = (struct disk_window){jiffy + WINDOW_NS / sleep_settings.jiffy_ns, 0};
    window->sum += more;
}

static __always_inline struct disk_window *window_of(__u64 disk)
{
    return &disk_windows[(disk * 0x9e3779b97f4a7c15ULL >> 32) % DISK_WINDOWS];
}

/* The file whose dirty pages a request writes, or 0. */
static __always_inline __u64 written_inode(__u64 bio)
{
    if ((int_in(bio, OFFSET_IN(struct bio, bi_opf)) & BIO_OPERATION_MASK) != OPERATION_WRITE ||
        !int_in(bio, OFFSET_IN(struct bio, bi_iter.bi_size)))
        return 0;

    __u64 vector = ADDRESS_IN(struct bio, bio, bi_io_vec) +
                   (__u64)int_in(bio, OFFSET_IN(struct bio, bi_iter.bi_idx)) *
                       bpf_core_type_size(struct bio_vec);
    __u64 folio = folio_of(ADDRESS_IN(struct bio_vec, vector, bv_page));

    return FOLIO_IS(folio, writeback) ? inode_with(folio) : 0;
}

/* The cgroup that the kernel charges a request to, if that is one of v2 below the root. */
static __always_inline __u32 charged_cgroup(__u64 bio)
{
    if (!bpf_core_field_exists(((struct bio *)0)->bi_blkg))
        return CGROUP_UNKNOWN;

    __u64 group = ADDRESS_IN(struct blkcg_gq, ADDRESS_IN(struct bio, bio, bi_blkg), blkcg);
    __u64 cgroup = ADDRESS_IN(struct blkcg, group, css.cgroup);
    int nearest = CGROUP_UNKNOWN;

    if (!parent_cgroup(cgroup) || is_of_v1(cgroup))
        return CGROUP_UNKNOWN;
    for (int depth = 0; cgroup && depth < MAX_CGROUP_DEPTH; depth++)
        cgroup = enter_and_climb(cgroup, &nearest);
    return nearest;
}

/* Whoever writes pages back, as sync does, need not have dirtied them. */
static __always_inline void find_user(__u64 bio, __u64 work, struct task_info *user)
{
    __u64 inode = written_inode(bio);

    if (inode && take_dirtier(inode, work / settings.page_size, user))
        return;
    if (inode || bpf_get_current_task_btf()->flags & TASK_IS_KERNEL_THREAD)
        *user = (struct task_info){.cgroup = charged_cgroup(bio), .state = RUN_UNSEEN};
    else
        describe_running(user, false);
}

__noinline int sample_request(__u64 bio, __u64 disk, __u64 work)
{
    struct subject subject = {.type = RECORD_REQUEST};
    __u64 position;

    add_to_window(window_of(disk), work);
    add_to_window(&node_window, 1);

    struct record *record = record_start(&subject, bpf_ktime_get_ns(), &position);

    if (!record)
        return 0;
    record->request = (struct disk_request){bio, disk, end_sector_of(bio), work};
    find_user(bio, work, &record->task);
    record_finish(record, position);
    return 0;
}

PROGRAM(klock_request, "tp_btf/block_bio_queue", TIMED_REQUEST)
{
    struct bio *bio = (struct bio *)arguments[0];
    __u64 disk = ADDRESS_OF(bio->bi_bdev->bd_disk), jiffy = bpf_jiffies64();
    const struct disk_window *window = window_of(disk);
    __u64 work = REQUEST_WORK;
    __u64 stride = jiffy >= window->end_jiffy
                       ? 0
                       : window->sum >> (node_window.sum < CROWDED_SAMPLES ? STRIDE_SHIFT
                                                                           : CROWDED_STRIDE_SHIFT);

    /* What is neither a read nor a write, such as a discard, has a size but moves no data. */
    if ((bio->bi_opf & BIO_OPERATION_MASK) <= OPERATION_WRITE)
        work += bio->bi_iter.bi_size;
    note_request(disk, bpf_get_current_task_btf(), jiffy);
    if (may_send_for_ring(bpf_get_current_task_btf()))
        note_ring_request(ADDRESS_OF(arguments[0]), disk, jiffy);
    if (!settings.owners || !settings.cgroups)
        return;
    if (unlikely(work >= stride || (next_draw(cpu, jiffy) * (stride >> 8) >> 24) < work))
        sample_request(ADDRESS_OF(arguments[0]), disk, work > stride ? work : stride);
}

SEC("syscall")
int klock_pending(const struct disk_request *request)
{
    return is_pending(request->bio, request->end_sector);
}

SEC("syscall")
int klock_disk(struct disk_inquiry *inquiry)
{
    __u64 disk = inquiry->disk;

#pragma unroll
    for (__u64 at = 0; at < DISK_NAME_SIZE; at += sizeof(__u64))
        *(__u64 *)(inquiry->name + at) =
            read_word(disk + OFFSET_IN(struct gendisk, disk_name) + at);
    if (!bpf_core_type_exists(struct bd_holder_disk))
        return 0;

    __u64 head = disk + OFFSET_IN(struct gendisk, slave_bdevs), link = head;

#pragma unroll
    for (int count = 0; count < MOST_LOWER_DEVICES; count++) {
        if ((link = read_word(link)) == head)
            break;
        inquiry->lower[count] = lower_disk(link);
    }
    return 0;
}
