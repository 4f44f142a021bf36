"""Reading profiles, a hundred to a call. Klaviyo shows membership only for one list at a time."""

import re
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Iterable, Sequence
from functools import partial
from urllib.parse import quote

from more_itertools import constrained_batches

from waybill_connectors.klaviyo import routes
from waybill_connectors.klaviyo.answers import Many, Rejected
from waybill_connectors.klaviyo.api import Api, Params
from waybill_connectors.klaviyo.pacing import each, patiently
from waybill_connectors.klaviyo.profile_format import Entry, Profile
from waybill_connectors.toolbox import Batcher, spellings
from waybill_connectors.values import encode

PAGE = 100
_FILTER_BYTES = 6000
"""Servers and proxies commonly refuse a request line of over 8 KB."""
_ADDRESS_MAX = 320
_PLAIN = re.compile(r"[\w+'-]+(\.[\w+'-]+)*@([a-z0-9]+(-[a-z0-9]+)*\.)+[a-z]{2,}", re.ASCII)


def is_plain(address: str) -> bool:
    """Whether Klaviyo is all but sure to take it. Any other goes in a call of its own, which it may sink."""
    return len(address) <= 100 and _PLAIN.fullmatch(address) is not None


class Directory:
    def __init__(self, api: Api, list_id: str | None = None, attributes: Iterable[str] = ()) -> None:
        """`attributes` are read beside the address and its consent."""
        self._api, self.list_id = api, list_id
        self._shown: Params = {
            "page[size]": PAGE,
            "additional-fields[profile]": "subscriptions",
            "fields[profile]": ",".join(
                sorted({"created", "email", "subscriptions", "updated", *attributes})
            ),
        }
        # Lanes that ask at the same time share a call.
        self.entry: Batcher[str, Entry | None] = Batcher(self._entry_of_each, PAGE)
        self.profiles: Batcher[str, Sequence[Profile]] = Batcher(self._profiles_of_each, PAGE)

    async def entries(self, addresses: Collection[str]) -> dict[str, Entry]:
        """Those that have a profile, for many addresses. It sits out the rate limits."""
        return await self._in_parts(self._entries, addresses)

    async def entries_if_listed(self, addresses: Collection[str]) -> dict[str, Entry]:
        """The same, in half the calls if nearly all are on the list. It may miss a second spelling."""
        return await self._in_parts(self._listed_first, addresses)

    async def members(self, list_id: str | None, addresses: Collection[str]) -> dict[str, list[Profile]]:
        """A list that does not exist has none."""
        try:
            return await self._by_address(addresses, list_id) if list_id else {}
        except Rejected as rejection:
            if rejection.status != 404:
                raise
            return {}

    async def having(self, name: str, values: Iterable[str], list_id: str | None = None) -> list[Profile]:
        """The profiles whose identifier of that name is one of the values."""
        quoted = (encode(value).decode() for value in values)
        found, route = list[Profile](), routes.MEMBERS if list_id else routes.PROFILES
        for part in constrained_batches(
            quoted, _FILTER_BYTES, PAGE, strict=False, get_len=lambda text: len(quote(text, safe="")) + 3
        ):
            params = {**self._shown, "filter": f"any({name},[{','.join(part)}])"}
            found += await self._api.every(route, Many[Profile], params, list_id or "")
        return found

    async def page(self, params: Params, cursor: str | None) -> Many[Profile]:
        params = {**self._shown, **params, **({"page[cursor]": cursor} if cursor else {})}
        return await self._api.get(routes.PROFILES, Many[Profile], params)

    async def find(self, addresses: Collection[str]) -> dict[str, list[Profile]]:
        return await self._by_address(addresses, None)

    async def _by_address(self, addresses: Collection[str], list_id: str | None) -> dict[str, list[Profile]]:
        plain, odd = list[str](), list[str]()
        for address in addresses:
            if "@" in address and len(address) <= _ADDRESS_MAX:
                for spelling in spellings(address):
                    (plain if is_plain(spelling) else odd).append(spelling)
        profiles = await self.having("email", plain, list_id)
        for spelling in odd:
            try:
                profiles += await self.having("email", [spelling], list_id)
            except Rejected as rejection:  # a 400 says that no profile could have it
                if rejection.status != 400:
                    raise
        found = defaultdict(list)
        for profile in {one.id: one for one in profiles}.values():
            found[profile.address].append(profile)
        return {address: found[address] for address in addresses if address in found}

    async def _entries(self, addresses: Collection[str]) -> dict[str, Entry]:
        found = await self.find(addresses)
        listed = await self.members(self.list_id, found)
        return {address: Entry(profiles, address in listed) for address, profiles in found.items()}

    async def _listed_first(self, addresses: Collection[str]) -> dict[str, Entry]:
        listed = await self.members(self.list_id, addresses)
        found = listed | await self.find([address for address in addresses if address not in listed])
        return {address: Entry(profiles, address in listed) for address, profiles in found.items()}

    async def _in_parts(
        self, read: Callable[[Collection[str]], Awaitable[dict[str, Entry]]], addresses: Collection[str]
    ) -> dict[str, Entry]:
        found = await each(
            lambda part: patiently(partial(read, part)),
            constrained_batches(addresses, _FILTER_BYTES, PAGE, strict=False),
        )
        return {address: entry for part in found for address, entry in part.items()}

    async def _entry_of_each(self, addresses: list[str]) -> list[Entry | None]:
        return list(map((await self._entries(set(addresses))).get, addresses))

    async def _profiles_of_each(self, addresses: list[str]) -> list[Sequence[Profile]]:
        found = await self.find(set(addresses))
        return [found.get(address, ()) for address in addresses]
