"""An erasure's work at one destination. It takes no lease, and is safe to repeat."""

from collections.abc import Callable
from typing import Any

from more_itertools import chunked
from msgspec.structs import replace

from waybill import clock
from waybill.models.person import Followed, Person, Statement
from waybill.models.privacy import Result
from waybill.models.question import Forget, Forgotten
from waybill.models.receipt import NO_CHANNEL
from waybill.policy.erasure import NOBODY, without
from waybill_connectors import Audience, Destination, Kind, Write
from waybill_runner.audience.accounts import fence_of
from waybill_runner.audience.contacts import Contacts
from waybill_runner.resources import Resources


async def forget(resources: Resources, destination: Destination[Any, Any], question: Forget) -> Forgotten:
    if audience := destination.audience or destination.connector.audience:
        return Forgotten(await _forget_contacts(resources, audience, question), audience.late_writes_unblock)
    removals, kind = question.target.removals, Kind.DELETION if question.deletes else Kind.WITHDRAWAL
    if not (removals and (destination.takes_removals or kind is Kind.WITHDRAWAL)):
        return Forgotten("untouched")
    writes = [
        Write(id, one.key, one.revision, kind, {}, one.address, NO_CHANNEL, clock.now(), first=False)
        for id, one in removals.items()
    ]
    for batch in chunked(writes, destination.batch_size):
        await destination.write(batch)
    return Forgotten("told")


async def _forget_contacts(resources: Resources, audience: Audience, question: Forget) -> Result:
    target = question.target
    fence = fence_of(question.access, target.account)
    contacts = Contacts(resources.registry, fence, audience, resources.settings.doubt_life.total_seconds())
    results: dict[str, Result] = {}
    for address, left in target.contacts.items():
        await contacts.update(address, _keeping(left))
        if await audience.look(address) is None:
            results[address] = "absent"
            continue
        # Blocked first, so that a contact that cannot be deleted is at least not mailable.
        await contacts.align(address, target.lists)
        deletes = question.deletes and address in question.addresses
        results[address] = await _delete(contacts, address) if deletes else "blocked"
    own = {results[one] for one in question.addresses & results.keys()}
    order: tuple[Result, ...] = "kept", "deleted", "blocked", "absent"
    return next((one for one in order if one in own), "untouched")


async def _delete(contacts: Contacts, address: str) -> Result:
    """An opt-out that the person made at the destination would go with the contact, so it is noted first."""
    own = replace(NOBODY, inherited=await contacts.opted_out_there(address))
    await contacts.update(address, _keeping(own))
    if not await contacts.audience.delete(address):
        return "kept"
    await contacts.update(address, lambda person, _: replace(person, ours=NO_CHANNEL, unconfirmed=0))
    return "deleted"


def _keeping(left: Statement) -> Callable[[Person, Followed], Person]:
    return lambda person, _: without(person, (), left)
