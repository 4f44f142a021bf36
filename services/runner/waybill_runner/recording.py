"""Stores what became of each change, and counts it."""

import time
from collections import Counter
from collections.abc import Mapping, Sequence

from prometheus_client import Counter as Metric

from waybill.batching import Batcher
from waybill.failures import Failure, RunError
from waybill.models.receipt import Outcome, Receipt
from waybill.models.run import Notice
from waybill.policy.doubt import doubted
from waybill.policy.retry import REFUSALS_MAX
from waybill.registry import Claim, Registry
from waybill_runner.decisions import Change, Decider
from waybill_runner.meter import Meter
from waybill_runner.planning import COUNTED_AS, Plan

_Receipts = tuple[list[Receipt], list[Receipt]]
"""New ones and known ones."""
_AT_ONCE = 2000
_SHARED_BELOW = 100
"""Lanes with few receipts share one call. Those with many go side by side, and so use more of MongoDB."""
_DOUBTS = Metric(
    "waybill_writes_in_doubt", "Writes that were sent, or may have been, and were not confirmed."
)
_WITHDRAWAL_FAILED = Notice(
    kind="withdrawal_failed", detail="the destination refused a withdrawal; every run tries it again"
)


class Recorder:
    def __init__(self, registry: Registry, claim: Claim, decider: Decider, meter: Meter) -> None:
        self._registry, self._fence, self._decider, self._meter = registry, claim.fence, decider, meter
        self._replay = claim.run.replays is not None
        self._complete: Batcher[_Receipts, None] = Batcher(self._complete_all)
        self.recheck_at = claim.recheck_at
        """When the first receipt is due to be checked again, as far as this run knows."""

    def expect_recheck(self, at: float) -> None:
        self.recheck_at = at if self.recheck_at is None else min(at, self.recheck_at)

    def refusals_left(self) -> int | None:
        """None once the destination has taken a record. A replay tries all that is parked already."""
        counts = self._meter.counts
        return None if counts["written"] or self._replay else max(0, REFUSALS_MAX - counts["failed"])

    def check_refusals(self) -> None:
        if self.refusals_left() == 0:
            raise RunError(Failure.DESTINATION_REJECTED, f"the run stopped after {REFUSALS_MAX} refusals")

    async def settle(self, plan: Plan) -> None:
        """Stores the receipts that need no write."""
        for outcome, records in plan.settled.items():
            self._meter.count(outcome, records)
        if plan.new or plan.known:
            await self._complete((plan.new, plan.known))

    async def confirm(
        self, changes: Sequence[Change], notes: Mapping[str, str], *, counted: bool = True
    ) -> None:
        now, confirmed = time.time(), self._decider.confirmed
        # Each part is stored with its count, so that the count never runs far ahead of the receipts.
        for start in range(0, len(changes), _AT_ONCE):
            part = changes[start : start + _AT_ONCE]
            receipts = [confirmed(change.receipt, notes.get(change.write.id, ""), now) for change in part]
            if counted:
                outcomes = Counter(receipt.outcome for receipt in receipts)
                for outcome, records in outcomes.items():
                    self._meter.count(COUNTED_AS[outcome], records)
                self._meter.progress(headway=Outcome.WRITTEN in outcomes)
            await self._save_for(part, receipts)

    async def refuse(
        self, changes: Sequence[Change], reasons: Mapping[str, str], *, blocking: bool = False
    ) -> None:
        now = time.time()
        receipts = [
            self._decider.refused(one, reasons[one.write.id], now, blocking=blocking) for one in changes
        ]
        self._meter.count("failed", len(receipts))
        if any(receipt.outcome is Outcome.WITHDRAWAL_FAILED for receipt in receipts):
            self._meter.notify(_WITHDRAWAL_FAILED)
        await self._save_for(changes, receipts)

    async def doubt(self, changes: Sequence[Change]) -> None:
        _DOUBTS.inc(len(changes))
        now, epoch = time.time(), self._fence.epoch
        receipts = [doubted(change.receipt, now=now, epoch=epoch, check=change.check) for change in changes]
        await self._save_for(changes, receipts)

    async def _save_for(self, changes: Sequence[Change], receipts: Sequence[Receipt]) -> None:
        new: list[Receipt] = []
        known: list[Receipt] = []
        for change, receipt in zip(changes, receipts, strict=True):
            (new if change.new else known).append(receipt)
            if receipt.recheck_at is not None:
                self.expect_recheck(receipt.recheck_at)
        if len(changes) < _SHARED_BELOW:
            await self._complete((new, known))
        else:
            await self._complete_all([(new, known)])

    async def _complete_all(self, groups: list[_Receipts]) -> list[None]:
        new, known = ([receipt for group in kind for receipt in group] for kind in zip(*groups, strict=True))
        for start in range(0, max(len(new), len(known)), _AT_ONCE):
            part = slice(start, start + _AT_ONCE)
            await self._registry.complete(self._fence, new[part], known[part], self._meter.tally())
        return [None] * len(groups)
