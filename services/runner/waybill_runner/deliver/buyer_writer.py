"""The writer for orders, which need no consent and would create a mailable contact for each new buyer."""

import asyncio
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from more_itertools import chunked
from msgspec.structs import replace

from waybill.models.person import Person
from waybill.models.receipt import EMAIL, Channels
from waybill.policy.erasure import is_before_erasure
from waybill_connectors import Destination, Refused, Write
from waybill_runner.audience.contacts import Contacts
from waybill_runner.audience.decision import own_opt_outs, wish_of
from waybill_runner.changes import Change
from waybill_runner.control import Control
from waybill_runner.deliver.recorder import Recorder
from waybill_runner.deliver.writers import DirectWriter, Ready


class _Buyer(NamedTuple):
    person: Person
    closed: Channels
    """The channels that no automation may use."""

    def fitted(self, write: Write) -> Write:
        """An order from before an erasure may have started its automations already."""
        historical = write.historical or is_before_erasure(self.person, write.updated_at)
        return replace(write, channels=write.channels - self.closed, historical=historical)


class BuyerWriter(DirectWriter):
    def __init__(
        self, destination: Destination[Any, Any], contacts: Contacts, recorder: Recorder, control: Control
    ) -> None:
        super().__init__(destination)
        self.batch_size = 1
        self._contacts, self._recorder, self._control = contacts, recorder, control

    async def prepare(self, changes: Sequence[Change]) -> Ready:
        """Sees to the buyers' contacts first, for as many orders as one bulk job and the budget take."""
        bulk = self._destination.bulk
        if changes and bulk:
            changes = changes[: await bulk.capacity()]
        buyers = {one.receipt.id: one.write.address or "" for one in changes if one.write}
        single = (one.write for one in changes if one.write and not (bulk and bulk.takes(one.write)))
        ready, rejections = await self._ensure_contacts(
            list(dict.fromkeys(buyers.values())), Counter(write.address for write in single)
        )

        reasons = {id: rejections[buyer] for id, buyer in buyers.items() if buyer in rejections}
        rejected = [one for one in changes if one.receipt.id in reasons]
        await self._recorder.reject(rejected[: self._recorder.rejections_left()], reasons)
        if rejected:
            self._recorder.check_rejections()
        return Ready(
            [
                replace(one, write=ready[buyer].fitted(one.write))
                for one in changes
                if one.write and (buyer := buyers[one.receipt.id]) in ready
            ]
        )

    async def _ensure_contacts(
        self, waiting: list[str], single_orders: Counter[str | None]
    ) -> tuple[dict[str, _Buyer], dict[str, str]]:
        """By address: the buyers that are ready, and the reasons of those rejected.

        It stops while the budget still has a call for each of the `single_orders` of those that are ready.
        """
        ready, rejections, calls_promised = {}, {}, 0
        for group in chunked(waiting, self.lanes):
            outcomes = await asyncio.gather(*map(self._ensure_contact, group), return_exceptions=True)
            for address, outcome in zip(group, outcomes, strict=True):
                if isinstance(outcome, Refused):
                    rejections[address] = str(outcome)
                elif isinstance(outcome, BaseException):
                    raise outcome
                else:
                    ready[address] = outcome
                    calls_promised += single_orders[address]
            if not self._control.in_budget(calls_promised):
                break
        return ready, rejections

    async def _ensure_contact(self, address: str) -> _Buyer:
        """Creates an unknown buyer's contact blocked."""
        contacts = self._contacts
        standing = await contacts.audience.look(address)
        if standing is None:
            standing = await contacts.create_blocked(address, EMAIL)
            # A consenting contact that was deleted there would otherwise stay blocked until its next change.
            await contacts.redeliver((await contacts.consents([address]))[address])
        person, syncs = await contacts.known(address)
        blocked = wish_of(person, syncs).block
        return _Buyer(person, blocked | own_opt_outs(person, standing) if standing else blocked)
