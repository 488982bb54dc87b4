"""What the known waits of tests/workloads/known.c look like from the exporter."""

import re
from collections import Counter
from typing import Any
from urllib.parse import urlencode

import pytest

from .exporter import Exporter
from . import debian
from .node import Node
from .scrape import Scrape
from .waiting import wait_for

# --lock: a function in the owner's stack, whether it is asleep or releasing. For a memfd it
# is shmem_file_write_iter, or generic_file_write_iter on Linux 6.1.
OWNER = {"mutex": "ksys_read", "rwsem": "_file_write_iter", "truncate": "_file_write_iter",
         "reader": "iterate_dir", "pipe": "pipe_write", "pipe-fcntl": "pipe_write"}


def hides_owners(node: Node) -> bool:
    """Linux 6.1 needs fentry to show the owner of a wait that ends, and has none on arm64."""
    return node.architecture == debian.ARM64 and node.version < (6, 2)


def owner_pattern(node: Node, kind: str) -> str:
    """What must be blamed for a known wait on this node."""
    return "^unknown$" if hides_owners(node) else OWNER[kind]


def lock_type(node: Node, kind: str) -> str:
    if node.realtime:  # a writer behind a writer waits for the rt_mutex inside the rwsem
        return "rt_rwlock" if kind == "reader" else "rt_mutex"
    return "rwsem" if kind in ("rwsem", "truncate", "reader") else "mutex"


def earn_the_hook(node: Node, exporter: Exporter) -> None:
    """Where only the release hook shows owners, the stall that attaches it can go unblamed."""
    def attached() -> bool:
        node.workload("known", lock="mutex", ms=200)
        return exporter.settle().feature("owner_hook_attached")

    scrape = exporter.scrape()
    if scrape.feature("owner_wake_hook") and not scrape.feature("owner_field"):
        wait_for(attached, "the release hook to attach")


def top_lock(change: Scrape, **selection: str) -> dict[str, str]:
    """The labels of the lock with the most waiting. What it is called is for the naming tests."""
    samples = change.samples("klock_lock_wait_seconds_total", **selection)
    assert any(sample.value for sample in samples), f"no waiting on {selection}"
    return max(samples, key=lambda sample: sample.value).labels


def contention(exporter: Exporter, **parameters: object) -> Any:
    """The answer of /api/v1/contention, with every row."""
    return exporter.get(f"/api/v1/contention?{urlencode({'limit': 1000, **parameters})}").json()


def seconds_in(answer: Any, pattern: str) -> float:
    """The total of the rows, by owner or by stack, whose frames match a regular expression."""
    return sum(row["total_seconds"] for row in answer["rows"]
               if re.search(pattern, ";".join(row.get("frames") or [])))


def seconds_by_name(answer: Any) -> Counter[str]:
    seconds: Counter[str] = Counter()
    for row in answer["rows"]:
        seconds[row["name"]] += row["total_seconds"]
    return seconds


def owner_threads(exporter: Exporter, lock: str, tasks: list[Any]) -> tuple[float, float, float]:
    """Splits a workload's waiting by who is blamed: its own tasks, other threads, and nobody."""
    tids = {task["tid"] for task in tasks}
    answer = contention(exporter, by="owner_thread", lock=lock, tid=",".join(map(str, tids)))
    named = [row for row in answer["rows"] if row["name"] != "unknown"]
    own = sum(row["total_seconds"] for row in named if row["tid"] in tids)
    others = sum(row["total_seconds"] for row in named if row["tid"] not in tids)
    return own, others, answer["total_seconds"] - own - others


def check_a_known_wait(node: Node, exporter: Exporter, **options: object) -> Scrape:
    """Expects a stall to be measured and named, and returns the difference that it made."""
    with exporter.measure() as change:
        truth = node.workload("known", lock="mutex", rounds=4, ms=100, **options)
    waited = pytest.approx(sum(truth["waits"]), rel=0.05)
    by_lock = change.by("lock", "klock_lock_wait_seconds_total")
    # Without the slab's evidence, as on older arm64 kernels, the function may have to name it.
    names = ["file.f_pos_lock"] + ["@__fdget_pos"] * (not change.feature("slab_names"))
    assert sum(by_lock.get(name, 0) for name in names) == waited, by_lock
    if change.feature("owner_field"):  # test_owners.py has what older kernels can show
        assert change.blamed_on(OWNER["mutex"]) == waited
    return change
