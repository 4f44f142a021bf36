"""What `make install` runs: gets the three servers, or those named, with apt for those that need root."""

import asyncio
import os
import subprocess
import sys
from collections.abc import Sequence

from waybill_cli.stack import programs
from waybill_cli.stack.errors import StackError


def install(wanted: Sequence[str]) -> None:
    try:
        asyncio.run(programs.find(wanted, say=print))
    except programs.MissingPrograms as missing:
        if missing.command is None:
            raise
        print(missing.command, flush=True)
        if subprocess.run(missing.command, shell=True, check=False).returncode:
            raise
        asyncio.run(programs.find(wanted, say=print))


if __name__ == "__main__":
    status = 0
    try:
        install(sys.argv[1:] or programs.ALL)
    except StackError as error:
        print(error, file=sys.stderr)
        status = 1
    sys.stdout.flush()
    # The threads of rattler cannot be joined, and one that lingers crashes an interpreter that is closing.
    os._exit(status)
