"""Plans a batch: a decision for each record, with too many inferred withdrawals held back."""

import dataclasses
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from msgspec.structs import replace

from waybill.models.person import People
from waybill.models.receipt import Held, Outcome, Receipt
from waybill_connectors import Record
from waybill_runner.audience.decision import out_of_step
from waybill_runner.changes import COUNTED_AS, Change, Checkpoint, Plan
from waybill_runner.plan.intent import CompiledRule, Intent, withdrawal_within
from waybill_runner.plan.records import Decider
from waybill_runner.plan.removals import inferred_from, lapse_of

_AGED_OUT = Intent(Outcome.SKIPPED, reason="no longer readable in the source")


@dataclass
class Batch:
    records: Sequence[Record] = ()
    missing: Sequence[str] = ()
    """Ids that the source was asked for and did not give."""
    checkpoint: Checkpoint | None = None
    first_reading: bool = False
    """Whether its unchanged records count as read. A run may read a record more than once."""
    last: bool = False
    """Whether its scan ends with it, so that stopping for the budget or the slice would gain nothing."""

    def keep(self, ids: Collection[str]) -> None:
        """Drops the other records, which frees their memory while the rest waits."""
        self.records = [record for record in self.records if record.id in ids]
        self.missing = [id for id in self.missing if id in ids]


@dataclass(frozen=True)
class Stored:
    """What the registry has stored of a batch's records and their people."""

    receipts: Mapping[str, Receipt]
    people: People
    erased: Collection[str] = ()
    """The ids of records that are left alone, since their people were erased."""


class _Decision(NamedTuple):
    result: Change | Receipt | None
    before: Receipt | None
    inferred: Held | None
    counts_as: str | None


@dataclass(frozen=True)
class Planner:
    rule: CompiledRule
    decider: Decider
    ledger: str
    consistent: bool = False
    origin: str = ""

    def everything(
        self, batch: Batch, stored: Stored, approved: Collection[Held], allowance: int, now: float
    ) -> Plan:
        """Inferred withdrawals go out if their kind is `approved`, or if all are within `allowance`."""
        decisions = [
            self._decide(record, self.rule.intent(record, before), before, stored.people, now)
            for record, before in _with_receipts(batch, stored)
        ]
        plan = self._plan([*decisions, *self._of_missing(batch, stored, now)], batch, approved, allowance)
        if not stored.erased:
            return plan
        skipped = {one.id: "skipped" for one in batch.records if one.id in stored.erased}
        return dataclasses.replace(plan, unchanged={**plan.unchanged, **skipped})

    def withdrawals(
        self, batch: Batch, stored: Stored, approved: Collection[Held], allowance: int, now: float
    ) -> Plan:
        """Like `everything`, for a sync that may send nothing but withdrawals."""
        decisions = list(self._of_missing(batch, stored, now))
        for record, before in _with_receipts(batch, stored):
            whole = self.rule.intent(record, before)
            if intent := withdrawal_within(whole, before, by_address=self.decider.by_address):
                decisions.append(self._decide(record, intent, before, stored.people, now))
            elif before and before.held not in (None, Held.MOVE):  # it consents again
                decisions.append(
                    _Decision(replace(before, held=None, epoch=self.decider.epoch), before, None, None)
                )
        return self._plan(decisions, batch, approved, allowance)

    def _plan(
        self, decisions: list[_Decision], batch: Batch, approved: Collection[Held], allowance: int
    ) -> Plan:
        inferred = [one.inferred for one in decisions if one.inferred]
        # One missed lookup is no deletion, so a missing record is always held until it is asked for again.
        approved = {*approved, *(() if batch.missing or len(inferred) > allowance else Held)}

        held = [one for one in decisions if one.inferred and one.inferred not in approved]
        going = [one for one in decisions if not one.inferred or one.inferred in approved]
        changes = [one.result for one in going if isinstance(one.result, Change)]
        receipts = [one.result for one in going if isinstance(one.result, Receipt)]
        decided, unchanged = self._count(going)
        return Plan(
            removals=[one for one in changes if not one.is_upsert],
            upserts=[one for one in changes if one.is_upsert],
            receipts=[*receipts, *self._marked_held(held)],
            decided=decided,
            unchanged=unchanged,
            inferred=[kind for kind in inferred if kind in approved],
            holds_back=bool(held),
        )

    def _marked_held(self, decisions: list[_Decision]) -> Iterator[Receipt]:
        for one in decisions:
            if one.before and one.before.held is not one.inferred:
                yield replace(one.before, held=one.inferred, epoch=self.decider.epoch)

    def _count(self, decisions: list[_Decision]) -> tuple[Counter[str], dict[str, str]]:
        """A plan's `decided` and `unchanged`. A change is in neither: it counts once it is confirmed."""
        decided, unchanged = Counter[str](), {}
        for result, before, _, counts_as in decisions:
            if not counts_as or (isinstance(result, Change) and not result.check):
                continue
            if isinstance(result, Receipt) and not (before and _same_decision(before, result)):
                decided.update(["failed", "unreadable"] if counts_as == "failed" else [counts_as])
            elif before and before.run != self.decider.run_id:  # or an earlier slice has counted it
                unchanged[before.id] = "unchanged" if counts_as == "failed" else counts_as
        return decided, unchanged

    def _decide(
        self, record: Record, intent: Intent, before: Receipt | None, people: People, now: float
    ) -> _Decision:
        version = record.updated_at, record.read_at
        if before is not None and self.consistent:
            version = max(record.updated_at, before.version[0]), record.read_at
        behind = bool(people.found) and self._out_of_step(intent, before, people)
        result = self.decider.decide(record, version, intent, before, now, out_of_step=behind)
        inferred = (
            inferred_from(record, intent, before) if before and result and self.decider.marketing else None
        )
        return _Decision(result, before, inferred, "unchanged" if intent.kind else COUNTED_AS[intent.outcome])

    def _of_missing(self, batch: Batch, stored: Stored, now: float) -> Iterator[_Decision]:
        missing = (id for id in batch.missing if id not in stored.erased)
        for before in filter(None, map(stored.receipts.get, missing)):
            intent = _AGED_OUT if self.decider.events else self.rule.intent_of_deleted(before)
            record = Record(before.id, before.version[0], {})
            result = self.decider.decide(record, (record.updated_at, now), intent, before, now)
            withdraws = not self.decider.events and (self.decider.marketing or intent.kind is not None)
            inferred = lapse_of(before, quiet=True) if before.live and withdraws else None
            yield _Decision(result, before, inferred, None)

    def _out_of_step(self, intent: Intent, before: Receipt | None, people: People) -> bool:
        person = people.found.get(intent.consent.address or "")
        if person is None or "email" not in intent.consent.given:
            return False
        if before is None or before.address != intent.consent.address:
            return True
        return out_of_step(person, people.followed, self.ledger, before)


def _with_receipts(batch: Batch, stored: Stored) -> Iterator[tuple[Record, Receipt | None]]:
    """Of a record that came twice, the later reading. A tentative yes does not answer an opt-out."""
    for id, record in {record.id: record for record in batch.records}.items():
        before = stored.receipts.get(id)
        if id not in stored.erased and not (record.tentative and before and before.opted_out & record.given):
            yield record, before


def _same_decision(before: Receipt, after: Receipt) -> bool:
    return (before.revision, before.run) == (after.revision, after.run)
