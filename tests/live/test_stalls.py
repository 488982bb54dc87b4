"""A stall shows with its owner whatever else is stuck, and what is no stall does not show."""

import re

import pytest
from pytest import approx

from support.known import OWNER, contention, seconds_by_name, waited

STUCK, OLDEST = "klock_stuck_wait_seconds", "klock_oldest_wait_seconds"


@pytest.fixture
def crowded_exporter(node, exporter):
    """One that has a thousand stuck locks to look after."""
    with node.start_workload("many-stuck", locks=1000) as workload:
        workload.read_json()
        exporter.wait_for(lambda scrape: scrape.total("klock_waiters", type="mutex") >= 990
                          and scrape.samples(STUCK, type="mutex"), "the locks to be stuck")
        yield exporter
        workload.finish()


def test_among_a_thousand_stuck_locks_a_new_stall_shows_with_its_owner(node, crowded_exporter):
    def shows_owner(scrape):
        return any(re.search(OWNER["rwsem"], scrape.frames(sample.labels["owner_stack"]))
                   for sample in scrape.samples(STUCK, lock="inode.i_rwsem"))

    with node.start_workload("known", lock="rwsem", hold=True) as stall:
        stall.read_json()
        crowded_exporter.wait_for(shows_owner, "the new stall and its owner", timeout=3)
        stall.finish()


def test_among_a_thousand_stuck_locks_a_reader_is_blamed(node, crowded_exporter):
    with crowded_exporter.measure() as change:
        truth = node.workload("known", lock="reader", ms=500)

    blamed = change.blamed_on(OWNER["reader"], lock="inode.i_rwsem")
    assert blamed == waited(truth), change.blame()


def test_a_crowd_of_brief_owners_is_blamed_for_its_victims_wait(node, exporter, cgroup):
    crowd, victim = cgroup.child("crowd"), cgroup.child("victim")
    waits = node.workload("crowd", threads=200, rounds=4, cgroup=crowd.directory,
                          victim_cgroup=victim.directory)["waits"]
    exporter.settle()

    blamed = seconds_by_name(contention(exporter, by="owner_cgroup", cgroup=victim.path))
    assert blamed[crowd.path] == approx(sum(waits), rel=0.1), (
        blamed, waits, exporter.get(f"/api/v1/slow?cgroup={victim.path}").text)


def test_a_crowd_cannot_take_all_the_samples_from_its_victim(node, start_exporter, cgroup):
    exporter, victim = start_exporter("--stacks.rate=50"), cgroup.child("victim")
    waits = node.workload("crowd", threads=200, rounds=4, cgroup=cgroup.child("crowd").directory,
                          victim_cgroup=victim.directory)["waits"]
    exporter.settle()

    listed = exporter.get(f"/api/v1/slow?cgroup={victim.path}&type=rwsem").json()["waits"]
    assert len(listed) == len(waits)


@pytest.mark.guests(host=False)
def test_a_parked_kernel_thread_is_not_stuck_but_a_task_on_a_held_semaphore_is(node,
                                                                               shared_exporter):
    exporter = shared_exporter()

    def stuck_for_two_seconds(lock):
        with node.start_workload("standoff", lock=lock, hold=True) as standoff:
            standoff.read_json()
            kind = "rt_mutex" if node.realtime and lock == "mutex" else lock
            scrape = exporter.wait_for(lambda scrape: scrape.total(STUCK, type=kind) > 2,
                                       f"a stuck {lock}")
            standoff.finish()
        return scrape

    with node.module("klock_parked"), node.module("klock_calls"):
        # This wait serves as a clock: the parked threads have waited for longer.
        parked = stuck_for_two_seconds("mutex")
        assert not parked.samples(STUCK, type="semaphore")
        assert parked.total(OLDEST, type="semaphore") == 0

        assert stuck_for_two_seconds("semaphore").total(OLDEST, type="semaphore") > 2
