"""Once attached, no thread keeps a capability that it does not need, and everything still works."""

import os
import shutil

import pytest

from support.exporter import CAPABILITIES, SHIPPED
from support.known import OWNER, waited


def held(node, exporter):
    """The capabilities of each thread, which must agree."""
    sets = set()
    threads = node.shell('cat /proc/"$1"/task/*/status', exporter.pid).split("Name:")[1:]
    assert len(threads) >= 4
    for thread in threads:
        status = dict(line.split(":\t", 1) for line in thread.splitlines() if ":\t" in line)
        assert status["NoNewPrivs"] == "1"
        assert int(status["CapInh"], 16) == int(status["CapAmb"], 16) == 0
        sets |= {int(status["CapPrm"], 16), int(status["CapEff"], 16)}
    [mask] = sets
    return {name for name, bit in CAPABILITIES.items() if mask >> bit & 1}


def for_modules(node):
    return {"SYSLOG"} if node.shell("ls /proc").split().count("modules") else set()


@pytest.mark.guests("6.1", "6.12")
def test_every_thread_drops_them_and_tracing_goes_on(node, start_exporter):
    exporter = start_exporter("--series.min-wait=0", capabilities=CAPABILITIES)
    assert held(node, exporter) == for_modules(node)

    with exporter.measure() as change:
        truth = node.workload("known", lock="reader", ms=200)
    assert change.blamed_on(OWNER["reader"]) == waited(truth, rel=0.1)
    assert exporter.get("/api/v1/contention").json()["rows"]
    assert held(node, exporter) == for_modules(node)
    assert "capabilities" not in exporter.log


@pytest.mark.concurrent
def test_a_node_that_cannot_be_traced_drops_them_too(node, start_exporter):
    exporter = start_exporter("--on-unsupported=serve", capabilities=SHIPPED, seccomp=True)
    assert not exporter.scrape().feature("tracing")
    statuses = node.shell('grep -h CapPrm /proc/"$1"/task/*/status', exporter.pid).splitlines()
    assert {int(line.split()[1], 16) & ~(1 << CAPABILITIES["SYSLOG"]) for line in statuses} == {0}


@pytest.mark.concurrent
@pytest.mark.parametrize("granted, kept", [({"DAC_READ_SEARCH", "DAC_OVERRIDE"}, "DAC_READ_SEARCH"),
                                           ({"DAC_OVERRIDE"}, "DAC_OVERRIDE")])
def test_another_users_web_configuration_is_still_followed(node, start_exporter, tmp_path, granted,
                                                           kept):
    def publish(value):
        draft = tmp_path / "draft.yml"
        draft.write_text(f"http_server_config: {{headers: {{X-Frame-Options: {value}}}}}")
        draft.chmod(0o600)
        shutil.chown(draft, "nobody")
        os.rename(draft, tmp_path / "web.yml")

    publish("deny")
    exporter = start_exporter(f"--web.config.file={tmp_path}/web.yml",
                              capabilities=SHIPPED | granted)
    assert held(node, exporter) == for_modules(node) | {kept}
    publish("sameorigin")
    exporter.wait_for(lambda _: exporter.get("/metrics").headers["X-Frame-Options"] == "sameorigin",
                      "the new configuration")


@pytest.mark.concurrent
def test_another_users_container_logs_stay_readable(node, start_exporter, tmp_path):
    tmp_path.chmod(0o700)
    shutil.chown(tmp_path, "nobody")
    exporter = start_exporter(f"--path.container-logs={tmp_path}", capabilities=CAPABILITIES)
    assert held(node, exporter) == for_modules(node) | {"DAC_READ_SEARCH"}
