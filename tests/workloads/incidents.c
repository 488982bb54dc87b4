/* Incidents that operators have published, in miniature. loop.h lists the options they share. */
#include "loop.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#define TASKS 4
#define LISTED_CGROUPS 200

static size_t table_bytes;

static void step_replace_table(struct loop *loop)
{
    char *table = (char *)TIMED(
        loop, mmap(NULL, table_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));

    loop_count(loop, madvise(table, table_bytes, MADV_NOHUGEPAGE));
    for (size_t offset = 0; offset < table_bytes; offset += getpagesize()) {
        table[offset] = 1;
        loop_count(loop, 0); /* a page fault can wait for the lock too */
    }
    TIMED(loop, munmap(table, table_bytes));
}

static void step_allocate(struct loop *loop)
{
    size_t size = getpagesize();
    long page = TIMED(loop, mmap(NULL, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));

    TIMED(loop, munmap((void *)page, size));
    loop_pause(loop, NS_PER_MS);
}

/* --mib=256 */
WORKLOAD(incident_remap, "a service freezes while one thread unmaps a table: mm_struct.mmap_lock")
{
    const struct loop loops[] = {{.step = step_replace_table, .name = "reloader"},
                                 {.step = step_allocate, .name = "service"}};

    table_bytes = (size_t)option_number("mib", 256) << 20;
    run_loops(loops, ARRAY_SIZE(loops));
}

/* Each task works under its own parent, or the parent's i_rwsem would be the contended lock. */
static int parents[TASKS];

static int make_directory(int parent, int number)
{
    char name[16];

    snprintf(name, sizeof(name), "%d", number);
    if (mkdirat(parent, name, 0755) != 0 && errno != EEXIST)
        die("cannot make a cgroup: %s", strerror(errno));
    return CHECK(openat(parent, name, O_RDONLY | O_DIRECTORY));
}

static void make_parents(void)
{
    const char *path = option_text("under", NULL);

    if (!path)
        die("--under must name a cgroup directory, which the caller empties afterwards");
    int root = CHECK(open(path, O_RDONLY | O_DIRECTORY));
    for (int i = 0; i < TASKS; i++)
        parents[i] = make_directory(root, i);
}

static void step_churn_cgroup(struct loop *loop)
{
    TIMED(loop, mkdirat(parents[loop->index], "child", 0755));
    TIMED(loop, unlinkat(parents[loop->index], "child", AT_REMOVEDIR));
}

static void step_list_cgroups(struct loop *loop)
{
    char entries[16 * 1024];

    TIMED(loop, lseek(parents[loop->index], 0, SEEK_SET));
    while (TIMED(loop, getdents64(parents[loop->index], entries, sizeof(entries))) > 0)
        continue;
}

/* --under=DIRECTORY */
WORKLOAD(incident_listing, "daemons hang behind a directory listing: kernfs_root.kernfs_rwsem")
{
    const struct loop loops[] = {
        {.step = step_churn_cgroup, .name = "runtime", .process = true},
        {.step = step_list_cgroups, .name = "agent", .process = true},
    };

    make_parents();
    for (int i = 0; i < LISTED_CGROUPS; i++)
        close(make_directory(parents[1], i));
    run_loops(loops, ARRAY_SIZE(loops));
}

/* --under=DIRECTORY */
WORKLOAD(incident_cgroups, "container starts queue up: cgroup_mutex")
{
    make_parents();
    run_loops(
        &(struct loop){
            .step = step_churn_cgroup, .name = "runtime", .count = TASKS, .process = true},
        1);
}

static int route_socket, ioctl_socket;

static long change_veth(uint16_t type, uint16_t flags)
{
    struct {
        struct nlmsghdr header;
        struct ifinfomsg link;
        struct rtattr name_header;
        char name[8];
        struct rtattr info_header, kind_header;
        char kind[8];
    } request = {
        .header = {sizeof(request), type, NLM_F_REQUEST | NLM_F_ACK | flags, 0, 0},
        .link = {.ifi_flags = IFF_UP, .ifi_change = IFF_UP},
        .name_header = {RTA_LENGTH(8), IFLA_IFNAME},
        .name = "klock0",
        .info_header = {RTA_LENGTH(RTA_LENGTH(8)), IFLA_LINKINFO},
        .kind_header = {RTA_LENGTH(8), IFLA_INFO_KIND},
        .kind = "veth",
    };
    struct {
        struct nlmsghdr header;
        struct nlmsgerr result;
    } answer;

    CHECK(send(route_socket, &request, sizeof(request), 0));
    CHECK(recv(route_socket, &answer, sizeof(answer), 0));
    errno = -answer.result.error;
    return answer.result.error;
}

static void step_churn_veth(struct loop *loop)
{
    TIMED(loop, change_veth(RTM_NEWLINK, NLM_F_CREATE | NLM_F_EXCL));
    TIMED(loop, change_veth(RTM_DELLINK, 0));
}

static void step_list_interfaces(struct loop *loop)
{
    struct ifconf interfaces = {0};

    TIMED(loop, ioctl(ioctl_socket, SIOCGIFCONF, &interfaces));
    loop_pause(loop, NS_PER_MS / 10);
}

WORKLOAD(incident_network, "network set-up stalls monitoring: rtnl_mutex")
{
    const struct loop loops[] = {
        {.step = step_churn_veth, .name = "cni", .process = true},
        {.step = step_list_interfaces, .name = "agent", .count = TASKS - 1, .process = true},
    };

    CHECK(unshare(CLONE_NEWNET));
    route_socket = CHECK(socket(AF_NETLINK, SOCK_RAW, NETLINK_ROUTE));
    ioctl_socket = CHECK(socket(AF_INET, SOCK_DGRAM, 0));
    run_loops(loops, ARRAY_SIZE(loops));
}

static int directory;

static void step_create_file(struct loop *loop)
{
    char name[16];

    snprintf(name, sizeof(name), "%d", loop->index);
    int file = TIMED(loop, openat(directory, name, O_WRONLY | O_CREAT, 0600));
    TIMED(loop, close(file));
    TIMED(loop, unlinkat(directory, name, 0));
}

/* --processes=4 */
WORKLOAD(incident_create, "file creation stops scaling: a directory's inode.i_rwsem")
{
    int count = (int)option_number("processes", TASKS);

    directory = scratch_directory();
    run_loops(
        &(struct loop){
            .step = step_create_file, .name = "spooler", .count = count, .process = true},
        1);
}
