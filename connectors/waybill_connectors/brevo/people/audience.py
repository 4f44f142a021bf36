"""Blocks and unblocks contacts. None is renamed or merged, or deleted unasked, since that lifts a block."""

from collections.abc import Collection, Sequence

from msgspec import Struct

from waybill_connectors import EMAIL, NO_CHANNEL, NO_GROUNDS, Audience, Channels, Grounds, Refused, Standing
from waybill_connectors.brevo.answers import Rejected
from waybill_connectors.brevo.api import Api
from waybill_connectors.brevo.people import lists
from waybill_connectors.brevo.people.block_imports import BlockImports
from waybill_connectors.brevo.people.census import Census
from waybill_connectors.brevo.people.contact_format import Contact
from waybill_connectors.brevo.people.directory import (
    BY_EMAIL,
    contact_path,
    find,
    find_all,
    has_two_spellings,
    older_statistics,
    spellings,
)

_FLAGS = {"email": "emailBlacklisted", "sms": "smsBlacklisted"}


class _Change(Struct, frozen=True):
    """Sets or lifts the block on some channels, and puts a contact on or off some lists."""

    channels: Channels = NO_CHANNEL
    blocked: bool = True
    lists: Collection[str] = ()
    listed: bool = False

    def body(self) -> dict[str, object]:
        body: dict[str, object] = {_FLAGS[channel]: self.blocked for channel in self.channels}
        if self.lists:
            body["listIds" if self.listed else "unlinkListIds"] = sorted(map(int, self.lists))
        return body

    def steps(self) -> list["_Change"]:
        """One for each channel and each list, the block on email first."""
        flags = [_Change(frozenset({channel}), self.blocked) for channel in sorted(self.channels)]
        return flags + [_Change(lists=[id], listed=self.listed) for id in sorted(self.lists)]

    def shows_on(self, contact: Contact) -> bool:
        flags = all((channel in contact.blocked) == self.blocked for channel in self.channels)
        return flags and all(contact.is_on(int(id)) == self.listed for id in self.lists)


class BrevoAudience(Audience):
    def __init__(self, api: Api, list_id: int | None) -> None:
        self._api, self.list_id = api, None if list_id is None else str(list_id)
        self.bulk_blocks = None if list_id is None else BlockImports(api, list_id)
        self._census = Census(api)

    async def look(self, address: str) -> Standing | None:
        return self.standing_of(list((await find_all(self._api, address)).values()))

    async def survey(self, addresses: Collection[str]) -> dict[str, Standing | None]:
        found = (await self._census.search(addresses)).contacts
        return {address: self.standing_of([one] if one else []) for address, one in found.items()}

    async def block(self, address: str, channels: Channels, *, leave: Collection[str] = ()) -> None:
        await self._change(address, _Change(channels, lists=leave))

    async def unblock(self, address: str, channels: Channels, grounds: Grounds = NO_GROUNDS) -> None:
        await self._change(address, _Change(channels, blocked=False))

    async def join(self, address: str, lists: Collection[str]) -> None:
        await self._change(address, _Change(lists=lists, listed=True))

    async def leave(self, list_id: str, addresses: Collection[str]) -> None:
        # Brevo may refuse a domain in Unicode, and the whole call with it, so such addresses go singly.
        await super().leave(list_id, list(filter(has_two_spellings, addresses)))
        plain = [address for address in addresses if not has_two_spellings(address)]
        await super().leave(list_id, await lists.change(self._api, int(list_id), "remove", plain))

    async def create_blocked(self, address: str, channels: Channels) -> bool:
        if has_two_spellings(address) and await find_all(self._api, address):
            return False
        try:
            await self._api.save("POST", "/contacts", {"email": address, **_Change(channels).body()})
        except Rejected as rejection:
            if rejection.conflict:
                return False
            if rejection.status == 404:
                raise
            raise Refused(rejection.reason) from None
        return True

    async def delete(self, address: str) -> bool:
        try:
            for spelling in spellings(address):
                await self._delete(spelling)
        except Rejected:  # as for the address of the account's owner
            return False
        return True

    async def objections(self, address: str) -> Channels:
        for contact in (await find_all(self._api, address)).values():
            if contact.objected or await self._objected_long_ago(contact):
                return EMAIL
        return NO_CHANNEL

    def standing_of(self, contacts: Sequence[Contact]) -> Standing | None:
        return Standing.of_spellings([self._standing(contact) for contact in contacts])

    def _standing(self, contact: Contact) -> Standing:
        times = contact.statistics.block_times if contact.statistics else ()
        return Standing(
            blocked=contact.blocked,
            objected=EMAIL if contact.objected else NO_CHANNEL,
            lists=frozenset(map(str, contact.list_ids or ())),
            blocked_at=self._api.clock.our_time(max(times)) if times else None,
        )

    async def _objected_long_ago(self, contact: Contact) -> bool:
        async for statistics in older_statistics(self._api, contact.id, contact.created_at):
            if statistics.objected:
                return True
        return False

    async def _delete(self, spelling: str) -> None:
        try:
            await self._api.delete(contact_path(spelling), BY_EMAIL)
        except Rejected:
            if await find(self._api, spelling):
                raise

    async def _change(self, address: str, change: _Change) -> None:
        if change.channels or change.lists:
            for spelling in spellings(address):
                await self._update(spelling, change)

    async def _update(self, spelling: str, change: _Change) -> None:
        """A contact or a list that does not exist is no error."""
        try:
            await self._api.save("PUT", contact_path(spelling), change.body(), BY_EMAIL)
        except Rejected as rejection:
            if rejection.status == 404 and rejection.mentions("contact") and not rejection.about_list:
                return
            if len(steps := change.steps()) > 1:  # one missing list sinks the whole call
                for step in steps:
                    await self._update(spelling, step)
            elif not (change.lists and rejection.list_is_gone):
                contact = await find(self._api, spelling)
                if contact and not change.shows_on(contact):
                    raise Refused(rejection.reason) from None
