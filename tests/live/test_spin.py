"""The spin collector, against perf's own samples."""

import re
from collections import Counter

import pytest

from support import build
from support.exporter import SHIPPED
from support.tools import need

SPIN = "klock_untraced_spin_seconds_total"
PERF_PERIOD = 0.000497
RWSEM_SPINNING = {"rwsem_spin_on_owner", "rwsem_optimistic_spin", "rwsem_down_write_slowpath",
                  "osq_lock", "osq_unlock", "osq_wait_next"}
LOCKING = re.compile(r"rwsem_|osq_|(__)?down_write")


@pytest.fixture
def spin_exporter(start_exporter):
    return start_exporter("--collector.spin", "--timer.period=1ms", "--no-collector.owner",
                          capabilities=SHIPPED | {"SYS_ADMIN"})


def spinning_by_perf(node, data, *command):
    """Seconds in the rwsem's spinning functions, by the first function above the lock's code."""
    perf = [need("unshare"), "--mount", need("perf")]  # it leaves tracefs mounted
    node.run(*perf, "record", "--no-buildid", "--no-bpf-event", "-e", "cpu-clock:k", "-g", "-c",
             round(PERF_PERIOD * 1e9), "-o", str(data), "--", *command)
    seconds = Counter()
    for sample in node.run(*perf, "script", "-F", "ip,sym", "-i", str(data)).split("\n\n"):
        frames = [line.split()[1].split(".")[0] for line in sample.splitlines() if line.strip()]
        if frames and frames[0] in RWSEM_SPINNING:
            seconds[next(frame for frame in frames if not LOCKING.match(frame))] += PERF_PERIOD
    return seconds


def test_an_rwsem_writers_spin_agrees_with_perf(node, spin_exporter, tmp_path):
    ours, theirs = Counter(), Counter()
    # Enough samples that chance alone stays far within the tolerance.
    for _ in range(6):
        with spin_exporter.measure() as change:
            theirs += spinning_by_perf(node, tmp_path / "perf.data",
                                       build.workload(node.architecture), "incident-create",
                                       "--processes=2", "--seconds=2")
        ours += change.by("caller", SPIN, type="rwsem")
        if theirs.total() > 1:
            break
    print(f"ours: {dict(ours)}\nperf: {dict(theirs)}")
    assert theirs.total() > 0.4, "the workload hardly spun"
    assert ours.total() == pytest.approx(theirs.total(), rel=0.2)
    [(caller, seconds)] = theirs.most_common(1)
    assert ours[caller] == pytest.approx(seconds, rel=0.2)


def spinning_by_ticks_and_perf(node, exporter, data, *workload, enough):
    ours = theirs = 0
    for _ in range(8):
        with exporter.measure() as change:
            theirs += spinning_by_perf(node, data, build.workload(node.architecture), *workload,
                                       "--seconds=2").total()
        ours += change.total(SPIN, type="rwsem")
        if theirs > enough:
            break
    assert theirs > 0.4 * enough, "the workload hardly spun"
    return ours, theirs


def test_with_no_flag_the_ticks_estimate_an_rwsem_writers_spin(node, shared_exporter, tmp_path):
    # At 250 ticks a second, it takes two seconds of spinning to bring chance down to 5%.
    ours, theirs = spinning_by_ticks_and_perf(node, shared_exporter(), tmp_path / "perf.data",
                                              "overwriters", enough=2)
    assert ours == pytest.approx(theirs, rel=0.2)


def test_with_no_flag_the_ticks_do_not_miss_brief_spins(node, shared_exporter, tmp_path):
    """These holds are as short as a tick's interrupt, so the ticks also find spinning that they
    cause. How much depends on what an interrupt costs the machine at that moment."""
    ours, theirs = spinning_by_ticks_and_perf(node, shared_exporter(), tmp_path / "perf.data",
                                              "incident-create", "--processes=2", enough=1)
    assert ours >= 0.8 * theirs


@pytest.mark.parametrize("kind,lock_type", [("dup", "spinlock"), ("lseek", "mutex")])
def test_traced_waits_are_not_counted_twice(node, spin_exporter, kind, lock_type):
    """These spin in the functions that the collector looks for, but inside traced waits."""
    if lock_type == "spinlock" and not spin_exporter.scrape().samples("klock_kernel_info",
                                                                      spinlocks="all"):
        pytest.skip("this kernel does not trace a spinlock's first waiter")
    with spin_exporter.measure() as change:
        node.workload("storm", kind=kind, seconds=1.5)
    traced = change.value("klock_contention_seconds_total", type=lock_type)
    print(f"traced: {traced}, untraced: {change.by('caller', SPIN)}")
    assert traced > 0
    # The slow path has a few instructions outside the tracepoints.
    assert change.total(SPIN) < 0.2 * traced + 0.01
