"""How much tracing lengthens the waits that it reports."""

from collections.abc import Iterator
from functools import partial
from statistics import median

from support.exporter import Exporter
from support.node import Host

from .figure import Effort, Figure, alternate, paired_ratio
from .peer import Perf
from .programs import STORMS


def _under_exporter(kind: str, effort: Effort) -> float:
    with Exporter(Host(), quick_harvest=False) as exporter, exporter.measure() as change:
        Host().workload("storm", kind=kind, seconds=effort.seconds)
    return change.total("klock_contention_seconds_total") / change.total("klock_contentions_total")


def _under_perf(kind: str, effort: Effort) -> float:
    with Perf("-abl") as peer:  # by address, it walks no stacks
        Host().workload("storm", kind=kind, seconds=effort.seconds)
    return peer.wait_seconds / peer.waits


def mean_waits(effort: Effort) -> Iterator[Figure]:
    """the mean wait that the exporter reports in a storm, beside the one that perf does"""
    for lock, kind in STORMS.items():
        ours, theirs = alternate({"ours": partial(_under_exporter, kind, effort),
                                  "perf": partial(_under_perf, kind, effort)},
                                 effort.rounds).values()
        ratio, noise = paired_ratio(ours, theirs)
        yield Figure(f"{lock}: mean wait reported / perf -abl", ratio, at_most=1.5, noise=noise,
                     detail=f"±{noise:.3f}; {1e9 * median(ours):.0f} ns against "
                            f"{1e9 * median(theirs):.0f} ns")
