"""Waiting for Klaviyo to apply what it has accepted, and keeping to its limits meanwhile."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

from waybill_connectors import Failure, RunError, Throttled
from waybill_connectors.toolbox import MINUTE, SECOND, clock, next_beat

T = TypeVar("T")
R = TypeVar("R")

APPLIED_WITHIN = 2 * MINUTE
"""A subscription has been seen to take over 40 seconds."""
_WINDOW = MINUTE + 5 * SECOND
_AT_ONCE = 16
"""A page of profiles takes over half a second, so fewer could not use a route's limit."""
_PAUSE_SECONDS = (1 / 32, 4)


class NotAppliedError(RunError):
    def __init__(self, what: str) -> None:
        super().__init__(Failure.PROVIDER_UNAVAILABLE, f"Klaviyo accepted {what}, and has yet to apply it")


async def patiently(call: Callable[[], Awaitable[T]]) -> T:
    """Sits out the rest of a minute's budget, where leaving the runner would waste the calls made so far."""
    deadline = clock.now() + 2 * _WINDOW
    while True:
        try:
            return await call()
        except Throttled as throttled:
            if throttled.by_vendor or throttled.wait > _WINDOW or clock.now() > deadline:
                raise
            await asyncio.sleep(throttled.wait.total_seconds())


async def applied(shows: Callable[[], Awaitable[object]], what: str, share: float = 1) -> None:
    """Returns once a read shows it, and gives up after that `share` of the usual time."""
    began, (shortest, longest) = clock.now(), _PAUSE_SECONDS
    while not await patiently(shows):
        if (age := clock.now() - began) > APPLIED_WITHIN * share:
            raise NotAppliedError(what)
        # All who wait wake on the same beats, so that their reads share a call.
        await next_beat(min(max(age.total_seconds() / 4, shortest), longest))


async def each(work: Callable[[T], Awaitable[R]], items: Iterable[T]) -> list[R]:
    """Several at once, in no order. After an error the calls in flight end, and no more begin."""
    waiting, results = list(items)[::-1], []

    async def lane() -> None:
        try:
            while waiting:
                results.append(await work(waiting.pop()))
        finally:
            waiting.clear()

    lanes = [lane() for _ in range(min(_AT_ONCE, len(waiting)))]
    for error in await asyncio.gather(*lanes, return_exceptions=True):
        if error:
            raise error
    return results
