"""A machine whose kernel is under test: this one, or a guest (guest.py)."""

import functools
import os
import re
import socket
import time
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

from . import build, debian
from .process import LocalProcess, Process
from .tools import need

KERNEL_WARNING = re.compile(
    r"WARNING:|BUG:|kernel BUG|Oops|Call [Tt]race|Kernel panic|general protection|"
    r"INFO: task|detected (expedited )?stalls?|scheduling while atomic"
)


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def as_options(options: dict[str, object]) -> list[str]:
    """owner_comm="x" is --owner-comm=x, and hold=True is --hold. False and None are left out."""
    return [f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}")
            for name, value in options.items() if value is not None and value is not False]


class Node(ABC):
    """In a command, a `Path` is a file of this machine's, which a guest is given a copy of."""

    name: str
    architecture: debian.Architecture
    is_guest: bool

    @abstractmethod
    def start(self, *command: object) -> Process: ...

    @abstractmethod
    def reach(self, port: int) -> int:
        """A port on this machine's 127.0.0.1 that leads to `port` on the node's."""

    @abstractmethod
    def tool(self, name: str) -> Path:
        """One of this machine's programs, such as stress-ng, to use in a command."""

    @abstractmethod
    def unix_time(self) -> float: ...

    def run(self, *command: object, timeout: float = 120) -> str:
        with self.start(*command) as process:
            return process.finish(timeout)

    def shell(self, script: str, *arguments: object) -> str:
        return self.run("sh", "-ec", script, "sh", *arguments)

    def read(self, path: str) -> str:
        return self.run("cat", path)

    def write(self, path: str, data: str | bytes) -> None:
        with self.start("sh", "-c", 'cat > "$1"', "sh", path) as process:
            process.send(data.encode() if isinstance(data, str) else data)
            process.finish()

    def signal(self, pid: int, number: int) -> None:
        self.shell('kill -"$1" "$2"', int(number), pid)

    def start_workload(self, name: str, *rest: object, **options: object) -> Process:
        """Starts a subcommand of tests/workloads."""
        return self.start(build.workload(self.architecture), name, *as_options(options), *rest)

    def workload(self, name: str, **options: object) -> Any:
        """Runs a subcommand of tests/workloads, and returns what it measured."""
        with self.start_workload(name, **options) as process:
            return process.result()

    @functools.cached_property
    def release(self) -> str:
        return self.read("/proc/sys/kernel/osrelease").strip()

    @property
    def version(self) -> tuple[int, ...]:
        return tuple(int(number) for number in re.findall(r"\d+", self.release)[:2])

    @functools.cached_property
    def realtime(self) -> bool:
        return "PREEMPT_RT" in self.read("/proc/version")

    @functools.cached_property
    def cgroup_root(self) -> str | None:
        mounts = (line.split() for line in self.read("/proc/self/mounts").splitlines())
        return next((mount[1] for mount in mounts if mount[2] == "cgroup2"), None)

    def kernel_warnings(self) -> list[str]:
        return [line for line in self.run("dmesg").splitlines() if KERNEL_WARNING.search(line)]


class Host(Node):
    name = "host"
    architecture = debian.NATIVE
    is_guest = False

    def start(self, *command: object) -> Process:
        return LocalProcess([str(word) for word in command])

    def reach(self, port: int) -> int:
        return port

    def tool(self, name: str) -> Path:
        return Path(need(name))

    def unix_time(self) -> float:
        return time.time()

    def read(self, path: str) -> str:
        return Path(path).read_text(errors="replace")

    def signal(self, pid: int, number: int) -> None:
        os.kill(pid, number)
