"""The steps of an upsert, for one profile or many: its fields, and then its subscription to the list."""

import asyncio
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial

import msgspec
from more_itertools import chunked, constrained_batches
from msgspec import Struct

from waybill_connectors import Failure, Refused, RunError, Write
from waybill_connectors.klaviyo import consent, fields, lists, routes
from waybill_connectors.klaviyo.answers import One, Rejected, parse
from waybill_connectors.klaviyo.api import Api, Handed
from waybill_connectors.klaviyo.directory import PAGE, Directory
from waybill_connectors.klaviyo.fields import IDENTIFIERS, Values
from waybill_connectors.klaviyo.lists import ListFacts
from waybill_connectors.klaviyo.pacing import each, patiently
from waybill_connectors.klaviyo.profile_format import Entry, Written
from waybill_connectors.klaviyo.subscriber import Subscriber
from waybill_connectors.values import encode

PROFILE_BYTES = 95_000
"""Klaviyo takes 100 KB for a profile, with what surrounds its values."""
_IMPORT_ROWS = 2500
"""Klaviyo takes 10,000, but a call is given up after 25 bad rows, and a shop's list has some."""
_IMPORT_BYTES = 4_800_000
_TAKEN, _REFUSED = "another profile has it", "Klaviyo does not take it"


class _Job(Struct):
    id: str


@dataclass(slots=True)
class Row:
    """A write, with what a read has shown of its address."""

    write: Write
    entry: Entry | None
    values: Values
    left_out: dict[str, str]
    """By mapped name: why."""

    @classmethod
    def of(cls, write: Write, entry: Entry | None) -> "Row":
        return cls(write, entry, *fields.convert(write.data))

    @property
    def email(self) -> str:
        return self.entry.profile.email if self.entry else self.write.address or ""

    @property
    def lacking(self) -> list[str]:
        """The names of the values that Klaviyo does not hold yet."""
        held = fields.held(self.entry.profile.attributes, self.values) if self.entry else {}
        return fields.differing(self.values, held)

    @property
    def has_fields(self) -> bool:
        return self.entry is not None and not self.lacking

    @property
    def listed(self) -> bool:
        return self.entry is not None and self.entry.listed

    @property
    def settled(self) -> bool:
        return self.entry is not None and self.entry.settled

    def leave_out(self, name: str, why: str) -> None:
        """An identifier is cleared instead, since an earlier one may be someone else's by now."""
        self.left_out[name] = why
        if name in IDENTIFIERS and self.values.get(name) is not None:
            self.values[name] = None
        else:
            self.values.pop(name, None)

    def require_fit(self) -> None:
        if len(encode(self.values)) > PROFILE_BYTES:
            raise Refused("Its values come to more than the 100 KB that Klaviyo takes for a profile.")


