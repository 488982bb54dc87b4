"""Whatever stops the exporter is told in one line, with its cause and its cure."""

import re
import socket
from pathlib import Path

import pytest

from support.exporter import SHIPPED, run_confined
from support.guest import Guest
from support.known import top_lock, waited

LISTEN = "--web.listen-address=127.0.0.1:0"

# the confinement, and what the line must say
OBSTACLES = {
    "no-btf": ({"hide": "/sys/kernel/btf"}, ["BTF", "CONFIG_DEBUG_INFO_BTF"]),
    "no-cap-bpf": ({"capabilities": SHIPPED - {"BPF"}}, ["CAP_BPF"]),
    "no-cap-perfmon": ({"capabilities": SHIPPED - {"PERFMON"}}, ["CAP_PERFMON"]),
    "seccomp": ({"seccomp": True}, ["seccomp", r"bpf\(\)"]),
}


def assert_diagnosed(node, patterns, **confinement):
    server = run_confined(node, LISTEN, **confinement)
    assert server.status == 1, server.errors
    lines = [line for line in server.errors.splitlines() if "level=info" not in line]
    assert len(lines) == 1, server.errors
    check = run_confined(node, "check", **confinement)
    assert check.status == 1, check.output
    for text in (lines[0], check.output + check.errors):
        assert all(re.search(pattern, text) for pattern in patterns), text
        assert "MEMLOCK" not in text  # libbpf's guess for every refusal


@pytest.mark.guests("6.12")
def test_check_passes_with_the_shipped_capabilities(node):
    check = run_confined(node, "check")
    assert check.status == 0, check.output + check.errors
    assert node.release in check.output


@pytest.mark.parametrize("obstacle", OBSTACLES)
def test_an_obstacle_is_named(node, obstacle):
    confinement, patterns = OBSTACLES[obstacle]
    assert_diagnosed(node, patterns, **confinement)


def test_a_kernel_that_is_too_old_is_found_by_probing_whatever_the_version(node, tmp_path):
    btf = Path("/sys/kernel/btf/vmlinux").read_bytes()
    (tmp_path / "btf").write_bytes(btf.replace(b"bpf_task_pt_regs\0", b"bpf_task_pt_bogs\0"))
    assert_diagnosed(node, ["bpf_task_pt_regs", r"5\.15"], btf=tmp_path / "btf")


@pytest.mark.guests("6.12", host=False)
def test_lockdown_is_named(node):
    with Guest(node.name, "lockdown=confidentiality", cpus=1) as locked:
        assert_diagnosed(locked, ["lockdown", "integrity"])


def test_a_port_in_use_is_named(node):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        server = run_confined(node, f"--web.listen-address={address}")
    assert server.status == 1
    [line] = [line for line in server.errors.splitlines() if "level=info" not in line]
    assert address in line and "in use" in line and "--web.listen-address" in line


@pytest.mark.parametrize("flag, cause_and_cure", [
    ("--no-such-flag", ["--no-such-flag", "--help"]),
    ("--harvest.interval=5", ["--harvest.interval", '"5"', "unit"]),
    ("--web.inspect=maybe", ["--web.inspect", '"maybe"', "loopback"]),
    ("--filter.type=futex", ["type filter", '"futex"', "mutex"]),
])
def test_a_bad_flag_is_named(node, flag, cause_and_cure):
    server = run_confined(node, LISTEN, flag)
    assert server.status == 2
    [line] = server.errors.splitlines()
    assert all(part in line for part in cause_and_cure), line


def test_an_unsupported_node_can_stay_up_and_say_so(start_exporter):
    exporter = start_exporter("--on-unsupported=serve", hide="/sys/kernel/btf")
    features = exporter.scrape().samples("klock_feature_enabled")
    assert features and not any(feature.value for feature in features)
    assert "BTF" in exporter.log


def test_hidden_symbols_cost_the_names_but_not_the_counts(node, start_exporter):
    capabilities = SHIPPED - {"SYSLOG"}
    if node.read("/proc/sys/kernel/kptr_restrict") == "0\n" and \
            int(node.read("/proc/sys/kernel/perf_event_paranoid")) <= 1:
        pytest.skip("this machine shows kernel addresses to everyone")
    exporter = start_exporter(capabilities=capabilities)
    with exporter.measure() as change:
        truth = node.workload("known", rounds=4, ms=100)

    assert "CAP_SYSLOG" in exporter.log
    assert "CAP_SYSLOG" in run_confined(node, "check", capabilities=capabilities).output
    assert not change.feature("function_names")
    assert change.total("klock_wait_seconds_sum", **top_lock(change, type="mutex")) == waited(truth)
    assert not re.search(r"ffff[0-9a-f]{12}", exporter.log + exporter.get("/metrics").text)
