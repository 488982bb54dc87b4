"""An optional program that the kernel refuses takes no other with it."""

import pytest
from pytest import approx

from support import build
from support.exporter import SHIPPED
from support.known import OWNER


@pytest.fixture
def start_refusing(start_exporter, monkeypatch):
    """start_refusing(program, *flags) gives an exporter whose attempts to load it have failed."""
    def start(program, *flags, **options):
        library = build.workload().with_name("libklock_refuse.so")
        with monkeypatch.context() as environment:
            environment.setenv("LD_PRELOAD", str(library))
            environment.setenv("KLOCK_REFUSE", program)
            exporter = start_exporter(*flags, **options)
        assert f"klock_refuse: {program}" in exporter.log, "it did not try to load that program"
        return exporter

    return start


def count_a_known_wait(node, exporter):
    with exporter.measure() as change:
        waited = approx(sum(node.workload("known", rounds=3, ms=150)["waits"]), rel=0.05)
    assert change.total("klock_lock_wait_seconds_total", lock="file.f_pos_lock") == waited
    return change, waited


def test_without_the_release_tracepoint_a_sleeping_owner_is_blamed(node, start_refusing):
    if node.version < (7, 2):
        pytest.skip("this kernel has no such tracepoint")
    exporter = start_refusing("klock_release", "--owner.release-hook=on")
    change, waited = count_a_known_wait(node, exporter)
    assert not change.feature("owner_release_tracepoint")
    assert change.blamed_on(OWNER["mutex"]) == waited, change.blame()


def test_without_the_timer_a_sleeping_owner_is_blamed(node, start_refusing):
    exporter = start_refusing("klock_tick", "--collector.critical", "--critical.source=timer",
                              capabilities=SHIPPED | {"SYS_ADMIN"})
    change, waited = count_a_known_wait(node, exporter)
    assert not change.feature("critical_timer")
    assert change.blamed_on(OWNER["mutex"]) == waited, change.blame()


def test_without_looks_at_waits_in_flight_a_wait_is_counted(node, start_refusing):
    change, _ = count_a_known_wait(node, start_refusing("klock_look"))
    assert not change.feature("owner_look")