class Sender:
    def __init__(self, api: Api, directory: Directory, list_id: str, *, starts_flows: bool) -> None:
        self._api, self._directory, self._list_id, self._starts_flows = api, directory, list_id, starts_flows
        self.subscriber = Subscriber(api, list_id)
        self._list: ListFacts | None = None
        self._reading = asyncio.Lock()

    async def require_list(self) -> ListFacts:
        """Comes before any write, which would otherwise leave a mailable profile that joins nothing."""
        async with self._reading:
            self._list = self._list or await lists.describe(self._api, self._list_id)
        if self._list is None:
            detail = f"write: Klaviyo has no list {self._list_id}; create it or change list_id"
            raise RunError(Failure.NODE_FAILED, detail)
        await self.subscriber.wiped.require_access()
        return self._list

    async def upsert(self, row: Row) -> None:
        """Returns once the fields are in place. Identifiers go by id, where a clash is refused."""
        row.require_fit()
        lacking, profile = row.lacking, row.entry.profile if row.entry else None
        written: Written | None = profile
        if written is None or set(lacking).difference(IDENTIFIERS):
            written = await self._save(row, [name for name in row.values if name not in IDENTIFIERS], None)
        for name in IDENTIFIERS:
            if name in lacking:
                saved = await self._save(row, [name], written.id)
                if fields.differing({name: row.values.get(name)}, fields.held(saved.attributes, [name])):
                    row.leave_out(name, _REFUSED)

    async def free_identifiers(self, rows: Sequence[Row], claimed: set[tuple[str, str]]) -> None:
        """For an import, which reports no clash. `claimed` grows by those that these rows will take."""
        for name in IDENTIFIERS:
            wanting = [row for row in rows if row.values.get(name) and name in row.lacking]
            claimed.update(await self._held(name, {row.values[name] for row in wanting}))
            for row in wanting:
                if (claim := (name, row.values[name])) in claimed:
                    row.leave_out(name, _TAKEN)
                claimed.add(claim)

    def imports(self, rows: Sequence[Row]) -> Iterator[dict[str, object]]:
        """The rows of each import, by address."""
        encoded = ((row.email, encode(fields.resource(row.values, email=row.email))) for row in rows)
        for part in constrained_batches(
            encoded, _IMPORT_BYTES, _IMPORT_ROWS, strict=False, get_len=lambda pair: len(pair[1]) + 1
        ):
            yield {email: msgspec.Raw(json) for email, json in part}

    async def start_import(self, rows: dict[str, object]) -> tuple[str | None, Handed]:
        """Also the job's id. It names no list, since joining one that way may start its flows."""

        def job(rows: list[object]) -> object:
            return {"type": "profile-bulk-import-job", "attributes": {"profiles": {"data": rows}}}

        handed = await self._api.hand_over(routes.IMPORT, rows, job)
        return parse(handed.reply, One[_Job]).data.id if handed.reply else None, handed

    async def subscriptions(self, rows: Sequence[Row]) -> list[tuple[Sequence[Row], bool]]:
        """The rows of each call that is needed, and whether that call is to start flows."""
        welcomes = self._starts_flows and (await self.require_list()).opt_in_process == "single_opt_in"
        groups: dict[bool, list[Row]] = {False: [], True: []}
        for row in rows:
            if not row.settled:
                groups[welcomes and not (row.write.historical or row.listed)].append(row)
        return [
            (part, aloud) for aloud in groups for part in chunked(groups[aloud], consent.SUBSCRIBED_AT_ONCE)
        ]

    async def subscribe(self, rows: Sequence[Row], aloud: bool, seen_at: datetime) -> Handed:
        """`seen_at` is when the rows were read, by Klaviyo's clock."""
        if aloud:
            return await self.subscriber.subscribe_aloud([row.email for row in rows])
        times = {
            row.email: consent.consent_time(
                row.entry.profile if row.entry else None, row.write.consent_at, seen_at
            )
            for row in rows
        }
        return await self.subscriber.subscribe(times)

    async def _held(self, name: str, identifiers: set[str]) -> set[tuple[str, str]]:
        look_up = partial(self._directory.having, name)
        holders = await each(lambda part: patiently(partial(look_up, part)), chunked(identifiers, PAGE))
        return {(name, getattr(one.attributes, name)) for part in holders for one in part}

    async def _save(self, row: Row, names: Sequence[str], id: str | None) -> Written:
        """By address, or else by id. It goes on without any value that Klaviyo blames."""
        while True:
            sent = {name: row.values[name] for name in names if name in row.values}
            try:
                if id is None:
                    reply = await self._api.call(routes.UPSERT, fields.resource(sent, email=row.email))
                else:
                    reply = await self._api.call(routes.UPDATE, {"id": id, **fields.resource(sent)}, id=id)
                return parse(reply, One[Written]).data
            except Rejected as rejection:
                fault, clash = rejection.faults[0], id is not None and rejection.status == 409
                blamed = [
                    name
                    for name in sent
                    if clash or fault.field == ".".join(fields.place_of(name)).rstrip(".")
                ]
                if not blamed:
                    raise Refused(fault.reason) from None
                row.leave_out(blamed[0], _TAKEN if clash else _REFUSED)
