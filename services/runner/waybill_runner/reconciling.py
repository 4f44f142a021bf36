"""Reconciliation repairs what `updated_at` never shows: dropped rows, quiet changes, deletions, merges.

It lists the whole source by id, then looks up every record that has a receipt. Nothing is removed before
the listing has passed the count check, and only what a lookup by id has twice failed to find.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta

from waybill import clock
from waybill.failures import Failure, RunError
from waybill.models.progress import Audit, Cursor, CursorName
from waybill.models.receipt import Outcome
from waybill.policy.schedule import Interval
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


def is_due(cursor: Cursor, sync_id: str, published_at: datetime, every: timedelta, now: datetime) -> bool:
    """Each sync has its own time of day."""
    if cursor.walk or cursor.audit:
        return True
    return now >= Interval(every).slot_after((cursor.ended_at or published_at) + every / 2, sync_id)


def is_unusual(vanished: int, known: int) -> bool:
    """Whether a removal is too large to make without asking a person."""
    return vanished > min(_REMOVALS_MAX, max(_REMOVALS_ALWAYS_ALLOWED, known * _REMOVED_SHARE_MAX))


@dataclass
class Reconciler:
    walker: Walker
    allow_removal: bool

    async def reconcile(self, name: CursorName) -> None:
        """Goes on from wherever the last one stopped."""
        walker, cursors = self.walker, self.walker.cursors
        if cursors[name].audit is None:
            await walker.walk(name)
        audit = cursors[name].audit
        assert audit is not None
        for held in _FREES[name]:
            if cursors[held].gap:
                await cursors.advance(held, cursors.past_gap(cursors[held], audit.listed_until))
        if not walker.source.events:
            audit = await self._audit(name, audit)
        unusual = is_unusual(audit.vanished_count, audit.known) and not self.allow_removal
        if not unusual:
            await walker.courier.deliver(await fetch(walker.source, audit.vanished, walker.control))
        await cursors.advance(name, cursors[name].model_copy(update={"audit": None, "ended_at": clock.now()}))
        if unusual:
            raise RunError(Failure.REMOVAL_HELD, f"{audit.vanished_count} of {audit.known} delivered records")
        walker.meter.reconciled = True

    async def _audit(self, name: CursorName, audit: Audit) -> Audit:
        walker, courier = self.walker, self.walker.courier
        while receipts := await courier.registry.receipts(courier.fence, audit.after, _RECEIPTS_AT_ONCE):
            standing = [receipt for receipt in receipts if receipt.outcome is not Outcome.DELETED]
            sent = {receipt.id for receipt in standing if receipt.sent}
            batch = await fetch(walker.source, [receipt.id for receipt in standing], walker.control)
            kept_back = [] if self.allow_removal else [id for id in batch.vanished if id in sent]
            batch.vanished = list(set(batch.vanished) - set(kept_back))
            await courier.deliver(batch)
            audit = Audit(
                listed_until=audit.listed_until,
                after=receipts[-1].id,
                known=audit.known + len(sent),
                vanished=[*audit.vanished, *kept_back][:_REMOVALS_MAX],
                vanished_count=audit.vanished_count + len(kept_back),
            )
            await walker.cursors.advance(name, walker.cursors[name].model_copy(update={"audit": audit}))
            walker.meter.progress()
            walker.control.check_allowance()
        return audit
