/* Stalls that need no disk. slow_scene.h lists the options that they share. */
#include "slow_scene.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <unistd.h>

#define RELAY_LOCKS 3
#define RELAY_ROUNDS 1000

static int file;
static char *page;

static void step_close_socket(void)
{
    close(CHECK(socket(AF_PACKET, SOCK_RAW, 0))); /* with no protocol, it receives nothing */
}

WORKLOAD(blocked_teardown, "closing a packet socket waits for an RCU grace period")
{
    scene_begin(0);
    scene_add((struct party){.name = "victim", .step = step_close_socket});
    scene_play();
}

static void prepare_page(void)
{
    page = slow_page();
}

static void step_touch(void)
{
    *(volatile char *)page = 1;
    forget_page(page);
}

WORKLOAD(blocked_userfault, "every page fault waits for a handler in user space")
{
    scene_begin(100);
    scene_add((struct party){.name = "victim", .prepare = prepare_page, .step = step_touch});
    scene_play();
}

static void step_touch_once(void)
{
    *(volatile char *)page = 1;
}

/* --threads=20000. With --hold, give --ms more than the scene will last. */
WORKLOAD(blocked_crowd, "many threads wait for one page")
{
    scene_begin(3600e3);
    scene_add((struct party){.name = "victim",
                             .prepare = prepare_page,
                             .step = step_touch_once,
                             .threads = (int)option_number("threads", 20000)});
    scene_play();
}

static void step_send_slowly(void)
{
    char byte;

    CHECK(send(file, page, 1, 0));
    CHECK(recv(file, &byte, 1, 0));
    forget_page(page);
}

static void step_set_option(void)
{
    CHECK(setsockopt(file, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)));
}

WORKLOAD(blocked_socket, "setsockopt waits for a socket's lock, which no tracepoint reports")
{
    struct sockaddr_in self = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};

    scene_begin(100);
    file = CHECK(socket(AF_INET, SOCK_STREAM, 0));
    CHECK(bind(file, (struct sockaddr *)&self, sizeof(self)));
    CHECK(getsockname(file, (struct sockaddr *)&self, &(socklen_t){sizeof(self)}));
    CHECK(connect(file, (struct sockaddr *)&self, sizeof(self)));
    scene_add((struct party){.name = "victim", .step = step_set_option});
    scene_add((struct party){.name = "holder", .prepare = prepare_page, .step = step_send_slowly});
    scene_play();
}

static const char *lock_kind;
static pid_t victim;
static uint64_t timeout_ns;

/* Returns the descriptor that holds the lock, or -1 if it was not to be had. */
static int lock_file(bool holder)
{
    struct flock whole = {.l_type = F_WRLCK};
    int fd = open("lock", O_RDWR | O_CREAT, 0600), result = fd;

    if (strcmp(lock_kind, "flock") == 0)
        result = flock(fd, LOCK_EX);
    else if (strcmp(lock_kind, "fcntl") == 0)
        result = fcntl(fd, F_SETLKW, &whole);
    else if (strcmp(lock_kind, "lease") != 0)
        die("--kind takes flock, fcntl or lease, not %s", lock_kind);
    else if (holder)
        result = fcntl(fd, F_SETLEASE, F_WRLCK);
    if (result >= 0)
        return fd;
    if (errno != EINTR && errno != EAGAIN)
        die("cannot take the %s: %s", lock_kind, strerror(errno));
    close(fd);
    return -1;
}

static void step_hold_file(void)
{
    int fd = lock_file(true);

    if (fd >= 0) {
        scene_stall();
        close(fd);
    }
}

static void step_want_file(void)
{
    struct itimerval timer = {
        .it_value = {timeout_ns / NS_PER_SECOND, timeout_ns % NS_PER_SECOND / 1000}};

    CHECK(setitimer(ITIMER_REAL, &timer, NULL));
    int fd = lock_file(false);
    if (fd >= 0)
        close(fd);
}

static void step_signal(void)
{
    kill(victim, SIGALRM);
}

static void interrupt(int number)
{
    (void)number;
}

/*
 * --kind=flock     or fcntl, lease
 * --timeout-ms=N   a timer ends each of the victim's waits
 * --signals        a party named `sender` ends them with signals
 */
WORKLOAD(blocked_file_lock, "a lock file is held by a program that sleeps in user space")
{
    scene_begin(100);
    lock_kind = option_text("kind", "flock");
    timeout_ns = (uint64_t)(option_number("timeout-ms", 0) * NS_PER_MS);
    CHECK(sigaction(SIGALRM, &(struct sigaction){.sa_handler = interrupt}, NULL));
    CHECK(sigaction(SIGIO, &(struct sigaction){.sa_handler = SIG_IGN}, NULL));
    victim = scene_add((struct party){.name = "victim", .step = step_want_file, .mortal = true});
    scene_add((struct party){.name = "holder", .step = step_hold_file, .pause_ms = 10});
    if (option_flag("signals"))
        scene_add((struct party){.name = "sender", .step = step_signal, .pause_ms = 50});
    scene_play();
}

static int relay[RELAY_LOCKS];

static void prepare_relay(void)
{
    for (int i = 0; i < RELAY_LOCKS; i++)
        relay[i] = CHECK(open((char[]){'a' + i, '\0'}, O_RDWR | O_CREAT, 0600));
    /* So that a wake-up does not preempt the waker. */
    CHECK(sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0}));
}

/* Two runners go round three locks, each taking the next before it lets go of the last. Neither
 * can pass the other, so on one CPU they sleep at every lock. */
static void step_relay(void)
{
    static unsigned held;
    static bool running;

    if (!running)
        CHECK(flock(relay[0], LOCK_EX));
    running = true;
    for (int i = 0; i < RELAY_ROUNDS; i++, held = (held + 1) % RELAY_LOCKS) {
        CHECK(flock(relay[(held + 1) % RELAY_LOCKS], LOCK_EX));
        CHECK(flock(relay[held], LOCK_UN));
    }
}

WORKLOAD(blocked_storm, "two processes wait for lock files as often as they can")
{
    struct party runner = {
        .prepare = prepare_relay, .step = step_relay, .restless = true, .pinned = true};

    scene_begin(0);
    runner.name = "first";
    scene_add(runner);
    runner.name = "second";
    scene_add(runner);
    scene_play();
}

static size_t memory_bytes;

static void step_allocate(void)
{
    char *memory = (char *)CHECK(
        mmap(NULL, memory_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));

    madvise(memory, memory_bytes, MADV_NOHUGEPAGE);
    for (size_t at = 0; at < memory_bytes && !scene_is_over(); at += getpagesize())
        memory[at] = 1;
    CHECK(munmap(memory, memory_bytes));
}

/* --mib=17 */
WORKLOAD(blocked_memory, "a process wants more memory than its cgroup's memory.high")
{
    scene_begin(0);
    memory_bytes = (size_t)option_number("mib", 17) << 20;
    scene_add((struct party){.name = "victim", .step = step_allocate});
    scene_play();
}

static char command[64];

static void step_command(void)
{
    CHECK(write(file, command, strlen(command)));
}

/* --command=worker, or another that takes a time in tests/module/klock_stalls.c */
WORKLOAD(blocked_driver, "calls into the module klock_stalls, which sleeps")
{
    scene_begin(100);
    snprintf(command, sizeof(command), "%s %llu", option_text("command", "worker"),
             scene_stall_ns() / NS_PER_MS);
    file = CHECK(open("/proc/klock_stalls", O_WRONLY));
    scene_add((struct party){.name = "victim", .step = step_command});
    scene_play();
}
