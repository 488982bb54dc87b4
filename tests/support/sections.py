"""Critical sections of a known length, and what an exporter says about them."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from .exporter import Exporter
from .node import Node
from .scrape import Scrape

PERIOD = 0.002  # the default --timer.period
HOLD_SECONDS = 0.1  # for which the exporter holds a section back
PARANOIA = "/proc/sys/kernel/perf_event_paranoid"
EXACT_KERNEL = "6.12-preemptirq"


@dataclass(frozen=True)
class Truth:
    pid: int
    seconds: float


def make_section(node: Node, kind: str, seconds: float, count: int = 1, cpu: int = 1) -> Truth:
    """Takes tests/module/klock_sections.c. Of several sections, the truth is the longest."""
    pid, longest = node.run(
        "taskset", "-c", cpu, "sh", "-ec",
        f"echo $$; echo {kind} {round(seconds * 1e6)} {count} > /proc/klock_sections; "
        "cat /proc/klock_sections").split()
    return Truth(int(pid), float(longest))


def settle(exporter: Exporter) -> Scrape:
    """A scrape that holds every section that has ended."""
    time.sleep(HOLD_SECONDS)
    return exporter.settle()


def recorded(exporter: Exporter, query: str = "") -> list[dict[str, Any]]:
    return list(exporter.get(f"/api/v1/slow?limit=1000&{query}").json()["critical_sections"])


@contextmanager
def perf_events_allowed(guest: Node) -> Iterator[None]:
    """Debian's kernels keep them from CAP_PERFMON unless told otherwise."""
    before = guest.read(PARANOIA)
    guest.write(PARANOIA, "2")
    try:
        yield
    finally:
        guest.write(PARANOIA, before)


@contextmanager
def busy_loop(node: Node, cpu: int) -> Iterator[int]:
    """A process that makes no system calls. Gives its pid."""
    with node.start("taskset", "-c", cpu, "sh", "-c", "echo $$; while :; do :; done") as process:
        yield int(process.read_json())


@contextmanager
def only_cpu_0(guest: Node) -> Iterator[None]:
    """Keeps the guest's agent there, and so all that it starts."""
    script = 'for task in /proc/$PPID/task/*; do taskset -p "$1" "${task##*/}" || true; done'
    guest.shell(script, "1")
    try:
        yield
    finally:
        guest.shell(script, "ffffffff")
