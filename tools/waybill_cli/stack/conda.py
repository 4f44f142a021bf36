"""Programs from conda-forge, installed without root. A prefix that `fetch` returns is complete."""

import asyncio
import fcntl
import os
import platform
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import TextIO

from waybill_cli.stack.errors import StackError

# On Arm Linux the x86-64 builds are used, under qemu.
EMULATED = platform.system() == "Linux" and platform.machine() != "x86_64"
QEMU = "qemu-x86_64"


def emulator(prefix: Path) -> list[str]:
    """What goes before a program from `prefix` on a command line."""
    if not EMULATED:
        return []
    # Without ERMS, glibc avoids a way of copying memory that qemu is slow at.
    return [QEMU, "-cpu", "max,-erms", "-L", str(prefix / "x86_64-conda-linux-gnu/sysroot")]


async def fetch(
    package: str,
    version: str,
    *,
    say: Callable[[str], None],
    finish: Callable[[Path], None] = lambda prefix: None,
) -> Path:
    """Install a package once for this user. `finish` adjusts a new prefix before anyone can use it."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "waybill"
    prefix = cache / f"{package}-{version}-{platform.machine()}"
    # A prefix has its own path built in, so it cannot be made elsewhere and renamed: a mark says it is whole.
    complete = prefix / ".complete"
    if complete.exists():
        return prefix
    try:
        cache.mkdir(parents=True, exist_ok=True)
        with (cache / f"{prefix.name}.lock").open("w") as lock:
            while not _take(lock):
                await asyncio.sleep(0.2)
            if not complete.exists():
                say(f"Fetching {package} {version} from conda-forge into {prefix} (once).")
                shutil.rmtree(prefix, ignore_errors=True)
                await _install(f"{package} {version}.*", prefix, cache / "downloads")
                finish(prefix)
                complete.touch()
    except Exception as error:  # rattler's errors share no base class
        raise StackError(
            f"Could not fetch {package} {version} from conda-forge into {cache}: {error}\n"
            "Check the network and the folder (XDG_CACHE_HOME moves it), then try again."
        ) from error
    return prefix


def _take(lock: TextIO) -> bool:
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


async def _install(spec: str, prefix: Path, downloads: Path) -> None:
    import rattler  # large, and needed only once

    subdir = rattler.Subdir("linux-64") if EMULATED else rattler.Subdir.current()
    machine = [found.into_generic() for found in rattler.VirtualPackage.detect()]
    specs = [spec]
    if EMULATED:
        specs.append("sysroot_linux-64 2.28.*")
        machine = [
            rattler.GenericVirtualPackage(
                rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0")
            )
            for name, version in [("__glibc", "2.28"), ("__unix", "0"), ("__linux", "5.10")]
        ]
    records = await rattler.solve(
        ["conda-forge"],
        specs,
        gateway=rattler.Gateway(cache_dir=downloads / "index"),
        platforms=[subdir, "noarch"],
        virtual_packages=machine,
    )
    await rattler.install(
        records, prefix, cache_dir=downloads / "packages", platform=subdir, show_progress=False
    )
