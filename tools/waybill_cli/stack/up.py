"""`waybill up`: the stack in the foreground, until a signal ends it."""

import asyncio
import shlex
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import aiohttp

from waybill_cli.stack.errors import StackError
from waybill_cli.stack.logs import keep_rotating
from waybill_cli.stack.stack import Stack

SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


async def up(folder: Path, runners: int) -> None:
    """Run until SIGTERM or Ctrl-C. Raises StackError if the stack cannot start."""
    stack = Stack(folder, runners=runners, say=_say)
    with until_signalled(_say):
        _say(f"Starting Waybill in {stack.folder.path}")
        async with stack:
            await stay(stack)
    _say(f"Stopped. The data stays in {stack.folder.path}")


async def stay(stack: Stack) -> None:
    """Say how to use the stack, and look after its logs until cancelled."""
    _say(await _directions(stack))
    await keep_rotating(stack.folder.subfolder("logs"), _say)


@contextmanager
def until_signalled(say: Callable[[str], None]) -> Iterator[None]:
    """End the block, by cancelling it, on SIGTERM or Ctrl-C. Later signals do not cut the clean-up short."""
    loop, task = asyncio.get_running_loop(), asyncio.current_task()
    assert task is not None
    signalled = False

    def stop() -> None:
        nonlocal signalled
        if not signalled:
            signalled = True
            task.cancel()
        say("Stopping. Runners get up to 30 seconds to finish their batches.")

    # Under nohup SIGHUP is ignored, and stays so.
    handled = [n for n in SIGNALS if n != signal.SIGHUP or signal.getsignal(n) != signal.SIG_IGN]
    for number in handled:
        loop.add_signal_handler(number, stop)
    try:
        yield
    except asyncio.CancelledError:
        if not signalled or task.uncancel():
            raise
    finally:
        for number in handled:
            loop.remove_signal_handler(number)


async def sign_in_link(stack: Stack) -> str:
    """A link that signs one browser in to the workspace `default`, once."""
    headers = {"Authorization": f"Bearer {stack.token}"}
    try:
        async with (
            aiohttp.ClientSession(headers=headers, raise_for_status=True) as session,
            session.post(f"{stack.url}/api/v1/sign-in-links") as response,
        ):
            return f"{stack.url}{(await response.json())['path']}?next=/w/default"
    except aiohttp.ClientError as error:
        raise StackError(f"The console gave no sign-in link ({error}). See {stack['console'].log}.") from None


async def _directions(stack: Stack) -> str:
    # Another terminal has no `waybill` on its PATH until it enters our virtual environment.
    activate = f"  . {shlex.quote(f'{sys.prefix}/bin/activate')}\n" if sys.prefix != sys.base_prefix else ""
    return (
        "Waybill is ready.\n"
        f"  Console    {stack.url} (the token is WAYBILL_TOKEN in {stack.env_file})\n"
        f"  Processes  {', '.join(stack.processes)}\n"
        f"  Logs       {stack.folder.path / 'logs'}\n"
        "To use it from another terminal:\n"
        f"{activate}"
        f"  set -a; . {shlex.quote(str(stack.env_file))}; set +a\n"
        "  waybill sync list\n"
        "Ctrl-C stops everything.\n"
        "Sign in to the console, once and within 15 minutes:\n"
        f"  {await sign_in_link(stack)}"
    )


def _say(text: str) -> None:
    with suppress(OSError):  # a closed terminal must not get in the way of stopping
        print(text, flush=True)
