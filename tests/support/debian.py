"""Debian packages that are unpacked into the cache, rather than installed."""

import functools
import hashlib
import os
import platform
import re
import time
from dataclasses import dataclass
from pathlib import Path

from .paths import CACHE, ROOT, cached, locked
from .tools import need, run

RELEASE = "bookworm"
NEXT_RELEASE = "trixie"
BACKPORTS = f"{RELEASE}-backports"
LIST_LIFETIME_SECONDS = 24 * 3600


@dataclass(frozen=True)
class Architecture:
    name: str  # Debian's word for it
    machine: str  # uname's

    @property
    def triplet(self) -> str:
        return f"{self.machine}-linux-gnu"


AMD64 = Architecture("amd64", "x86_64")
ARM64 = Architecture("arm64", "aarch64")
NATIVE = ARM64 if platform.machine() == ARM64.machine else AMD64


@functools.cache
def _apt_options(architecture: Architecture, suite: str = RELEASE) -> list[str]:
    """Package lists of our own: fresh, for any architecture, and leaving the machine's alone."""
    state = CACHE / "apt" / (architecture.name + f"-{suite}" * (suite != RELEASE))
    (state / "lists/partial").mkdir(parents=True, exist_ok=True)
    (state / "status").touch()
    settings = [f"Dir::State={state}", f"Dir::State::status={state}/status",
                f"Dir::Cache={state}", f"APT::Architecture={architecture.name}",
                f"APT::Architectures={architecture.name}", "APT::Sandbox::User=root",
                "Acquire::Languages=none", "Debug::NoLocking=true"]
    if suite != RELEASE:
        mirror, *_ = run("apt-get", *_apt_options(architecture), "indextargets", "--format",
                         "$(REPO_URI)", "Origin: Debian", f"Codename: {RELEASE}").split()
        sources = f"deb {mirror} {suite} main\n"
        settings += [f"Dir::Etc::sourcelist={state}/sources.list", "Dir::Etc::sourceparts=-"]
    options = [word for setting in settings for word in ("-o", setting)]
    stamp = state / "updated"
    with locked(state / "update.lock"):
        if not stamp.exists() or time.time() - stamp.stat().st_mtime > LIST_LIFETIME_SECONDS:
            if suite != RELEASE:
                (state / "sources.list").write_text(sources)
            # Another source's failure is no matter; a package that is missing fails by name later.
            run("sh", "-c", '"$@" || true', "sh", need("apt-get"), *options, "update")
            stamp.touch()
    return options


def dependency(package: str, pattern: str, architecture: Architecture,
               suite: str = RELEASE) -> str:
    """The dependency of a package whose name matches a regular expression."""
    listing = run("apt-cache", *_apt_options(architecture, suite), "depends", "--important",
                  package, env={**os.environ, "LC_ALL": "C"})
    return next(name for name in re.findall(r"Depends: (\S+)", listing) if re.match(pattern, name))


def packages(architecture: Architecture, suite: str) -> list[str]:
    return run("apt-cache", *_apt_options(architecture, suite), "pkgnames").split()


def newest(pattern: str, architecture: Architecture, suite: str) -> str:
    """Of the packages whose whole name matches a regular expression, the one numbered highest."""
    matching = [name for name in packages(architecture, suite) if re.fullmatch(pattern, name)]
    assert matching, f"Debian's {suite} has no package like {pattern}"
    return max(matching, key=lambda name: [int(number) for number in re.findall(r"\d+", name)])


def unpack(names: list[str], folder: Path, architecture: Architecture,
           suite: str = RELEASE) -> None:
    run("apt-get", *_apt_options(architecture, suite), "download", *names, cwd=folder)
    for archive in folder.glob("*.deb"):
        run("dpkg-deb", "--extract", archive, folder)
        archive.unlink()


@functools.cache
def sysroot(architecture: Architecture) -> Path:
    """The libraries that ./dev builds with, and busybox, for another architecture."""
    listed = re.search(r"BUILD_PACKAGES=\((.*?)\)", (ROOT / "dev").read_text(), re.DOTALL)
    assert listed
    wanted = [name for name in listed[1].split() if name.endswith("-dev")] + ["busybox-static"]

    def make(folder: Path) -> None:
        plan = run("apt-get", *_apt_options(architecture), "install", "--simulate",
                   "--no-install-recommends", *wanted)
        unpack(re.findall(r"^Inst (\S+)", plan, re.MULTILINE), folder, architecture)
        for link in folder.rglob("*"):
            if link.is_symlink() and (target := link.readlink()).is_absolute():
                link.unlink()
                link.symlink_to(os.path.relpath(folder / target.relative_to("/"), link.parent))

    digest = hashlib.sha256(" ".join(wanted).encode()).hexdigest()[:8]
    return cached(f"sysroot/{architecture.name}-{digest}", make)
