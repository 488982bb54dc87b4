"""Throwaway root file systems: a bare Debian, or a copy of this machine's."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from .paths import cached
from .process import LocalProcess
from .tools import need, run

# Everything is in memory, and in a mount namespace that ends with this shell.
SET_UP = """mount -t tmpfs tmpfs "$1"; cd "$1"; mkdir upper work root
    if [ "$2" = / ]; then
        mount -t overlay overlay -o lowerdir=/,upperdir=upper,workdir=work root
    else
        mount -t tmpfs -o mode=755 tmpfs root; tar -xf "$2" -C root
        cp --remove-destination /etc/hosts /etc/resolv.conf root/etc
    fi
    cd root; shift 2
    mount -t proc proc proc; mount --rbind /sys sys
    mount -t tmpfs -o mode=755 tmpfs dev; mkdir -m 1777 dev/pts dev/shm
    for name in null zero full random urandom tty fd stdin stdout stderr; do
        cp -a "/dev/$name" dev
    done
    mount -t devpts -o newinstance,ptmxmode=666 devpts dev/pts; ln -s pts/ptmx dev/ptmx
    for folder; do mkdir -p ".$folder"; mount --bind "$folder" ".$folder"; done
    pivot_root . mnt; umount -l /mnt
    echo ready; exec cat"""
PATH = "/usr/local/bin:/usr/bin:/bin"


def bare_debian(suite: str, *packages: str) -> Path:
    """An archive with apt, mount and these packages. Unlike a folder, it keeps its owners when the
    cache changes hands."""
    packages = ("mount", *packages)

    def make(folder: Path) -> None:
        run(need("mmdebstrap"), "--quiet", "--variant=apt",
            *(f"--include={package}" for package in packages), suite, folder / "root.tar")

    digest = hashlib.sha256(" ".join(packages).encode()).hexdigest()[:8]
    return cached(f"systems/{suite}-{digest}", make) / "root.tar"


@dataclass(frozen=True)
class System:
    pid: int

    @property
    def root(self) -> Path:
        return Path(f"/proc/{self.pid}/root")

    def command(self, script: str, *arguments: object, user: str = "root") -> list[str]:
        """The words that run a shell script there, with nothing of this environment."""
        home, path = ("/root", f"/usr/sbin:{PATH}") if user == "root" else (f"/home/{user}", PATH)
        return [need("nsenter"), f"--target={self.pid}", "--mount", "setpriv", f"--reuid={user}",
                f"--regid={user}", "--init-groups", "env", "-i", "-C", home, f"HOME={home}",
                f"PATH={path}", "sh", "-ec", script, "sh", *map(str, arguments)]

    def shell(self, script: str, *arguments: object, user: str = "root") -> str:
        return run(*self.command(script, *arguments, user=user))


@contextmanager
def throwaway(base: Path, *shared: Path) -> Iterator[System]:
    """`base` is an archive, or / for this machine. The `shared` folders keep their paths."""
    with TemporaryDirectory() as place, LocalProcess(
            [need("unshare"), "--mount", "sh", "-ec", SET_UP, "sh", place,
             *map(str, [base, *shared])]) as holder:
        holder.read_line()
        yield System(holder.pid)
