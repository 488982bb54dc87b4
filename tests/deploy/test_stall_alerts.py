"""From a real stall to the words that reach a pager. Each lasts as long as its alert demands."""

import re

import pytest

from support.alerts import alerting
from support.pods import make_pod
from support.scenes import held
from support.waiting import wait_for

STALL_ALERTS = ["KlockWorkloadStalled", "KlockWorkloadLosesTime", "KlockDeadlock"]


def wait_for_text(alerts, name, **labels):
    wanted = {"alertname": name, **labels}.items()
    alert = wait_for(lambda: next((alert for alert in alerts if wanted <= alert["labels"].items()),
                                  None), name, timeout=150, pause=0.5)
    return f"{alert['annotations']['summary']} {alert['annotations']['description']}"


def test_the_webhook_hears_the_victim_the_culprit_and_the_cause(node, start_exporter, cgroup,
                                                                tmp_path):
    (logs := tmp_path / "logs").mkdir()
    victim = make_pod(cgroup, logs, "shop", "till")
    culprit = make_pod(cgroup, logs, "batch", "backup")
    reader = make_pod(cgroup, logs, "shop", "catalogue")
    exporter = start_exporter(f"--path.container-logs={logs}", quick_harvest=False)

    # The reader spends nearly all its time on ordinary disk I/O, for as long as the stall lasts.
    with alerting(tmp_path, exporter.address) as (server, alerts), \
            held(node, "blocked-read", ms=10, victim=reader), \
            held(node, "blocked-freeze", asleep_in="percpu_rwsem_wait", victim=victim,
                 backup=culprit):
        text = wait_for_text(alerts, "KlockWorkloadStalled", pod="till")
        assert "shop/till" in text and "batch/backup" in text, text
        assert re.search("user.space", text), text

        assert server.query('klock_cgroup_blocked_seconds_total{pod="catalogue",reason="disk"} > 5')
        assert not server.query('ALERTS{pod="catalogue"}')
        assert not server.query('ALERTS{alertname="KlockDeadlock"}')
        rules = {rule["name"]: rule["health"] for group in server.api("rules")["groups"]
                 for rule in group["rules"]}
        assert all(rules[name] != "err" for name in STALL_ALERTS), rules


@pytest.mark.slow
@pytest.mark.guests("6.12", host=False)
def test_the_webhook_hears_of_a_deadlock(node, start_exporter, tmp_path):
    with node.module("klock_stalls"):
        exporter = start_exporter(quick_harvest=False)
        with alerting(tmp_path, exporter.address) as (_, alerts), \
                node.start("sh", "-c", "echo ab 60000 > /proc/klock_stalls"), \
                node.start("sh", "-c", "echo ba 60000 > /proc/klock_stalls"):
            assert "deadlock" in wait_for_text(alerts, "KlockDeadlock").lower()
