"""Builds the stages for one slice of a run, and starts the work of its mode."""

from dataclasses import replace
from datetime import datetime
from functools import partial

from waybill import clock
from waybill.clock import SECOND
from waybill.models.progress import CursorName
from waybill.policy.attestation import attest_connection
from waybill.registry import Claim, Wait
from waybill_connectors import Composite, EventDestination, EventSource, Throttled
from waybill_runner.audience.contacts import Contacts
from waybill_runner.audience.crowd import Crowd
from waybill_runner.connect.planning import planner_of
from waybill_runner.connect.streams import Streams, open_streams
from waybill_runner.control import Control, SliceOver, Stop
from waybill_runner.cursors import Cursors
from waybill_runner.deliver.audience_writer import AudienceWriter
from waybill_runner.deliver.buyer_writer import BuyerWriter
from waybill_runner.deliver.event_writer import EventWriter
from waybill_runner.deliver.jobs import Jobs
from waybill_runner.deliver.pipeline import Pipeline
from waybill_runner.deliver.recorder import Recorder
from waybill_runner.deliver.writers import DirectWriter, PartsWriter, Writer
from waybill_runner.read.backfills import RETRY_SECONDS, BackfillLimit
from waybill_runner.read.events import EventLoop
from waybill_runner.read.held import RemovalGuard
from waybill_runner.read.ids import ById
from waybill_runner.read.loop import ScanLoop
from waybill_runner.read.pacing import Pacer
from waybill_runner.read.passes import scans_of
from waybill_runner.resources import Resources
from waybill_runner.run.hints import Hints
from waybill_runner.run.modes import Modes
from waybill_runner.run.withdrawals import Withdrawals
from waybill_runner.stats import Stats


async def work_slice(
    resources: Resources, claim: Claim, control: Control, stats: Stats, backfills: BackfillLimit
) -> None:
    """Returns if the run's work is complete, and otherwise raises what ended the slice."""
    publication = claim.publication
    async with open_streams(
        resources, publication.rule, claim.source, claim.destination, control.prove
    ) as streams:
        stats.contexts = streams.contexts
        if isinstance(streams.source, EventSource):
            streams.source.reveals_secrets = True
        for access, published, present in (
            (claim.source, publication.source, streams.binding.source),
            (claim.destination, publication.destination, streams.binding.destination),
        ):
            attest_connection(access.name, published, present.target, present.account)
        try:
            await (await build(resources, claim, streams, control, stats, backfills)).work()
        except SliceOver:
            if backfills.others_wait_for(control):
                raise Stop(Wait(2 * RETRY_SECONDS * SECOND, "giving another backfill a turn")) from None
            raise
        except Throttled as throttled:
            # An audience takes withdrawals by calls of their own, which the limit may not touch.
            if control.withdrawals_due and (streams.destination.audience or not throttled.by_vendor):
                throttled.wait = min(throttled.wait, max(control.withdrawals_due - clock.now(), SECOND))
            raise
        finally:
            backfills.leave(control)


async def build(
    resources: Resources,
    claim: Claim,
    streams: Streams,
    control: Control,
    stats: Stats,
    backfills: BackfillLimit,
) -> Modes:
    registry, source, bulk = resources.registry, streams.source, streams.destination.bulk
    bare = streams.source_of_withdrawals()
    cursors, job_size = Cursors(registry, claim, control), bulk.maximum if bulk else 0
    walks_schedule = claim.run.scheduled and not claim.run.aside
    began = await _schedule_began(claim, cursors) if streams.has_floor and walks_schedule else None
    windows = scans_of(resources, claim, source, cursors, Pacer(backfills, control, job_size), stats)
    planner = partial(planner_of, resources.settings, streams, claim.publication, claim.fence, claim.key)
    loop = (EventLoop if isinstance(streams.destination, EventDestination) else ScanLoop)(
        source,
        ById(registry, claim.fence, source, cursors, control, job_size),
        planner(began, claim.run),
        RemovalGuard(resources, claim, bare),
        _pipeline(resources, claim, streams, cursors, control, stats),
        stats,
    )
    floor = cursors[CursorName.SCHEDULED].floor or claim.publication.scheduled_at
    hinted = replace(loop, planner=planner(floor if streams.has_floor else None, claim.run))
    hints = Hints(registry, claim, streams, hinted)
    withdrawals, urgent = None, [hints.carry_few]
    if streams.destination.channels:
        withdrawing = replace(loop.withdrawing_from(bare), urgent=[hints.sift])
        withdrawals = Withdrawals(resources.settings, claim, replace(windows, source=bare), withdrawing)
        urgent.append(withdrawals.carry_recent)
    return Modes(resources, claim, streams, windows, replace(loop, urgent=urgent), withdrawals, hints, began)


def _pipeline(
    resources: Resources, claim: Claim, streams: Streams, cursors: Cursors, control: Control, stats: Stats
) -> Pipeline:
    registry, fence, destination = resources.registry, claim.fence, streams.destination
    doubt_life = resources.settings.doubt_life.total_seconds()
    recorder = Recorder(registry, claim, stats, doubt_life)
    writer: Writer = DirectWriter(destination)
    if isinstance(destination, EventDestination):
        writer = EventWriter(destination, registry, claim, recorder, resources.settings)
    elif isinstance(destination, Composite):
        writer = PartsWriter(destination)
    elif destination.audience:
        contacts = Contacts(registry, fence, destination.audience, doubt_life)
        if destination.channels:
            writer = AudienceWriter(destination, contacts, Crowd(contacts, control), recorder, fence.ledger)
        else:
            writer = BuyerWriter(destination, contacts, recorder, control)
    jobs = Jobs(registry, claim, destination.bulk, writer, recorder, control)
    return Pipeline(registry, fence, writer, recorder, jobs, cursors, control)


async def _schedule_began(claim: Claim, cursors: Cursors) -> datetime:
    """It is stored before the first read, so that a failed first run keeps it."""
    cursor = cursors[CursorName.SCHEDULED]
    if cursor.floor is not None:
        return cursor.floor
    # A person's backfill delays the first slot. Orders that came after its last read must still be sent.
    backfilled = CursorName.MANUAL in claim.cursors or CursorName.FULL in claim.cursors
    began = ((backfilled and claim.publication.scheduled_at) or claim.run.created_at).replace(microsecond=0)
    await cursors.advance(CursorName.SCHEDULED, cursor.model_copy(update={"floor": began}))
    return began
