"""Waits for the mutexes of programs have their holders, and other waits on a futex stay idle."""

import json
import sys
import time
from collections import Counter
from contextlib import ExitStack

import pytest

from support import build
from support.blocked import seconds_by, slow, time_lost
from support.node import as_options
from support.paths import ROOT
from support.scenes import play
from support.tools import need, run
from support.waiting import wait_for
from support.why import stalls, why

pytestmark = pytest.mark.concurrent

PROGRAMS = ROOT / "tests/programs"
GLIBC_SORTS = ["plain", "recursive", "errorcheck", "adaptive", "robust", "pi", "rwlock"]
MUSL_SORTS = ["plain", "recursive", "errorcheck", "robust", "pi"]
CONTAINER = ["unshare", "--pid", "--fork"]


class Cast:
    """Programs of tests/workloads/mutexer.c, each in a cgroup of its name."""

    def __init__(self, node, cgroup, stack):
        self.node, self.cgroup, self.stack, self.processes = node, cgroup, stack, {}

    def start(self, name, threads, before=(), program=None, **options):
        options |= {"threads": threads, "cgroup": self.cgroup.child(name).directory}
        before = [self.node.tool(before[0]), *before[1:]] if before else []
        self.processes[name] = self.stack.enter_context(self.node.start(
            *before, program or build.workload(self.node.architecture), "mutexer",
            *as_options(options)))
        return self.processes[name].read_json()["pid"]

    def path(self, name):
        return f"{self.cgroup.path}/{name}"

    def threads(self, name):
        script = 'for id in $(cat "$1/cgroup.threads"); do cat /proc/$id/comm; done 2>&1 || true'
        return self.node.shell(script, f"{self.cgroup.directory}/{name}").split()

    def await_sleepers(self, name, count=1):
        """Until so many threads sleep on a futex, beside the first one, which joins them."""
        script = ('for id in $(cat "$1/cgroup.threads"); do echo /proc/$id/stack; done | '
                  'xargs -r grep -l futex | wc -l')
        wait_for(lambda: int(self.node.shell(script, f"{self.cgroup.directory}/{name}")) > count,
                 f"{count} of {name} to sleep")

    def finish(self, name):
        """How long the threads of each name waited."""
        waited = Counter()
        for line in self.processes[name].finish().splitlines():
            if "waited" in (thread := json.loads(line)):
                waited[thread["name"]] += thread["waited"]
        return waited


@pytest.fixture
def cast(node, cgroup):
    with ExitStack() as stack:
        yield Cast(node, cgroup, stack)
        node.write(f"{cgroup.directory}/cgroup.kill", "1")


@pytest.fixture
def shared_file(node):
    folder = node.shell("mkdir -p /dev/shm; mktemp -d /dev/shm/klock.XXXXXX").strip()
    yield f"{folder}/locks"
    node.run("rm", "-rf", folder)


def mutex_waits(exporter, cgroup):
    """Those in flight as of the second harvest from now, which must know all. A node with
    many lists only one of those that have the same cgroup and holder."""
    exporter.settle()
    exporter.settle()
    return slow(exporter, cgroup=cgroup, reason="user_lock")["in_flight"]


def names(wait):
    return [link["comm"] for link in wait["chain"]]


def blamed(exporter, cgroup, by="owner_thread", **filters):
    exporter.settle()
    return Counter(seconds_by(exporter, by, source="blocked", reason="user_lock", cgroup=cgroup,
                              **filters))


def stalled_seconds(exporter, cgroup):
    return exporter.settle().total("klock_longest_stall_seconds", cgroup=cgroup)


def check_sorts(exporter, cast, sorts, unnamed=(), **options):
    for sort in sorts:
        cast.start(sort, "holder:x0,n,w,u0;bystander:x1,a2,u1;victim:a1,x0,u0,n", sort=sort,
                   **options)
    for sort in sorts:
        cast.await_sleepers(sort)
    time.sleep(2)
    waits = {wait["waiter"]["cgroup"]: wait for wait in mutex_waits(exporter, cast.cgroup.path)}
    for sort in sorts:
        assert names(waits[cast.path(sort)]) == ([] if sort in unnamed else ["holder"]), sort
        assert stalled_seconds(exporter, cast.path(sort)) == 0, sort
    for sort, waited in {sort: cast.finish(sort)["victim"] for sort in sorts}.items():
        seconds = blamed(exporter, cast.path(sort))
        assert seconds.total() == pytest.approx(waited, rel=0.1), (sort, seconds)
        assert seconds["holder"] >= 0.9 * seconds.total(), (sort, seconds)


