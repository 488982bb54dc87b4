"""The programs under test. Each is brought up to date at most once in a run."""

import functools
import os
from pathlib import Path

from . import debian
from .paths import ROOT, locked
from .tools import lacking, need, run


def cmake(source: Path, folder: Path, target: str, *options: str, **environment: str) -> Path:
    environment = {**os.environ, **environment}
    with locked(folder / "lock"):
        generator = [] if (folder / "CMakeCache.txt").exists() else ["-G", "Ninja"]
        run(need("cmake"), "-S", source, "-B", folder, *generator,
            "-DCMAKE_BUILD_TYPE=RelWithDebInfo", *options, env=environment)
        run("cmake", "--build", folder, "--parallel", os.cpu_count(), "--target", target,
            env=environment)
    return folder / target


def _cross_options(architecture: debian.Architecture) -> list[str]:
    if architecture == debian.NATIVE:
        return []
    return ["-DCMAKE_SYSTEM_NAME=Linux", f"-DCMAKE_SYSTEM_PROCESSOR={architecture.machine}",
            f"-DCMAKE_C_COMPILER={need(architecture.triplet + '-gcc')}",
            f"-DCMAKE_SYSROOT={debian.sysroot(architecture)}"]


@functools.cache
def workload(architecture: debian.Architecture = debian.NATIVE) -> Path:
    return cmake(ROOT / "tests/workloads", ROOT / "build-workloads" / architecture.machine,
                 "klock_workload", *_cross_options(architecture))


def preload() -> Path:
    """The library of tests/workloads/preload."""
    return workload().with_name("libklock_preload.so")


@functools.cache
def exporter(architecture: debian.Architecture = debian.NATIVE) -> Path:
    """build/klock_exporter or $KLOCK_EXPORTER; for another architecture, a cross build."""
    if architecture == debian.NATIVE:
        path = Path(os.environ.get("KLOCK_EXPORTER", ROOT / "build/klock_exporter"))
        return path if path.exists() else lacking(f"{path}: run ./dev build")
    sysroot = debian.sysroot(architecture)
    folders = [f"{sysroot}/usr/lib/{architecture.triplet}", f"{sysroot}/usr/share"]
    return cmake(ROOT, ROOT / f"build-{architecture.name}", "klock_exporter",
                 *_cross_options(architecture), PKG_CONFIG_SYSROOT_DIR=str(sysroot),
                 PKG_CONFIG_LIBDIR=":".join(f"{folder}/pkgconfig" for folder in folders))


@functools.cache
def sanitized_exporter(sanitizers: str) -> Path:
    """The exporter under "thread", or "address,undefined"; unoptimised, as that builds faster."""
    return cmake(ROOT, ROOT / f"build-{sanitizers.split(',')[0]}", "klock_exporter",
                 f"-DKLOCK_SANITIZE={sanitizers}", "-DCMAKE_BUILD_TYPE=Debug")
