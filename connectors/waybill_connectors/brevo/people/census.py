"""Finds the contacts of many addresses, which Brevo can look up only one by one.

A large account is listed once, and its roll is kept in Redis. Later searches list only what has changed,
and trust the roll only while it agrees with Brevo's count. It tells who is absent, and where the others
are. Those are always read afresh, since an unsubscribe may not count as a change.
"""

from bisect import bisect_left
from collections.abc import Collection, Iterable
from contextlib import suppress

from more_itertools import chunked
from msgspec.structs import replace
from redis.exceptions import RedisError

from waybill_connectors.brevo.api import Api, spelt
from waybill_connectors.brevo.people import listing
from waybill_connectors.brevo.people.contact_format import Contact
from waybill_connectors.brevo.people.directory import IDS_AT_ONCE, find_by_ids, has_two_spellings
from waybill_connectors.brevo.people.listing import PAGE, Listing
from waybill_connectors.brevo.people.roll import Roll
from waybill_connectors.toolbox import DAY, HOUR, SECOND, digest

_KEPT_FROM = 5000
"""A smaller account costs too few calls to need a roll."""
_KEPT_FOR, _TRUSTED = 2 * HOUR, DAY
"""After its last use, and after its listing."""
_LAG = 10 * SECOND
"""A new contact that shows later than this makes the count disagree."""
_WORTH_A_ROLL = 10


class Search:
    def __init__(self, addresses: Iterable[str], numbers: Iterable[str], attributes: Collection[str]) -> None:
        self.contacts: dict[str, Contact | None] = {}
        """By address, with None for each that surely has none. Any that it is not sure of is left out."""
        self.held: set[str] = set()
        """Those of the numbers that some contact has."""
        self.unseen, self.numbers, self._attributes = set(addresses), set(numbers), attributes

    def see(self, contacts: Iterable[Contact]) -> None:
        for contact in contacts:
            self.held.update(self.numbers.intersection(contact.phones.values()))
            if (address := contact.address) in self.unseen:
                self.unseen.remove(address)
                if not has_two_spellings(address):  # or a second contact may follow
                    held = contact.attributes or {}
                    kept = {name: held[name] for name in self._attributes if name in held}
                    self.contacts[address] = replace(contact, attributes=kept or None)

    def end(self) -> None:
        """Every contact that could have one of the addresses has been seen."""
        self.contacts |= dict.fromkeys(self.unseen)


class Census:
    def __init__(self, api: Api) -> None:
        self._api, self._everyone, self._secret = api, Listing(api, {}), api.settings.secret("roll")

    async def search(
        self, addresses: Collection[str], *, numbers: Iterable[str] = (), attributes: Collection[str] = ()
    ) -> Search:
        """It finds nothing where single lookups would cost less. Contacts keep only these `attributes`."""
        search = Search(addresses, numbers, attributes)
        roll = await self._load() if len(addresses) >= _WORTH_A_ROLL else None
        if roll and await self._catch_up(roll, search, len(addresses)):
            await self._save(roll)
            await self._visit(roll, search)
        elif await self._everyone.saves_calls(len(addresses)):
            await self._list(search)
        return search

    async def _list(self, search: Search) -> None:
        roll = Roll(self._secret, self._api.clock.now()) if self._everyone.count >= _KEPT_FROM else None
        async for page in self._everyone.pages():
            search.see(page)
            if roll:
                roll.enter(page)
            elif not search.unseen:
                return
        if self._everyone.whole:
            search.end()
            if roll:
                await self._save(roll)

    async def _catch_up(self, roll: Roll, search: Search, lookups: int) -> bool:
        """Whether the roll now has every contact, and no other."""
        before = await self._count()
        began, changed = (
            self._api.clock.now(),
            Listing(self._api, {"modifiedSince": spelt(roll.swept_at - _LAG)}),
        )
        if began - roll.listed_at > _TRUSTED or before > listing.PAGES_MAX * PAGE:
            return False
        if not await changed.saves_calls(lookups):
            return False
        async for page in changed.pages():
            search.see(page)
            roll.enter(page)
        roll.swept_at, size = began, len(roll.ids)
        return changed.whole and (size == before or before < size <= await self._count())

    async def _visit(self, roll: Roll, search: Search) -> None:
        """Reads a page where it holds more of them than a call by ids would."""
        search.held |= roll.held(search.numbers)
        places, done = roll.places(search.unseen), 0
        unread = {roll.ids[place] for place in places}
        while done < len(places):
            end = bisect_left(places, places[done] + PAGE, done)
            if end - done > IDS_AT_ONCE:
                search.see(page := await self._everyone.page(places[done], PAGE))
                unread.difference_update(one.id for one in page)
            done = end
        ids = sorted(unread)
        for part in chunked(ids, PAGE):
            search.see(found := await find_by_ids(self._api, list[Contact], part))
            unread.difference_update(one.id for one in found)
        if not unread:  # or one has just been deleted, or Brevo has left it out
            search.end()

    async def _count(self) -> int:
        await self._everyone.page(0, 1)
        return self._everyone.count

    async def _load(self) -> Roll | None:
        with suppress(RedisError):
            if isinstance(packed := await self._api.context.redis.get(self._key), bytes):
                return Roll.unpacked(self._secret, packed)
        return None

    async def _save(self, roll: Roll) -> None:
        with suppress(RedisError):
            await self._api.context.redis.set(self._key, roll.packed(), ex=_KEPT_FOR)

    @property
    def _key(self) -> str:
        """Another API key hashes otherwise, and so has a roll of its own."""
        return self._api.key(f"roll:{digest(self._secret.hex())}")
