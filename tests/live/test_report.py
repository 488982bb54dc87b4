"""`klock_exporter report`, as someone used to perf would run it."""

import csv
import json
import re
import signal

import pytest

from support import build
from support.drill import make_sides, report, run_sides, weighty
from support.exporter import run_confined, start_confined
from support.waiting import wait_for


def known(node, *options):
    """A command that makes four waits of 50 ms, and prints nothing."""
    return ["--", "sh", "-c", '"$@" > /dev/null', "sh", build.workload(node.architecture), "known",
            "--rounds=4", *options]


def start_report(node, *arguments):
    process, pid = start_confined(node, "report", *arguments)
    wait_for(lambda: "Ctrl-C" in process.errors or process.status is not None, "tracing to start")
    return process, pid


def interrupt(node, process, pid):
    with process:
        node.signal(pid, signal.SIGINT)
        return process.finish()


@pytest.mark.concurrent
@pytest.mark.guests("6.1")
def test_a_pasted_perf_command_lists_threads(node):
    heading, *rows = report(node, "-abt", "-S", "lseek", "-E5", *known(node)).output.splitlines()
    assert re.split(r"\s\s+", heading.strip()) == [
        "contended", "total wait", "max wait", "avg wait", "p99 wait", "pid", "tid", "comm"]
    count, total, unit, *_, comm = rows[0].split()
    assert (int(count) >= 4, unit, comm) == (True, "ms", "klock-waiter")
    assert float(total) >= 190


def test_groupings_and_filters_of_two_workloads_at_once(node, exporter, cgroup):
    mutex, rwsem = sides = make_sides(cgroup)
    ours = ["-G", cgroup.path]
    cases = [
        (["-L", "f_pos_lock"], mutex, {"lock": mutex.lock, "type": "mutex"}),
        (["-t", "-Y", "rwsem:W", *ours], rwsem, {"comm": rwsem.waiter_comm}),
        (["-l", "-o", "-S", "chmod"], rwsem, {"name": rwsem.lock, "comm": rwsem.owner_comm}),
        (["--lock-cgroup", "-C", "0", *ours], mutex, {"name": mutex.waiters.path}),
        (["-o", "--lock-cgroup", "-G", f"{cgroup.path}/b"], rwsem, {"name": rwsem.owners.path}),
    ]
    running = [start_report(node, "--json", *arguments) for arguments, _, _ in cases]
    try:
        run_sides(node, sides)
    finally:
        answers = [json.loads(interrupt(node, *one)) for one in running]

    for answer, (arguments, side, fields) in zip(answers, cases):
        [row] = weighty(answer["rows"])
        assert fields.items() <= row.items(), arguments
        side.check(row)
    assert answers[2]["rows"][0]["address"].startswith("ff")
    assert exporter.settle().total("klock_lock_contentions_total", lock=mutex.lock) >= mutex.rounds


def test_a_command_is_traced_alone_unless_all_is_asked_for(node):
    with node.start_workload("known", lock="pipe", rounds=100_000, ms=5):
        alone = json.loads(report(node, "--json", *known(node)).output)
        everything = json.loads(report(node, "-a", "--json", *known(node)).output)
    assert (alone["rows"][0]["lock"], alone["rows"][0]["count"]) == ("file.f_pos_lock", 4)
    assert not alone["estimated"]
    for answer, expected in [(alone, False), (everything, True)]:
        assert any(row["lock"] == "pipe_inode_info.mutex" for row in answer["rows"]) == expected


@pytest.mark.concurrent
def test_a_daemon_that_the_command_starts_is_traced_too(node, tmp_path):
    script = 'mkfifo "$1"; out=$1; shift; ("$@" > "$out" &); cat "$out" > /dev/null'
    answer = report(node, "--json", "--", "sh", "-c", script, "sh", tmp_path / "out",
                    build.workload(node.architecture), "known", "--rounds=4").output
    assert [row["count"] for row in json.loads(answer)["rows"]
            if row["lock"] == "file.f_pos_lock"] == [4]


@pytest.mark.parametrize("by, name", [("reason", "lock"), ("syscall", "lseek")])
def test_owners_can_be_grouped_by_what_several_locks_share(node, by, name):
    with node.start_workload("known", lock="pipe", rounds=100_000, ms=5):
        answer = report(node, "-ao", "--json", f"--by={by}", *known(node)).output
    assert name in [row["name"] for row in json.loads(answer)["rows"]]


