"""A walk through the source: batch by batch from the cursor, checked against the source's own count."""

from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any

from waybill import clock
from waybill.models.progress import Cursor, CursorName, Gap, Lookup, Stage, Walk
from waybill.settings import Settings
from waybill_connectors import Probe, Record, Source
from waybill_runner.control import Control
from waybill_runner.counting import counted_walk, read_checked
from waybill_runner.courier import Courier
from waybill_runner.cursors import Cursors, only_time_passed
from waybill_runner.jobs import Checkpoint
from waybill_runner.meter import Meter
from waybill_runner.pacing import LARGE_FROM, Pacer
from waybill_runner.planning import Batch
from waybill_runner.reading import EndlessError, Reader
from waybill_runner.silence import GapError, proven_quiet

_PARTS = 32
_RECONCILING = (CursorName.RECONCILE, CursorName.FULL)


@dataclass
class Walker:
    settings: Settings
    source: Source[Any, Any]
    courier: Courier
    cursors: Cursors
    control: Control
    meter: Meter
    pacer: Pacer
    floor: datetime | None
    run_created_at: datetime

    async def walk(self, name: CursorName) -> None:
        """Finishes the cursor's walk, or makes a new one. Raises GapError if the source stays short."""
        cursor, probe = self.cursors[name], None
        walk = cursor.walk
        if walk is None or walk.generation != self.cursors.generation:
            async with self.control.interruptible():
                probe = await self.source.probe()
                walk = await self._begin(name, cursor, probe)
        walk, gap = await read_checked(self.source, walk, partial(self._read, name, cursor))
        if gap:
            raise await self._hold(name, cursor, gap)
        await self._end(name, cursor, walk, probe)

    async def _read(self, name: CursorName, cursor: Cursor, walk: Walk) -> Walk:
        walked_before = cursor.ended_at is not None and cursor.ended_at > self.run_created_at
        recount = walk.stage is Stage.FIRST and name is not CursorName.RECONCILE and not walked_before
        pace = partial(self.pacer.pace, little_due=name in _RECONCILING and self.cursors.had_records)
        async with Reader(self.source, walk, pace(large=walk.expected - walk.seen >= LARGE_FROM)) as reader:
            while reader.walk.positions:
                batch = Batch(await self._next(reader), recount=recount)
                full = len(batch.records) >= reader.pace.size
                checkpoint = Checkpoint(name, cursor.model_copy(update={"walk": reader.walk}))
                began = clock.now()
                await self.courier.deliver(batch, checkpoint)
                if not reader.walk.positions:
                    break
                # A crash above reads the batch again. Advancing first would lose it.
                await self.cursors.advance(name, checkpoint.cursor)
                self.meter.progress(headway=True)
                self.control.check_budget()
                self.control.check_slice()
                if full:
                    reader.pace = pace(large=True)
                await self.pacer.rest(reader.pace, worked=clock.now() - began)
        return reader.walk

    async def _next(self, reader: Reader) -> list[Record]:
        try:
            async with self.control.interruptible():
                return await reader.batch()
        except EndlessError:
            self.meter.headway = False  # or each attempt would earn the next
            raise

    async def _begin(self, name: CursorName, cursor: Cursor, probe: Probe) -> Walk:
        whole = name in _RECONCILING or cursor.generation != self.cursors.generation or cursor.since is None
        since = self.floor if whole else cursor.since
        if since is None:
            await self.source.require_history()
        walk = await counted_walk(
            self.source,
            probe,
            since,
            index_lag=self.settings.index_lag,
            generation=self.cursors.generation,
            by_id=name in _RECONCILING,
        )
        if name is not CursorName.RECONCILE:
            self.meter.expected = walk.expected
        if walk.by_id and walk.expected >= LARGE_FROM and (parts := await self.source.split(_PARTS)):
            return walk.model_copy(update={"positions": [(part, None) for part in parts]})
        return walk

    async def _end(self, name: CursorName, cursor: Cursor, walk: Walk, probe: Probe | None) -> None:
        empty = probe if walk.empty else None
        proven = await self._proven(cursor, walk, empty) if empty else None
        if name is not CursorName.RECONCILE:
            self.meter.proven_quiet = proven
        ended: dict[str, object] = {"walk": None, "gap": None, "ended_at": clock.now()}
        if empty and not (proven and empty.newest):
            # It may be a broken index, so the cursor stays and the next walk covers this window again.
            awaited = cursor.awaited or (empty.newest and empty.newest.updated_at)
            ended |= {"unproven": cursor.unproven + (proven is False), "awaited": awaited}
        else:
            reached = (walk.began - self.settings.overlap).replace(microsecond=0)
            since = max(instant for instant in (reached, cursor.since, self.floor) if instant)
            ended |= {"since": since, "generation": walk.generation, "unproven": 0, "awaited": None}
            ended["quiet_at"] = empty and _mark(empty)
        if name in _RECONCILING:
            ended["lookup"] = Lookup(listed_until=walk.checked_until)
        had_records = cursor.had_records or not walk.empty
        moved = cursor.model_copy(update={**ended, "had_records": had_records})
        if not (walk.empty and only_time_passed(self.cursors[name], moved)):
            await self.cursors.advance(name, moved)
        self.meter.headway = False  # whatever comes next has yet to show its own

    async def _proven(self, cursor: Cursor, walk: Walk, probe: Probe) -> bool | None:
        courier, newest = self.courier, probe.newest
        if newest and _mark(probe) == cursor.quiet_at:
            return True
        receipts = await courier.registry.lookup(courier.fence, [newest.id]) if newest else []
        return proven_quiet(
            newest,
            next(iter(receipts), None),
            had_records=self.cursors.had_records,
            floor=self.floor,
            awaited=cursor.awaited,
            settled=walk.checked_until,
        )

    async def _hold(self, name: CursorName, cursor: Cursor, gap: Gap) -> GapError:
        if cursor.gap:
            gap = gap.model_copy(update={"found_at": cursor.gap.found_at})
        # A reconciliation always starts from the beginning, so it has no position for a gap to hold.
        held = {"walk": None, "ended_at": clock.now(), "gap": None if name in _RECONCILING else gap}
        await self.cursors.advance(name, cursor.model_copy(update=held))
        self.meter.headway = False
        return GapError(gap)


def _mark(probe: Probe) -> tuple[str, datetime] | None:
    return (probe.newest.id, probe.newest.updated_at) if probe.newest else None
