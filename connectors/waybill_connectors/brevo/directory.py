"""Reading contacts: those of one address, or many by pages that provably skip nobody."""

from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Generic, TypeVar
from urllib.parse import quote

from more_itertools import chunked

from waybill_connectors import Failure, RunError, toolbox
from waybill_connectors.brevo.answers import Rejected
from waybill_connectors.brevo.api import Api, Params
from waybill_connectors.brevo.contact_format import Contact, Statistics
from waybill_connectors.toolbox import DAY, MINUTE, clock

C = TypeVar("C", bound=Contact)

BY_EMAIL = {"identifierType": "email_id"}
_STATISTICS_SPAN = 89 * DAY
IDS_AT_ONCE = 20
PAGE = 1000
_OVERLAP = 20
PAGES_MAX = 1100
_LONGEST = 5 * MINUTE
"""A listing cannot be resumed, so it has to end well within a lease."""


def _possible(address: str) -> bool:
    """Anything else could be taken for another route, such as `lists` or `..`."""
    return "@" in address and len(address) <= 320


def spellings(address: str) -> list[str]:
    """Each way in which Brevo may hold an address."""
    return toolbox.spellings(address) if _possible(address) else []


def has_two_spellings(address: str | None) -> bool:
    return len(spellings(address or "")) > 1


def contact_path(spelling: str) -> str:
    return f"/contacts/{quote(spelling, safe='')}"


async def find_all(api: Api, address: str) -> dict[str, Contact]:
    """The address's contacts, by the spelling that finds each."""
    return {spelling: contact for spelling in spellings(address) if (contact := await find(api, spelling))}


async def find_for_write(api: Api, address: str) -> tuple[str, Contact | None]:
    """A write under another spelling than Brevo's would create a second contact, free of any block.

    Where Brevo already has two, the write goes to one that refuses email.
    """
    found = (await find_all(api, address)).items()
    return max(found, key=lambda each: each[1].email_blacklisted or each[1].objected, default=(address, None))


async def spelling_for_write(api: Api, address: str) -> str:
    return (await find_for_write(api, address))[0] if has_two_spellings(address) else address


async def find(api: Api, spelling: str) -> Contact | None:
    if not _possible(spelling):
        return None
    try:
        return await api.get(contact_path(spelling), Contact, BY_EMAIL)
    except Rejected as rejection:
        if rejection.status == 404 or rejection.mentions("email", "identifier"):
            return None
        raise


async def find_by_id(api: Api, id: str) -> Contact | None:
    try:
        return await api.get(contact_path(id), Contact, {"identifierType": "contact_id"})
    except Rejected as rejection:
        if rejection.status == 404:
            return None
        raise


async def find_by_ids(api: Api, rows: type[list[C]], ids: Sequence[int]) -> list[C]:
    contacts = list[C]()
    for part in chunked(ids, IDS_AT_ONCE):
        contacts += await api.having("contacts", rows, part)
    if not {contact.id for contact in contacts} <= set(ids):
        raise RunError(Failure.NODE_FAILED, "read: Brevo ignored the ids that it was asked for")
    return contacts


@dataclass(frozen=True)
class Following(Generic[C]):
    offset: int
    contacts: list[C]
    last: bool
    count: int | None
    """Of the whole listing, if Brevo tells."""


async def following(api: Api, rows: type[list[C]], filters: Params, offset: int, after: int) -> Following[C]:
    """The contacts after one that was last seen just before `offset`. Unlike a Listing, this can be resumed.

    Deletions move contacts to lower offsets, so it steps back until it sees one that was read before.
    """
    start = max(0, offset - _OVERLAP)
    while True:
        page = await api.page("/contacts", rows, {**filters, "sort": "asc", "limit": PAGE, "offset": start})
        ids = [contact.id for contact in page.rows]
        if start == 0 or after in ids or (ids and ids[0] < after):
            break
        start = max(0, start - PAGE + _OVERLAP)
    read = ids.index(after) + 1 if after in ids else sum(id < after for id in ids)
    last = len(ids) < PAGE or (page.count is not None and start + len(ids) >= page.count)
    return Following(start + read, page.rows[read:], last, page.count)


async def older_statistics(api: Api, id: int, since: datetime) -> AsyncIterator[Statistics]:
    """Those from before the last 90 days, newest first. Brevo shows three months in a call."""
    end = clock.now().date() - _STATISTICS_SPAN + DAY
    while end >= since.date() - DAY:
        span = {"startDate": str(end - _STATISTICS_SPAN), "endDate": str(end)}
        yield await api.get(f"/contacts/{id}/campaignStats", Statistics, span)
        end -= _STATISTICS_SPAN


class Listing:
    """The contacts that match, oldest first, one page in memory at a time.

    Brevo pages by offset, so a deletion moves someone onto a page that was already read. Pages overlap to
    absorb that, and `whole` tells whether each did pick up where the one before it ended.
    """

    def __init__(self, api: Api, filters: Mapping[str, str | int]) -> None:
        self._api, self._filters = api, filters
        self.whole = False
        self.count = 0
        """As the last answer told it."""

    async def saves_calls(self, lookups: int) -> bool:
        """Whether reading it costs less than that many calls, and can be done at all."""
        worth = min(lookups - 1, PAGES_MAX)
        if self._calls() < worth:
            await self.page(0, 1)
        return self._calls() < worth

    async def pages(self) -> AsyncIterator[list[Contact]]:
        offset, joined, deadline = 0, True, clock.now() + _LONGEST
        before: list[int] = []
        most: int | None = None
        self.whole = False
        while most is None or (offset <= most and clock.now() < deadline):
            page = await self.page(offset, PAGE)
            most = most or 2 * self.count + PAGE  # it may grow meanwhile, but not without end
            ids = [contact.id for contact in page]
            if ids and ids == before:
                return
            if before:
                shared = before[before.index(ids[0]) :] if ids and ids[0] in before else []
                joined &= bool(shared) and ids[: len(shared)] == shared
            yield page
            if len(ids) < PAGE:
                self.whole = joined and offset + len(ids) >= self.count
                return
            offset, before = offset + PAGE - _OVERLAP, ids

    def _calls(self) -> int:
        return self.count // (PAGE - _OVERLAP) + 1

    async def page(self, offset: int, limit: int) -> list[Contact]:
        params = {**self._filters, "sort": "asc", "limit": limit, "offset": offset}
        page = await self._api.page("/contacts", list[Contact], params)
        if page.count is not None:
            self.count = page.count
        return page.rows
