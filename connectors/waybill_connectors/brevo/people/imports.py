"""Contacts by the thousand through Brevo's import. A row counts only once it reads back right."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from datetime import datetime

import msgspec
from msgspec import Struct

from waybill_connectors import Bulk, Failure, Pending, RunError, Throttled, Verdict, Write
from waybill_connectors.brevo.answers import Rejected, missing_list
from waybill_connectors.brevo.api import Api, spelt
from waybill_connectors.brevo.people import lists
from waybill_connectors.brevo.people.attributes import Schema
from waybill_connectors.brevo.people.census import Census
from waybill_connectors.brevo.people.contact_format import Contact
from waybill_connectors.brevo.people.directory import has_two_spellings
from waybill_connectors.brevo.people.import_rows import Shape, Sorter
from waybill_connectors.brevo.people.listing import Listing
from waybill_connectors.brevo.people.processes import FIRST_WAIT, ImportTurn, next_wait
from waybill_connectors.toolbox import HOUR, MINUTE, SECOND, clock
from waybill_connectors.values import encode

_BODY_BYTES = 8_000_000
_ROWS = 15_000
_SPARE_ROWS = 1000
_SENT_AGAIN_MAX = 10
_OVERDUE = 6 * HOUR
_LATE_REQUEST = 10 * SECOND
"""How long a request whose reply was lost is given to show up among the processes."""


class _Ticket(Struct):
    process: int | None
    """None when there was no import after all."""
    since: datetime
    """Just before the import, by Brevo's clock."""


class Imports(Bulk):
    minimum = 500

    def __init__(self, api: Api, list_id: int, fields: int, schema: Callable[[], Awaitable[Schema]]) -> None:
        self._api, self._list_id, self._schema = api, list_id, schema
        self._turn, self._census = ImportTurn(api), Census(api)
        self._sorter = Sorter(self._census, list_id)
        self._row_bytes = max(_BODY_BYTES // _ROWS, 100 + 60 * fields)
        self._rows = _BODY_BYTES // self._row_bytes
        # Without room for a batch's last page, the few rows that are left over would go singly.
        self.maximum = self._rows - min(_SPARE_ROWS, self._rows // 4)

    async def capacity(self) -> int:
        return self._rows

    def takes(self, write: Write) -> bool:
        if write.again or len(encode([write.address, write.data])) + 25 > self._row_bytes:
            return False
        return not has_two_spellings(write.address)  # only a look at Brevo tells which one to write to

    async def group(self, writes: Sequence[Write]) -> list[list[Write]]:
        return list((await self._sorter.sort(await self._schema(), writes)).values())

    def last_seen(self, address: str) -> Contact | None:
        """The contact as `group` saw it, for a write that was left to go singly."""
        return self._sorter.contacts.get(address)

    async def start(self, writes: Sequence[Write]) -> str:
        """Leaves out any write that no longer belongs with the others. Reading back then misses it."""
        schema, job, process = await self._schema(), writes[0].key, None
        groups = await self._sorter.sort(schema, writes)
        since = self._api.clock.now() - 2 * SECOND
        if groups:
            await self._turn.take(job)
            process = await self._import(job, schema, *max(groups.items(), key=lambda each: len(each[1])))
        self._sorter.forget()
        return msgspec.json.encode(_Ticket(process, since)).decode()

    async def finish(self, ticket: str | None, writes: Sequence[Write], began: datetime) -> Verdict | Pending:
        known = msgspec.json.decode(ticket, type=_Ticket) if ticket else None
        if known and known.process is None:
            return Verdict({})  # sent singly, each row gets its own answer
        if pending := await self._pending(known.process if known else None, began):
            return pending
        await self._turn.release(writes[0].key, known.process if known else None)
        return await self._read_back(
            writes, known.since if known else self._api.clock.their_time(began) - MINUTE
        )

    async def _import(self, job: str, schema: Schema, shape: Shape, writes: Sequence[Write]) -> int | None:
        rows: dict[str, msgspec.Raw] = {}
        for write in writes:
            row = {"email": write.address, "attributes": shape.row(schema.convert(write)[0])}
            rows.setdefault(write.address or "", msgspec.Raw(encode(row)))
        # They join now. By the time that the import lands, some of them may be blocked.
        joining = [one for one in rows if (seen := self.last_seen(one)) and not seen.is_on(self._list_id)]
        try:
            for address in await lists.change(self._api, self._list_id, "add", joining):
                del rows[address]
            if rows:
                return await self._turn.start(job, self._list_id, list(rows.values()), shape.flags)
        except Throttled:
            if not joining:  # or something was done, and the writes are in doubt
                raise
        except Rejected as rejection:
            if rejection.list_is_gone:
                raise missing_list(self._list_id) from None
        await self._turn.release(job)
        return None

    async def _pending(self, process_id: int | None, began: datetime) -> Pending | None:
        age = clock.now() - began
        if age < (first := FIRST_WAIT if process_id else _LATE_REQUEST):
            return Pending(first - age)
        process = await self._turn.process(process_id) if process_id else None
        if process is None:
            other = await self._turn.worth_waiting_for()
            return Pending(other[1]) if other else None
        if process.open and age > _OVERDUE:
            # Moving on would let it land after a later opt-out.
            detail = f"Brevo's import {process.id} has been open for hours; ask Brevo's support to end it"
            raise RunError(Failure.PROVIDER_UNAVAILABLE, detail)
        return Pending(next_wait(age)) if process.open else None

    async def _read_back(self, writes: Sequence[Write], since: datetime) -> Verdict:
        """Also after an import that failed, which may have applied some rows."""
        schema, confirmed = await self._schema(), {}
        unread: dict[str, list[Write]] = {}
        for write in writes:
            unread.setdefault(write.address or "", []).append(write)

        def compare(contacts: Iterable[Contact]) -> None:
            for contact in contacts:
                for write in unread.pop(contact.address, ()):
                    attributes, notes = schema.convert(write)
                    if contact.is_settled_on(self._list_id) and schema.agrees(attributes, contact.attributes):
                        confirmed[write.id] = " ".join(notes)

        async for page in Listing(self._api, {"modifiedSince": spelt(since)}).pages():
            compare(page)
            if not unread:
                break
        # A row that changed nothing may not count as modified, and a shop moving in has many of those.
        if len(unread) > _SENT_AGAIN_MAX:
            names = [target.name for target in schema.targets.values()]
            compare(filter(None, (await self._census.search(unread, attributes=names)).contacts.values()))
        return Verdict(confirmed)
