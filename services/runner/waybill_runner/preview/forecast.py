"""Plans as much of a source as a preview has time for, with a run's own planner, and delivers none of it."""

import asyncio
import time
from collections import Counter, defaultdict
from dataclasses import replace
from datetime import UTC, datetime

from more_itertools import chunked

from waybill import clock
from waybill.models.progress import CursorName
from waybill.models.receipt import Outcome
from waybill.models.sync import Publication
from waybill.registry import History
from waybill.settings import Settings
from waybill_connectors import Oversized, Page, Record, Refused, Rehearsal, Scan, Skipped, Throttled
from waybill_runner.changes import Change
from waybill_runner.connect.planning import planner_of, rule_of
from waybill_runner.connect.streams import Streams
from waybill_runner.plan.batches import Batch, Stored
from waybill_runner.plan.filtering import FilterCheck
from waybill_runner.plan.outlook import Outlook, changes_of
from waybill_runner.plan.overlaps import Overlap, Overlaps
from waybill_runner.plan.samples import Samples
from waybill_runner.preview.past import Past
from waybill_runner.read.erased import erased_among
from waybill_runner.read.pages import read_ids, read_page

SECONDS = 10
RECORDS_MAX = 20_000
"""Only ids and addresses are kept, so this bounds a preview's memory."""
LISTING = Scan(by_id=True)
_ADDRESSES_AT_ONCE = 500
_NOT_BEGUN = datetime.max.replace(tzinfo=UTC)