def test_one_process_and_one_lock_instance_can_be_picked(node):
    def start(kind):
        return node.start_workload("known", lock=kind, rounds=100_000, ms=5, threads=True)

    def rows(*filters):
        return json.loads(report(node, "-l", "--json", "--duration=300ms", *filters).output)["rows"]

    with start("mutex") as first, start("mutex"):
        wait_for(lambda: len(rows("-L", "f_pos_lock")) >= 2, "waits on both locks")
        [row] = wait_for(lambda: rows("-p", first.pid, "-L", "f_pos_lock"), "the first's waits")
        [again] = wait_for(lambda: rows("-L", row["address"]), "waits on its lock")
    assert again["address"] == row["address"]


@pytest.mark.concurrent
def test_stacks_and_separated_fields(node):
    table = report(node, "-ovq", "--max-stack=20", "-E1", *known(node))
    assert "klock-owner" in table.output.splitlines()[0]
    assert "ksys_read" in table.output.split() and table.errors == ""

    lines = report(node, "-l", "-x", ";", "-k", "wait_max", *known(node)).output.splitlines()
    row = next(csv.DictReader(lines, delimiter=";"))
    assert (row["contended"], row["type"], row["lock"]) == ("4", "mutex", "file.f_pos_lock")
    assert int(row["total wait"]) > 190e6 and re.fullmatch("[0-9a-f]{16}", row["address"])


@pytest.mark.concurrent
def test_more_of_perfs_options_work_or_say_why_not(node, tmp_path):
    process = report(node, "-F", "contended,wait_max", "-k", "acquired", "-Y", "mutex:spin", "-f",
                     "-M", "16384", "--stack-skip", "3", "--kallsyms", "/proc/kallsyms",
                     "--output", tmp_path / "out", *known(node))
    heading, row, *_ = (tmp_path / "out").read_text().splitlines()
    assert re.split(r"\s\s+", heading.strip())[:3] == ["contended", "max wait", "type"]
    assert "file.f_pos_lock" in row and process.output == ""
    for note in ("-M has no effect", "--stack-skip has no effect", "-f has no effect",
                 "mutex:spin"):
        assert note in process.errors


@pytest.mark.concurrent
def test_a_hang_up_prints_what_there_is(node):
    process, pid = start_report(node, "-L", "f_pos_lock")
    with process:
        node.workload("known", rounds=2)
        node.signal(pid, signal.SIGHUP)
        assert "file.f_pos_lock" in process.finish()


def test_estimates_losses_and_idle_filters_are_told(node):
    storm = ["--", build.workload(node.architecture), "storm", "--kind=lseek", "--seconds=0.5"]
    errors = report(node, "--bpf.ring-size=8", "-L", "f_pos_lock,no_such_lock", *storm).errors
    assert "figures are estimates" in errors
    assert "events were lost: ring_full" in errors
    assert '"no_such_lock" matches no lock' in errors and '"f_pos_lock"' not in errors


@pytest.mark.parametrize("arguments, named", [
    (["--colour"], "--colour"), (["-Y", "futex"], "futex"), (["-k", "speed"], "speed"),
    (["-E", "many"], "many"), (["-C", "1-0"], "1-0"), (["-p", "me"], "me"),
    (["--duration=5"], "--duration"), (["--by=planet"], "planet"), (["-x,", "--json"], "--json"),
    (["--duration=1ms", "-p", ""], "--pid"), (["--duration=1ms", "-G", ","], "--cgroup-filter"),
    (["--critical", "--cause=disk"], "--cause"),
])
def test_wrong_usage_is_named(node, arguments, named):
    process = run_confined(node, "report", *arguments)
    assert (process.status, process.output) == (2, "") and named in process.errors


@pytest.mark.parametrize("arguments, named", [
    (["--", "no-such-command"], "cannot run no-such-command"),
    (["--duration=1ms", "-p", ",".join(map(str, range(1, 40, 2)))], "at most 16"),
], ids=["command", "filter"])
def test_what_cannot_be_run_or_traced_is_a_failure(node, arguments, named):
    process = run_confined(node, "report", *arguments)
    assert process.status == 1 and named in process.errors
