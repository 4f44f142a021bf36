"""The withdrawals-only pass: opt-outs reach the destination whatever else holds a sync up."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial

import structlog

from waybill import clock
from waybill.clock import MINUTE, SECOND
from waybill.failures import RunError
from waybill.models.progress import Cursor, CursorName, Walk
from waybill.registry import Claim
from waybill.settings import Settings
from waybill_connectors import Throttled
from waybill_runner.control import Stop
from waybill_runner.counting import counted_walk, read_checked
from waybill_runner.courier import Courier
from waybill_runner.cursors import Cursors
from waybill_runner.pacing import Pace
from waybill_runner.planning import Batch
from waybill_runner.reading import Reader
from waybill_runner.silence import GapError

log = structlog.get_logger()

_MANUAL_INTERVAL = 15 * MINUTE
_PAGE_BY_PAGE = Pace(1, pages_ahead=1, patient=True)
_COMPLETE = (CursorName.WITHDRAWALS, CursorName.SCHEDULED, CursorName.MANUAL, CursorName.FULL)


@dataclass
class Withdrawals:
    settings: Settings
    claim: Claim
    courier: Courier
    cursors: Cursors

    async def carry_all(self) -> None:
        """Every opt-out that no walk has passed yet. It ignores the budget."""
        await self._pass(CursorName.WITHDRAWALS, self.cursors.settled_until(*_COMPLETE))
        with suppress(RunError, Throttled):  # a stuck bulk job is for the sync's own runs to report
            await self.courier.see_job_through(withdrawals_only=True)

    @asynccontextmanager
    async def alongside(self) -> AsyncIterator[None]:
        """Carries new opt-outs twice in each of the sync's intervals, for as long as the body works."""
        control, done = self.courier.control, asyncio.Event()
        last = self.cursors[CursorName.RECENT_WITHDRAWALS].ended_at
        self._set_due(max(last or self._started_at, self._started_at))
        if control.withdrawals_due and control.withdrawals_due <= clock.now():
            await self._carry_recent()  # first, because the body may leave again at once

        async def repeat() -> None:
            while control.withdrawals_due:
                with suppress(TimeoutError):
                    async with asyncio.timeout((control.withdrawals_due - clock.now()).total_seconds()):
                        await done.wait()
                if done.is_set():
                    return
                await self._carry_recent()

        task = asyncio.create_task(repeat())
        try:
            yield
        except asyncio.CancelledError:
            task.cancel()
            raise
        finally:
            done.set()
            await asyncio.wait([task])
        task.result()

    @property
    def _started_at(self) -> datetime:
        return self.claim.run.started_at or self.claim.run.created_at

    def _set_due(self, last: datetime) -> None:
        interval = self.claim.publication.rule.interval or _MANUAL_INTERVAL
        self.courier.control.withdrawals_due = last + max(interval / 2, SECOND)

    async def _carry_recent(self) -> None:
        since = self.cursors.settled_until(CursorName.RECENT_WITHDRAWALS, *_COMPLETE)
        # Older opt-outs are for the backfill itself to find; a pass that repeated it would never be prompt.
        # It may have begun in an earlier run, and has passed people who opted out since.
        began = [walk.began for name in _COMPLETE if (walk := self.cursors[name].walk)]
        fallback = (min([self._started_at, *began]) - self.settings.overlap).replace(microsecond=0)
        try:
            await self._pass(CursorName.RECENT_WITHDRAWALS, since or fallback)
        except (RunError, Throttled, Stop) as error:
            # Whatever this was, the main work meets it too and decides how the run ends.
            log.warning("withdrawals pass put off", error=type(error).__name__)
        self._set_due(clock.now())

    async def _pass(self, name: CursorName, since: datetime | None) -> None:
        """Raises GapError if the source stays short. Like any walk, it passes only what it can vouch for."""
        source, cursor = self.courier.source, self.cursors[name]
        walk, doubtful = cursor.walk, False
        if walk is None or (since and since > walk.began):
            probe = await source.probe()
            doubtful = probe.newest is None or since is None or probe.newest.updated_at >= since
            lag = self.settings.index_lag
            walk = await counted_walk(source, probe, since, index_lag=lag, generation=0, by_id=False)
        walk, gap = await read_checked(source, walk, partial(self._read, name, cursor))
        await self.courier.recheck(withdrawals_only=True)
        ended = {"walk": None, "ended_at": clock.now()}
        if not (gap or (walk.empty and doubtful)):
            reached = (walk.began - self.settings.overlap).replace(microsecond=0)
            ended["since"] = max(reached, cursor.since or reached)
        await self.cursors.advance(name, cursor.model_copy(update=ended))
        if gap:
            raise GapError(gap)

    async def _read(self, name: CursorName, cursor: Cursor, walk: Walk) -> Walk:
        control = self.courier.control
        async with Reader(self.courier.source, walk, _PAGE_BY_PAGE) as reader:
            while reader.walk.positions:
                async with control.interruptible():
                    records = await reader.batch()
                await self.courier.deliver(Batch(records, withdrawals_only=True))
                if reader.walk.positions:
                    await self.cursors.advance(name, cursor.model_copy(update={"walk": reader.walk}))
                    self.courier.meter.progress(headway=False)
                    control.check_slice()
        return reader.walk
