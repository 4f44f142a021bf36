"""Upserts as jobs, however few. A subscription takes a while to show, and opt-outs must not wait for that.

A job reads its profiles, sends the fields that differ (many by import), and subscribes those who are not
suppressed. A write counts only once its fields, its consent and its place on the list all read back.
"""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial

import msgspec
from more_itertools import chunked
from msgspec import Struct

from waybill_connectors import Bulk, Failure, Pending, Refused, RunError, Throttled, Verdict, Write
from waybill_connectors.klaviyo import fields, pacing, routes
from waybill_connectors.klaviyo.answers import Many, One, Rejected
from waybill_connectors.klaviyo.api import Api
from waybill_connectors.klaviyo.directory import PAGE, Directory, is_plain
from waybill_connectors.klaviyo.pacing import each, patiently
from waybill_connectors.klaviyo.sending import PROFILE_BYTES, Row, Sender
from waybill_connectors.toolbox import HOUR, MINUTE, SECOND, clock
from waybill_connectors.values import encode, in_utc

IMPORT_FROM = 200
"""Fewer changed profiles go singly, which applies at once."""
_PART = 5000
"""So many are read and then sent, or read back, together."""
_OPEN = ("queued", "processing")
_OVERDUE = 6 * HOUR
_WAIT_EACH = SECOND / 50
"""A large job gets this much longer for each subscription that has yet to show."""
_REFUSAL = "Klaviyo refused the address, or the profile as a whole."


class _ImportFacts(Struct):
    status: str
    created_at: datetime


class _Import(Struct):
    id: str
    attributes: _ImportFacts


class _Ticket(Struct, omit_defaults=True):
    """It is stored in the clear, so it knows profiles by their place in the job, and quotes no answer."""

    at: datetime
    """When the last call was made."""
    seen_at: datetime
    """When the first profile was read, by Klaviyo's clock."""
    imports: list[str] = []
    subscribed: list[int] = []
    listed: list[int] = []
    """Those of the subscribed who were on the list before."""
    refused: list[int] = []
    left_out: dict[int, dict[str, str]] = {}


class _Job:
    """One write for each address. Of several records with one address, a profile can show only the last."""

    def __init__(self, writes: Sequence[Write]) -> None:
        self.writes = list({write.address: write for write in writes}.values())
        self.places = {write.address or "": place for place, write in enumerate(self.writes)}
        self.notes: dict[int, str] = {}
        """By place, for those that have read back right."""
        self.ended_imports: set[str] = set()


