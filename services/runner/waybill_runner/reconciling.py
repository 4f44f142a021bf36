"""Reconciliation repairs what `updated_at` never shows: dropped rows, quiet changes, deletions, merges.

It lists the whole source by id, then looks up every record that has a receipt. Nothing is removed before
the listing has passed the count check, and only what a lookup by id has twice failed to find.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta

from waybill import clock
from waybill.failures import Failure, RunError
from waybill.models.progress import Cursor, CursorName, Lookup
from waybill.models.receipt import Outcome
from waybill.policy.schedule import Interval
from waybill_runner.cursors import past_gap
from waybill_runner.planning import Batch
from waybill_runner.reading import fetch
from waybill_runner.walking import Walker

_RECEIPTS_AT_ONCE = 1000
_REMOVALS_ALWAYS_ALLOWED = 10
_REMOVALS_MAX = 5000
_REMOVED_SHARE_MAX = 0.2
_FREES = {
    CursorName.RECONCILE: [CursorName.SCHEDULED],
    CursorName.FULL: [CursorName.SCHEDULED, CursorName.MANUAL],
}


def is_due(cursor: Cursor, sync_id: str, last: datetime, every: timedelta, now: datetime) -> bool:
    """Each sync has its own time of day."""
    if cursor.walk or cursor.lookup:
        return True
    return now >= Interval(every).slot_after(max(cursor.ended_at or last, last) + every / 2, sync_id)


def is_unusual(vanished: int, known: int) -> bool:
    """Whether a removal is too large to make without asking a person."""
    return vanished > min(_REMOVALS_MAX, max(_REMOVALS_ALWAYS_ALLOWED, known * _REMOVED_SHARE_MAX))


@dataclass
class Reconciler:
    walker: Walker
    name: CursorName
    allow_removal: bool

    @property
    def _withdrawals_only(self) -> bool:
        """Then there is no listing, since nobody new may be sent."""
        return self.name is CursorName.WITHDRAWALS_LOOKUP

    async def reconcile(self) -> None:
        """Goes on from wherever the last one stopped."""
        walker, cursors, name = self.walker, self.walker.cursors, self.name
        if cursors[name].lookup is None and not self._withdrawals_only:
            await walker.walk(name)
        lookup = cursors[name].lookup or Lookup(listed_until=clock.now())
        for held in _FREES.get(name, ()):
            if cursors[held].gap:
                freed = past_gap(cursors[held], lookup.listed_until, cursors[name].generation)
                await cursors.advance(held, freed)
        if not walker.source.events:
            lookup = await self._look_up(lookup)
        unusual = is_unusual(lookup.vanished_count, lookup.known) and not self.allow_removal
        if not unusual:
            await self._deliver(await fetch(walker.source, lookup.vanished, walker.control))
        await cursors.advance(
            name, cursors[name].model_copy(update={"lookup": None, "ended_at": clock.now()})
        )
        if unusual:
            raise RunError(
                Failure.REMOVAL_HELD, f"{lookup.vanished_count} of {lookup.known} delivered records"
            )
        walker.meter.reconciled = not self._withdrawals_only

    async def _look_up(self, lookup: Lookup) -> Lookup:
        walker, courier = self.walker, self.walker.courier
        while receipts := await courier.registry.receipts(courier.fence, lookup.after, _RECEIPTS_AT_ONCE):
            standing = [receipt for receipt in receipts if receipt.outcome is not Outcome.DELETED]
            sent = {receipt.id for receipt in standing if receipt.sent}
            batch = await fetch(walker.source, [receipt.id for receipt in standing], walker.control)
            kept_back = [] if self.allow_removal else [id for id in batch.vanished if id in sent]
            batch.vanished = list(set(batch.vanished) - set(kept_back))
            await self._deliver(batch)
            lookup = Lookup(
                listed_until=lookup.listed_until,
                after=receipts[-1].id,
                known=lookup.known + len(sent),
                vanished=[*lookup.vanished, *kept_back][:_REMOVALS_MAX],
                vanished_count=lookup.vanished_count + len(kept_back),
            )
            await walker.cursors.advance(
                self.name, walker.cursors[self.name].model_copy(update={"lookup": lookup})
            )
            walker.meter.progress(headway=True)
            if not self._withdrawals_only:
                walker.control.check_budget()
            walker.control.check_slice()
        return lookup

    async def _deliver(self, batch: Batch) -> None:
        batch.withdrawals_only = self._withdrawals_only
        await self.walker.courier.deliver(batch)
