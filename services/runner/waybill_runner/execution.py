"""What one slice of a run does, for each mode. Returning means that the run's work is complete."""

from collections.abc import Awaitable
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from datetime import datetime

from waybill import clock
from waybill.clock import SECOND
from waybill.crypto import digest
from waybill.failures import Failure, RunError
from waybill.models.progress import CursorName
from waybill.models.run import Mode, Notice
from waybill.policy.attestation import attest_connection
from waybill.registry import Claim, Wait
from waybill_connectors import Scan, Throttled
from waybill_runner.consent import AddressBook
from waybill_runner.control import Control, SliceOver, Stop
from waybill_runner.courier import Courier
from waybill_runner.cursors import Cursors
from waybill_runner.decisions import Decider
from waybill_runner.ends import Ends, Workbench, open_ends
from waybill_runner.intent import Intents
from waybill_runner.jobs import Jobs
from waybill_runner.mapping import trimmer
from waybill_runner.meter import Meter
from waybill_runner.pacing import LARGE_FROM, Pacer
from waybill_runner.planning import Batch, Planner
from waybill_runner.reading import read_page
from waybill_runner.reconciling import Reconciler, is_due
from waybill_runner.recording import Recorder
from waybill_runner.room import RETRY_SECONDS, Room
from waybill_runner.silence import GapError
from waybill_runner.walking import Walker
from waybill_runner.withdrawals import Withdrawals

TEST_WRITES = 10
# After these the source and the audience still work, so opt-outs further on need not wait.
_STOPS_UPSERTS = (Failure.BUDGET_EXCEEDED, Failure.DESTINATION_REJECTED, Failure.NODE_FAILED)


async def execute(bench: Workbench, claim: Claim, control: Control, meter: Meter, room: Room) -> None:
    publication = claim.publication
    async with open_ends(bench, publication.rule, claim.source, claim.destination, control.prove) as ends:
        meter.contexts = ends.contexts
        for access, published, present in (
            (claim.source, publication.source, ends.binding.source),
            (claim.destination, publication.destination, ends.binding.destination),
        ):
            attest_connection(access.name, published, present.target, present.account)
        cursors = Cursors(bench.registry, claim, control)
        floor = await _floor(claim, cursors) if ends.source.events and claim.run.scheduled else None
        courier = _courier(bench, claim, ends, control, meter, floor)
        trim = trimmer(publication.rule, ends.destination.default_mapping)
        pacer = Pacer(room, control, ends.destination.bulk, trim)
        walker = Walker(
            bench.settings, ends.source, courier, cursors, control, meter, pacer, floor, claim.run.created_at
        )
        withdrawals = (
            Withdrawals(bench.settings, claim, courier, cursors) if ends.destination.channels else None
        )
        try:
            await Execution(claim, walker, withdrawals).run()
        except SliceOver:
            if room.awaited(control):
                raise Stop(Wait(2 * RETRY_SECONDS * SECOND, "giving another backfill a turn")) from None
            raise
        except Throttled as throttled:
            # An audience takes withdrawals by calls of their own, which the limit may not touch.
            if control.withdrawals_due and (ends.destination.audience or not throttled.by_vendor):
                throttled.wait = min(throttled.wait, max(control.withdrawals_due - clock.now(), SECOND))
            raise
        finally:
            room.leave(control)


