"""What `make install` runs: gets the three servers, with apt for those that need root."""

import asyncio
import subprocess
import sys

from waybill_cli.stack import programs
from waybill_cli.stack.errors import StackError


def install() -> None:
    try:
        asyncio.run(programs.find(programs.ALL, say=print))
    except programs.MissingPrograms as missing:
        if missing.command is None:
            raise
        print(missing.command, flush=True)
        if subprocess.run(missing.command, shell=True, check=False).returncode:
            raise
        asyncio.run(programs.find(programs.ALL, say=print))


if __name__ == "__main__":
    try:
        install()
    except StackError as error:
        sys.exit(str(error))
