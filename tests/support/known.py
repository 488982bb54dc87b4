"""What the known waits of tests/workloads/known.c look like from the exporter."""

import re
from collections import Counter
from typing import Any
from urllib.parse import urlencode

import pytest

from .exporter import Exporter
from .node import Node
from .scrape import Scrape

# --lock: a function in the owner's stack, whether it is asleep or releasing. For a memfd it
# is shmem_file_write_iter, or generic_file_write_iter on Linux 6.1.
OWNER = {"mutex": "ksys_read", "rwsem": "_file_write_iter", "truncate": "_file_write_iter",
         "reader": "iterate_dir", "pipe": "pipe_write", "pipe-fcntl": "pipe_write"}


def waited(truth: Any, rel: float = 0.05) -> Any:
    """Equals the total of a workload's waits. A waiter's clock also runs while it has no CPU before
    or after its wait, so the total may be as little as the part that was certainly spent in it."""
    least, most = (1 - rel) * sum(truth["certain"]), (1 + rel) * sum(truth["waits"])
    return pytest.approx((least + most) / 2, abs=(most - least) / 2)


def lock_type(node: Node, kind: str) -> str:
    if node.realtime:  # a writer behind a writer waits for the rt_mutex inside the rwsem
        return "rt_rwlock" if kind == "reader" else "rt_mutex"
    return "rwsem" if kind in ("rwsem", "truncate", "reader") else "mutex"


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


def owned_share(change: Scrape, pattern: str = "^(?!unknown$)", **lock: str) -> float:
    """The part of a lock's exact waiting whose owners' frames match; by default, any frames."""
    return change.blamed_on(pattern, **lock) / change.total("klock_lock_wait_seconds_total", **lock)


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
    by_lock = change.by("lock", "klock_lock_wait_seconds_total")
    # Without the slab's evidence, as on older arm64 kernels, the function may have to name it.
    names = ["file.f_pos_lock"] + ["@__fdget_pos"] * (not change.feature("slab_names"))
    assert sum(by_lock.get(name, 0) for name in names) == waited(truth), by_lock
    assert change.blamed_on(OWNER["mutex"]) == waited(truth), (change.blame(), truth)
    return change