def test_each_sort_of_lock_has_its_holder_during_the_wait_and_after(shared_exporter, cast):
    check_sorts(shared_exporter(), cast, GLIBC_SORTS)


def test_so_has_each_of_musl_in_a_container(shared_exporter, cast, tmp_path):
    run(need("musl-gcc"), "-D_GNU_SOURCE", "-static", "-o", tmp_path / "mutexer",
        *(ROOT / f"tests/workloads/{name}.c" for name in ("main", "system", "mutexer")))
    check_sorts(shared_exporter(), cast, MUSL_SORTS, ["plain"], before=CONTAINER,
                program=tmp_path / "mutexer")


def test_a_queue_is_blamed_on_each_holder_in_turn(shared_exporter, cast, shared_file):
    exporter = shared_exporter()
    cast.start("first", "first:x0,n,w,u0", file=shared_file)
    cast.start("second", "second:a1,x0,w,u0", file=shared_file)
    cast.await_sleepers("second")
    cast.start("queue", ";".join(["queued:x0,u0"] * 100), file=shared_file)
    cast.await_sleepers("queue", 100)
    held = {}
    for holder in "first", "second":
        start = time.monotonic()
        time.sleep(1)
        waits = mutex_waits(exporter, cast.path("queue"))
        assert {tuple(names(wait)) for wait in waits} == {(holder,)}
        held[holder] = time.monotonic() - start
        cast.finish(holder)
    waited, seconds = cast.finish("queue")["queued"], blamed(exporter, cast.path("queue"))
    assert seconds.total() == pytest.approx(waited, rel=0.1)
    assert all(seconds[holder] >= 0.9 * 100 * held[holder] for holder in held), (seconds, held)


def test_a_storm_is_counted_and_hides_no_stall_beside_it_or_in_it(shared_exporter, cast):
    exporter = shared_exporter()
    cast.start("app", ";".join(["storm:x0,y,u0,e2*100000000"] * 8 + [
        "hog:p300,x0,n,p1500,u0,n", "inside:a1,x0,u0", "other:x1,p100,u1,p10*3",
        "beside:p10,x1,u1*3"]))
    waited = cast.finish("app")
    inside = blamed(exporter, cast.path("app"), comm="inside")
    beside = blamed(exporter, cast.path("app"), comm="beside")
    # Once the hog has let go, the storm's own threads may keep the mutex from its waiter.
    assert inside["hog"] >= 0.9 * min(waited["inside"], 1), (inside, waited)
    assert beside["other"] >= 0.9 * beside.total() > 0, (beside, waited)
    assert 8 <= blamed(exporter, cast.path("app")).total() <= waited.total()


def test_a_waiter_that_gives_up_has_waited_for_the_holder(shared_exporter, cast):
    exporter = shared_exporter()
    cast.start("app", "holder:x0,n,a2,u0;victim:a1,t1000,x0,n")
    waited = cast.finish("app")["victim"]
    assert blamed(exporter, cast.path("app"))["holder"] == pytest.approx(waited, rel=0.1)


def test_readers_wait_for_a_writer_and_a_writer_for_no_one_reader(shared_exporter, cast):
    exporter = shared_exporter()
    cast.start("app", "writer:x0,n,a3,u0;reader:s1,n,w,n,u1;late:a2,x1,u1" + ";r:a2,s0,u0" * 3,
               sort="rwlock")
    cast.await_sleepers("app", 4)
    assert {(wait["waiter"]["comm"], *names(wait))
            for wait in mutex_waits(exporter, cast.path("app"))} == {("late",), ("r", "writer")}


def test_a_holder_that_has_exited_is_not_named_and_leaves_a_stall(shared_exporter, cast):
    exporter = shared_exporter()
    cast.start("app", "victim:a1,p200,x0;gone:x0,n;bystander:w")
    cast.await_sleepers("app")
    assert [names(wait) for wait in mutex_waits(exporter, cast.path("app"))] == [[]]
    time.sleep(1.2)
    assert stalled_seconds(exporter, cast.path("app")) > 1


