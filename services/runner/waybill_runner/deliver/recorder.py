"""Stores what became of each change, and counts it."""

import itertools
import time
from collections import Counter
from collections.abc import Mapping, Sequence

from more_itertools import chunked
from msgspec.structs import replace
from prometheus_client import Counter as Metric

from waybill.batching import Batcher
from waybill.failures import Failure, RunError
from waybill.models.receipt import Outcome, Receipt
from waybill.models.run import Notice
from waybill.policy.doubt import doubted
from waybill.policy.retry import REJECTIONS_MAX
from waybill.registry import Claim, Registry
from waybill_connectors import Kind
from waybill_runner.changes import Change, Plan, confirmed
from waybill_runner.stats import Stats

_AT_ONCE = 4000
_FIRST_ORDER = 1000
"""The registry's own writes at the start of a slice come before this."""
_NOTE_MAX = 500
_DOUBTS = Metric(
    "waybill_writes_in_doubt", "Writes that were sent, or may have been, and were not confirmed."
)
_WITHDRAWAL_FAILED = Notice(
    kind="withdrawal_failed", detail="the destination refused a withdrawal; every run tries it again"
)


class Recorder:
    def __init__(self, registry: Registry, claim: Claim, stats: Stats, doubt_life: float) -> None:
        self._registry, self._fence, self._run, self._stats = registry, claim.fence, claim.run, stats
        self._doubt_life = doubt_life
        self._tells_backlog = claim.publication.carries_consent and claim.run.sees_backlog
        self._complete: Batcher[Sequence[Receipt], None] = Batcher(self._complete_all)
        self._order = itertools.count(_FIRST_ORDER)
        self.recheck_at = claim.recheck_at
        """When the first receipt is due to be checked again, as far as this run knows."""
        self.unfinished: set[str] = set()
        """The ids of the present plan's changes that have no outcome yet."""
        self.awaiting_job: dict[str, float] = {}
        """By id, the time of a bulk job that may still undo a change. Such a change is checked again."""
        self._counted_checks: set[str] = set()
        """The ids of checks that led to a write or a rejection, and were counted as that."""

    def expect_recheck(self, at: float) -> None:
        self.recheck_at = at if self.recheck_at is None else min(at, self.recheck_at)

    def rejections_left(self) -> int | None:
        """None once the destination has taken a record. A replay tries all that is parked already."""
        counts = self._stats.counts
        if counts["written"] or self._run.replays:
            return None
        return max(0, REJECTIONS_MAX - counts["failed"] + counts["unreadable"] + counts["unconfirmed"])

    def check_rejections(self) -> None:
        if self.rejections_left() == 0:
            raise RunError(Failure.DESTINATION_REJECTED, f"the run stopped after {REJECTIONS_MAX} refusals")

    async def begin(self, plan: Plan) -> None:
        """Stores the receipts that need no call to the destination."""
        self.unfinished = {change.receipt.id for change in (*plan.removals, *plan.upserts)}
        for one in plan.removals if self._tells_backlog else ():
            if not one.check and one.receipt.outcome in (Outcome.WITHDRAWN, Outcome.DELETED):
                # A first backfill meets opt-outs that are years old. Those have not waited for us.
                self._stats.withdrawals.add(
                    one.receipt.id, one.changed_at if one.receipt.sent else time.time()
                )
        self._stats.count(plan.decided)
        await self._save(plan.receipts)

    def count_unchanged(self, unchanged: Mapping[str, str]) -> None:
        """Comes after a plan's checks, since only then is it known which of them changed nothing."""
        self._stats.count(Counter(name for id, name in unchanged.items() if id not in self._counted_checks))

    async def mark_begun(self, changes: Sequence[Change]) -> None:
        """Stores changes as in doubt before their first step, so that after a crash a run finishes them."""
        await self._save(self._doubted(changes))

    async def confirm(self, changes: Sequence[Change], notes: Mapping[str, str]) -> None:
        """`notes` has the id of each write that was sent, with the values that it lost or an empty string."""
        # Each part is stored with its count, so that the count never runs far ahead of the receipts.
        for part in chunked(changes, _AT_ONCE):
            now = time.time()
            receipts = [self._confirmed(change, notes.get(change.receipt.id), now) for change in part]
            done = [one for one in part if not one.check or one.receipt.id in notes]  # a check may not write
            self._counted_checks.update(one.receipt.id for one in done if one.check)
            counts = Counter(name for one in done for name in one.counts_as)
            counts["incomplete"] = sum(bool(notes.get(one.receipt.id)) for one in part if one.is_upsert)
            if counts := +counts:
                self._stats.count(counts)
                self._stats.progress(headway="written" in counts)
            await self._finish(receipts)
            self._stats.withdrawals.remove(receipt.id for receipt in receipts)

    async def skip(self, changes: Sequence[Change], reason: str) -> None:
        """The destination had nothing to do. The record is not offered again until it changes."""
        (change,) = changes
        sent = change.write is not None and not change.write.first
        receipt = replace(
            change.receipt, outcome=Outcome.SKIPPED, note=reason[:_NOTE_MAX], sent=sent, effects=()
        )
        await self.confirm([replace(change, receipt=receipt)], {})

    async def keep(self, receipts: Sequence[Receipt], counts: Mapping[str, int]) -> None:
        """For changes that the writer holds back, each with the receipt that says why."""
        self._stats.count(counts)
        self._stats.progress(headway=False)
        await self._finish(receipts)

    async def reject(
        self, changes: Sequence[Change], reasons: Mapping[str, str], *, of_a_block: bool = False
    ) -> None:
        """A record is parked, but a withdrawal never is: it stays due."""
        receipts, now = [], time.time()
        for change in changes:
            withdraws = change.write is not None and change.write.kind in (Kind.WITHDRAWAL, Kind.DELETION)
            stays_due = of_a_block or withdraws
            receipts.append(
                replace(
                    change.receipt,
                    outcome=Outcome.WITHDRAWAL_FAILED if stays_due else Outcome.PARKED,
                    recheck_at=now if stays_due else None,
                    at=now,
                    note=reasons[change.receipt.id][:_NOTE_MAX],
                    run=self._run.id,
                    entry=self._run.entry,
                    misses=0,
                    epoch=self._fence.epoch,
                )
            )
            if stays_due:
                self._stats.notify(_WITHDRAWAL_FAILED)
        self._counted_checks.update(one.receipt.id for one in changes if one.check)
        self._stats.count({"failed": len(receipts)})
        await self._finish(receipts)

    async def doubt(self, changes: Sequence[Change], *, missed: bool = False) -> None:
        """`missed` says that a bulk job ended without them."""
        _DOUBTS.inc(len(changes))
        await self._finish([replace(one, misses=one.misses + missed) for one in self._doubted(changes)])

    def _confirmed(self, change: Change, note: str | None, now: float) -> Receipt:
        fields: dict[str, object] = {"epoch": self._fence.epoch}
        if note and change.is_upsert:
            fields |= {"note": note[:_NOTE_MAX], "entry": self._run.entry, "run": self._run.id}
        elif note is not None and change.receipt.entry and change.receipt.outcome is not Outcome.PARKED:
            fields |= {"note": "" if change.check else change.receipt.note, "entry": None}
        receipt = change.receipt
        if since := self.awaiting_job.pop(receipt.id, 0):
            # The job may land on top of this change, like an older write in doubt, so a check is planned.
            # That doubt is not stored, so the checks end when the job has ended.
            receipt, fields["doubt"] = replace(receipt, doubt=(0, since)), receipt.doubt
        return confirmed(receipt, now=now, doubt_life=self._doubt_life, left=change.leaving, **fields)

    def _doubted(self, changes: Sequence[Change]) -> list[Receipt]:
        now, epoch = time.time(), self._fence.epoch
        return [
            doubted(one.receipt, now=now, epoch=epoch, check=one.check or not one.write) for one in changes
        ]

    async def _finish(self, receipts: Sequence[Receipt]) -> None:
        await self._save(receipts)
        self.unfinished.difference_update(receipt.id for receipt in receipts)

    async def _save(self, receipts: Sequence[Receipt]) -> None:
        if due := [receipt.recheck_at for receipt in receipts if receipt.recheck_at is not None]:
            self.expect_recheck(min(due))
        if receipts:
            await self._complete(receipts)

    async def _complete_all(self, groups: list[Sequence[Receipt]]) -> list[None]:
        receipts = [receipt for group in groups for receipt in group]
        for part in chunked(receipts, _AT_ONCE):
            await self._registry.complete(self._fence, part, next(self._order), self._stats.tally())
        return [None] * len(groups)
