"""Finds the differences, one part at a time. It writes nothing to the destination."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from more_itertools import chunked
from msgspec import structs

from waybill.models.person import Followed
from waybill.models.receipt import Receipt
from waybill.models.verification import Activity, Cause, Difference, Stage
from waybill_connectors import Audience
from waybill_runner.plan.differences import Case, Fine, Judge, Verdict
from waybill_runner.plan.expectations import State
from waybill_runner.stats import Stats
from waybill_runner.verify.notebook import Notebook

_AT_ONCE = 2000
_SPOT_CHECKS = 10


@dataclass(frozen=True)
class Comparison:
    notebook: Notebook
    judge: Judge
    """It is told of the account's other syncs as each batch is judged."""
    audience: Audience | None
    """None unless the keys are the addresses of contacts."""
    stats: Stats

    async def compare_all(self) -> None:
        notebook = self.notebook
        while (place := notebook.place).stage is Stage.COMPARE:
            cases, verdicts = await notebook.cases(), dict[str, Verdict]()
            for part in chunked(cases, _AT_ONCE):
                verdicts |= await self._verdicts(part)
            await self._check_absences(verdicts)
            found = [one for one in verdicts.values() if isinstance(one, Difference)]
            fine = Counter(one for one in verdicts.values() if isinstance(one, Fine))
            await notebook.registry.save_differences(notebook.fence, notebook.id, place.part, found)
            await notebook.step(
                part=place.part + 1,
                stage=Stage.COMPARE if place.part + 1 < place.parts else Stage.MEND,
                agreed=place.agreed + fine[Fine.AGREED],
                in_flight=place.in_flight + fine[Fine.IN_FLIGHT],
                inferred=place.inferred + sum(one.inferred for one in found),
                found=dict(Counter(place.found) + Counter(one.cause for one in found)),
            )

    async def _verdicts(self, cases: Sequence[Case]) -> dict[str, Verdict]:
        """Most agree at first sight, and only the others have their receipts read."""
        judge = replace(self.judge, followed=await self._add_people(cases))
        verdicts = {case.key: judge.verdict(case) for case in cases}
        if suspects := [case for case in cases if isinstance(verdicts[case.key], Difference)]:
            # A write is reserved until it has a receipt, so in this order none is missed.
            activity = await self.notebook.registry.activity(self.notebook.fence)
            judge = replace(judge, followed=await self._add_people(suspects), mapped=activity.mapped)
            await self._add_receipts(suspects, activity)
            verdicts |= {case.key: judge.verdict(case) for case in suspects}
        return verdicts

    async def _add_people(self, cases: Sequence[Case]) -> Followed:
        if self.audience is None:
            return {}
        people = await self.notebook.registry.people(self.notebook.fence, [case.key for case in cases])
        for case in cases:
            case.person = people.found.get(case.key, case.person)
        return people.followed

    async def _add_receipts(self, cases: Sequence[Case], activity: Activity) -> None:
        """Those at each address, and those of the records that have ever spoken of it."""
        registry, fence = self.notebook.registry, self.notebook.fence
        at: dict[str | None, dict[tuple[str, str], Receipt]] = defaultdict(dict)
        if self.audience:
            for ledger, receipt in await registry.receipts_at(fence, [case.key for case in cases]):
                at[receipt.address][ledger, receipt.id] = receipt
        named = {case.key: _records_of(case, fence.ledger) for case in cases}
        by_name = await self._look_up({name for names in named.values() for name in names})
        for case in cases:
            known = at[case.key] | {name: by_name[name] for name in named[case.key] if name in by_name}
            case.receipts = [(ledger, receipt) for (ledger, _), receipt in known.items()]
            reserved = case.key in activity.addresses or any(row.id in activity.ids for row in case.rows)
            erased = any(
                row.state is State.SETTLED and (fence.ledger, row.id) not in known for row in case.rows
            )
            case.busy = reserved or erased

    async def _look_up(self, names: set[tuple[str, str]]) -> dict[tuple[str, str], Receipt]:
        registry, fence, ids = self.notebook.registry, self.notebook.fence, defaultdict(list)
        for ledger, id in names:
            ids[ledger].append(id)
        found = await asyncio.gather(
            *(registry.lookup(structs.replace(fence, ledger=one), ids[one]) for one in ids)
        )
        return {
            (ledger, one.id): one for ledger, receipts in zip(ids, found, strict=True) for one in receipts
        }

    async def _check_absences(self, verdicts: dict[str, Verdict]) -> None:
        """A listing can lag or come short. A few of the deleted are looked for, and all if one is there."""
        if self.audience is None:
            return
        deleted = [
            key for key, one in verdicts.items() if isinstance(one, Difference) and one.cause is Cause.DELETED
        ]
        believed = True
        for count, address in enumerate(deleted):
            if believed and count >= _SPOT_CHECKS:
                return
            if await self.audience.look(address):
                verdicts[address], believed = Fine.IN_FLIGHT, False
            self.stats.progress(headway=False)


def _records_of(case: Case, ledger: str) -> set[tuple[str, str]]:
    return {(ledger, row.id) for row in case.rows} | {(one.ledger, one.id) for one in case.person.statements}
