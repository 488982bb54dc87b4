"""The kernel's own account of a process's BPF objects, on this machine."""

import ctypes
import json
import os
import re
import struct
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import debian
from .tools import need, run

SYS_BPF = {debian.AMD64: 321, debian.ARM64: 280}[debian.NATIVE]
BPF_PROG_LOAD, BPF_RAW_TRACEPOINT_OPEN, BPF_ENABLE_STATS = 5, 17, 32
BPF_PROG_TYPE_RAW_TRACEPOINT = 17


@contextmanager
def _opened(command: int, attributes: bytes) -> Iterator[int]:
    buffer = ctypes.create_string_buffer(attributes)
    fd = ctypes.CDLL(None, use_errno=True).syscall(SYS_BPF, command, buffer, len(attributes))
    if fd < 0:
        raise OSError(ctypes.get_errno(), f"bpf command {command}")
    try:
        yield fd
    finally:
        os.close(fd)


@contextmanager
def statistics() -> Iterator[None]:
    """Has the kernel time every program, which itself adds about 60 ns to each run."""
    with _opened(BPF_ENABLE_STATS, struct.pack("I", 0)):
        yield


@contextmanager
def empty_program(name: str, tracepoint: str) -> Iterator[None]:
    """Attaches a program that only returns."""
    return_zero = struct.pack("<QQ", 0xb7, 0x95)
    code, licence, target = map(ctypes.create_string_buffer,
                                (return_zero, b"GPL", tracepoint.encode()))
    load = struct.pack("IIQQ24x16s", BPF_PROG_TYPE_RAW_TRACEPOINT, 2, ctypes.addressof(code),
                       ctypes.addressof(licence), name.encode())
    with _opened(BPF_PROG_LOAD, load) as program, \
            _opened(BPF_RAW_TRACEPOINT_OPEN, struct.pack("QI", ctypes.addressof(target), program)):
        yield


def loaded(kind: str) -> dict[int, Any]:
    """Every "prog", "map" or "link" in the kernel, by id."""
    return {entry["id"]: entry for entry in json.loads(run(need("bpftool"), "--json", kind))}


def held_by(pid: int, kind: str) -> set[int]:
    """The ids of that kind that a process has open."""
    ids = set()
    for info in Path(f"/proc/{pid}/fdinfo").iterdir():
        with suppress(FileNotFoundError):
            ids.update(map(int, re.findall(rf"^{kind}_id:\s+(\d+)", info.read_text(), re.M)))
    return ids


@dataclass
class Usage:
    runs: int = 0
    ns: int = 0


def usage(pid: int) -> dict[str, Usage]:
    """By program name (the first 15 bytes), while `statistics` has been on."""
    programs, totals = loaded("prog"), defaultdict[str, Usage](Usage)
    for program in (programs[id] for id in held_by(pid, "prog") if id in programs):
        total = totals[program.get("name", "")[:15]]
        total.runs += program.get("run_cnt", 0)
        total.ns += program.get("run_time_ns", 0)
    return dict(totals)


def map_bytes(pid: int) -> int:
    maps = loaded("map")
    return sum(maps[id]["bytes_memlock"] for id in held_by(pid, "map"))
