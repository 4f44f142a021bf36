"""The programs that the long tests need. Run as a module, this installs them."""

import asyncio
import os
import shutil
import subprocess
import sys
from pathlib import Path

from waybill_cli.stack import conda, programs
from waybill_cli.stack.errors import StackError

CONDA = {
    "kustomize": ("kustomize", "5.8"),
    "kubectl": ("kubernetes-client", "1.34"),
    "kube-apiserver": ("kubernetes-server", "1.34"),
    "docker-compose": ("docker-compose", "5"),
    "mongodump": ("mongo-tools", "100"),
    "mongorestore": ("mongo-tools", "100"),
    "mongod": programs.CONDA[programs.MONGODB],
    "mongos": programs.CONDA[programs.MONGODB],
}
DEBIAN = {
    "prometheus": "prometheus",
    "promtool": "prometheus",
    "prometheus-alertmanager": "prometheus-alertmanager",
    "etcd": "etcd-server",
    "openssl": "openssl",
}
DAEMONS = ("prometheus", "prometheus-alertmanager", "etcd")


async def command(program):
    """The start of its command line."""
    if program in CONDA:
        prefix = await conda.fetch(*CONDA[program], say=print)
        return [*conda.emulator(prefix), str(prefix / "bin" / program)]
    if path := shutil.which(program):
        return [path]
    raise StackError(f"{program} is missing. `make test-deploy` installs it.")


async def attempt(line, *, given="", **options):
    """Runs a command line to its end, beside the event loop."""
    return await asyncio.to_thread(
        subprocess.run, line, input=given, capture_output=True, text=True, check=False, **options
    )


async def run(program, *arguments, **options):
    """Demands success, and returns the output."""
    done = await attempt([*await command(program), *arguments], **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install():
    if absent := [program for program in DEBIAN if not shutil.which(program)]:
        missing = programs.MissingPrograms(sorted({DEBIAN[program] for program in absent}))
        if missing.command is None:
            raise missing
        lines = [missing.command]
        # Debian starts the daemons that it installs. The tests run their own.
        if (daemons := [one for one in DAEMONS if one in absent]) and Path("/run/systemd/system").exists():
            lines.append(f"{'sudo ' if os.geteuid() else ''}systemctl disable --now {' '.join(daemons)}")
        print(line := " && ".join(lines), flush=True)
        if subprocess.run(line, shell=True, check=False).returncode:
            raise missing
    for program in CONDA:
        asyncio.run(command(program))


if __name__ == "__main__":
    try:
        install()
    except StackError as error:
        sys.exit(str(error))
