"""--user-stacks names each side's own functions."""

import json
import os
import random
import re
import struct

import pytest

from support import build
from support.exporter import SHIPPED, run_confined
from support.paths import CACHE, ROOT
from support.tools import need, run

pytestmark = pytest.mark.concurrent

SOURCES = ROOT / "tests/programs"


@pytest.fixture(scope="module")
def rivals(tmp_path_factory):
    program = tmp_path_factory.mktemp("programs") / "rivals"
    run(need("gcc"), "-D_GNU_SOURCE", "-O2", "-fno-omit-frame-pointer", "-pthread", "-o", program,
        SOURCES / "rivals.c")
    return program


def both_sides(node, *command):
    """The frames of the waiter and of the holder. The command has ended before they are printed."""
    answer = json.loads(node.run(build.exporter(), "why", "--user-stacks", "--json",
                                 "--lock=i_rwsem", "--", "taskset", "-c", "0", *command))
    finding = answer["findings"][0]
    return ";".join(finding["waiter"]["frames"]), ";".join(finding["chain"][0]["frames"])


@pytest.mark.guests("6.1", "6.12")
def test_a_c_program_has_its_functions_on_both_sides(node, rivals):
    waiter, holder = both_sides(node, rivals)
    assert re.search(r"main;protect_journal;\w*fchmod;entry_", waiter), waiter
    assert re.search(r"keep_saving;save_journal;\w*pwrite\w*;entry_", holder), holder


def test_a_go_program_has_its_functions_on_both_sides(node, tmp_path):
    run(need("go"), "build", "-o", tmp_path / "rivals", SOURCES / "rivals.go",
        env={**os.environ, "GOCACHE": str(CACHE / "go"), "CGO_ENABLED": "0", "GOPROXY": "off"})
    waiter, holder = both_sides(node, tmp_path / "rivals")
    assert "main.main;main.protectJournal;" in waiter and ";main.saveJournal;" in holder


def test_a_program_that_only_its_container_can_see_is_named(node, rivals):
    inside = 'mount -t tmpfs none /mnt; cp "$1" /mnt/private; exec /mnt/private'
    waiter, holder = both_sides(node, "unshare", "--mount", "--pid", "--fork", "sh", "-ec", inside,
                                "sh", rivals)
    assert "protect_journal" in waiter and "save_journal" in holder


def test_a_stripped_program_gives_file_and_offset(node, rivals, tmp_path):
    run(need("strip"), "-o", tmp_path / "bare", rivals)
    [offset] = re.findall(r"bare\+(0x[0-9a-f]+);\w*fchmod;", both_sides(node, tmp_path / "bare")[0])
    assert run("addr2line", "-f", "-e", rivals, offset).split()[0] == "protect_journal"


@pytest.mark.parametrize("damage", ["cut", "headers", "tables"])
def test_a_damaged_file_gives_unnamed_frames(node, rivals, tmp_path, damage):
    """The loader reads none of what is damaged, so the program still runs."""
    image = bytearray(rivals.read_bytes())
    [headers] = struct.unpack_from("<Q", image, 0x28)
    tables = int(re.search(r"SYMTAB +\w+ (\w+)", run("readelf", "-SW", rivals))[1], 16)
    start, end = (tables, headers) if damage == "tables" else (headers, len(image))
    image[start:end] = b"" if damage == "cut" else random.Random(1).randbytes(end - start)
    (tmp_path / "damaged").write_bytes(image)
    (tmp_path / "damaged").chmod(0o755)

    waiter, _ = both_sides(node, tmp_path / "damaged")
    assert re.search(r"damaged\+0x[0-9a-f]+;\w*fchmod;", waiter), waiter


def test_report_prints_the_frames_of_either_side(node, rivals):
    for side, function in ([], "protect_journal"), (["-o"], "save_journal"):
        assert function in node.run(build.exporter(), "report", "--user-stacks", "-E1", *side,
                                    "-Li_rwsem", "--", "taskset", "-c", "0", rivals).split()


def test_another_pid_namespace_is_refused(node):
    process = run_confined(node, "why", "--user-stacks", "--duration=1ms", capabilities=SHIPPED)
    assert process.status == 1 and "host's PID namespace" in process.errors
