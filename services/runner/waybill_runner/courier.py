"""Lands one batch. When `deliver` returns, every record in it is settled and the cursor may pass."""

import asyncio
import secrets
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from waybill import clock
from waybill.clock import SECOND
from waybill.failures import Failure, RunError
from waybill.models.receipt import Receipt
from waybill.registry import Fence, Registry, Wait
from waybill_connectors import Destination, Kind, Pending, Source, Throttled
from waybill_runner.consent import AddressBook
from waybill_runner.control import Control, Stop
from waybill_runner.decisions import Change
from waybill_runner.jobs import Checkpoint, Jobs
from waybill_runner.meter import Meter
from waybill_runner.planning import Batch, Plan, Planner
from waybill_runner.reading import PATIENCE, fetch
from waybill_runner.recording import Recorder
from waybill_runner.sending import Sending

_BRIEF_WAIT = 5 * SECOND
_REVISITS_AT_ONCE = 1000


class _GiveWay(Exception):
    """Withdrawals are waiting. The batch lets them pass, and is then planned again."""


@dataclass
class Courier:
    registry: Registry
    fence: Fence
    source: Source[Any, Any]
    destination: Destination[Any, Any]
    planner: Planner
    book: AddressBook | None
    recorder: Recorder
    jobs: Jobs
    control: Control
    meter: Meter
    _turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    _withdrawals_wait: bool = False

    async def deliver(self, batch: Batch, checkpoint: Checkpoint | None = None) -> None:
        """`checkpoint` is stored with any bulk job, so that a later slice need not read the batch again."""
        if batch.withdrawals_only:
            return await self._withdraw(batch)
        while True:
            try:
                async with self._turn:
                    plan = await self.planner.plan(batch, self.jobs.pending)
                    allowed = self.control.writes_left()
                    in_budget = allowed is None or len(plan.upserts) <= allowed
                    singles, bulk = await self.jobs.divide(plan.upserts[:allowed], plan.removals)
                    await self._send(plan, singles)
                    whole = not bulk or await self._start_job(bulk, checkpoint if in_budget else None)
            except _GiveWay:
                continue
            for outcome, records in plan.idle.items() if whole and batch.recount else ():
                self.meter.count(outcome, records)
            del plan, singles, bulk
            if whole:
                batch.records = ()  # a bulk job can take minutes, and needs only its own writes
            await self.see_job_through()
            if whole:
                break
            self.control.check_budget()
        if not in_budget:
            raise RunError(Failure.BUDGET_EXCEEDED, f"max_writes is {self.control.limits.max_writes}")
        return None

    async def sample(self, batch: Batch, size: int) -> None:
        """Sends only the first few changes of a batch."""
        plan = await self.planner.plan(batch, self.jobs.pending)
        ids = {change.write.id for change in [*plan.upserts[:size], *plan.removals[:size]]}
        chosen = [record for record in batch.records if record.id in ids]
        await self.deliver(Batch(chosen or batch.records[:size]))

    async def see_job_through(self, *, withdrawals_only: bool = False) -> None:
        if not self.jobs.open:
            return
        while isinstance(verdict := await self.jobs.poll(), Pending):
            if withdrawals_only:
                return
            await self._wait_for_job(verdict.wait)
        async with self._turn:
            await self.jobs.settle(verdict)
        if not withdrawals_only:
            self.recorder.check_refusals()
        await self.recheck(withdrawals_only=withdrawals_only)

    async def recheck(self, *, withdrawals_only: bool = False) -> None:
        """Reads afresh every record that is in doubt or due to be checked, and sends what it calls for."""
        now = time.time()
        if self.recorder.recheck_at is not None and self.recorder.recheck_at <= now:
            await self.revisit(
                lambda after, limit: self.registry.due(self.fence, now, after, limit), withdrawals_only
            )

    async def revisit(
        self, page: Callable[[str | None, int], Awaitable[list[Receipt]]], withdrawals_only: bool = False
    ) -> None:
        """Delivers the present state of the records whose receipts `page` gives."""
        bulk, after = self.destination.bulk, None
        while receipts := await page(after, max(bulk.maximum if bulk else 0, _REVISITS_AT_ONCE)):
            after, ids = receipts[-1].id, [receipt.id for receipt in receipts]
            del receipts
            if not withdrawals_only:
                self.control.check_budget()
            batch = await fetch(self.source, ids, self.control)
            batch.withdrawals_only = withdrawals_only
            await self.deliver(batch)

    async def _withdraw(self, batch: Batch) -> None:
        """Carries only the withdrawals of a batch, ahead of any other that is being delivered."""
        if (await self.planner.plan(batch, self.jobs.pending)).empty:
            return
        self._withdrawals_wait = True
        try:
            await self._turn.acquire()
        finally:
            self._withdrawals_wait = False
        try:
            await self._send(await self.planner.plan(batch, self.jobs.pending), [])
        finally:
            self._turn.release()

    async def _send(self, plan: Plan, upserts: list[Change]) -> None:
        if not (plan.removals or upserts):
            return await self.recorder.settle(plan)
        reservation = secrets.token_hex(10)
        receipts = [change.receipt for change in [*plan.removals, *upserts]]
        sending = Sending(self.destination, self.book, self.recorder, self._may_send)
        settling = asyncio.create_task(self.recorder.settle(plan))
        try:
            await self.registry.reserve(self.fence, reservation, receipts)
            if self.book:
                await settling  # first, since a change of address may mark those receipts to be checked again
            await sending.send(plan.removals, upserts)
        finally:
            await settling
        # A crash above leaves the reservation, and the next owner takes what has no receipt as in doubt.
        await self.registry.release(self.fence, reservation)
        if sending.error:
            raise sending.error
        return self.recorder.check_refusals() if upserts else None

    def _may_send(self, change: Change, calls_made: int) -> None:
        self.control.check()
        self.control.begin_writing()
        if calls_made:
            self.control.check_slice()
        if change.write.kind is Kind.UPSERT:
            self.control.check_budget()
            self.recorder.check_refusals()
            if self._withdrawals_wait:
                raise _GiveWay

    async def _start_job(self, changes: list[Change], checkpoint: Checkpoint | None) -> bool:
        self.control.check()
        if self._withdrawals_wait:
            raise _GiveWay
        try:
            return await self.jobs.start(changes, checkpoint, self.control.in_budget)
        except Throttled as throttled:
            # Leaving now would throw away a batch that took long to read.
            if throttled.wait > PATIENCE or clock.now() >= self.control.slice_ends:
                raise
            await self.control.sleep(throttled.wait)
            return False

    async def _wait_for_job(self, wait: timedelta) -> None:
        withdrawals_due = self.control.withdrawals_due
        if wait > _BRIEF_WAIT and not (withdrawals_due and withdrawals_due < clock.now() + wait):
            raise Stop(Wait(wait, "waiting for the destination to apply a bulk job"))
        await self.control.sleep(wait)
        if clock.now() >= self.control.slice_ends:
            raise Stop(Wait(timedelta(), "waiting for the destination to apply a bulk job"))