def with_id(number, thread):
    """Tests that run side by side need different ids. Those of lower ones stay to the end."""
    return "filler:w;" * (number - 2) + thread


@pytest.mark.guests("6.1")
def test_containers_that_share_a_mutex_are_told_apart(shared_exporter, cast, shared_file):
    """The holder, the victim and the stranger all have the same id, as had one that is gone."""
    exporter = shared_exporter()
    cast.start("gone", with_id(20, "gone:w"), CONTAINER)
    cast.finish("gone")
    exporter.settle()  # a file's time is no finer than a tick
    cast.start("stranger", with_id(20, "stranger:w"), CONTAINER)
    cast.start("holder", with_id(20, "holder:x0,n,w,u0"), CONTAINER, file=shared_file)
    cast.start("victim", with_id(20, "victim:a1,x0,u0"), CONTAINER, file=shared_file)
    cast.await_sleepers("victim")
    time.sleep(2)
    [wait] = mutex_waits(exporter, cast.path("victim"))
    assert (names(wait), wait["cause"]) == (["holder"], "user_space"), wait
    cast.finish("holder")
    waited = cast.finish("victim")["victim"]
    assert blamed(exporter, cast.path("victim"), "culprit_cgroup")[
        cast.path("holder")] == pytest.approx(waited, rel=0.1)


@pytest.mark.guests("6.12")
@pytest.mark.parametrize("twin", ["twin:w", "twin:a1,x0"])
@pytest.mark.parametrize("order", ["successor", "neighbour", "before the exporter"])
def test_a_container_that_exits_with_a_mutex_leaves_no_blame_to_its_twin(
        request, cast, shared_file, order, twin):
    is_unseen = order == "before the exporter"
    exporter = None if is_unseen else request.getfixturevalue("shared_exporter")()
    cast.start("gone", "gone:x0,n,w", CONTAINER, file=shared_file)
    if order != "neighbour":
        cast.finish("gone")
    cast.start("twin", twin, CONTAINER, file=shared_file)
    if order == "neighbour":
        cast.finish("gone")
    cast.start("third", "third:a1,x0", file=shared_file)
    cast.await_sleepers("third")
    exporter = exporter or request.getfixturevalue("start_exporter")()
    waits = mutex_waits(exporter, cast.cgroup.path)
    assert "third" in {wait["waiter"]["comm"] for wait in waits}
    assert {(*names(wait), wait["cause"]) for wait in waits} == {("user_lock",)}, waits


def test_a_robust_mutex_names_its_holder_whoever_has_exited(shared_exporter, cast, shared_file):
    exporter, options = shared_exporter(), {"file": shared_file, "sort": "robust"}
    cast.start("holder", "holder:x0,n,w,u0", CONTAINER, **options)
    cast.start("gone", "gone:w", CONTAINER, **options)
    cast.finish("gone")
    cast.start("victim", "victim:a1,x0,u0", **options)
    cast.await_sleepers("victim")
    assert [names(wait) for wait in mutex_waits(exporter, cast.path("victim"))] == [["holder"]]


def test_a_forged_mutex_blames_no_one_that_does_not_share_it(shared_exporter, cast, shared_file):
    exporter = shared_exporter()
    innocent = cast.start("innocent", "idle:w")
    forgers = {"private": ("f", {}), "shared": ("f", {"file": shared_file}),
               "inheriting": ("F", {"file": f"{shared_file}2"})}
    for name, (step, options) in forgers.items():
        cast.start(name, f"forger:{step}{innocent}", **options)
        cast.await_sleepers(name)
    assert [names(wait) for wait in mutex_waits(exporter, cast.cgroup.path)] == [[]] * len(forgers)
    cast.finish("innocent")
    assert set(blamed(exporter, cast.cgroup.path)) == {"unknown"}


def ring(count):
    return ";".join(f"t{i}:x{i},n,a{count},x{(i + 1) % count}" for i in range(count))


