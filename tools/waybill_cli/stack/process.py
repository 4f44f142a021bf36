"""A child process that is ready when `start` returns, and never outlives its parent."""

import asyncio
import os
import signal
from collections.abc import Awaitable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from waybill_cli.stack.errors import StackError

# Runs the command under its own pid, beside a watcher that reads a pipe from us. The pipe closes when we
# let go or die, even by kill -9, and the watcher then kills the child's process group, itself included.
TETHER = """exec 3<&0 </dev/null; /bin/sh -c 'read _; kill -KILL 0' <&3 & exec "$@" 3<&-"""
START_SECONDS = 180  # an emulated server on a busy machine needs over a minute


class Process:
    stop_seconds: float = 30

    def __init__(
        self, name: str, command: Sequence[str | Path], *, env: Mapping[str, str], port: int, log: Path
    ) -> None:
        self.name = name
        self.command = command
        self.env = dict(env)
        self.port = port
        self.log = log
        self._child: asyncio.subprocess.Process | None = None
        self._tether: int | None = None
        self._wanted = False

    @property
    def pid(self) -> int:
        if self._child is None:
            raise StackError(f"{self.name} has not been started.")
        return self._child.pid

    @property
    def exit_status(self) -> int | None:
        return self._child.returncode if self._child else None

    @property
    def running(self) -> bool:
        return self._child is not None and self._child.returncode is None

    @property
    def died(self) -> bool:
        """It has ended, and neither `stop` nor `kill` asked it to."""
        return self._wanted and not self.running

    async def is_ready(self) -> bool:
        try:
            _, writer = await asyncio.open_connection("127.0.0.1", self.port)
        except OSError:
            return False
        writer.close()
        return True

    async def start(self) -> None:
        """Start it, on the same port and data as before, and wait until it is ready."""
        if not self.running:
            await self._spawn()
        try:
            async with asyncio.timeout(START_SECONDS):
                while not (await self.is_ready() and self.running):
                    if not self.running:
                        raise self._failure(f"ended with status {self.exit_status} while starting")
                    await asyncio.sleep(0.1)
        except TimeoutError:
            raise self._failure(f"was not ready after {START_SECONDS} seconds") from None

    async def stop(self) -> None:
        """Ask it to end, and kill it if it has not after `stop_seconds`."""
        self._wanted = False
        self._signal(signal.SIGTERM)
        self.thaw()
        try:
            with suppress(TimeoutError):
                await asyncio.wait_for(self.wait(), self.stop_seconds)
        finally:
            await self.kill()

    async def kill(self) -> None:
        """kill -9."""
        self._wanted = False
        self._signal(signal.SIGKILL)
        self._let_go()
        await self.wait()

    async def restart(self) -> None:
        await self.stop()
        await self.start()

    def freeze(self) -> None:
        self._signal(signal.SIGSTOP)

    def thaw(self) -> None:
        self._signal(signal.SIGCONT)

    async def wait(self) -> None:
        if self._child:
            await self._child.wait()

    async def _spawn(self) -> None:
        self._let_go()
        theirs, self._tether = os.pipe()
        try:
            with self.log.open("ab") as log:
                self._child = await asyncio.create_subprocess_exec(
                    *("/bin/sh", "-c", TETHER, self.name, *self.command),
                    env=self.env,
                    stdin=theirs,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,  # its own group, and Ctrl-C is ours to pass on in order
                )
        finally:
            os.close(theirs)
        self._wanted = True

    def _let_go(self) -> None:
        if self._tether is not None:
            os.close(self._tether)
            self._tether = None

    def _signal(self, number: signal.Signals) -> None:
        if self.running:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def _failure(self, what: str) -> StackError:
        with self.log.open("rb") as log:
            log.seek(max(0, self.log.stat().st_size - 2000))
            tail = log.read().decode(errors="replace").splitlines()[-12:]
        return StackError("\n  ".join([f"{self.name} {what}. The end of {self.log}:", *tail]))


async def together(steps: Iterable[Awaitable[object]]) -> None:
    """Run steps at once. The first failure cancels the rest, and is raised as itself."""
    tasks = [asyncio.ensure_future(step) for step in steps]
    try:
        await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