class Jobs(Bulk):
    minimum = 1
    maximum = 42_000
    """Each job waits once for its subscriptions, so it must take about half of a minute's reads."""

    def __init__(self, api: Api, directory: Directory, sender: Sender, check: Callable[[], None]) -> None:
        """`check` raises if the mapping cannot be sent."""
        self._api, self._directory, self._sender, self._check = api, directory, sender, check
        self._reading: tuple[datetime, _Job] | None = None

    async def capacity(self) -> int:
        return self.maximum + 4000  # for the rest of the source's last page

    def takes(self, write: Write) -> bool:
        if write.again or not is_plain(write.address or "") or "xn--" in (write.address or ""):
            return False
        return len(encode(write.data)) < PROFILE_BYTES

    async def start(self, writes: Sequence[Write]) -> str:
        self._check()
        await self._sender.require_list()
        job, ticket, claimed = (
            _Job(writes),
            _Ticket(clock.now(), self._api.clock.now()),
            set[tuple[str, str]](),
        )
        begun = False
        try:
            for part in chunked(job.writes, _PART):
                seen_at, entries = self._api.clock.now(), await self._directory.entries(_addresses(part))
                rows, begun = [Row.of(write, entries.get(write.address or "")) for write in part], True
                await self._subscribe(await self._fill(rows, job, ticket, claimed), seen_at, job, ticket)
        except Throttled:
            if not begun:  # or something may have been done, and reading back tells what
                raise
        ticket.at = clock.now()
        return msgspec.json.encode(ticket).decode()

    async def finish(self, ticket: str | None, writes: Sequence[Write], began: datetime) -> Verdict | Pending:
        if self._reading is None or self._reading[0] != began:
            self._reading = began, _Job(writes)
        job, age = self._reading[1], clock.now() - began
        known = msgspec.json.decode(ticket, type=_Ticket) if ticket else None
        if known is None and age < (late_request := pacing.APPLIED_WITHIN / 12):
            return Pending(late_request - age)
        if importing := await self._open_import(job, known, began):
            if age > _OVERDUE:  # moving on would let it create a profile after a later opt-out
                detail = f"Klaviyo's import {importing} has been open for hours; ask its support to end it"
                raise RunError(Failure.PROVIDER_UNAVAILABLE, detail)
            # Early parts are read while later ones wait. In a long wait the run leaves, and forgets them.
            if known and age < MINUTE:
                await self._read_back(job, known, importing=True)
            return Pending(_next_wait(age, MINUTE))
        lost, known = known is None, known or _Ticket(began, self._api.clock.their_time(began))
        if not await self._read_back(job, known, lost=lost):
            return Pending(_next_wait(age, 5 * SECOND))
        subscribed = _addresses(job.writes if lost else [job.writes[place] for place in known.subscribed])
        await self._sender.subscriber.wiped.restore(dict.fromkeys(subscribed, known.seen_at))
        self._reading, refused = None, set(known.refused)
        places = {write.id: job.places[write.address or ""] for write in writes}
        return Verdict(
            {id: job.notes[place] for id, place in places.items() if place in job.notes},
            {id: _REFUSAL for id, place in places.items() if place in refused},
        )

    async def _fill(
        self, rows: Sequence[Row], job: _Job, ticket: _Ticket, claimed: set[tuple[str, str]]
    ) -> list[Row]:
        """Sends the fields that differ. Returns the rows whose fields are in place or on their way."""
        done, singly = [row for row in rows if row.has_fields], [row for row in rows if not row.has_fields]
        if len(singly) >= IMPORT_FROM:
            by_email, singly = {row.email: row for row in singly}, []
            await self._sender.free_identifiers(list(by_email.values()), claimed)
            for part in self._sender.imports(list(by_email.values())):
                id, handed = await patiently(partial(self._sender.start_import, part))
                ticket.imports += [id] if id else []
                done += [by_email[email] for email in handed.taken]
                singly += [by_email[email] for email in handed.refused]  # it may be one value's fault

        async def upsert(row: Row) -> None:
            try:
                await patiently(partial(self._sender.upsert, row))
                done.append(row)
            except Refused:
                ticket.refused.append(job.places[row.write.address or ""])

        await each(upsert, singly)
        ticket.left_out |= {job.places[row.write.address or ""]: row.left_out for row in done if row.left_out}
        return done

    async def _subscribe(self, rows: Sequence[Row], seen_at: datetime, job: _Job, ticket: _Ticket) -> None:
        async def call(group: tuple[Sequence[Row], bool]) -> None:
            places = {row.email: job.places[row.write.address or ""] for row in group[0]}
            handed = await patiently(partial(self._sender.subscribe, *group, seen_at))
            ticket.subscribed += [places[email] for email in handed.taken]
            ticket.listed += [places[row.email] for row in group[0] if row.listed]
            # A time is refused only if the consent has just changed, which reading back will show.
            ticket.refused += [
                places[one] for one, why in handed.refused.items() if not why.about_consent_time
            ]

        await each(call, await self._sender.subscriptions(rows))

    async def _open_import(self, job: _Job, ticket: _Ticket | None, began: datetime) -> str | None:
        """A job carries no mark of ours, so without a ticket any that is new enough may be ours."""
        if ticket is None:
            params = {"filter": f"any(status,{encode(_OPEN).decode()})", "sort": "-created_at"}
            newest = (await self._api.get(routes.IMPORTS, Many[_Import], {**params, "page[size]": PAGE})).data
            since = self._api.clock.their_time(began) - MINUTE
            ours = (one for one in newest if since <= in_utc(one.attributes.created_at) <= since + HOUR)
            return next((one.id for one in ours), None)
        for id in ticket.imports:
            if id not in job.ended_imports:
                with suppress(Rejected):  # it has expired
                    found = await self._api.get(routes.ONE_IMPORT, One[_Import], id=id)
                    if found.data.attributes.status in _OPEN:
                        return id
                job.ended_imports.add(id)
        return None

    async def _read_back(
        self, job: _Job, ticket: _Ticket, *, lost: bool = False, importing: bool = False
    ) -> bool:
        """Adds to the job's notes. False while some of the job may still be on its way."""
        awaited, listed = set(ticket.subscribed) - job.notes.keys(), set(ticket.listed)
        patience = pacing.APPLIED_WITHIN / 2 if lost else pacing.APPLIED_WITHIN + len(awaited) * _WAIT_EACH
        hopeful, subscriber = clock.now() < ticket.at + patience, self._sender.subscriber

        async def count_on_their_way(places: Sequence[int]) -> int:
            count, landed = 0, []
            for place, row in zip(places, await self._rows(job, ticket, places), strict=True):
                # Subscriptions follow fields, so without a ticket those show who may have been sent one.
                sent = row.has_fields if lost else place in awaited
                shows = row.entry and row.entry.shows_subscription(was_listed=lost or place in listed)
                if sent and shows:
                    landed.append(row.email)
                elif sent and row.entry:
                    subscriber.wiped.see(row.entry.profiles)
                if (hopeful and sent and not shows) or (importing and not row.has_fields):
                    count += 1
                elif row.has_fields and row.settled:
                    job.notes[place] = fields.note_on(row.left_out)
            await subscriber.claims.release(landed)
            return count

        unread, ended = sorted(set(range(len(job.writes))) - job.notes.keys() - set(ticket.refused)), True
        for part in chunked(unread, _PART):
            # A part's last page tells whether the rest is worth its calls.
            *earlier, last = chunked(sorted(part, key=awaited.__contains__), PAGE)
            if (coming := await count_on_their_way(last)) == len(last):
                return False
            coming += await count_on_their_way([place for page in earlier for place in page])
            ended = ended and not coming
        return ended

    async def _rows(self, job: _Job, ticket: _Ticket, places: Sequence[int]) -> list[Row]:
        """As Klaviyo has them now, expecting no value that was left out."""
        writes = [job.writes[place] for place in places]
        entries = await self._directory.entries_if_listed(_addresses(writes))
        rows = [Row.of(write, entries.get(write.address or "")) for write in writes]
        for place, row in zip(places, rows, strict=True):
            for name, why in ticket.left_out.get(place, {}).items():
                if name not in row.left_out:
                    row.leave_out(name, why)
        return rows


def _addresses(writes: Sequence[Write]) -> Collection[str]:
    return [write.address or "" for write in writes]


def _next_wait(age: timedelta, longest: timedelta) -> timedelta:
    return min(max(age / 16, SECOND / 5), longest)
