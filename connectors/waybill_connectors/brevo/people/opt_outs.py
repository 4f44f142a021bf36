"""The `opt_outs` stream. Brevo can neither list nor count opt-outs, so every contact is a record."""

import re
from collections.abc import Sequence
from datetime import datetime

from msgspec.structs import asdict

from waybill_connectors import Failure, Finding, Options, OptOut, Page, Probe, Record, RunError, Scan, Source
from waybill_connectors.brevo.answers import Rejected
from waybill_connectors.brevo.api import spelt
from waybill_connectors.brevo.connection import Connection
from waybill_connectors.brevo.people.contact_format import Contact
from waybill_connectors.brevo.people.directory import IDS_AT_ONCE, contact_path, find_by_ids, spellings
from waybill_connectors.brevo.people.listing import following
from waybill_connectors.brevo.people.unsubscribes import Unsubscribes
from waybill_connectors.toolbox import canonical_address
from waybill_connectors.values import in_utc

# A page ends early at either of these, so that a preview ends in time and a run keeps moving its cursor.
_CALLS_MAX = 30
_OPT_OUTS_MAX = 50
_ID = re.compile(r"[0-9]{1,18}")
_PHONE = re.compile(r"\+[0-9]{6,15}")
_LIMITS = (
    "Brevo cannot sort contacts by their last change, so an empty run is checked only against the newest "
    "contact. The daily listing of a scheduled sync finds what such a run missed."
)


class _Contact(Contact, kw_only=True):
    modified_at: datetime


class OptOuts(Source[Connection, Options]):
    fields = ("id", *OptOut.__struct_fields__)
    knows_consent = False
    opt_outs = True
    sorts_by_change = False
    fetch_size = IDS_AT_ONCE

    def __init__(self, connector: Connection, options: Options) -> None:
        super().__init__(connector, options)
        self._api = connector.api
        self._unsubscribes = Unsubscribes(self._api, connector.settings.secret("unsubscribes"))

    async def check(self) -> list[Finding]:
        return [Finding(level="warning", message=_LIMITS)]

    async def probe(self) -> Probe:
        newest = (await self._api.page("/contacts", list[_Contact], {"sort": "desc", "limit": 1})).rows
        now = self._api.clock.now()
        return Probe(now, await self._record(newest[0]) if newest else None)

    async def count(self, scan: Scan) -> int:
        # In this order, a change between the two calls makes the count too low, which raises no alarm.
        since = await self._count_since(scan.since)
        return max(0, since - await self._count_since(scan.until)) if scan.until else since

    async def read(self, scan: Scan, position: str | None) -> Page:
        """A position is an offset, with the id of the contact before it."""
        offset, after = map(int, (position or "0 0").split())
        records: list[Record] = []
        calls, opt_outs = self._api.context.calls, 0
        while not records:
            page = await following(self._api, list[_Contact], _changed(scan.since), offset, after)
            offset, contacts, last = page.offset, page.contacts, page.last
            for contact in contacts:
                if records and (self._api.context.calls - calls > _CALLS_MAX or opt_outs == _OPT_OUTS_MAX):
                    return Page(records, f"{offset} {after}")
                offset, after = offset + 1, contact.id
                if scan.until is None or in_utc(contact.modified_at) < scan.until:
                    records.append(await self._record(contact))
                    opt_outs += not records[-1].skip
            if last:
                return Page(records, None)
        return Page(records, f"{offset} {after}")

    async def fetch(self, ids: Sequence[str]) -> list[Record]:
        """Also takes an address or a number, which is all that a webhook tells."""
        contacts = await find_by_ids(self._api, list[_Contact], [int(id) for id in ids if _ID.fullmatch(id)])
        for name in ids:
            if "@" in name:
                for spelling in spellings(canonical_address(name)):
                    contacts += await self._by_identifier(spelling, "email_id")
            elif _PHONE.fullmatch(name):
                contacts += await self._by_identifier(name[1:], "phone_id")
        return [await self._record(contact, afresh=True) for contact in contacts]

    async def _count_since(self, since: datetime | None) -> int:
        page = await self._api.page("/contacts", list[_Contact], {**_changed(since), "limit": 1})
        if page.rows and page.count is None:
            raise RunError(Failure.PROVIDER_UNAVAILABLE, "Brevo listed contacts without counting them")
        return page.count or 0

    async def _by_identifier(self, value: str, kind: str) -> list[_Contact]:
        try:
            return [await self._api.get(contact_path(value), _Contact, {"identifierType": kind})]
        except Rejected:  # no contact has it, or none could
            return []

    async def _record(self, contact: _Contact, *, afresh: bool = False) -> Record:
        modified_at = in_utc(contact.modified_at)
        opt_out = await self._unsubscribes.opt_out_of(contact, None if afresh else modified_at)
        skip = _why_not(contact) if opt_out == OptOut() else ""
        return Record(
            str(contact.id),
            modified_at,
            {"id": str(contact.id), **asdict(opt_out)},
            # Most contacts are none of this sync's business, so their receipts hold no address.
            contact.email if contact.blocked else None,
            created_at=in_utc(contact.created_at),
            skip=skip,
        )


def _why_not(contact: Contact) -> str:
    if contact.blocked:
        return "the contact is blocked, but Brevo shows no unsubscribe or complaint to carry"
    return "the contact is not blocked"


def _changed(since: datetime | None) -> dict[str, str | int]:
    return {"modifiedSince": spelt(since)} if since else {}
