"""A wait whose end was missed must not turn into a stuck lock."""

import pytest

HARVESTS = 10

# The module's lock, whether the waiter reads, the type, and the type on a real-time kernel.
LOCKS = [
    ("mutex", False, "mutex", "rt_mutex"),
    ("rwsem", True, "rwsem", "rt_rwlock"),
    ("percpu_rwsem", True, "percpu_rwsem", "percpu_rwsem"),
    ("semaphore", False, "semaphore", "semaphore"),
    ("rt_mutex", False, "rt_mutex", "rt_mutex"),
]


def is_cleared(exporter, before, kind):
    """Whether, within a few harvests, the slot is counted as lost and shows no more."""
    for _ in range(HARVESTS // 2):
        change = exporter.settle() - before
        if (change.value("klock_dropped_total", reason="missed_end")
                and not change.total("klock_waiters", type=kind)
                and not change.samples("klock_stuck_wait_seconds", type=kind)):
            return True
    return False


@pytest.mark.guests(host=False)
def test_a_leftover_slot_is_cleared_while_its_thread_sleeps_elsewhere(node, shared_exporter):
    exporter, stuck = shared_exporter(), []
    with node.module("klock_calls"):
        for lock, reads, usual_type, realtime_type in LOCKS:
            before = exporter.settle()
            with node.start_workload("leftover", exporter=exporter.pid, lock=lock,
                                     waiter_reads=reads) as leftover:
                leftover.read_json()
                if not is_cleared(exporter, before, realtime_type if node.realtime else usual_type):
                    stuck.append(lock)
                leftover.finish()
    assert not stuck
