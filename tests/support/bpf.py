"""The kernel's own account of a process's BPF objects, on this machine."""

import ctypes
import json
import os
import re
import struct
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import debian
from .tools import need, run

SYS_BPF = {debian.AMD64: 321, debian.ARM64: 280}[debian.NATIVE]
BPF_PROG_LOAD, BPF_PROG_GET_FD_BY_ID, BPF_RAW_TRACEPOINT_OPEN, BPF_ENABLE_STATS = 5, 13, 17, 32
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
def empty_program(reads_clock: bool = False) -> Iterator[int]:
    """The descriptor of a program that only returns, or first calls bpf_ktime_get_ns."""
    instructions = [5 << 32 | 0x85] * reads_clock + [0xb7, 0x95]
    code, licence = map(ctypes.create_string_buffer,
                        (struct.pack(f"<{len(instructions)}Q", *instructions), b"GPL"))
    with _opened(BPF_PROG_LOAD, struct.pack("IIQQ", BPF_PROG_TYPE_RAW_TRACEPOINT, len(instructions),
                                            *map(ctypes.addressof, (code, licence)))) as program:
        yield program


def program_by_id(id: int) -> AbstractContextManager[int]:
    return _opened(BPF_PROG_GET_FD_BY_ID, struct.pack("I", id))


def _field(program: int, name: str) -> int:
    return int(Path(f"/proc/self/fdinfo/{program}").read_text().split(f"{name}:")[1].split()[0])


@contextmanager
def attached(program: int, tracepoint: str) -> Iterator[None]:
    """A tp_btf program knows its tracepoint, and must not be told."""
    name = ctypes.create_string_buffer(tracepoint.encode())
    raw = _field(program, "prog_type") == BPF_PROG_TYPE_RAW_TRACEPOINT
    with _opened(BPF_RAW_TRACEPOINT_OPEN, struct.pack("QI", raw * ctypes.addressof(name), program)):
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


def usage_of(program: int) -> Usage:
    """What a program has used while `statistics` has been on."""
    return Usage(_field(program, "run_cnt"), _field(program, "run_time_ns"))


def usage(pid: int) -> dict[str, Usage]:
    """The same for each of a process's programs, by the first 15 bytes of its name."""
    return {program["name"][:15]: Usage(program.get("run_cnt", 0), program.get("run_time_ns", 0))
            for program in map(loaded("prog").get, held_by(pid, "prog"))
            if program and "name" in program}


def map_bytes(pid: int) -> int:
    maps = loaded("map")
    return sum(maps[id]["bytes_memlock"] for id in held_by(pid, "map"))
