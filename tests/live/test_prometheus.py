"""From a stall in the kernel to an answer from a real Prometheus."""

import math
import re
import statistics

import pytest
from prometheus_client.openmetrics.parser import text_string_to_metric_families

from support.known import OWNER, lock_type, top_lock
from support.prometheus import MODES
from support.tools import need, run

ROUNDS = 10
BUCKETS_PER_DOUBLING = {"classic": 1 / 2, "native": 4}


def increase(mode, histogram, selector):
    if mode == "native":
        return f"sum(histogram_sum(increase({histogram}{{{selector}}}[1m])))"
    return f"sum(increase({histogram}_sum{{{selector}}}[1m]))"


def quantile(mode, share, selector):
    if mode == "native":
        return f"histogram_quantile({share}, sum(klock_wait_seconds{{{selector}}}))"
    return f"histogram_quantile({share}, sum by (le) (klock_wait_seconds_bucket{{{selector}}}))"


def bucket(mode, seconds):
    return math.ceil(math.log2(seconds) * BUCKETS_PER_DOUBLING[mode])


@pytest.mark.guests
def test_a_first_stall_shows_in_increase_and_quantiles_in_both_modes(node, start_exporter,
                                                                     start_prometheus):
    exporter = start_exporter(wait=False)
    servers = [start_prometheus([exporter.address], mode, interval="1s") for mode in MODES]
    exporter.wait_until_ready()
    for server in servers:
        server.wait_for("klock_contentions_total")
    with exporter.measure() as change:
        truth = node.workload("known", lock="mutex", rounds=ROUNDS, ms=46)
    certain, waits = truth["certain"], truth["waits"]

    lock = top_lock(change, type=lock_type(node, "mutex"))
    [stack, *_] = change.by("owner_stack", "klock_owner_wait_seconds_sum", **lock)
    assert re.search(OWNER["mutex"], change.frames(stack))
    selector = f'lock="{lock["lock"]}",type="{lock["type"]}"'
    # The middle one of the known waits, however many short ones the machine has added.
    share = 1 - ROUNDS / 2 / exporter.scrape().total("klock_wait_seconds_count", **lock)

    for server in servers:
        for expression in [
            f"sum(increase(klock_lock_wait_seconds_total{{{selector}}}[1m]))",
            increase(server.mode, "klock_wait_seconds", selector),
            increase(server.mode, "klock_owner_wait_seconds", f'{selector},owner_stack="{stack}"'),
        ]:
            [result] = server.wait_for(f"{expression} > {0.9 * sum(certain)}", timeout=20)
            assert result.value < 2.5 * sum(waits)  # increase() extrapolates
        [median] = server.query(quantile(server.mode, share, selector))
        assert bucket(server.mode, 0.95 * statistics.median_low(certain)) <= bucket(
            server.mode, median.value) <= bucket(server.mode, statistics.median_high(waits))

    run(need("promtool"), "check", "metrics", input=exporter.get("/metrics").text)
    response = exporter.get("/metrics", {"Accept": "application/openmetrics-text;version=1.0.0"})
    assert response.headers["Content-Type"].startswith("application/openmetrics-text")
    assert "klock_owner_wait_seconds" in {
        family.name for family in text_string_to_metric_families(response.text)}
