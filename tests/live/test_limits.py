"""Under overload, the cost stays bounded, and totals are right or the loss is counted."""

import re
import signal
import time

import pytest
from pytest import approx

from support import bpf
from support.exporter import Exporter
from support.guest import Guest
from support.known import check_a_known_wait, top_lock, waited
from support.mixed import STORMS
from support.waiting import wait_for

TINY = [f"--bpf.{name}=8" for name in ("max-waiters", "max-classes", "max-cgroups", "ring-size")]


def long_mutex_waits(change):
    return change.value("klock_long_waits_total", type="mutex", over="0.1")


def assert_recovered(node, exporter):
    with exporter.measure() as change:
        truth = node.workload("known", rounds=3, ms=150)
    assert long_mutex_waits(change) == 3
    assert change.blamed_on("ksys_read") == waited(truth), change.blame()
    assert change.total("klock_waiters", **top_lock(change, type="mutex")) == 0


def test_with_hundreds_queued_walks_keep_to_their_budget_and_counts_are_exact(node, start_exporter):
    rate = 50
    exporter = start_exporter(f"--stacks.rate={rate}")
    # The budgets of waits and of releases each lend up to 4 walks for each of some 30 doublings of
    # an event's size and weight. The first crowd takes that, and leaves the second none.
    for lent in (2 * 4 * 30, 0):
        began = time.monotonic()
        with exporter.measure() as change:
            waits = node.workload("known", waiters=500, threads=True, rounds=10, ms=110)["waits"]
        seconds = time.monotonic() - began

        lock = top_lock(change, type="mutex")
        assert long_mutex_waits(change) == len(waits) == 5000
        assert change.total("klock_wait_seconds_sum", **lock) == approx(sum(waits), rel=0.02)
        # The budgets that this draws on together, with their burst of a fifth of a second.
        assert 0 < change.total("klock_stack_walks_total") <= 3.65 * rate * (seconds + 0.2) + lent
        callers = "klock_caller_wait_seconds_total"
        seeking = change.total(callers, caller=re.compile("lseek|fdget_pos"), **lock)
        assert seeking == approx(sum(waits), rel=0.25), change.by("caller", callers, **lock)


def test_detail_is_shed_past_the_overhead_limit_and_comes_back(node, start_exporter):
    # The limit counts harvests and scrapes too, so they must be about as rare as in real life.
    exporter = start_exporter("--overhead.limit=0.5%", quick_harvest=False)
    with node.start_workload("storm", kind="lseek", hold=True) as storm:
        storm.read_json()
        shedding = exporter.wait_for(lambda scrape: scrape.value("klock_detail_shed") > 0,
                                     "detail to be shed")
        assert (exporter.settle() - shedding).total("klock_contentions_total", type="mutex") > 1000
        storm.finish()
    wait_for(lambda: exporter.scrape().value("klock_detail_shed") == 0, "detail to return", 60,
             pause=2)
    assert_recovered(node, exporter)


@pytest.mark.parametrize("kind", ["dup", "lseek"])
def test_bpf_seconds_agree_with_the_kernels_statistics(node, exporter, kind):
    with bpf.statistics(), exporter.measure() as change:
        node.workload("storm", kind=kind, seconds=2)
    kernel_seconds = sum(program.ns for program in bpf.usage(exporter.pid).values()) / 1e9
    assert change.value("klock_bpf_seconds_total") == approx(kernel_seconds, rel=0.3)


def test_tiny_maps_lose_nothing_uncounted_and_recover(node, start_exporter, cgroup):
    exporter = start_exporter(*TINY)
    with exporter.measure() as change:
        waits = node.workload("known", waiters=200, threads=True, ms=150)["waits"]
    lost = change.value("klock_dropped_total", reason="waiters_full")
    assert 0 < long_mutex_waits(change) < len(waits) <= long_mutex_waits(change) + lost

    # More cgroups than there is room for. Those without an entry count under an ancestor.
    with exporter.measure() as change:
        waits = node.workload("brief-cgroups", under=cgroup.directory, count=20, ms=20)["seconds"]
    in_cgroups = change.total("klock_cgroup_wait_seconds_total",
                              cgroup=re.compile(f"^(/|other|unknown)$|^{cgroup.path}"))
    assert change.value("klock_dropped_total", reason="cgroups_full") > 0
    assert in_cgroups >= 0.9 * waits, change.by("cgroup", "klock_cgroup_wait_seconds_total")

    with start_exporter() as roomy, roomy.measure() as expected, exporter.measure() as change:
        for kind in STORMS:
            node.workload("storm", kind=kind, seconds=0.2)
    assert change.value("klock_dropped_total", reason="ring_full") > 0
    count = expected.total("klock_contentions_total")
    lost = change.value("klock_dropped_total", reason="waiters_full")
    assert count > 1000
    for counts in ("klock_wait_seconds_count", "klock_cgroup_contentions_total"):
        assert change.total(counts) + lost == approx(count, rel=0.05), counts

    def has_room_again():
        """Until entries come free, a wait counts under `other`, and as a loss."""
        with exporter.measure() as later:
            truth = node.workload("known", ms=150)
        assert long_mutex_waits(later) == 1
        blamed = later.blamed_on("ksys_read") == waited(truth)
        assert blamed or later.by("reason", "klock_dropped_total"), later.blame()
        return blamed

    wait_for(has_room_again, "the maps to have room again", timeout=60)


