"""One bulk read of receipts, and a decision for each record of a batch."""

import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from waybill.models.receipt import Outcome, Receipt
from waybill.policy.doubt import doubted
from waybill.registry import Fence, Registry
from waybill_connectors import Kind, Record, Source
from waybill_runner.decisions import Change, Decider
from waybill_runner.intent import Intent, Intents, withdrawal_within

COUNTED_AS = {
    Outcome.WRITTEN: "written",
    Outcome.WITHDRAWN: "withdrawn",
    Outcome.DELETED: "withdrawn",
    Outcome.REFUSED: "refused",
    Outcome.SKIPPED: "skipped",
    Outcome.PARKED: "failed",
    Outcome.WITHDRAWAL_FAILED: "failed",
}
_AT_ONCE = 2000  # also how long the event loop is held at a stretch
_AGED_OUT = Intent(Outcome.SKIPPED, reason="no longer readable in the source")


@dataclass
class Batch:
    records: Sequence[Record] = ()
    vanished: Sequence[str] = ()
    """Ids that the source was asked for and does not have."""
    withdrawals_only: bool = False
    recount: bool = True
    """False where the run reads records a second time, and counts only what that changes."""


@dataclass
class Plan:
    removals: list[Change] = field(default_factory=list)
    upserts: list[Change] = field(default_factory=list)
    new: list[Receipt] = field(default_factory=list)
    """Receipts that need no write, like `known`."""
    known: list[Receipt] = field(default_factory=list)
    settled: Counter[str] = field(default_factory=Counter)
    """How `new` and `known` count."""
    idle: Counter[str] = field(default_factory=Counter)
    """How the records count that call for nothing."""

    @property
    def empty(self) -> bool:
        return not (self.removals or self.upserts or self.new or self.known)


@dataclass
class Planner:
    registry: Registry
    fence: Fence
    intents: Intents
    decider: Decider
    source: Source[Any, Any]

    async def plan(self, batch: Batch, pending: Mapping[str, Change]) -> Plan:
        """`pending` are the writes of an open bulk job, which count as in doubt."""
        plan = Plan()
        records = list({record.id: record for record in batch.records}.values())
        for start in range(0, len(records), _AT_ONCE):
            chunk = records[start : start + _AT_ONCE]
            receipts = await self._receipts([record.id for record in chunk], pending)
            now = time.time()
            for record in chunk:
                self._add_record(plan, record, receipts.get(record.id), batch.withdrawals_only, now)
        for receipt in (await self._receipts(list(batch.vanished), pending)).values():
            intent, now = _AGED_OUT if self.source.events else self.intents.of_vanished(receipt), time.time()
            decision = self.decider.decide(receipt.id, (receipt.version[0], now), None, intent, receipt, now)
            if decision is not None:
                self._add(plan, decision, receipt, counted=False)
        return plan

    def _add_record(
        self, plan: Plan, record: Record, receipt: Receipt | None, withdrawals_only: bool, now: float
    ) -> None:
        intent = self.intents.of(record, receipt)
        if withdrawals_only:
            part = withdrawal_within(intent, receipt)
            whole_is_delivered = part is not intent and receipt and self._delivered(intent, receipt)
            if part is None or whole_is_delivered:
                return
            intent = part
        version = record.updated_at, record.read_at
        if receipt is not None and self.source.consistent:
            version = max(record.updated_at, receipt.version[0]), record.read_at
        decision = self.decider.decide(record.id, version, record.created_at, intent, receipt, now)
        if decision is not None:
            self._add(plan, decision, receipt, counted=True)
        if receipt is None or withdrawals_only or isinstance(decision, Change):
            return
        # What this run settled itself, before a stop made it read the batch again, is counted already.
        if receipt.run != self.fence.run_id and (decision or receipt).revision == receipt.revision:
            plan.idle[COUNTED_AS[intent.outcome] if intent.kind is None else "unchanged"] += 1

    def _add(self, plan: Plan, decision: Change | Receipt, before: Receipt | None, *, counted: bool) -> None:
        if isinstance(decision, Change):
            (plan.upserts if decision.write.kind is Kind.UPSERT else plan.removals).append(decision)
            return
        (plan.known if before else plan.new).append(decision)
        if counted and (before is None or decision.revision > before.revision):
            plan.settled[COUNTED_AS[decision.outcome]] += 1

    def _delivered(self, intent: Intent, receipt: Receipt) -> bool:
        return receipt.outcome is intent.outcome and receipt.fingerprint == self.decider.fingerprint(intent)

    async def _receipts(self, ids: list[str], pending: Mapping[str, Change]) -> dict[str, Receipt]:
        found = (
            {receipt.id: receipt for receipt in await self.registry.lookup(self.fence, ids)} if ids else {}
        )
        for id in pending.keys() & ids if pending else ():
            queued = pending[id].receipt
            if id not in found or found[id].revision < queued.revision:
                found[id] = doubted(queued, now=time.time(), epoch=self.fence.epoch)
        return found
