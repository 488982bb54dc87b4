#include "slow_disk.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/loop.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/wait.h>
#include <unistd.h>

char block[BLOCK_BYTES] __attribute__((aligned(BLOCK_BYTES)));

static void load_image(char *contents)
{
    int image = CHECK(open(option_text("image", ""), O_RDONLY));
    uint64_t offset;

    while (CHECK(read(image, &offset, sizeof(offset))) > 0) {
        if (offset > FUSE_FILE_BYTES - BLOCK_BYTES)
            die("the image is larger than the disk");
        CHECK(read(image, contents + offset, BLOCK_BYTES));
    }
    close(image);
}

/* The device detaches itself when its last user has gone. */
static int attach_loop_device(char *path, size_t size)
{
    int control = CHECK(open("/dev/loop-control", O_RDWR));
    struct loop_config config = {
        .fd = CHECK(open(FUSE_DIRECT_FILE, O_RDWR)),
        .info.lo_flags = LO_FLAGS_AUTOCLEAR,
    };

    for (;;) {
        snprintf(path, size, "/dev/loop%ld", CHECK(ioctl(control, LOOP_CTL_GET_FREE)));
        int device = CHECK(open(path, O_RDWR));

        if (ioctl(device, LOOP_CONFIGURE, &config) == 0) {
            close(config.fd);
            close(control);
            return device;
        }
        if (errno != EBUSY) /* which says that another program took it first */
            die("cannot set up %s: %s", path, strerror(errno));
        close(device);
    }
}

static void run_script(const char *script, dev_t device)
{
    char number[32];
    int status;

    snprintf(number, sizeof(number), "%u:%u", major(device), minor(device));
    pid_t shell = CHECK(fork());
    if (shell == 0)
        CHECK(execlp("sh", "sh", "-ec", script, "sh", number, NULL));
    if (CHECK(waitpid(shell, &status, 0)) && status != 0)
        die("the script of --prepare failed");
}

void slow_disk_mount(void)
{
    const char *type = option_text("fs", "ext4"), *script = option_text("prepare", NULL);
    struct stat status;
    char path[32];

    load_image(slow_fuse_mount());
    int device = attach_loop_device(path, sizeof(path));
    CHECK(fstat(device, &status));
    CHECK(mkdir("disk", 0755));
    CHECK(mount(path, "disk", type, MS_NOATIME, strcmp(type, "ext4") == 0 ? "noinit_itable" : ""));
    close(device);
    CHECK(chdir("disk"));
    if (script)
        run_script(script, status.st_rdev);
}

int uncached_file(const char *name, int blocks, int flags)
{
    int file = CHECK(open(name, O_WRONLY | O_CREAT, 0600));

    for (int i = 0; i < blocks; i++)
        CHECK(write(file, block, sizeof(block)));
    CHECK(fsync(file));
    posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED);
    close(file);
    file = CHECK(open(name, O_RDWR | flags));
    posix_fadvise(file, 0, 0, POSIX_FADV_RANDOM);
    return file;
}

/* Others reach it with nsenter. It is slow once a line has come on standard input. */
WORKLOAD(slow_disk, "a file system on a slow disk, at /mnt/disk in this process's namespace")
{
    char byte = 0;

    scene_begin(1);
    slow_disk_mount();
    printf("{\"pid\": %d}\n", getpid());
    while (byte != '\n' && CHECK(read(STDIN_FILENO, &byte, 1)) > 0)
        continue;
    slow_down();
    scene_play();
}
