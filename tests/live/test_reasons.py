"""Each reason, caused for real. test_blocked.py has `rcu`, and `journal` and `fuse` again."""

import pytest

from support.blocked import TRACED_LOCK, check_a_stall, seconds_by, share
from support.exporter import SHIPPED
from support.scenes import OTHER_DRIVERS, enable_controller, held, load_drivers, play

pytestmark = pytest.mark.concurrent

OVERLAY = ("mkdir lower upper work merged; "
           "mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=work overlay merged")
STORAGE = ["disk", "journal", "writeback"]
SECONDS = 1

# the scene, its options, and the reasons that fit, of which the first is what it is for
ON_EVERY_KERNEL = {
    "read": ("read", {}, ["disk"]),
    "page": ("page", {}, ["page_lock"]),
    "userfault": ("userfault", {}, ["userfault"]),
    "flock": ("file-lock", {"kind": "flock"}, ["file_lock"]),
    "socket": ("socket", {}, ["lock"]),
    # Only the file says that this is no disk, on kernels where FUSE leaves no frame.
    "fuse-read": ("fuse", {"read": True}, ["fuse"]),
}
ON_ONE_GUEST = {
    "direct": ("read", {"direct": True}, ["disk"]),
    "sync": ("writeback", {}, ["writeback", "journal"]),
    "fcntl": ("file-lock", {"kind": "fcntl"}, ["file_lock"]),
    "lease": ("file-lock", {"kind": "lease"}, ["file_lock"]),
}
ON_THIS_MACHINE = {
    "mapped": ("read", {"mapped": True}, ["disk"]),
    "overlay": ("read", {"file": "merged/data", "prepare": OVERLAY}, ["disk"]),
    "xfs-read": ("read", {"fs": "xfs"}, ["disk"]),
    "btrfs-read": ("read", {"fs": "btrfs", "direct": True}, ["disk"]),
    "xfs-log": ("journal", {"fs": "xfs"}, ["journal", "disk", TRACED_LOCK]),
    # Whichever of the two parties comes first writes the log for both.
    "btrfs-log": ("journal", {"fs": "btrfs"}, ["disk", "journal", "worker", TRACED_LOCK]),
    "per-cpu-readers": ("readers", {"seconds": 1.5}, ["lock", "rcu", *STORAGE]),
}


def check(exporter, victim, scene, options, fitting):
    return check_a_stall(exporter, victim, f"blocked-{scene}", fitting,
                         **{"seconds": SECONDS, **options})


@pytest.mark.guests("6.1", "6.12")
@pytest.mark.parametrize("case", ON_EVERY_KERNEL)
def test_a_common_stall_has_its_reason(shared_exporter, cgroup, case):
    check(shared_exporter(), cgroup.child("victim"), *ON_EVERY_KERNEL[case])


@pytest.mark.guests("6.1")
@pytest.mark.parametrize("case", ON_ONE_GUEST)
def test_a_variant_has_its_reason(shared_exporter, cgroup, case):
    check(shared_exporter(), cgroup.child("victim"), *ON_ONE_GUEST[case])


@pytest.mark.parametrize("case", ON_THIS_MACHINE)
def test_each_file_system_has_its_reasons(shared_exporter, cgroup, case):
    check(shared_exporter(), cgroup.child("victim"), *ON_THIS_MACHINE[case])


@pytest.mark.slow
@pytest.mark.guests("6.1", "6.12", host=False)
@pytest.mark.parametrize("case", ON_THIS_MACHINE)
def test_each_file_system_has_its_reasons_in_guests(node, shared_exporter, cgroup, case):
    load_drivers(node, "overlay", "xfs", "btrfs")
    scene, options, fitting = ON_THIS_MACHINE[case]
    if node.version < (6, 9):  # which still traces a writer that waits only for readers
        fitting = [TRACED_LOCK if reason == "lock" else reason for reason in fitting]
    check(shared_exporter(), cgroup.child("victim"), scene, options, fitting)


@pytest.mark.guests("6.12", host=False)
def test_a_slow_file_server_is_network_fs(node, start_exporter, cgroup):
    load_drivers(node, *OTHER_DRIVERS["blocked-nfs"])  # first, so that their symbols are known
    check(start_exporter(),  cgroup.child("victim"), "nfs", {}, ["network_fs"])


