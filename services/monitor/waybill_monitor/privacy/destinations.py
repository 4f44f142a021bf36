"""What an erasure owes each destination, and having a runner do it.

A destination that was never told the address is not told it now, unless a person asks for the deletion.
"""

import time
from collections import defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from waybill.actions.whereabouts import Ledger, sent_under
from waybill.models.person import Person, Statement
from waybill.models.privacy import Case, Removal, Result, Target
from waybill.models.question import Forget, Forgotten, Unanswered
from waybill.models.receipt import EMAIL, NO_CHANNEL, Outcome, Receipt
from waybill.models.rule import Endpoint
from waybill.policy.erasure import NOBODY, addresses_of, without
from waybill_monitor.privacy.traces import Receipts, Traces
from waybill_monitor.privacy.turn import Turn

_RESULTS: dict[Result, str] = {
    "blocked": "The contact is blocked in {}.",
    "deleted": "The contact was deleted in {}.",
    "kept": "The contact is blocked in {}, which would not delete it.",
    "absent": "There is no such contact in {}.",
    "told": "The receiver {} was told.",
    "unreachable": "No connection opens the account of {} any more, so see to the person there by hand.",
}


def note(turn: Turn, ledgers: Sequence[Ledger], found: Traces, reserved: Receipts) -> None:
    """Adds to the case what the traces call for."""
    case = turn.case
    case.removed = max(case.removed, len({(ledger.origin, one.id) for ledger, one in found.receipts}))
    ends = defaultdict[str, list[Endpoint]](list)
    for ledger in ledgers:
        ends[ledger.account].append(ledger.destination)

    def target(account: str) -> Target:
        (owed := case.targets.setdefault(account, Target(account, ends[account]))).due = True
        return owed

    for ledger, receipt in (*found.receipts, *reserved):
        if receipt.version[1] < turn.request.created_at.timestamp():
            case.at = max(case.at, receipt.consent_at)  # the source's clock may be ahead of ours
        case.doubt_at = max(case.doubt_at, receipt.doubt[1] if receipt.doubt else 0)
        if receipt.sent:
            _note_sent(turn, target(ledger.account), ledger, receipt)
    for (account, address), person in found.people.items():
        if address in case.addresses:
            _note_person(target(account), address, person)
    for account in {one.account for one in ledgers if not one.retired and turn.request.at_destination}:
        for address in case.addresses:
            _leave(target(account), address, NOBODY)
    for owed in case.targets.values():
        for address in case.addresses & owed.contacts.keys():
            channels = EMAIL | owed.contacts[address].granted
            _leave(owed, address, replace(NOBODY, opted_out=channels, opted_out_at=case.at))


async def tell(turn: Turn) -> list[str]:
    """Returns a sentence for each destination that has yet to be reached."""
    due = [one for one in turn.case.targets.values() if one.due]
    asked: list[tuple[Target, Forget]] = []
    for target in due:
        if question := await _question(turn, target):
            asked.append((target, question))
        else:
            target.due, target.result, target.late_writes_unblock = False, "unreachable", False
    troubles = []
    for (target, question), answer in zip(asked, await turn.ask([one for _, one in asked]), strict=True):
        if isinstance(answer, Unanswered):
            troubles.append(f"The destination {question.access.name} has yet to take it. {answer.why}")
        elif isinstance(answer, Forgotten):
            target.due, target.late_writes_unblock = False, answer.late_writes_unblock
            if (target.result, answer.result) != ("deleted", "absent"):
                target.result = answer.result
    if due:
        turn.case.told_at = time.time()
        await turn.save()
    return troubles


def results(case: Case) -> list[str]:
    told = [one for one in case.targets.values() if not one.due]
    return [_RESULTS[one.result].format(one.ends[0].connection) for one in told if one.result in _RESULTS]


def _note_sent(turn: Turn, target: Target, ledger: Ledger, receipt: Receipt) -> None:
    own = turn.case.addresses
    target.lists.update(receipt.lists)
    for address in addresses_of(receipt):
        # At another address the record is only gone, which blocks unless a second record consents there.
        if sent_under(receipt, address) and (address in own or receipt.granted):
            _leave(target, address, replace(NOBODY, granted=receipt.granted or EMAIL))
    withdrawn = receipt.outcome is Outcome.WITHDRAWN and "email" not in receipt.consent
    if turn.request.at_destination or (receipt.granted and not withdrawn):
        known = target.removals.get(receipt.id)
        revision = max(receipt.revision + 1, int(turn.case.at), known.revision if known else 0)
        key = turn.vault.hash(f"removal {turn.request.id} {ledger.account} {revision} {receipt.id}").hex()
        target.removals[receipt.id] = Removal(key, revision, next(iter(receipt.addresses), None))


def _note_person(target: Target, address: str, person: Person) -> None:
    made_for_an_order = EMAIL if person.ours and not person.statements else NO_CHANNEL
    granted = made_for_an_order.union(*(one.granted for one in person.statements))
    target.lists.update(one.list_id for one in person.statements if one.list_id)
    _leave(target, address, replace(NOBODY, granted=granted))


def _leave(target: Target, address: str, more: Statement) -> None:
    merged = without(Person(), [target.contacts.get(address, NOBODY)], more)
    target.contacts[address] = next(iter(merged.statements), NOBODY)


async def _question(turn: Turn, target: Target) -> Forget | None:
    """Through a connection that is known to open the account, or else one that may."""
    ways = [(end, access) for end in target.ends if (access := await turn.access(end.connection))]
    for account in (target.account, None):
        for end, access in ways:
            if access.account == account:
                return Forget(access, end, target, turn.case.addresses, turn.request.at_destination)
    return None
