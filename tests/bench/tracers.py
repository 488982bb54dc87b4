"""Tracers that can be switched on and off in a millisecond.

A machine's speed drifts by more than a tracer costs, so contenders have to take short turns. Each
tool is started once, with its programs detached by tests/workloads/preload. Its process runs on.
"""

import re
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import TypeVar

from support import bpf, build
from support.exporter import Exporter
from support.node import Host
from support.process import LocalProcess, Process
from support.waiting import wait_for

from . import peer
from .figure import alternate

T = TypeVar("T")
Tracer = dict[str, int]  # a program's descriptor, by its tracepoint
DETACHED = re.compile(r"^klock_detach: (\d+) (\w+)$", re.MULTILINE)


def _detaching() -> list[str]:
    return ["env", f"LD_PRELOAD={build.preload()}", "KLOCK_DETACH=1"]


class Tracers(ExitStack):
    """What it starts lasts until the end of its `with` block."""

    def _programs_of(self, process: Process) -> Tracer:
        found = wait_for(lambda: DETACHED.findall(process.errors), f"{process.command} to attach")
        return {tracepoint: self.enter_context(bpf.program_by_id(int(id)))
                for id, tracepoint in found}

    def exporter(self, *flags: str) -> Tracer:
        wrapper = Path(self.enter_context(tempfile.TemporaryDirectory()), "detaching")
        wrapper.write_text(f'#!/bin/sh\nexec {" ".join(_detaching())} {build.exporter()} "$@"\n')
        wrapper.chmod(0o755)
        return self._programs_of(self.enter_context(
            Exporter(Host(), *flags, quick_harvest=False, binary=wrapper)).process)

    def perf(self) -> Tracer:
        return self._programs_of(self.enter_context(peer.Perf("-ab", *_detaching())).process)

    def offcputime(self, *flags: str) -> Tracer:
        return self._programs_of(self.enter_context(
            LocalProcess([*_detaching(), str(peer.offcputime()), *flags])))

    def empty(self, like: Tracer) -> Tracer:
        return {tracepoint: self.enter_context(bpf.empty_program()) for tracepoint in like}


@contextmanager
def tracing(tracer: Tracer) -> Iterator[None]:
    with ExitStack() as stack:
        # No wait may begin whose end would go unseen.
        for tracepoint in sorted(tracer, key=["contention_begin", "sched_switch"].__contains__):
            stack.enter_context(bpf.attached(tracer[tracepoint], tracepoint))
        yield


def take_turns(tracers: Mapping[str, Tracer], measure: Callable[[Tracer], T],
               turns: int) -> dict[str, list[T]]:
    def turn(tracer: Tracer) -> T:
        with tracing(tracer):
            return measure(tracer)

    contenders = {name: partial(turn, tracer) for name, tracer in tracers.items()}
    alternate(contenders, 1)  # warms up
    return alternate(contenders, turns)
