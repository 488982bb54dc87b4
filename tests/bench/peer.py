"""The peers: offcputime, and a perf built from Debian's source, since Debian's own has no BPF."""

import functools
import os
import re
import shutil
import signal
from pathlib import Path

from support import debian
from support.paths import cached
from support.process import LocalProcess
from support.tools import need, run
from support.waiting import wait_for

SOURCE = "linux-source-6.12"
SOURCE_FOLDERS = ["tools", "scripts", "include", "arch", "lib", "kernel/bpf", "Makefile"]
LEFT_OUT = ["LIBPYTHON", "LIBPERL", "JEVENTS", "SLANG", "LIBLLVM", "JVMTI", "DEMANGLE", "LIBUNWIND",
            "SHELLCHECK", "AUXTRACE"]


def _drop_run_queue_names(source: Path) -> None:
    """They need data symbols, which some kernels lack. Finding them is no part of a wait's cost."""
    text, changes = re.subn(r"(int BPF_PROG\(collect_lock_syms\)\n\{\n).*?(\n\}\n)",
                            r"\1\treturn 0;\2", source.read_text(), flags=re.DOTALL)
    assert changes == 1, f"{source} is not as expected"
    source.write_text(re.sub(r"extern struct rq runqueues .*\n", "", text))


@functools.cache
def perf() -> Path:
    def make(folder: Path) -> None:
        print(f"building perf from {SOURCE}; this takes a few minutes, once", flush=True)
        work = folder / "work"
        work.mkdir()
        debian.unpack([SOURCE], work, debian.NATIVE)
        run("tar", "--extract", "--file", f"usr/src/{SOURCE}.tar.xz",
            *(f"{SOURCE}/{name}" for name in SOURCE_FOLDERS), cwd=work)
        tree = work / SOURCE / "tools/perf"
        _drop_run_queue_names(tree / "util/bpf_skel/lock_contention.bpf.c")
        run(need("make"), "-C", tree, f"-j{os.cpu_count()}", "BUILD_BPF_SKEL=1", "WERROR=0",
            f"CLANG={need('clang-19')}", *(f"NO_{feature}=1" for feature in LEFT_OUT), "perf")
        (tree / "perf").rename(folder / "perf")
        shutil.rmtree(work)

    return cached(f"perf-{SOURCE}", make) / "perf"


def offcputime() -> Path:
    return cached("libbpf-tools", lambda folder: debian.unpack(
        ["libbpf-tools"], folder, debian.NATIVE)) / "usr/sbin/offcputime"


class Perf:
    """Traces the whole machine for the length of a `with` block."""

    def __init__(self, options: str, *prefix: str) -> None:
        self.waits = 0
        self.wait_seconds = 0.0
        self.process = LocalProcess([
            need("unshare"), "--mount", *prefix, str(perf()), "lock", "contention", options,
            "--quiet", "--field-separator=;", "--field=contended,wait_total"])

    def __enter__(self) -> "Perf":
        def waiting_for_a_signal() -> bool:
            assert self.process.status is None, self.process.errors
            return "pause" in Path(f"/proc/{self.process.pid}/wchan").read_text()

        try:
            wait_for(waiting_for_a_signal, "perf to start tracing")
        except BaseException:
            self.process.kill()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        with self.process:
            self.process.signal(signal.SIGINT)
            self.process.wait()
        for waits, wait_ns in re.findall(r"^(\d+); *(\d+);", self.process.errors, re.MULTILINE):
            self.waits += int(waits)
            self.wait_seconds += int(wait_ns) / 1e9
