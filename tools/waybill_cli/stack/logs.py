"""Keeps the logs of a stack that runs for ever from filling the disk."""

import asyncio
import os
import shutil
from collections.abc import Callable
from contextlib import closing
from logging.handlers import RotatingFileHandler
from pathlib import Path

BYTES_MAX = 10 * 2**20
COPIES = 3
_CHECK_SECONDS = 10


async def keep_rotating(folder: Path, say: Callable[[str], None]) -> None:
    """Never returns."""
    while True:
        await asyncio.to_thread(_rotate_full_logs, folder, say)
        await asyncio.sleep(_CHECK_SECONDS)


def _rotate_full_logs(folder: Path, say: Callable[[str], None]) -> None:
    for log in folder.glob("*.log"):
        try:
            if log.stat().st_size > BYTES_MAX:
                with closing(RotatingFileHandler(log, backupCount=COPIES, delay=True)) as handler:
                    handler.rotator = _copy_and_empty
                    handler.doRollover()
        except OSError as error:
            say(f"Cannot rotate {log}: {error.strerror}.")


def _copy_and_empty(log: str, copy: str) -> None:
    # Its process holds the file open, and would follow a rename. A line written between these two is lost.
    shutil.copyfile(log, copy)
    os.truncate(log, 0)
