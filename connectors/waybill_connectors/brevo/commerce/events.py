"""The `events` stream. Each goes singly, to the id of a contact that was just seen, so none creates one."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from msgspec import Struct
from pydantic import field_validator

from waybill_connectors import (
    Audience,
    EventDestination,
    EventOptions,
    Finding,
    Refused,
    Rehearsal,
    Standing,
    Write,
    values,
)
from waybill_connectors.brevo.answers import Rejected
from waybill_connectors.brevo.api import Api
from waybill_connectors.brevo.commerce.event_format import KEY, NAME, properties
from waybill_connectors.brevo.connection import Connection
from waybill_connectors.brevo.people.audience import BrevoAudience
from waybill_connectors.brevo.people.directory import find_all
from waybill_connectors.toolbox import DAY, clock
from waybill_connectors.values import as_sent

_PAGE = 1000
_PAGES_MAX = 3
"""Each spends the hourly pool."""
_LISTED_FOR = 150 * DAY
"""Brevo lists the last six months."""
_REMEMBERED = 100
_NAME_RULE = "Brevo takes up to 255 letters, digits, - and _"


class BrevoEventOptions(EventOptions):
    @field_validator("name")
    @classmethod
    def _fits(cls, name: str) -> str:
        if not re.fullmatch(NAME, name):
            raise ValueError(f"{_NAME_RULE}, such as checkout_abandoned")
        return name


class _Event(Struct):
    event_properties: dict[str, Any] | None = None


class _Recipients(BrevoAudience):
    """Remembers whom it has just seen, so that sending makes no call but the one."""

    def __init__(self, api: Api) -> None:
        super().__init__(api, None)
        self._seen: dict[str, dict[str, str | int]] = {}

    async def look(self, address: str) -> Standing | None:
        found = await find_all(self._api, address)
        self._seen.pop(address, None)
        for spelling, contact in found.items():
            # With the address alone, a contact that was deleted since would be created again, mailable.
            self._seen[address] = {"contact_id": contact.id, "email_id": spelling}
        if len(self._seen) > _REMEMBERED:
            del self._seen[next(iter(self._seen))]
        return self.standing_of(list(found.values()))

    async def identifiers(self, address: str) -> dict[str, str | int]:
        if address not in self._seen and await self.look(address) is None:
            raise Refused("Brevo has no such contact, and an event creates none.")
        return self._seen[address]


class Events(EventDestination[Connection, BrevoEventOptions]):
    options_type = BrevoEventOptions

    def __init__(
        self, connector: Connection, options: BrevoEventOptions, mapped: Collection[str] | None
    ) -> None:
        super().__init__(connector, options, mapped)
        self._api, self._recipients = connector.api, _Recipients(connector.api)

    @property
    def audience(self) -> Audience:
        return self._recipients

    async def check(self) -> list[Finding]:
        findings = [
            Finding(level="error", message=f"{name} cannot name an event's property: {_NAME_RULE}.")
            for name in self.mapped or ()
            if not re.fullmatch(NAME, name)
        ]
        message = (
            f"Each event starts the automations for {self.options.name}, and cannot be taken back. It goes "
            "only to a contact that Brevo has and may mail, which this preview does not look up."
        )
        return [*findings, Finding(level="warning", message=message)]

    async def write(self, writes: Sequence[Write]) -> Mapping[str, str]:
        (write,) = writes
        event, note = self._event(write)
        event["identifiers"] = await self._recipients.identifiers(write.address or "")
        try:
            await self._api.save("POST", "/events", event)
        except Rejected as rejection:
            if rejection.status == 404 and not rejection.mentions("contact"):
                raise
            raise Refused(rejection.reason) from None
        return {write.id: note} if note else {}

    async def rehearse(self, write: Write) -> Rehearsal:
        event, note = self._event(write)
        return Rehearsal(as_sent(event), note)

    async def has_arrived(self, write: Write) -> bool | None:
        contacts = (await find_all(self._api, write.address or "")).values()
        shown = [await self._shows(contact.id, write.key) for contact in contacts]
        if any(shown):
            return True
        # A contact that was deleted took its events with it.
        sure = shown and None not in shown and clock.now() - write.updated_at < _LISTED_FOR
        return False if sure else None

    async def _shows(self, contact: int, key: str) -> bool | None:
        for offset in range(0, _PAGES_MAX * _PAGE, _PAGE):
            params = {"contact_id": contact, "limit": _PAGE, "offset": offset}
            page = await self._api.page("/events", list[_Event], params)
            if any((event.event_properties or {}).get(KEY) == key for event in page.rows):
                return True
            if len(page.rows) < _PAGE:
                return False if offset + len(page.rows) >= (page.count or 0) else None
        return None

    def _event(self, write: Write) -> tuple[dict[str, Any], str]:
        kept, note = properties(write)
        happened_at = values.text(values.instant(write.updated_at))
        return {"event_name": self.options.name, "event_date": happened_at, "event_properties": kept}, note
