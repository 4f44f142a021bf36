"""Looking up contacts, by their address or their id."""

from collections.abc import AsyncIterator, Sequence
from datetime import datetime
from typing import TypeVar
from urllib.parse import quote

from more_itertools import chunked

from waybill_connectors import Failure, RunError, toolbox
from waybill_connectors.brevo.answers import Rejected
from waybill_connectors.brevo.api import Api
from waybill_connectors.brevo.people.contact_format import Contact, Statistics
from waybill_connectors.toolbox import DAY, clock

C = TypeVar("C", bound=Contact)

BY_EMAIL = {"identifierType": "email_id"}
_STATISTICS_SPAN = 89 * DAY
IDS_AT_ONCE = 20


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


async def older_statistics(api: Api, id: int, since: datetime) -> AsyncIterator[Statistics]:
    """Those from before the last 90 days, newest first. Brevo shows three months in a call."""
    end = clock.now().date() - _STATISTICS_SPAN + DAY
    while end >= since.date() - DAY:
        span = {"startDate": str(end - _STATISTICS_SPAN), "endDate": str(end)}
        yield await api.get(f"/contacts/{id}/campaignStats", Statistics, span)
        end -= _STATISTICS_SPAN
