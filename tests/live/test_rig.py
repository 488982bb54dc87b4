"""The rig's own promises, on which the other tests' verdicts rest."""

import pytest

from support.guest import Guest
from support.paths import CACHE


@pytest.mark.concurrent
def test_a_worker_uses_the_same_cache_as_its_parent():
    assert not CACHE.match("klock_exporter/tools/klock_exporter")


@pytest.mark.guests
def test_confinement_leaves_only_the_given_capabilities(node):
    with node.start_workload("confine", "--", "cat", "/proc/self/status",
                             capabilities=1 << 39) as process:
        process.read_json()
        status = dict(line.split(":\t") for line in process.finish().splitlines())
    assert (status["Pid"], int(status["CapEff"], 16)) == ("1", 1 << 39)


@pytest.mark.guests("6.12", host=False)
def test_a_kernel_warning_fails_a_test(node: Guest):
    node.write("/dev/kmsg", "<4>WARNING: written by a test\n")
    node.run("dmesg", "-c")
    with pytest.raises(AssertionError, match="written by a test"):
        node.check_console()
