"""What tracing costs the workload: time in BPF, distortion, and throughput."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from statistics import median

from support import bpf
from support.exporter import Exporter
from support.mixed import messaging
from support.node import Host

from .figure import Effort, Figure, alternate, paired_ratio
from .peer import Perf, perf

STORMS = {"spinlock": "dup", "mutex": "lseek"}
ROOMY_RING = "--bpf.ring-size=262144"  # a wait that finds the ring full takes no stack
THROUGHPUT_ROUNDS = 4  # for each of the storms' rounds: the difference sought is far smaller


@dataclass(frozen=True)
class Cost:
    """Nanoseconds per wait."""

    bpf: float
    end: float
    reported: float


def _cost(usage: dict[str, bpf.Usage], end: str, mean_wait_seconds: float) -> Cost:
    waits = usage[end].runs
    assert waits > 1000, f"the storm caused only {waits} traced waits"
    return Cost(sum(program.ns for program in usage.values()) / waits, usage[end].ns / waits,
                mean_wait_seconds * 1e9)


def _storm(kind: str, effort: Effort) -> None:
    with bpf.statistics():
        Host().workload("storm", kind=kind, seconds=effort.seconds)


def _under_exporter(kind: str, effort: Effort, *flags: str) -> Cost:
    with Exporter(Host(), *flags, quick_harvest=False) as exporter:
        before = exporter.scrape()
        _storm(kind, effort)
        usage = bpf.usage(exporter.pid)
        change = exporter.settle() - before
    return _cost(usage, "klock_end", change.total("klock_contention_seconds_total") /
                 change.total("klock_contentions_total"))


def _under_perf(kind: str, effort: Effort, options: str) -> Cost:
    with Perf(options) as peer:
        _storm(kind, effort)
        usage = bpf.usage(peer.pid)
    return _cost(usage, "contention_end", peer.wait_seconds / peer.waits)


def storms(effort: Effort) -> Iterator[Figure]:
    """BPF time and mean wait in two-thread storms, beside perf and a stack walk on every wait"""
    perf()
    for lock, kind in STORMS.items():
        costs = alternate({
            "ours": partial(_under_exporter, kind, effort),
            "perf -ab": partial(_under_perf, kind, effort, "-ab"),
            "perf -abl": partial(_under_perf, kind, effort, "-abl"),
            "every stack": partial(_under_exporter, kind, effort, "--stacks.threshold=0",
                                   "--stacks.rate=0", "--overhead.limit=100%", ROOMY_RING),
        }, effort.rounds)
        for title, field, other, limit in [
            ("BPF time per wait", "bpf", "perf -ab", 0.15),
            ("BPF time per wait", "bpf", "every stack", 0.25),
            ("time in contention_end", "end", "perf -ab", 0.6),
            ("mean wait reported", "reported", "perf -abl", 1.5),
        ]:
            ours, theirs = ([getattr(cost, field) for cost in costs[name]]
                            for name in ("ours", other))
            ratio, noise = paired_ratio(ours, theirs)
            yield Figure(f"{lock} storm: {title} / {other}", ratio, at_most=limit,
                         detail=f"±{noise:.3f}; {median(ours):.0f} ns against "
                                f"{median(theirs):.0f} ns")


def _messages_per_second() -> float:
    return 1 / messaging(Host(), loops=150)


def _calls_per_second() -> float:
    result = Host().workload("storm", kind="dup", threads=1, seconds=0.5)
    return float(result["calls"] / result["seconds"])


def throughput(effort: Effort) -> Iterator[Figure]:
    """the speed of a busy and of an uncontended workload, traced and untraced"""
    def untraced(measure: Callable[[], float]) -> float:
        measure()  # warms up
        return measure()

    def traced(measure: Callable[[], float]) -> float:
        with Exporter(Host(), quick_harvest=False):
            return untraced(measure)

    for title, measure in [("perf bench sched messaging", _messages_per_second),
                           ("uncontended dup and close", _calls_per_second)]:
        rounds = THROUGHPUT_ROUNDS * effort.rounds
        speeds = alternate({"traced": partial(traced, measure),
                            "untraced": partial(untraced, measure)}, rounds)
        ratio, noise = paired_ratio(speeds["traced"], speeds["untraced"])
        yield Figure(f"throughput of {title} / untraced", ratio, at_least=0.99, noise=noise,
                     detail=f"±{noise:.3f} over {rounds} pairs")
