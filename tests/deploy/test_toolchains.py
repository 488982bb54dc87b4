"""The build on other people's machines: what it needs, and what it says when that is missing."""

import os
from pathlib import Path

import pytest

from support import build
from support.paths import CACHE, ROOT
from support.tools import need, run


def break_program(folder, name):
    """Returns a PATH on which that program only fails, as a distribution's wrapper may."""
    (folder / name).write_text("#!/bin/sh\nexit 2\n")
    (folder / name).chmod(0o755)
    return f"{folder}:{os.environ['PATH']}"


def test_the_bpf_programs_build_where_bpftool_does_not_work(tmp_path):
    build.cmake(ROOT, tmp_path / "build", "klock_plain_object",
                PATH=break_program(tmp_path, "bpftool"))
    assert (tmp_path / "build/bpf/klock_plain.inc").read_text().startswith(r'"\x7f\x45\x4c\x46')


def test_a_tool_that_does_not_work_is_named_with_its_package(tmp_path):
    configure = [need("cmake"), "-S", ROOT, "-B", tmp_path / "build"]
    with pytest.raises(RuntimeError, match=r"(?s)working llvm-strip.*Install the package\s+llvm"):
        run(*configure, env={**os.environ, "PATH": break_program(tmp_path, "llvm-strip")})
    run(*configure)  # the broken one is not remembered


def test_tools_keep_their_caches_in_the_one_folder_that_dev_hands_back_to_the_user():
    assert Path(run("sh", "-c", 'printf %s "$XDG_CACHE_HOME"')).is_relative_to(CACHE)
