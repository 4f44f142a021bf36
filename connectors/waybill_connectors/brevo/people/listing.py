"""Reading many contacts, by pages that provably skip nobody."""

from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass
from typing import Generic, TypeVar

from waybill_connectors.brevo.api import Api, Params
from waybill_connectors.brevo.people.contact_format import Contact
from waybill_connectors.toolbox import MINUTE, clock

C = TypeVar("C", bound=Contact)

PAGE = 1000
_OVERLAP = 20
PAGES_MAX = 1100
_LONGEST = 5 * MINUTE
"""A listing cannot be resumed, so it has to end well within a lease."""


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
