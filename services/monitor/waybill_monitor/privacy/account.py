"""Erases all that was read from one account, such as a shop that has removed the app.

The demand carries no time, and may be old. So it counts only if no connection opens the account any more.
"""

from msgspec.structs import replace

from waybill import clock
from waybill.models.base import scoped
from waybill.models.question import Knock, Knocked, Unanswered
from waybill.models.sync import Connection, Sync
from waybill.policy.erasure import addresses_of, without
from waybill.store.audit import AuditLog
from waybill.store.connections import access_to
from waybill.store.ledger.retired import RetiredLedger
from waybill_monitor.privacy.turn import SOON, Outcome, Turn

_AT_ONCE = 2000
_GONE = "The shop's data was erased, so the export is no longer kept."


async def erase_account(turn: Turn, audit: AuditLog) -> Outcome:
    store, request = turn.store, turn.request
    connections = await store.connections.page(request.workspace, None, 0)
    if turn.case.account is None:
        if outcome := await _knock(turn, connections):
            return outcome
        await audit.note_once(request.workspace, request.by, "account.erase", request.id, request.created_at)
        await turn.save()
    names = {request.connection, *(one.name for one in connections if one.account == turn.case.account)}

    for sync in await store.syncs.page(request.workspace, None, 0, None):
        if _reads_account(turn, sync) or sync.rule.source.connection in names:
            await store.previews.delete_of(sync.id)
        await _unpublish(turn, sync)
    retired = await store.retired.of_workspace(request.workspace)
    syncs = await store.syncs.page(request.workspace, None, 0, None)
    in_use = {one.ledger for one in syncs}
    ledgers = [one for one in retired if one.source_account == turn.case.account and one.id not in in_use]
    if await turn.running(one.sync_id for one in ledgers):
        return Outcome("waiting", "A run is under way, and may still store records.", SOON)
    for ledger in ledgers:
        await _purge(turn, ledger)
    for export in await store.privacy_requests.exports(request.workspace):
        if export.connection in names:
            await store.privacy_requests.end_export(export.id, _GONE, clock.now(), None)
    return Outcome(
        "done",
        f"All that was read through {request.connection} is erased, and its syncs are drafts again. "
        "Opt-outs are kept, and no destination was changed.",
    )


async def _knock(turn: Turn, connections: list[Connection]) -> Outcome | None:
    """Returns None, and notes the account in the case, once it is sure that no access is left."""
    own = next((one for one in connections if one.name == turn.request.connection), None)
    account = turn.request.account
    # The app may have been installed again under another connection.
    alike = [
        one
        for one in connections
        if (own is None or one.type == own.type) and (account is None or one.account in (account, None))
    ]
    answers = await turn.ask([Knock(access_to(turn.vault, one), account) for one in alike])
    by_name = {one.name: answer for one, answer in zip(alike, answers, strict=True)}
    if account is None and isinstance(answer := by_name.get(turn.request.connection or ""), Knocked):
        account = answer.account
    for name, answer in by_name.items():
        if isinstance(answer, Knocked) and answer.opens and answer.account == account:
            return Outcome("ignored", f"The connection {name} still works, so nothing was erased.")
    for name, answer in by_name.items():
        if isinstance(answer, Unanswered):
            return Outcome("waiting", f"Whether {name} still works is not known. {answer.why}", failed=True)
    if account is None:
        return Outcome("ignored", "Its connection is gone, so the account is not known. Nothing was erased.")
    turn.case.account = account
    return None


def _reads_account(turn: Turn, sync: Sync) -> bool:
    """A ledger that was begun after the demand is of a new installation."""
    last = sync.publication
    return bool(last and last.source.account == turn.case.account and last.first_at < turn.request.created_at)


async def _unpublish(turn: Turn, sync: Sync | None) -> None:
    """The rule is the owner's, and stays. Publishing it again starts a new ledger and a new history."""
    store = turn.store
    while sync and _reads_account(turn, sync):
        now = clock.now()
        await store.retired.retire(sync, now)
        if run := await store.runs.open_of(sync.id):
            await store.runs.cancel(run.id, now)
        await store.verifications.delete_of(sync.id)  # its differences name the account's records
        await store.publications.delete_of(sync.id)  # or they would stand in for the next of their numbers
        draft = sync.changed(
            now, published=False, publication=None, approval=None, pause=None, changed_at=now
        )
        if await store.syncs.save_if_unchanged(draft):
            return
        sync = await store.syncs.get(scoped(sync.workspace, sync.name))


async def _purge(turn: Turn, ledger: RetiredLedger) -> None:
    store, after = turn.store, None
    for left in await store.reservations.of(ledger.sync_id):
        if left.ledger == ledger.id:
            await store.reservations.delete(left.id)
    while receipts := await store.receipts.page(turn.vault, ledger.id, after, _AT_ONCE):
        after = receipts[-1].id
        await _unname(turn, ledger, list(set().union(*map(addresses_of, receipts))))
    while await store.receipts.purge(ledger.id, _AT_ONCE):
        pass
    await store.hints.delete_of(ledger.sync_id)
    await store.progress.forget_cursors(ledger.sync_id, ledger.id)
    await store.retired.forget_if_unchanged(ledger)


async def _unname(turn: Turn, ledger: RetiredLedger, addresses: list[str]) -> None:
    """Takes the ledger's records out of these people, and keeps their opt-outs."""
    while addresses:
        changes = {}
        for address, person in (
            await turn.store.people.lookup(turn.vault, ledger.account, addresses)
        ).items():
            if gone := [one for one in person.statements if one.ledger == ledger.id]:
                changes[address] = replace(without(person, gone), revision=person.revision + 1)
        addresses = await turn.store.people.save_if_next(turn.vault, ledger.account, changes)
