"""Newer servers from Debian's unstable suite. They are written in Go, and run here as they are."""

import re
from pathlib import Path

from . import debian
from .paths import cached
from .tools import run

# program: the package that has it
PACKAGES = {"prometheus": "prometheus", "victoria-metrics": "victoria-metrics",
            "vmalert": "victoria-metrics", "vmalert-tool": "victoria-metrics"}


def unpacked(package: str, suite: str = "sid") -> Path:
    return cached(f"debian/{suite}-{package}",
                  lambda folder: debian.unpack([package], folder, debian.NATIVE, suite))


def program(name: str) -> str:
    return str(unpacked(PACKAGES[name]) / "usr/bin" / name)


def version(name: str) -> tuple[int, int]:
    [(major, minor), *_] = re.findall(r"version (\d+)\.(\d+)", run(program(name), "--version"))
    return int(major), int(minor)
