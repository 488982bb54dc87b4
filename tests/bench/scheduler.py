"""What the programs on the scheduler's tracepoints cost, beside empty ones and `offcputime`."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from statistics import median

from support import bpf, debian
from support.exporter import Exporter
from support.node import Host
from support.paths import cached
from support.process import LocalProcess
from support.scenes import play
from support.waiting import wait_for

from .figure import Effort, Figure, alternate, paired_difference, paired_ratio

TRACEPOINTS = {"klock_waking": "sched_waking", "klock_switch": "sched_switch"}
ONLY_INTERRUPTIBLE = "--state=1"  # as are the storm's waits, which are for a file lock


def _idle_sleeps(effort: Effort) -> None:
    """Two tasks that wake each other through a pipe, which is no blocked wait."""
    with bpf.statistics():
        Host().run(Host().tool("perf"), "bench", "sched", "pipe",
                   f"--loop={50_000 * effort.seconds}")


def _blocked_waits(effort: Effort) -> int:
    with bpf.statistics():
        truth = play(Host(), "blocked-storm", seconds=effort.seconds)
    return sum(runner["sleeps"] for runner in truth.values())


def _per_run(usage: dict[str, bpf.Usage]) -> dict[str, float]:
    return {name: usage[name].ns / usage[name].runs for name in TRACEPOINTS}


def _idle_under_exporter(effort: Effort) -> dict[str, float]:
    with Exporter(Host(), quick_harvest=False) as exporter:
        _idle_sleeps(effort)
        return _per_run(bpf.usage(exporter.pid))


def _idle_under_empty_programs(effort: Effort) -> dict[str, float]:
    with ExitStack() as stack:
        for name, tracepoint in TRACEPOINTS.items():
            stack.enter_context(bpf.empty_program(name, tracepoint))
        _idle_sleeps(effort)
        return _per_run(bpf.usage(os.getpid()))


def _per_blocked_wait(pid: int, effort: Effort) -> float:
    waits = _blocked_waits(effort)
    return sum(program.ns for program in bpf.usage(pid).values()) / waits


def _blocked_under_exporter(effort: Effort) -> float:
    with Exporter(Host(), quick_harvest=False) as exporter:
        return _per_blocked_wait(exporter.pid, effort)


def _blocked_under_offcputime(effort: Effort) -> float:
    tools = cached("libbpf-tools", lambda folder: debian.unpack(["libbpf-tools"], folder,
                                                                debian.NATIVE))
    peer = LocalProcess([str(tools / "usr/sbin/offcputime"), ONLY_INTERRUPTIBLE])

    def attached() -> bool:
        assert peer.status is None, peer.errors
        return bool(bpf.held_by(peer.pid, "link"))

    try:
        wait_for(attached, "offcputime to start tracing")
        return _per_blocked_wait(peer.pid, effort)
    finally:
        peer.kill()


def wakeups(effort: Effort) -> Iterator[Figure]:
    """BPF time for sleeps that are no waits, and for blocked waits beside offcputime"""
    idle = alternate({"ours": partial(_idle_under_exporter, effort),
                      "empty": partial(_idle_under_empty_programs, effort)}, 2 * effort.rounds)
    parts: list[tuple[str, Callable[[dict[str, float]], float], int]] = [
        ("a wake-up that ends no wait", lambda costs: costs["klock_waking"], 30),
        ("a sleep and wake-up that is no wait", lambda costs: sum(costs.values()), 60)]
    for title, cost, limit in parts:
        ours, empty = ([cost(costs) for costs in idle[name]] for name in ("ours", "empty"))
        extra, noise = paired_difference(ours, empty)
        yield Figure(f"{title}, over empty programs", extra, "ns", at_most=limit,
                     detail=f"±{noise:.0f}; {median(ours):.0f} ns against {median(empty):.0f} ns")

    blocked = alternate({"ours": partial(_blocked_under_exporter, effort),
                         "peer": partial(_blocked_under_offcputime, effort)}, effort.rounds)
    ratio, noise = paired_ratio(blocked["ours"], blocked["peer"])
    yield Figure("BPF time per blocked wait / offcputime", ratio, at_most=0.25,
                 detail=f"±{noise:.3f}; {median(blocked['ours']):.0f} ns against "
                        f"{median(blocked['peer']):.0f} ns")
