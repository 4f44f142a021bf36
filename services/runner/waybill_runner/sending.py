"""Sends reserved changes in a few lanes. A lane stores each call's outcome before it makes the next.

So a crash repeats at most one call for each lane.
"""

import asyncio
import time
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from typing import Any

from waybill.failures import RunError
from waybill_connectors import Destination, Kind, Refused, Throttled
from waybill_runner.consent import AddressBook, BlockRefused
from waybill_runner.decisions import Change
from waybill_runner.recording import Recorder

_HOLDS_AT_ONCE = 200
_WORTH_A_LISTING = 10


class Sending:
    """One batch's writes."""

    def __init__(
        self,
        destination: Destination[Any, Any],
        book: AddressBook | None,
        recorder: Recorder,
        may_send: Callable[[Change, int], None],
    ) -> None:
        """`may_send` gets the next change and the number of calls that have ended. It raises to stop."""
        self._destination, self._book, self._recorder, self._may_send = destination, book, recorder, may_send
        self._calls: deque[Sequence[Change]] = deque()
        self._turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._in_flight = self._ended = 0
        self.error: Exception | None = None
        """What stopped the lanes. Each write that was begun has its receipt all the same."""

    async def send(self, removals: Sequence[Change], upserts: Sequence[Change]) -> None:
        """Raises only when an outcome could not be stored."""
        size = 1 if self._book else self._destination.batch_size
        for changes in (await self._present(removals), upserts):
            self._calls.extend(changes[start : start + size] for start in range(0, len(changes), size))
        lanes = (self._lane() for _ in range(min(self._destination.lanes, len(self._calls))))
        for outcome in await asyncio.gather(*lanes, return_exceptions=True):
            if isinstance(outcome, BaseException):
                raise outcome

    async def _present(self, removals: Sequence[Change]) -> Sequence[Change]:
        """Settles at once the opt-outs of people whom the destination has never heard of."""
        plain = [(change, change.address) for change in removals if change.address and not change.former]
        if self._book is None or len(plain) < _WORTH_A_LISTING:
            return removals
        for start in range(0, len(plain), _HOLDS_AT_ONCE):
            await asyncio.gather(*(self._book.hold(*pair) for pair in plain[start : start + _HOLDS_AT_ONCE]))
        try:
            absent = await self._book.absent([address for _, address in plain])
        except (RunError, Throttled):
            return removals  # a shortcut only; the lanes meet the same trouble and record it
        settled = {
            change.write.id: change for change, address in plain if address in absent and not change.check
        }
        await self._recorder.confirm(list(settled.values()), {})
        return [change for change in removals if change.write.id not in settled]

    async def _lane(self) -> None:
        while self._calls and self.error is None:
            try:
                self._may_send(self._calls[0][0], self._ended)
            except Exception as error:
                self.error = error
                return
            refusals_left = self._recorder.refusals_left()
            if self._in_flight and refusals_left is not None and self._in_flight >= refusals_left:
                return
            self._in_flight += 1
            try:
                await self._call(self._calls.popleft())
            except Exception as error:
                self.error = error
                raise
            finally:
                self._in_flight -= 1
                self._ended += 1

    async def _call(self, changes: Sequence[Change]) -> None:
        notes: dict[str, str] = {}
        async with AsyncExitStack() as turns:
            if self._book:
                # Held until the receipt is stored, since the next change at this address asks who holds it.
                for address in sorted({changes[0].write.address or "", *changes[0].former}):
                    await turns.enter_async_context(self._turns[address])
            try:
                news = await self._write(changes, notes)
            except Refused as refusal:
                await self._refused(changes, refusal)
            except Exception as error:
                self.error = self.error or error
                # A throttled call did nothing, but keeping consent in step takes several.
                several_steps = self._book is not None and self._book.marketing
                if several_steps or not isinstance(error, Throttled):
                    await self._recorder.doubt(changes)
            else:
                await self._recorder.confirm(changes, notes, counted=news)

    async def _write(self, changes: Sequence[Change], notes: dict[str, str]) -> bool:
        """Returns False if it only checked an earlier write."""
        news = False

        async def write() -> None:
            nonlocal news
            holds = self._destination.holds
            if due := [one.write for one in changes if not (one.check and await holds(one.write))]:
                notes.update(await self._destination.write(due))
                news = True

        if self._book is None:
            await write()
            return news
        await self._book.carry(changes[0], write)
        if changes[0].former:
            self._recorder.expect_recheck(time.time())  # of whoever else holds that address
        return news or (changes[0].write.kind is not Kind.UPSERT and not changes[0].check)

    async def _refused(self, changes: Sequence[Change], refusal: Refused) -> None:
        if half := len(changes) // 2:
            self._calls.extendleft([changes[half:], changes[:half]])
        else:
            reasons = {changes[0].write.id: str(refusal)}
            await self._recorder.refuse(changes, reasons, blocking=isinstance(refusal, BlockRefused))