@pytest.mark.guests("6.12", host=False)
def test_a_cgroup_over_its_memory_limit_waits_for_memory(node, shared_exporter, cgroup):
    enable_controller(cgroup, "memory")
    victim = cgroup.child("victim")
    node.write(f"{victim.directory}/memory.high", "16M")
    check(shared_exporter(), victim, "memory", {"mib": 17, "steps": 1}, ["memory"])


@pytest.mark.guests("6.12", host=False)
def test_a_writer_that_is_throttled_waits_for_writeback(node, shared_exporter, cgroup):
    node.write("/proc/sys/vm/dirty_bytes", str(1 << 20))
    try:
        check(shared_exporter(), cgroup.child("victim"), "writeback",
              {"flood": True, "seconds": 6}, ["writeback", "journal", "disk", TRACED_LOCK])
    finally:
        node.write("/proc/sys/vm/dirty_ratio", "20")  # the default, which replaces dirty_bytes


@pytest.mark.guests("6.12", host=False)
@pytest.mark.parametrize("limit, fs", [("io.cost", "ext4"), ("io.max", "ext4"),
                                       pytest.param("io.max", "btrfs", marks=pytest.mark.slow)])
def test_a_quick_disk_behind_a_limit_is_io_limit(node, shared_exporter, cgroup, limit, fs):
    """io.max holds back the request and not the task, whose stack is that of any other read."""
    load_drivers(node, fs)
    enable_controller(cgroup, "io")
    victim = cgroup.child("victim")
    prepare = {
        "io.max": f'echo "$1 riops=10" > {victim.directory}/io.max',
        "io.cost": f'cd {node.cgroup_root}; echo "$1 rseqiops=10 rrandiops=10" > io.cost.model; '
                   'echo "$1 enable=1 min=100 max=100" > io.cost.qos',
    }[limit]
    # The device outlives the test. What the limit lets through still waits a little for the disk.
    try:
        change, _ = check(shared_exporter(), victim, "read",
                          {"direct": True, "ms": 0, "prepare": prepare, "fs": fs},
                          ["io_limit", "disk"])
    finally:
        node.shell('while read -r device _; do echo "$device enable=0" > "$1"; done < "$1"',
                   f"{node.cgroup_root}/io.cost.qos")
    lost = change.by("reason", "klock_cgroup_blocked_seconds_total", cgroup=victim.path)
    assert next(iter(lost)) == "io_limit", lost


@pytest.mark.guests("6.12", host=False)
def test_a_limit_on_one_disk_is_not_blamed_for_another(node, shared_exporter, cgroup):
    load_drivers(node, "overlay", "btrfs")
    enable_controller(cgroup, "io")
    exporter, both = shared_exporter(), cgroup.child("both")
    with held(node, "blocked-read", victim=both, direct=True, ms=0,
              prepare=f'echo "$1 riops=10" > {both.directory}/io.max') as limited:
        unlimited = [play(node, "blocked-read", seconds=SECONDS, victim=both, ms=100, **options)
                     for options in ({"direct": True}, {}, {"fs": "btrfs", "direct": True},
                                     {"file": "merged/data", "prepare": OVERLAY, "direct": True})]
    exporter.settle()

    def reasons(truth):
        return seconds_by(exporter, "reason", source="blocked", tid=truth["victim"]["tid"])

    assert share(reasons(limited.truth), "io_limit") > 0.5
    for truth in unlimited:
        assert share(reasons(truth), "disk") > 0.9, reasons(truth)


@pytest.mark.guests("6.12", host=False)
def test_a_drivers_sleep_is_named_by_its_caller(node, start_exporter, cgroup):
    with node.module("klock_stalls"):
        exporter = start_exporter()
        for command, reason, caller in [("worker", "worker", "klock_test_flush"),
                                        ("nap", "other", "klock_test_nap"),
                                        ("timeout", "other", "klock_test_time_out")]:
            change, truth = check(exporter, cgroup.child(command), "driver", {"command": command},
                                  [reason])
            assert change.total("klock_caller_blocked_seconds_total", reason=reason,
                                caller=caller) >= 0.8 * truth["victim"]["slept"]


def test_without_function_names_the_reason_is_unknown(node, start_exporter, cgroup):
    exporter = start_exporter(capabilities=SHIPPED - {"SYSLOG"})
    if exporter.scrape().feature("function_names"):
        pytest.skip("this machine shows kernel addresses to everyone")
    check(exporter, cgroup.child("victim"), "teardown", {}, ["unknown"])
