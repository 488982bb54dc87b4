#!/bin/busybox sh
# shellcheck shell=dash
# A guest's first process.
set -e
/bin/busybox mkdir -p /proc /sys /dev /tmp /mnt /run /etc /sbin /usr/bin /usr/sbin
/bin/busybox mount -t proc proc /proc
/bin/busybox --install -s
export PATH=/usr/sbin:/usr/bin:/sbin:/bin LD_LIBRARY_PATH=/libraries
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
mount -t cgroup2 cgroup2 /sys/fs/cgroup
mkdir /dev/shm /dev/pts
mount -t devpts devpts /dev/pts
mount -t tmpfs tmpfs /dev/shm
for module in /modules/*.ko; do
    [ ! -e "$module" ] || insmod "$module"
done
ip link set lo up
until set -- /dev/vport*p1 && [ -e "$1" ]; do
    sleep 0.05
done
cd /tmp
# Not exec: the shell stays, and reaps orphans.
/bin/klock_workload agent --port="$1"
