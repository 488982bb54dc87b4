"""How much of the mixed workload's waiting the exporter can explain."""

from collections.abc import Iterator

from support.exporter import Exporter
from support.guest import Guest
from support.mixed import run_mixed
from support.node import Host, Node
from support.scrape import Scrape

from .figure import Effort, Figure


def _mixed(node: Node) -> Scrape:
    with Exporter(node, quick_harvest=False) as exporter, exporter.measure() as change:
        run_mixed(node)
    return change


def _named(node: Node, change: Scrape, at_least: float) -> Figure:
    locks = change.by("lock", "klock_lock_wait_seconds_total")
    percent = {lock: 100 * seconds / sum(locks.values()) for lock, seconds in locks.items()}
    unnamed = [lock for lock in locks if lock.startswith("@") or lock in ("other", "unknown")]
    return Figure(f"waiting on locks with a real name, {node.name}",
                  100 - sum(percent[lock] for lock in unnamed), "%", at_least=at_least,
                  detail=", ".join(f"{lock} {percent[lock]:.1f}%" for lock in unnamed[:3]))


def _owned(change: Scrape) -> Figure:
    slept = change.by("owner", "klock_slept_seconds_total")
    return Figure("sleeping with an owner's stack",
                  100 * slept.get("known", 0) / sum(slept.values()), "%", at_least=90)


def shares(effort: Effort) -> Iterator[Figure]:
    """the shares of the mixed workload's waiting with a lock's name and with an owner"""
    change = _mixed(Host())
    yield _named(Host(), change, 95)
    yield _owned(change)


def guest_shares(effort: Effort) -> Iterator[Figure]:
    """the share with a lock's name, on Debian's 6.1 and 6.12"""
    for name in ("6.1", "6.12"):
        with Guest(name) as guest:
            yield _named(guest, _mixed(guest), 90)