@pytest.mark.parametrize("count", [1, 3])
def test_a_cycle_is_its_workloads_deadlock_and_not_the_kernels(shared_exporter, cast, shared_file,
                                                               count):
    exporter = shared_exporter()
    cast.start("app", ring(count), file=shared_file)
    # Only a few of a queue are asked who is in their way, and any of them must tell.
    cast.start("client", ";".join([f"behind:a{count},x0"] * 20), file=shared_file)
    cast.await_sleepers("app", count)
    cast.await_sleepers("client", 20)
    time.sleep(1)
    assert {wait["cause"] for wait in mutex_waits(exporter, cast.path("app"))} == {"deadlock"}
    assert {(*names(wait), wait["cause"]) for wait in mutex_waits(exporter, cast.path("client"))
            } == {(*(f"t{i}" for i in range(count)), "deadlock")}
    assert stalled_seconds(exporter, cast.path("app")) > 1
    assert exporter.scrape().total("klock_deadlocked_tasks") == 0


def test_a_thread_that_is_born_after_a_storm_is_named_in_its_deadlock(shared_exporter, cast):
    """What is known of a mutex outlasts its sleepers, and a storm leaves a hold with no holder."""
    exporter, locks = shared_exporter(), range(4)
    cast.start("app", ";".join(
        [f"storm:x{i},y,u{i},e1*100000000" for i in locks for _ in range(4)] + ["end:p1000,n"] +
        [f"late:a1,p500,b,x{i},x{i}" for i in locks]))
    wait_for(lambda: cast.threads("app").count("late") == 2 * len(locks), "the newborn threads")
    cast.await_sleepers("app", 2 * len(locks))
    time.sleep(1)
    assert [wait["cause"] for wait in mutex_waits(exporter, cast.path("app"))] == [
        "deadlock"] * len(locks)


@pytest.mark.guests("6.12")
def test_a_deadlock_from_before_the_exporter_is_found(start_exporter, cast):
    cast.start("app", ring(2))
    cast.await_sleepers("app", 2)
    time.sleep(1)
    waits = mutex_waits(start_exporter(), cast.path("app"))
    assert {wait["cause"] for wait in waits} == {"deadlock"}, waits


def test_why_shows_the_code_and_the_mutexes_of_a_deadlock_in_cxx(node, tmp_path):
    run(need("g++"), "-O2", "-pthread", "-o", tmp_path / "transfers", PROGRAMS / "transfers.cc")
    with node.start(tmp_path / "transfers") as program:
        pid = int(program.read_line())
        text = node.run(build.exporter(), "why", "--user-stacks", f"--pid={pid}", "--duration=2s",
                        "--reason=user_lock")
    for part in "deadlock", "pay_in", "audit_books", "mutex accounts_lock", "mutex ledger+0x40":
        assert part in " ".join(text.split()), text


def test_a_chain_leads_through_a_mutex_to_the_disk(node, shared_exporter, cgroup):
    exporter, victim = shared_exporter(), cgroup.child("victim")
    with exporter.measure() as change:
        truth = play(node, "blocked-mutex", seconds=2, victim=victim)["victim"]
    assert time_lost(change, victim)["user_lock"] == pytest.approx(truth["slept"], rel=0.1)
    assert change.total("klock_holder_stalled_seconds_total", cgroup=victim.path) < 0.5 * truth[
        "slept"]
    finding = stalls(why(exporter, cgroup=victim.path))[0]
    assert (finding["reason"], finding["chain"][0]["comm"], finding["chain"][0]["reason"],
            finding["cause"]) == ("user_lock", "flusher", "journal", "disk"), finding


def in_cgroup(node, cgroup, *command):
    return node.start("sh", "-c", 'echo $$ > "$0/cgroup.procs"; exec "$@"', cgroup.directory,
                      *command)


def test_python_waits_for_a_mutex_and_not_for_its_events(node, shared_exporter, cgroup):
    exporter = shared_exporter()
    with in_cgroup(node, cgroup, sys.executable, PROGRAMS / "flusher.py") as program:
        waited = float(program.finish())
    seconds = blamed(exporter, cgroup.path)
    assert seconds["flusher"] == pytest.approx(waited, rel=0.1)
    assert seconds.total() < 1.1 * waited


def test_other_uses_of_a_futex_are_idleness(node, shared_exporter, cgroup):
    with shared_exporter().measure() as change:
        node.start_workload("no-mutex", cgroup=cgroup.directory).finish()
    assert time_lost(change, cgroup).get("user_lock", 0) == 0
