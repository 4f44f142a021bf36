"""The one loop that every scan goes through: plan a batch, deliver it, and let opt-outs pass in between."""

import asyncio
import time
from collections.abc import AsyncGenerator, Awaitable, Callable, Collection, Sequence
from contextlib import aclosing
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any, TypeVar

from more_itertools import chunked

from waybill import clock
from waybill.clock import SECOND
from waybill.models.person import People
from waybill.models.receipt import Held, Receipt
from waybill.policy.doubt import doubted
from waybill.registry import Wait
from waybill_connectors import Pending, Source, Throttled
from waybill_runner.changes import Plan
from waybill_runner.control import Stop
from waybill_runner.deliver.pipeline import Pipeline
from waybill_runner.plan.batches import Batch, Planner, Stored
from waybill_runner.read.erased import erased_among
from waybill_runner.read.held import RemovalGuard
from waybill_runner.read.ids import ById
from waybill_runner.stats import Stats

T = TypeVar("T")

_LOOKED_UP_AT_ONCE = 5000
_URGENT_EVERY_SECONDS = 0.1
_BRIEF_WAIT = 5 * SECOND
_WAITING_FOR_JOB = "waiting for the destination to apply a bulk job"


@dataclass(frozen=True)
class ScanLoop:
    source: Source[Any, Any]
    by_id: ById
    planner: Planner
    guard: RemovalGuard
    pipeline: Pipeline
    stats: Stats
    withdrawals_only: bool = False
    """Such a loop sends no upsert, so it ignores the budget and waits for no bulk job."""
    urgent: Sequence[Callable[[], Awaitable[None]]] = ()
    """Work that goes ahead of the next batch. Each returns at once unless it is due."""

    async def follow(self, scan: AsyncGenerator[Batch], approved: Collection[Held] = ()) -> None:
        """Returns once every batch of the scan has landed."""
        control = self.pipeline.control
        async with aclosing(scan):
            while batch := await self.meanwhile(anext(scan, None)):
                await self._land_patiently(batch, approved)
                if batch.last:
                    continue
                if batch.checkpoint:
                    self.stats.progress(headway=not self.withdrawals_only)
                if not self.withdrawals_only:
                    control.check_budget()
                if batch.checkpoint:  # without one, the next slice would begin this scan anew
                    control.check_slice()

    async def land(self, batch: Batch, approved: Collection[Held] = ()) -> None:
        """Delivers a batch. What one pass leaves over is planned anew, after any job and new opt-outs."""
        control, plan = self.pipeline.control, await self.plan(batch, approved)
        unchanged, inferred = plan.unchanged if batch.first_reading else {}, plan.inferred
        if not approved:  # noted first, or runs that stop early would never use up the guard's allowance
            await self.guard.note_carried(inferred)
        while (rest := await self.pipeline.deliver(plan, batch.checkpoint)) is not None:
            batch.keep(rest)
            plan = Plan()  # frees its memory, since a bulk job can take minutes
            if not rest:
                self.pipeline.recorder.count_unchanged(unchanged)
                unchanged = {}
            await self.finish_job()
            await self.do_urgent()
            if rest:
                control.check_writes()
                control.check_budget()
            plan = await self.plan(batch, approved=list(Held))  # the guard has judged them already
        batch.keep(())
        self.pipeline.recorder.count_unchanged(unchanged)
        if approved:  # noted last, or after a stop the guard would count them as both held and carried
            await self.guard.note_carried(inferred)

    async def plan(self, batch: Batch, approved: Collection[Held] = ()) -> Plan:
        planner = await self.zoned() if batch.records and not self.withdrawals_only else self.planner
        stored = await self.stored(batch)
        decide = planner.withdrawals if self.withdrawals_only else planner.everything
        plan = decide(batch, stored, approved, self.guard.allowance, time.time())
        if plan.holds_back:
            await self.guard.note_held()
        return plan

    def withdrawing_from(self, source: Source[Any, Any]) -> "ScanLoop":
        """One that carries withdrawals only, and reads through this source."""
        return replace(self, source=source, by_id=replace(self.by_id, source=source), withdrawals_only=True)

    async def zoned(self) -> Planner:
        """The planner with the source's time zone, which only upserts need."""
        return replace(self.planner, decider=replace(self.planner.decider, zone=await self.source.zone()))

    async def stored(self, batch: Batch) -> Stored:
        receipts, any_erased = await self._receipts(batch)
        return Stored(receipts, await self._people(batch), await self._erased(batch) if any_erased else ())

    async def finish_job(self) -> None:
        """Sees the open bulk job through, if there is one, and sends again what it did not apply."""
        jobs = self.pipeline.jobs
        if not jobs.pending:
            return
        while isinstance(verdict := await self.meanwhile(jobs.poll()), Pending):
            if self.withdrawals_only:
                return
            await self._wait_for_job(verdict.wait)
        await jobs.settle(verdict)
        if not self.withdrawals_only:
            self.pipeline.recorder.check_rejections()
        await self.recheck()

    async def recheck(self) -> None:
        """Reads afresh each record that is in doubt or due to be checked, and sends what it calls for."""
        due = self.pipeline.recorder.recheck_at
        if due is not None and due <= time.time():
            await self.follow(self.by_id.due())

    async def carry_held(self, *kinds: Held) -> None:
        """Reads the records with held withdrawals afresh, and carries those, unless they are too many."""
        if approved := await self.guard.approve(kinds):
            await self.follow(self.by_id.held(approved), approved)
        await self.guard.close_if_empty()

    async def do_urgent(self) -> None:
        for work in self.urgent:
            await work()

    async def _land_patiently(self, batch: Batch, approved: Collection[Held]) -> None:
        control = self.pipeline.control
        while True:
            try:
                return await self.land(batch, approved)
            except Throttled as throttled:
                if not control.sits_out(wait := throttled.wait):
                    raise
            await self.meanwhile(control.sleep(wait))

    async def _wait_for_job(self, wait: timedelta) -> None:
        control = self.pipeline.control
        due = control.withdrawals_due
        if control.sits_out(wait):
            return await self.meanwhile(control.sleep(wait))
        if wait > _BRIEF_WAIT and (due is None or due >= clock.now() + wait):
            raise Stop(Wait(wait, _WAITING_FOR_JOB))
        await self.meanwhile(control.sleep(wait))
        if clock.now() >= control.slice_ends:
            raise Stop(Wait(timedelta(), _WAITING_FOR_JOB))
        return None

    async def meanwhile(self, waiting: Awaitable[T]) -> T:
        """Awaits something that writes nothing to the destination, and does the urgent work on time."""
        if not self.urgent:
            return await waiting
        task = asyncio.ensure_future(waiting)
        try:
            while not task.done():
                await asyncio.wait([task], timeout=_URGENT_EVERY_SECONDS)
                await self.do_urgent()
            return task.result()
        finally:
            if task.cancel():
                await asyncio.wait([task])

    async def _receipts(self, batch: Batch) -> tuple[dict[str, Receipt], bool]:
        """Also whether the workspace has erased anyone."""
        pipeline, ids = self.pipeline, [*(record.id for record in batch.records), *batch.missing]
        found, any_erased = dict[str, Receipt](), False
        for part in chunked(ids, _LOOKED_UP_AT_ONCE):
            receipts, any_erased = await pipeline.registry.lookup_to_plan(pipeline.fence, part)
            found.update((receipt.id, receipt) for receipt in receipts)
        # The writes of an open bulk job count as in doubt.
        for id in pipeline.jobs.pending.keys() & ids if pipeline.jobs.pending else ():
            queued = pipeline.jobs.pending[id].receipt
            if id not in found or found[id].revision < queued.revision:
                found[id] = doubted(queued, now=time.time(), epoch=pipeline.fence.epoch)
        return found, any_erased

    async def _erased(self, batch: Batch) -> set[str]:
        registry, fence, origin = self.pipeline.registry, self.pipeline.fence, self.planner.origin
        return await erased_among(registry, fence, origin, self.source.events, batch.records, batch.missing)

    async def _people(self, batch: Batch) -> People:
        if self.planner.decider.by_address and not self.withdrawals_only:
            addresses = [one.address for one in batch.records if one.address and "email" in one.given]
            if addresses:
                return await self.pipeline.registry.people(self.pipeline.fence, addresses)
        return People({}, {})
