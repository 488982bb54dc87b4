"""How much of its speed a workload keeps while it is traced."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial

from support.cgroups import Cgroup
from support.mixed import STORMS
from support.node import Host
from support.servers import SlowDisk, start_postgres, start_redis

from . import loads
from .figure import Effort, Figure, paired_ratio
from .tracers import Tracer, Tracers, take_turns


def _compare(title: str, load: Callable[[], float], tracers: Mapping[str, Tracer], effort: Effort,
             limits: Mapping[str, float]) -> Iterator[Figure]:
    """The exporter's speed as a share of each other contender's."""
    speeds = take_turns({"untraced": {}, **tracers}, lambda _: load(), effort.turns, load)
    ours = speeds.pop("ours")
    for name, theirs in speeds.items():
        ratio, noise = paired_ratio(ours, theirs)
        yield Figure(f"speed of {title} / {name}", ratio, at_least=limits.get(name), noise=noise,
                     detail=f"±{noise:.3f}")


def storms(effort: Effort) -> Iterator[Figure]:
    """the speed of two threads that fight over one lock, beside empty programs and perf"""
    with Tracers() as start:
        ours = start.exporter()
        tracers = {"ours": ours, "empty programs": start.empty(ours),
                   "the clock alone": start.empty(ours, timing=True), "perf": start.perf()}
        for kind in STORMS:
            yield from _compare(f"the {kind} storm", partial(loads.storm, kind), tracers, effort,
                                {"empty programs": 0.95, "perf": 1})


def switches(effort: Effort) -> Iterator[Figure]:
    """the speed of workloads that only switch tasks or make system calls, beside offcputime"""
    with Tracers() as start:
        ours = start.exporter()
        yield from _compare(
            "sched pipe on one CPU", loads.pipe,
            {"ours": ours, "empty programs": start.empty(ours),
             "offcputime": start.offcputime("--state=2")},  # its cheapest: it skips these sleeps
            effort, {"untraced": 0.95, "offcputime": 1})
        for title, load in [("sched messaging", loads.messaging),
                            ("uncontended dup", partial(loads.storm, "dup", threads=1))]:
            yield from _compare(title, load, {"ours": ours}, effort, {"untraced": 0.99})


def servers(effort: Effort) -> Iterator[Figure]:
    """the speed of Postgres and Redis"""
    with Tracers() as start:
        cgroup = Cgroup.create(Host())
        start.callback(cgroup.remove)
        disk, ours = start.enter_context(SlowDisk(Host(), cgroup, ms=0)), start.exporter()
        for title, load in [("pgbench", partial(loads.pgbench, disk, start_postgres(disk))),
                            ("redis-benchmark", partial(loads.redis, disk, start_redis(disk)))]:
            yield from _compare(title, load, {"ours": ours}, effort, {"untraced": 0.99})
