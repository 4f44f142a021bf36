"""Finds each server's program: on the machine if it fits, else fetched, else named in one command."""

import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Callable, Collection
from pathlib import Path

from waybill_cli.stack import conda
from waybill_cli.stack.errors import StackError

RABBITMQ, REDIS, MONGODB = "rabbitmq-server", "redis-server", "mongod"
ALL = (RABBITMQ, REDIS, MONGODB)
POSTGRES, CHROMIUM = "postgres", "chromium"  # only the tests need these
CONDA = {
    RABBITMQ: ("rabbitmq-server", "4.2"),
    REDIS: ("redis-server", "8"),
    MONGODB: ("mongodb", "8.0"),
    POSTGRES: ("postgresql", "17"),
}
OLDEST_MAJOR = {REDIS: 7, MONGODB: 8}
BROWSERS = (CHROMIUM, "google-chrome", "chromium-browser")
CHOSEN_RABBITMQ = "WAYBILL_RABBITMQ_SERVER"
# Linux packages keep the real script here. The one in /usr/sbin switches user and writes under /var.
PACKAGED_RABBITMQ = Path("/usr/lib/rabbitmq/bin/rabbitmq-server")
PACKAGED_POSTGRES = Path("/usr/lib/postgresql")  # Debian keeps each version here, off the PATH


class MissingPrograms(StackError):
    """Programs that only root can install. `command` installs them, where the system has apt."""

    def __init__(self, packages: list[str]) -> None:
        self.command = _apt_command(packages) if shutil.which("apt-get") else None
        how = f"Run this, then try again:\n  {self.command}"
        if self.command is None:
            how = "Install these with your system's package manager, then try again."
        super().__init__(f"This machine lacks {', '.join(packages)}. {how}")


async def find(programs: Collection[str], *, say: Callable[[str], None]) -> dict[str, list[str]]:
    """The start of the command line for each of `programs`."""
    commands = {program: [path] for program in programs if (path := _installed(program))}
    absent = [program for program in programs if program not in commands]
    if CHROMIUM in absent:
        raise MissingPrograms([CHROMIUM])
    # Root must run PostgreSQL as another user, who could not reach a copy in root's cache.
    if POSTGRES in absent and (conda.EMULATED or os.geteuid() == 0):
        raise MissingPrograms(["postgresql"])
    if conda.EMULATED:
        # Emulation is slow, so it is kept for the one server that Debian does not package.
        packages = [program for program in absent if program != MONGODB]
        if MONGODB in absent and not shutil.which(conda.QEMU):
            packages.append("qemu-user")
        if packages:
            raise MissingPrograms(packages)
    for program in absent:
        prefix = await conda.fetch(*CONDA[program], say=say)
        commands[program] = [*conda.emulator(prefix), str(prefix / "bin" / program)]
    return commands


def _installed(program: str) -> str | None:
    if program == RABBITMQ:
        return _installed_rabbitmq()
    if program == POSTGRES:
        return shutil.which(program) or max(map(str, PACKAGED_POSTGRES.glob("*/bin/postgres")), default=None)
    if program == CHROMIUM:
        return next(filter(None, map(shutil.which, BROWSERS)), None)
    path = shutil.which(program)
    if path is None:
        return None
    banner = subprocess.run([path, "--version"], capture_output=True, text=True, check=False).stdout
    major = re.search(r"\bv=?(\d+)\.", banner)
    return path if major and int(major[1]) >= OLDEST_MAJOR[program] else None


def _installed_rabbitmq() -> str | None:
    if chosen := os.environ.get(CHOSEN_RABBITMQ):
        if path := shutil.which(chosen):
            return path
        raise StackError(f"{CHOSEN_RABBITMQ} names {chosen}, which is not a program. Correct or unset it.")
    return str(PACKAGED_RABBITMQ) if PACKAGED_RABBITMQ.exists() else shutil.which(RABBITMQ)


def _apt_command(packages: list[str]) -> str:
    install = "DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends"
    steps = ["apt-get update", f"{install} {' '.join(packages)}"]
    # Debian starts the daemons that it installs. Waybill runs its own, so switch the new ones off.
    daemons = [package for package in packages if package in (RABBITMQ, REDIS, "postgresql")]
    if RABBITMQ in daemons and not shutil.which("epmd"):
        daemons += ["epmd.socket", "epmd"]
    if daemons and Path("/run/systemd/system").exists():
        steps.append(f"systemctl disable --now {' '.join(daemons)}")
    command = " && ".join(steps)
    return command if os.geteuid() == 0 else f"sudo sh -c {shlex.quote(command)}"
