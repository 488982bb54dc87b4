"""What a newcomer does on a Debian that has nothing but apt."""

import shutil
import signal
from contextlib import contextmanager
from tempfile import TemporaryDirectory

import pytest

from support import debian, systems
from support.explained import check_the_api_explains, check_the_command_explains
from support.exporter import Exporter, is_up
from support.node import free_port
from support.paths import ROOT
from support.tools import need, run
from support.waiting import wait_for

pytestmark = pytest.mark.slow

USER = "newcomer"
PATIENCE_SECONDS = 1800  # for downloads and a whole build


@contextmanager
def with_a_checkout(suite):
    """A system whose one user may use sudo, and has a clone in ~/checkout."""
    with systems.throwaway(systems.bare_debian(suite, "passwd", "sudo")) as system:
        with TemporaryDirectory() as clone:
            run(need("git"), "-c", "safe.directory=*", "clone", ROOT, clone)
            shutil.copytree(clone, system.root / "checkout", symlinks=True)
        system.shell("""useradd --create-home "$1"
            echo "$1 ALL=(ALL) NOPASSWD: ALL" >/etc/sudoers.d/user
            mv /checkout "/home/$1"; chown -R "$1:" "/home/$1" """, USER)
        yield system


class DevRun(Exporter):
    """`./dev run`, on a port that is free."""

    def __init__(self, node, system):
        self.node, self.port = node, free_port()
        self.process = node.start(*system.command(
            'exec checkout/dev run "$1"', f"--web.listen-address=127.0.0.1:{self.port}", user=USER))

    def wait_until_built(self):
        wait_for(lambda: self.process.status is not None or is_up(self.port, "/-/healthy"),
                 "the build", timeout=PATIENCE_SECONDS, pause=1)
        self.wait_until_ready()

    def stop(self):
        with self.process:
            self.process.signal(signal.SIGINT)
            assert self.process.wait() == 0, self.log


def test_a_user_with_sudo_runs_both_commands_of_the_readme(node):
    with with_a_checkout(debian.RELEASE) as system:
        with DevRun(node, system) as exporter:
            exporter.wait_until_built()
            check_the_api_explains(node, exporter)

        # Two tests stand for all: their tools keep caches. All is installed as for a whole run.
        output = system.shell('checkout/dev test -k "$1"',
                              "test_a_go_program_has or test_an_all_clear_says", user=USER)
        assert "2 passed" in output
        assert system.shell("find . -user root -o -group root", user=USER) == ""


def test_the_next_debians_compilers_and_libbpf_build_it_without_a_warning(node):
    with with_a_checkout(debian.NEXT_RELEASE) as system:
        system.shell("CI=true checkout/dev build", user=USER)
        program = f"/home/{USER}/checkout/build/klock_exporter"
        assert "failed to load" not in system.shell('"$1" check --log.level=debug 2>&1', program)
        check_the_command_explains(node, *system.command('exec "$@"', program))
