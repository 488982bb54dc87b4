"""One real incident, seen through the shipped rules and dashboards in both ingestion modes.

Several exporters stand in for a fleet. The stall lasts as long as KlockStuckLock demands.
"""

import math
import os
import re
import socket
import time
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from support.alerts import start_alertmanager, start_webhook
from support.cgroups import Cgroup
from support.dashboards import DASHBOARDS, interpolate, panels
from support.exporter import SHIPPED, Exporter
from support.paths import ROOT
from support.pods import make_pod
from support.prometheus import MODES, Prometheus
from support.tools import lacking
from support.waiting import wait_for

pytestmark = pytest.mark.parametrize("mode", MODES)

LOCK = "file.f_pos_lock"


def of_stuck_locks(alerts):
    return [alert for alert in alerts if alert["labels"]["alertname"] == "KlockStuckLock"]


def start_fleet(stack, node, logs):
    """Addresses by instance."""
    def start(*flags, **options):
        return stack.enter_context(Exporter(node, f"--path.container-logs={logs}",
                                            "--harvest.interval=500ms", *flags, **options)).address

    closed = stack.enter_context(socket.socket())
    closed.bind(("127.0.0.1", 0))
    return {"plain": start(),
            "full": start("--collector.critical", "--collector.spin",
                          capabilities={*SHIPPED, "SYS_ADMIN"}),
            "unsupported": start("--on-unsupported=serve", capabilities=[]),
            "down": f"127.0.0.1:{closed.getsockname()[1]}"}


def make_background_load(node, pod):
    node.workload("known", lock="rwsem", rounds=4, owner_cgroup=pod.directory,
                  waiter_cgroup=pod.directory)
    node.workload("storm", kind="dup", seconds=0.3)
    node.workload("incident-create", seconds=0.5)
    node.workload("long-spin")


@pytest.fixture(scope="module")
def incident(rig, tmp_path_factory):
    if os.geteuid() != 0:
        lacking("root")
    node, folder, alerts = rig.host, tmp_path_factory.mktemp("pipeline"), []
    with ExitStack() as stack:
        cgroup = Cgroup.create(node)
        stack.callback(cgroup.remove)
        (folder / "logs").mkdir()
        culprit = make_pod(cgroup, folder / "logs", "batch", "reader")
        victim = make_pod(cgroup, folder / "logs", "shop", "till")
        fleet = start_fleet(stack, node, folder / "logs")
        alertmanager = start_alertmanager(stack, folder,  start_webhook(stack, alerts))
        servers = {mode: stack.enter_context(Prometheus(folder / mode, [], mode, job={
            "static_configs": [{"targets": [address], "labels": {"instance": name}}
                               for name, address in fleet.items()],
        }, config={
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s",
                       "external_labels": {"ingestion": mode}},
            "rule_files": [str(ROOT / "deploy/prometheus/rules.yml")],
            "alerting": {"alertmanagers": [{"static_configs": [{"targets": [alertmanager]}]}]},
        })) for mode in MODES}

        with node.start_workload("known", hold=True, owner_cgroup=culprit.directory,
                                 waiter_cgroup=victim.directory) as stall:
            stall.read_json()
            for server in servers.values():
                server.wait_for("sum(up) == 3")
            for _ in range(3):
                make_background_load(node, victim)
                time.sleep(2)
            wait_for(lambda: len(of_stuck_locks(alerts)) >= 2 * len(MODES), "the alerts",
                     timeout=90, pause=0.5)
            [seconds] = stall.result()["waits"]
        for server in servers.values():
            server.wait_for('count(increase(klock_cgroup_blamed_seconds_total[5m]) > 20) == 2 and '
                            'count(instance_lock_owner:klock_wait_seconds:rate5m > 0.05) >= 2')
        yield SimpleNamespace(servers=servers, alerts=alerts, seconds=seconds)


def test_the_webhook_hears_the_node_the_lock_and_the_owner(incident, mode):
    alerts = {alert["labels"]["instance"]: alert for alert in of_stuck_locks(incident.alerts)
              if alert["labels"]["ingestion"] == mode and alert["status"] == "firing"}
    assert set(alerts) == {"plain", "full"}
    assert {alert["labels"]["alertname"] for alert in incident.alerts} <= {
        "KlockStuckLock", "KlockWorkloadStalled"}
    assert alerts["plain"]["labels"] == {
        "alertname": "KlockStuckLock", "severity": "critical", "job": "klock_exporter",
        "instance": "plain", "lock": LOCK, "type": "mutex", "ingestion": mode}
    assert alerts["plain"]["annotations"]["summary"] == f"{LOCK} is stuck on plain"
    assert re.search(r"The owner is in \w+ \(stack [0-9a-f]{16}\)\. It is held by pod batch/reader",
                     alerts["plain"]["annotations"]["description"])