class Forecast:
    def __init__(
        self, settings: Settings, streams: Streams, publication: Publication, past: Past, zone: str
    ) -> None:
        history, self._streams, self._past = past.history, streams, past
        schedule_began = _schedule_began(publication, history) if streams.has_floor else None
        planner = planner_of(settings, streams, publication, history.fence, history.key, schedule_began)
        planner = replace(planner, decider=replace(planner.decider, zone=zone))
        self._rule, self._by_address = planner.rule, planner.decider.by_address
        self._by_hand = schedule_began and replace(
            planner, rule=rule_of(streams, publication, None, clock.now())
        )
        self._overlaps, self._origin = Overlaps(publication.ledger), publication.origin
        self._seen: set[str] = set()
        self._deadline = time.monotonic() + SECONDS

        self.outlook = Outlook(planner, settings, history.removals.of_last_day(clock.now()))
        self.samples, self.filter = Samples(publication.rule), FilterCheck(publication.rule)
        self.losses = Counter[str]()
        """What would be left out, refused or parked, with the number of records."""
        self.read = self.gone = self.older = 0
        """`gone` have a receipt and left the source. `older` go only when a person runs the sync."""

    async def plan(self, first: Page) -> bool:
        """Goes on from the first page of LISTING. Returns whether it got through everything."""
        await self._add(Batch((page := first).records))
        try:
            while page.next is not None:
                if self._spent():
                    return False
                page = await read_page(self._streams.source, LISTING, page.next)
                await self._add(Batch(page.records))
            return self._streams.events or await self._add_unlisted()
        except Throttled:
            return False

    async def overlaps(self) -> dict[Overlap, list[str]]:
        """With the ids of the records that meet each."""
        found, addresses, held = (
            defaultdict(list),
            self._overlaps.depending_on_others(),
            self.outlook.held_ids,
        )
        for part in chunked(addresses, _ADDRESSES_AT_ONCE):
            people, receipts = await self._past.people(part), await self._past.receipts_at(part)
            for id, overlap in self._overlaps.find(part, people, receipts, held):
                found[overlap].append(id)
        return found

    def _spent(self) -> bool:
        return len(self._seen) >= RECORDS_MAX or time.monotonic() > self._deadline

    async def _add_unlisted(self) -> bool:
        """Asks by id for each record that has a receipt and was not listed, as a reconciliation does."""
        source, size = self._streams.source, self._streams.source.fetch_size
        async for ids in self._past.ids():
            unlisted = [id for id in ids if id not in self._seen]
            while part := unlisted[:size]:
                if self._spent():
                    return False
                try:
                    records = await read_ids(source, part, patient=False)
                except Oversized:
                    size = max(1, len(part) // 2)
                    continue
                del unlisted[: len(part)]
                await self._add(Batch(records, sorted(set(part) - {one.id for one in records})))
        return True

    async def _add(self, batch: Batch) -> None:
        batch.records = list({one.id: one for one in batch.records if one.id not in self._seen}.values())
        addresses = {one.id: one.address for one in batch.records}
        self._seen.update(ids := [*addresses, *batch.missing])
        consenting = [one.address for one in batch.records if one.address and "email" in one.given]
        past, events = self._past, self._streams.source.events
        receipts, people, erased = await asyncio.gather(
            past.receipts(ids),
            past.people(consenting if self._by_address else []),
            erased_among(past.registry, past.history.fence, self._origin, events, batch.records),
        )
        stored = Stored(receipts, people, erased)
        changes = changes_of(self.outlook.add(batch, stored, now := time.time()))

        self.read += len(batch.records)
        if self._streams.destination.takes_removals:
            self.gone += sum(one.sent for one in map(stored.receipts.get, batch.missing) if one)
        self.filter.see(one.fields for one in batch.records if not (one.fault or one.id in erased))
        if self._by_address:
            self._overlaps.add(changes.values(), stored.people)
        for id, change in changes.items():
            before = stored.receipts.get(id)
            await self._note_change(change, addresses.get(id) or (before.address if before else None))
        by_hand = changes_of(self._by_hand.everything(batch, stored, (), 0, now)) if self._by_hand else {}
        for record in batch.records:
            if record.id not in changes and record.id not in erased:
                await self._note_unsent(record, stored, by_hand.get(record.id))
        self.samples.add_inputs(batch.records)

    async def _note_change(self, change: Change, address: str | None) -> None:
        """Corrects the counts by what the destination would make of it."""
        counts, rehearsal = self.outlook.certain, await self._rehearse(change)
        if change.receipt.outcome is Outcome.PARKED:
            self.losses[change.receipt.note] += 1
        if isinstance(rehearsal, Refused):
            counts.subtract(change.counts_as)
            counts["failed"] += 1
            self.samples.of_refusal(change.receipt.id, address, str(rehearsal))
        elif isinstance(rehearsal, Skipped):
            counts.subtract(change.counts_as)
            counts["skipped"] += 1
            self.samples.of_skip(change.receipt.id, address, str(rehearsal))
        elif change.counts_as:
            # An order is taken whole or not at all, so its note is only a warning.
            counts["incomplete"] += bool(rehearsal and rehearsal.note and not self._streams.source.events)
            self.samples.of_change(change, address, rehearsal)

    async def _note_unsent(self, record: Record, stored: Stored, by_hand: Change | None) -> None:
        """An older event is tried too, since it shows what the mapping will make of the next."""
        self.older += by_hand is not None
        rehearsal = await self._rehearse(by_hand) if by_hand else None
        data = rehearsal.data if isinstance(rehearsal, Rehearsal) else {}
        rule = self._by_hand.rule if self._by_hand else self._rule
        before = stored.receipts.get(record.id)
        if (tried := rule.intent(record, before)).outcome is Outcome.PARKED:
            self.losses[tried.reason] += 1
        self.samples.of_intent(record, self._rule.intent(record, before) if self._by_hand else tried, data)

    async def _rehearse(self, change: Change) -> Rehearsal | Refused | Skipped | None:
        """Tries an upsert against the destination's types."""
        if not (change.write and change.is_upsert):
            return None
        try:
            rehearsal = await self._streams.destination.rehearse(change.write)
        except Refused as refusal:
            self.losses[str(refusal)] += 1
            return refusal
        except Skipped as skipped:
            return skipped
        if rehearsal.note:
            self.losses[rehearsal.note] += 1
        return rehearsal


def _schedule_began(publication: Publication, history: History) -> datetime | None:
    """Events from before this are not the schedule's to send."""
    if not publication.rule.timetable:
        return None
    if (cursor := history.cursors.get(CursorName.SCHEDULED)) and cursor.floor:
        return cursor.floor
    backfilled = history.cursors.keys() & {CursorName.MANUAL, CursorName.FULL}
    return publication.scheduled_at if backfilled and publication.scheduled_at else _NOT_BEGUN