@dataclass
class Execution:
    claim: Claim
    walker: Walker
    withdrawals: Withdrawals | None

    async def run(self) -> None:
        mode, withdrawals = self.claim.run.mode, self.withdrawals
        if mode is Mode.WITHDRAWALS:
            return await self._carry_withdrawals(withdrawals) if withdrawals else None
        if mode is Mode.TEST:
            withdrawals = None
        try:
            async with withdrawals.alongside() if withdrawals else nullcontext():
                return await self._work()
        except RunError as error:
            if withdrawals and error.failure in _STOPS_UPSERTS:
                with suppress(RunError):  # the first failure is the one to report
                    await withdrawals.carry_all()
            raise

    async def _work(self) -> None:
        run, courier = self.claim.run, self.walker.courier
        await courier.see_job_through()
        if checkpoint := courier.jobs.checkpoint:
            await self.walker.cursors.advance(checkpoint.name, checkpoint.cursor)
        if entry := run.replays:
            await courier.revisit(
                lambda after, limit: courier.registry.parked(courier.fence, entry, after, limit)
            )
        if run.mode is Mode.TEST:
            return await self._test()
        if run.mode is Mode.FULL:
            if not run.reconciled:  # or an earlier slice has left only the checks below
                await Reconciler(self.walker, CursorName.FULL, run.allow_removal).reconcile()
        elif run.scheduled:
            await self._follow_schedule()
        else:
            await self.walker.walk(CursorName.MANUAL)
        return await courier.recheck()

    async def _test(self) -> None:
        counts = self.walker.meter.counts
        if (left := TEST_WRITES - counts["written"] - counts["failed"]) > 0:  # over all its slices
            page = await read_page(self.walker.source, Scan(by_id=True), None)
            await self.walker.courier.sample(Batch(page.records), left)

    async def _follow_schedule(self) -> None:
        gap = self._gap_under_repair() or await _gap_in(self.walker.walk(CursorName.SCHEDULED))
        await self._reconcile_daily(CursorName.RECONCILE)
        if gap and self.walker.cursors[CursorName.SCHEDULED].gap:
            raise gap

    def _gap_under_repair(self) -> GapError | None:
        """A long walk that came short is not made again by each slice of the listing that may mend it."""
        held, listing = (self.walker.cursors[name] for name in (CursorName.SCHEDULED, CursorName.RECONCILE))
        ours = held.ended_at is not None and held.ended_at > self.claim.run.created_at
        if listing.walk and ours and held.gap and held.gap.expected >= LARGE_FROM:
            return GapError(held.gap)
        return None

    async def _carry_withdrawals(self, withdrawals: Withdrawals) -> None:
        gap = await _gap_in(withdrawals.carry_all())
        await self._reconcile_daily(CursorName.WITHDRAWALS_LOOKUP)
        if gap:
            raise gap

    async def _reconcile_daily(self, name: CursorName) -> None:
        """Its findings alert a person, and do not fail a run whose own changes went through."""
        walker, publication, now = self.walker, self.claim.publication, clock.now()
        last = walker.cursors[CursorName.RECONCILE].ended_at or publication.first_at
        if not is_due(
            walker.cursors[name], self.claim.fence.sync_id, last, walker.settings.reconcile_every, now
        ):
            return
        if interval := publication.rule.interval:
            # Each slice reads the changes first, so they stay as prompt as ever.
            walker.control.shorten_slice(interval)
        try:
            await Reconciler(walker, name, allow_removal=False).reconcile()
        except GapError as error:
            self.walker.meter.notify(Notice(kind="reconciliation_incomplete", detail=error.detail))
        except RunError as error:
            if error.failure is not Failure.REMOVAL_HELD:
                raise
            self.walker.meter.notify(Notice(kind="removal_held", detail=error.detail))


async def _gap_in(walk: Awaitable[None]) -> GapError | None:
    """A gap must not put off the daily reconciliation, whose reads by id may still work."""
    try:
        await walk
    except GapError as gap:
        return gap
    return None


async def _floor(claim: Claim, cursors: Cursors) -> datetime:
    """When the schedule began. It is stored before the first read, so that a failed first run keeps it."""
    cursor = cursors[CursorName.SCHEDULED]
    if cursor.floor is not None:
        return cursor.floor
    # A person's backfill holds up the first slot, and what came after its last read is nobody else's to send.
    backfilled = CursorName.MANUAL in claim.cursors or CursorName.FULL in claim.cursors
    floor = ((backfilled and claim.publication.scheduled_at) or claim.run.created_at).replace(microsecond=0)
    await cursors.advance(CursorName.SCHEDULED, cursor.model_copy(update={"floor": floor}))
    return floor


def _courier(
    bench: Workbench, claim: Claim, ends: Ends, control: Control, meter: Meter, floor: datetime | None
) -> Courier:
    registry, fence, destination, rule = bench.registry, claim.fence, ends.destination, claim.publication.rule
    audience, marketing = destination.audience, bool(destination.channels)
    decider = Decider(
        key=claim.key,
        destination=digest([rule.destination.options, claim.destination.target]),
        run_id=claim.run.id,
        replays=claim.run.replays,
        epoch=fence.epoch,
        tracks_addresses=marketing,
        has_audience=audience is not None,
        published_at=claim.publication.first_at.replace(microsecond=0),
        doubt_life=bench.settings.doubt_life.total_seconds(),
        reshaped_at=claim.publication.reshaped_at,
    )
    planner = Planner(registry, fence, Intents(rule, destination, floor), decider, ends.source)
    book = AddressBook(registry, fence, audience, marketing) if audience else None
    recorder = Recorder(registry, claim, decider, meter)
    jobs = Jobs(registry, claim, destination.bulk, book, recorder)
    return Courier(registry, fence, ends.source, destination, planner, book, recorder, jobs, control, meter)