def test_the_rules_find_the_owner_in_the_histogram(incident, mode):
    server = incident.servers[mode]
    assert bool(server.query("klock_owner_wait_seconds_sum")) == (mode == "classic")
    [stuck] = server.query('last_over_time(klock_stuck_wait_seconds{instance="plain",'
                           f'lock="{LOCK}"}}[5m])')
    words = f"The main known owner is {stuck.labels['owner_function']}."
    wait_for(lambda: [alert for alert in server.api("alerts")["alerts"]
                      if alert["labels"]["alertname"] == "KlockLongWait"
                      and words in alert["annotations"]["description"]], words, pause=0.5)
    assert server.query("instance_caller:klock_irqs_off_seconds:rate5m")
    assert not server.query('ALERTS{alertname=~"KlockExporter(LosingData|Stalled)", '
                            'instance=~"plain|full"}')
    assert {rule["health"] for group in server.api("rules")["groups"]
            for rule in group["rules"]} <= {"ok", "unknown"}  # the baseline runs rarely


def has_data(server, target, query):
    if target["instant"]:
        return any(math.isfinite(sample.value) for sample in server.query(query))
    now = time.time()
    rows = server.api("query_range", query=query, start=now - 120, end=now, step=2)["result"]
    return any(row.get("histograms")
               or any(math.isfinite(float(value)) for _, value in row["values"]) for row in rows)


@pytest.mark.parametrize("uid", DASHBOARDS)
@pytest.mark.parametrize("instance", [".+", "(full|down)"])
def test_every_query_returns_data(incident, mode, uid, instance):
    server = incident.servers[mode]
    assert [(panel["title"], target["refId"]) for panel in panels(uid)
            for target in panel["targets"]
            if not has_data(server, target, interpolate(uid, target["expr"], instance=instance))
            ] == []
    for variable in DASHBOARDS[uid]["templating"]["list"][1:]:
        selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
        assert server.api(f"label/{label}/values", **{"match[]": interpolate(uid, selector)})


def test_the_dashboards_tell_the_story(incident, mode):
    def rows(uid, title, **chosen):
        [panel] = [panel for panel in panels(uid)
                   if panel["title"] == title and panel["type"] != "stat"]
        samples = incident.servers[mode].query(
            interpolate(uid, panel["targets"][0]["expr"], **chosen))
        return sorted(samples, key=lambda sample: -sample.value)

    # increase() extrapolates, by less with each scrape of a new series.
    stall = pytest.approx(incident.seconds, rel=0.15)
    wait_for(lambda: incident.servers[mode].query(
        'count_over_time(klock_cgroup_blamed_seconds_total{instance="plain", pod="reader", '
        f'lock="{LOCK}"}}[5m]) > 12'), "more scrapes", pause=0.5)
    assert {row.labels["instance"]: row.labels["why"].split(":")[0]
            for row in rows("klock-fleet", "Nodes not measured")} == {
        "down": "cannot be scraped", "unsupported": "cannot trace"}
    place = rows("klock-fleet", "Where to look")[0]
    assert (place.labels["lock"], place.value) == (LOCK, stall)

    owner = rows("klock-node", "Owner stacks", instance="plain", lock=LOCK)[0]
    assert "ksys_read" in owner.labels["frames"] and owner.value == stall
    stuck = rows("klock-node", "Stuck waits", instance="plain")[0]
    assert (stuck.labels["pod"], stuck.labels["frames"]) == ("reader", owner.labels["frames"])

    victim = rows("klock-workloads", "Victims", instance="plain", namespace="shop")[0]
    assert (victim.labels["workload"], victim.value) == ("shop/till", stall)
    culprit = rows("klock-workloads", "Culprits", instance="plain")[0]
    assert (culprit.labels, culprit.value) == (
        {"workload": "batch/reader", "instance": "plain", "lock": LOCK}, stall)