def test_ten_thousand_waiting_threads_are_counted(node, exporter):
    with exporter.measure() as change:
        with node.start_workload("known", waiters=10_000, threads=True, hold=True, ms=150) as stall:
            stall.read_json()
            during = exporter.settle()
            waits = stall.result()["waits"]

    lost = change.value("klock_dropped_total", reason="waiters_full")
    assert lost < 1000  # the default table has room, but for a few buckets that fill up
    assert 10_000 - lost <= during.total("klock_waiters", type="mutex") <= 10_010
    assert 10_000 - lost <= long_mutex_waits(change) <= 10_010
    assert change.total("klock_contention_seconds_total", type="mutex") == approx(
        sum(waits), rel=0.02 + lost / 10_000)
    assert_recovered(node, exporter)


@pytest.mark.parametrize("seconds", [2, pytest.param(60, marks=pytest.mark.slow)])
def test_totals_are_right_after_the_exporter_was_stopped(node, start_exporter, seconds):
    stopped, running = start_exporter(), start_exporter()
    with running.measure() as expected, stopped.measure() as change:
        stopped.signal(signal.SIGSTOP)
        try:
            node.workload("storm", kind="lseek", seconds=seconds)
            node.workload("known", rounds=3, ms=150)
        finally:
            stopped.signal(signal.SIGCONT)

    assert long_mutex_waits(change) == long_mutex_waits(expected) >= 3, [
        scrape.by("reason", "klock_dropped_total") for scrape in (change, expected)]
    assert change.total("klock_contentions_total") == approx(
        expected.total("klock_contentions_total"), rel=0.01)
    assert_recovered(node, stopped)


@pytest.mark.parametrize("name", [
    *(pytest.param(name, marks=pytest.mark.concurrent) for name in [*STORMS, "remap", "create"]),
    "listing", "cgroups", "network"])  # these hold up the whole machine
def test_no_wait_is_longer_than_the_workloads_slowest_call(node, cgroup, start_exporter, name):
    command, options = ("storm", {"kind": name}) if name in STORMS else (f"incident-{name}", {})
    if name in ("listing", "cgroups"):
        options["under"] = cgroup.directory
    with node.start_workload(command, hold=True, **options) as workload:
        pids = {str(task["pid"]) for task in workload.read_json()["tasks"]}
        exporter = start_exporter(f"--filter.pid={','.join(pids)}")
        exporter.wait_for(lambda scrape: scrape.total("klock_contentions_total") > 0, "a wait")
        time.sleep(1)
        scrape = exporter.settle()
        slowest = workload.result()["slowest_call_seconds"]

    gauges = scrape.samples("klock_wait_max_seconds") + scrape.samples("klock_oldest_wait_seconds")
    assert 0 < max(sample.value for sample in gauges) <= slowest, gauges


@pytest.mark.slow
@pytest.mark.guests("6.12", host=False)
def test_the_shards_of_a_large_machine_count_too(node):
    with Guest(node.name, cpus=17) as large, Exporter(large) as exporter:
        assert large.read("/sys/devices/system/cpu/possible").strip() == "0-16"
        check_a_known_wait(large, exporter)


def test_sigkill_leaves_nothing_in_the_kernel(start_exporter):
    exporter = start_exporter("--owner.release-hook=on")
    held = {kind: bpf.held_by(exporter.pid, kind) for kind in ("prog", "map", "link")}
    assert all(held.values())
    exporter.kill()
    wait_for(lambda: not any(ids & bpf.loaded(kind).keys() for kind, ids in held.items()),
             "the kernel to free the programs and maps")
