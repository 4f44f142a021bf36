"""Erases one person. The order of the lines in `_clear` is what makes a crash, or a run under way, safe.

Once the marks are stored, no run plans the person's records. One that planned them earlier may still send
and store them. So each removal is followed by a wait for the slices that were running, and by another search.
"""

import time
from collections.abc import Sequence
from datetime import timedelta

from waybill.actions.whereabouts import Ledger, holdings, ledgers_of, named_records
from waybill.models.base import scoped
from waybill.models.privacy import Mark
from waybill.models.question import Find, Found
from waybill.policy.doubt import recheck_at
from waybill.store.privacy.erased import mark_ids
from waybill_monitor.privacy import copies, destinations, traces
from waybill_monitor.privacy.turn import SOON, Outcome, Turn

_ROUNDS = 3


async def erase_person(turn: Turn, doubt_life: timedelta) -> Outcome:
    case, ledgers = turn.case, await ledgers_of(turn.store, turn.request.workspace)
    if case.records is None:
        await _identify(turn, ledgers)
    awaited = await _clear(turn, ledgers)
    if turn.request.state == "checking" or (awaited and _is_time_to_look(turn, doubt_life)):
        for target in case.targets.values():
            target.due |= target.exposed
    troubles = await destinations.tell(turn)

    removed = f"Waybill removed {case.removed:,} record{'s' * (case.removed != 1)} of the person"
    done = [f"{removed if case.removed else 'Waybill held no record of the person'}, and keeps a keyed hash."]
    done += destinations.results(case)
    if troubles or awaited:
        waits = troubles or [f"{awaited} is under way, and may still hold the person."]
        return Outcome("waiting", " ".join([*done, *waits]), SOON, failed=bool(troubles))
    if wait := _next_check(turn, doubt_life):
        late = "A write in doubt could still undo that, so it is checked for a while."
        return Outcome("checking", " ".join([*done, late]), wait)
    await turn.store.erased.close(_marks(turn), case.at)
    return Outcome("done", " ".join(done))


async def _identify(turn: Turn, ledgers: Sequence[Ledger]) -> None:
    """Adds the records that the vendor named or a source knows, whose receipts may hold no address."""
    case, request = turn.case, turn.request
    records, addresses = await named_records(turn.store, request, ledgers, case.named)
    case.addresses, case.at = case.addresses or addresses, request.created_at.timestamp()
    case.records = {}
    await _mark(turn)  # already, since a source may be slow to answer

    finds: list[tuple[str, Find]] = []
    for ledger in {one.origin: one for one in ledgers if one.source and not one.events}.values():
        if ledger.source and (access := await turn.access(ledger.source.connection)):
            account, source = ledger.source_account, ledger.source
            finds += [
                (ledger.origin, Find(access, account, source, one, discreet=True)) for one in case.addresses
            ]
    for (origin, _), answer in zip(finds, await turn.ask([find for _, find in finds]), strict=True):
        if isinstance(answer, Found):  # without an answer, at worst a receipt with a bare id stays
            own = {id for id, address in answer.addresses.items() if address in case.addresses}
            records[origin] = records.get(origin, set()) | own
    case.records = records


async def _clear(turn: Turn, ledgers: Sequence[Ledger]) -> str | None:
    """Returns None once nothing is stored and nothing can come back, or else what has to end first."""
    case, workspace = turn.case, turn.request.workspace
    for _ in range(_ROUNDS):
        reserved, awaited = await traces.reserved(turn, ledgers)
        awaited = awaited or await _awaited(turn)
        if case.awaited is not None and awaited and not await _is_back(turn, ledgers):
            return awaited
        found = await traces.search(turn, ledgers)
        if case.awaited is not None and not found.any:
            await copies.remove(turn)
            return awaited

        destinations.note(turn, ledgers, found, reserved)
        case.awaited = None
        await turn.save()  # first, since the receipts alone tell where the person was sent
        await _mark(turn)
        await traces.remove(turn, found)
        await copies.remove(turn)
        syncs = {scoped(workspace, one.sync) for one in ledgers}
        case.awaited, case.verifications = await turn.running(syncs), await turn.verifying(syncs)
        await turn.save()
    return "A change to the ledgers"


async def _awaited(turn: Turn) -> str | None:
    awaited = turn.case.awaited or {}
    for sync_id, epoch in (await turn.running(awaited)).items():
        if epoch == awaited[sync_id]:
            return f"A run of {sync_id.partition('/')[2]}"
    for sync_id, id in (await turn.verifying(turn.case.verifications)).items():
        if id == turn.case.verifications[sync_id]:
            return f"A verification of {sync_id.partition('/')[2]}"
    return "A preview" if await copies.preview_under_way(turn) else None


async def _is_back(turn: Turn, ledgers: Sequence[Ledger]) -> bool:
    """A quick look by address, for the time of waiting."""
    for address in turn.case.addresses:
        if any(one.receipts for one in await holdings(turn.store, turn.request.workspace, ledgers, address)):
            return True
    return False


def _is_time_to_look(turn: Turn, doubt_life: timedelta) -> bool:
    """What is awaited can undo a block long before it ends, as does a bulk job that no run takes up."""
    since = max(turn.case.doubt_at, turn.request.created_at.timestamp())
    at = recheck_at((0, since), 1, now=turn.case.told_at, life=doubt_life.total_seconds())
    return at is not None and at <= time.time()


def _next_check(turn: Turn, doubt_life: timedelta) -> timedelta | None:
    case, now = turn.case, time.time()
    if not any(one.exposed for one in case.targets.values()):
        return None
    at = recheck_at((0, case.doubt_at), 1, now=now, life=doubt_life.total_seconds())
    return None if at is None else timedelta(seconds=at - now)


async def _mark(turn: Turn) -> None:
    mark = Mark(turn.case.at, open=True, at_destination=turn.request.at_destination)
    await turn.store.erased.mark_unless_newer(turn.request.workspace, _marks(turn), mark)


def _marks(turn: Turn) -> list[str]:
    return mark_ids(turn.vault, turn.request.workspace, turn.case.addresses, turn.case.records or {})
