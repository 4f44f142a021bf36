"""The `contacts` stream: upserts by address onto one list. None touches a block, or lists the blocked."""

import asyncio
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from msgspec import Struct
from pydantic import Field

from waybill_connectors import (
    EMAIL,
    SMS,
    Audience,
    Bulk,
    Channels,
    Comparer,
    Copies,
    Copy,
    Creating,
    Destination,
    Failure,
    Finding,
    Made,
    Missing,
    Options,
    Refused,
    Rehearsal,
    RunError,
    Verifiable,
    Write,
)
from waybill_connectors.brevo.answers import Rejected, missing_list, require_whole
from waybill_connectors.brevo.connection import Connection
from waybill_connectors.brevo.people.attributes import CLEAR, NAMES, PHONES, Attribute, Schema
from waybill_connectors.brevo.people.audience import BrevoAudience
from waybill_connectors.brevo.people.contact_format import Contact
from waybill_connectors.brevo.people.creation import create_attribute, create_list
from waybill_connectors.brevo.people.directory import find_by_id, find_for_write, has_two_spellings
from waybill_connectors.brevo.people.imports import Imports
from waybill_connectors.brevo.people.listing import following
from waybill_connectors.values import as_sent, in_utc


class ContactOptions(Options):
    list_id: int = Field(ge=1, lt=2**63)
    """The list that contacts join."""


class _List(Struct):
    name: str


class Contacts(Destination[Connection, ContactOptions], Verifiable, Creating):
    options_type = ContactOptions
    default_mapping = {"FIRSTNAME": "first_name", "LASTNAME": "last_name"}

    def __init__(
        self, connector: Connection, options: ContactOptions, mapped: Collection[str] | None
    ) -> None:
        super().__init__(connector, options, mapped)
        self._api, self._list_id = connector.api, options.list_id
        self._audience = BrevoAudience(self._api, self._list_id)
        self._imports = Imports(self._api, self._list_id, len(mapped or NAMES), self._sound_schema)
        self._schema: Schema | None = None
        self._reading = asyncio.Lock()

    @property
    def channels(self) -> Channels:
        return EMAIL | SMS if any(name.upper() == "SMS" for name in self.mapped or ()) else EMAIL

    @property
    def audience(self) -> Audience:
        return self._audience

    @property
    def bulk(self) -> Bulk:
        return self._imports

    async def check(self) -> list[Finding]:
        findings = await self._check_list()
        schema = await self._read_schema()
        findings += [Finding(level="error", message=f"{problem}.") for problem in schema.problems]
        if filled := ", ".join(target.name for target in schema.targets.values()):
            findings.append(Finding(level="ok", message=f"Brevo has the attributes {filled}."))
        if self.mapped is None and (lacking := " and ".join(n for n in NAMES if n not in schema.targets)):
            message = f"Brevo has no attribute for {lacking}, which will be left out; write a mapping."
            findings.append(Finding(level="warning", message=message))
        return findings

    async def missing(self, sync: str) -> list[Missing]:
        lists = [] if await self._list() else [Missing(kind="list", name=sync)]
        return [*lists, *(Missing(kind="attribute", name=one) for one in (await self._read_schema()).missing)]

    async def create(self, wanted: Missing) -> Made:
        if wanted.kind == "attribute":
            return await create_attribute(self._api, wanted)
        if found := await self._list():
            return Made(Finding(level="ok", message=f"Brevo already has list {self._list_id}, {found.name}."))
        return await create_list(self._api, wanted.name)

    async def write(self, writes: Sequence[Write]) -> Mapping[str, str]:
        (write,) = writes
        if (notes := await self._save_without_look(write)) is None:
            spelling, contact = await find_for_write(self._api, write.address or "")
            joins = {"listIds": [self._list_id]} if contact is None or contact.may_join(self._list_id) else {}
            _, notes = await self._save(write, {"email": spelling, "updateEnabled": True, **joins})
        return {write.id: notes} if notes else {}

    async def rehearse(self, write: Write) -> Rehearsal:
        attributes, notes = (await self._sound_schema()).convert(write)
        kept = {name: None if value == CLEAR else value for name, value in attributes.items()}
        return Rehearsal(as_sent(kept), " ".join(notes))

    async def holds(self, write: Write) -> bool:
        _, contact = await find_for_write(self._api, write.address or "")
        if contact is None or not contact.is_settled_on(self._list_id):
            return False
        schema = await self._sound_schema()
        return schema.agrees(schema.convert(write)[0], contact.attributes)

    async def copies(self, position: str | None) -> Copies:
        names = [target.name for target in (await self._sound_schema()).targets.values()]
        offset, after = map(int, (position or "0 0").split())
        page = await following(self._api, list[Contact], {}, offset, after)
        end = page.offset + len(page.contacts)
        if page.last:
            require_whole(end, page.count)
        position = None if page.last else f"{end} {page.contacts[-1].id if page.contacts else after}"
        return Copies(
            [self._copy(one, names) for one in page.contacts if one.address], position, page.count or 0
        )

    async def comparer(self) -> Comparer:
        return (await self._sound_schema()).differing

    async def address_of(self, id: str) -> str | None:
        contact = await find_by_id(self._api, id)
        return (contact.address or None) if contact else None

    def _copy(self, contact: Contact, names: Sequence[str]) -> Copy:
        held, times = (
            contact.attributes or {},
            (contact.created_at, contact.modified_at or contact.created_at),
        )
        created, changed = (self._api.clock.our_time(in_utc(one)).timestamp() for one in times)
        data = {name: held[name] for name in names if name in held}
        return Copy(
            contact.address, str(contact.id), data, self._audience.standing_of([contact]), created, changed
        )

    async def _save_without_look(self, write: Write) -> str | None:
        """Tries a call that cannot put a blocked contact on the list. Returns the notes if that was all."""
        address = write.address or ""
        seen = self._imports.last_seen(address)
        if seen and seen.is_on(self._list_id):
            created, notes = await self._save(write, {"email": address, "updateEnabled": True})
            return None if created else notes
        if seen or not write.first or has_two_spellings(address):
            return None
        created, notes = await self._save(write, {"email": address, "listIds": [self._list_id]})
        return notes if created else None

    async def _save(self, write: Write, body: Mapping[str, object]) -> tuple[bool, str]:
        """Whether it created the contact, and the notes. Without `updateEnabled` it changes no other."""
        attributes, notes = (await self._sound_schema()).convert(write)
        while True:
            try:
                created = await self._api.save("POST", "/contacts", {**body, "attributes": attributes})
                return created, " ".join(notes)
            except Rejected as rejection:
                over_a_number = rejection.mentions("sms", "landline") and not rejection.mentions("email")
                if rejection.conflict and not over_a_number and "updateEnabled" not in body:
                    return False, ""
                name = self._phone_at_fault(rejection, attributes)
                # Clear rather than leave out: an earlier number may be someone else's by now.
                if attributes.pop(name) != CLEAR:
                    attributes[name] = CLEAR
                    why = "another contact has this number" if rejection.conflict else "not a valid number"
                    notes.append(f"{name} was left out: {why}.")

    def _phone_at_fault(self, rejection: Rejected, attributes: Mapping[str, Any]) -> str:
        """The attribute without which the contact may pass. Raises when the fault lies elsewhere."""
        if rejection.list_is_gone:
            raise missing_list(self._list_id) from None
        phones = [name for name in PHONES if name in attributes]
        named = [name for name in phones if rejection.mentions(name.lower().partition("_")[0])]
        if suspects := named or (phones if rejection.mentions("phone") else []):
            return min(suspects, key=lambda name: attributes[name] == CLEAR)
        if rejection.conflict:
            raise Refused(f"An identifier belongs to another contact. {rejection.reason}") from None
        raise Refused(rejection.reason) from None

    async def _list(self) -> _List | None:
        try:
            return await self._api.get(f"/contacts/lists/{self._list_id}", _List)
        except Rejected:
            return None

    async def _check_list(self) -> list[Finding]:
        if (found := await self._list()) is None:
            message = f"Brevo has no list {self._list_id}; create it or change list_id."
            return [Finding(level="error", message=message)]
        warning = (
            f"Joining list {self._list_id} starts its automations, such as a welcome email, for every "
            "contact sent. Pause them in Brevo before a backfill."
        )
        return [
            Finding(level="ok", message=f"Brevo has list {self._list_id}, {found.name}."),
            Finding(level="warning", message=warning),
        ]

    async def _read_schema(self) -> Schema:
        async with self._reading:
            if self._schema is None:
                found = await self._api.page("/contacts/attributes", list[Attribute])
                self._schema = Schema(found.rows, self.mapped)
            return self._schema

    async def _sound_schema(self) -> Schema:
        schema = await self._read_schema()
        if schema.problems:
            raise RunError(Failure.NODE_FAILED, f"write: {'. '.join(schema.problems[:5])}")
        return schema
