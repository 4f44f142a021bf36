"""The `rows` stream: pages by keyset, so that ties and rows that change under a walk hide no other row."""

import asyncio
from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING

import asyncpg
import msgspec

from waybill.failures import Failure, RunError
from waybill.models.preview import Finding
from waybill_connectors.postgres.errors import unusable
from waybill_connectors.postgres.settings import RowsOptions
from waybill_connectors.postgres.shape import GIVEN, UNDATED, WITHDRAWN, Shape, quote, relation
from waybill_connectors.source import Page, Probe, Record, Scan, Source

if TYPE_CHECKING:
    from waybill_connectors.postgres import Postgres

# A row carries the time at which its transaction began, but shows only once that commits. So the clock
# that the next walk starts from stands at the oldest open transaction, and on a replica at what it replayed.
_SETTLED = """least(
    now(),
    (SELECT min(xact_start) FROM pg_catalog.pg_stat_activity
     WHERE datname = current_database() AND backend_type <> 'autovacuum worker'),
    (SELECT min(prepared) FROM pg_catalog.pg_prepared_xacts WHERE database = current_database()),
    CASE WHEN pg_is_in_recovery() THEN pg_last_xact_replay_timestamp() END
)"""
_SEES_TRANSACTIONS = "pg_has_role('pg_read_all_stats', 'USAGE') AND NOT pg_is_in_recovery()"

_Pair = tuple[str | None, str | None]
"""A position (cursor and key) or a part (above one key, up to another), as the server writes them."""


class _Where:
    """Conditions on the rows of one part. Every value goes as a parameter."""

    def __init__(self, shape: Shape, part: str | None) -> None:
        self._shape = shape
        self._terms: list[str] = []
        self.arguments: list[object] = []
        above, up_to = _pair(part)
        self.key(">", above)
        self.key("<=", up_to)

    def __str__(self) -> str:
        return "WHERE " + (" AND ".join(self._terms) or "true")

    def add(self, term: str) -> None:
        self._terms.append(term)

    def key(self, comparator: str, text: str | None) -> None:
        if text is not None:
            self.add(f"{self._shape.key} {comparator} {self._value(text, f'text::{self._shape.key_type}')}")

    def after(self, cursor: str, key: str | None) -> None:
        shape = self._shape
        place = self._value(cursor, f"text::{shape.cursor_type}"), self._value(key, f"text::{shape.key_type}")
        self.add(f"({shape.cursor}, {shape.key}) > ({', '.join(place)})")

    def window(self, scan: Scan, *, or_undated: bool) -> None:
        terms = [self._shape.dated]
        for comparator, moment in ((">=", scan.since), ("<", scan.until)):
            if moment:
                terms.append(f"{self._shape.cursor} {comparator} {self._value(moment, 'timestamptz')}")
        inside = " AND ".join(terms)
        if not or_undated:
            self.add(inside)
        elif scan.since or scan.until:
            self.add(f"({inside} OR {self._shape.undated})")

    def _value(self, value: object, type: str) -> str:
        self.arguments.append(value)
        return f"${len(self.arguments)}::{type}"


class Rows(Source["Postgres", RowsOptions]):
    """An undated row cannot tell when it changed, so every scan gives it, though it counts only in 1970."""

    options_type = RowsOptions
    consistent = True
    fetch_size = 1000

    def __init__(self, connector: "Postgres", options: RowsOptions) -> None:
        super().__init__(connector, options)
        self._known_shape: Shape | None = None
        self._describing = asyncio.Lock()

    async def probe(self) -> Probe:
        shape = await self._shape()
        # A row that changes later today is dated midnight, and one that a nightly job loads, yesterday.
        clock = f"({_SETTLED}::date - 1)::timestamptz" if shape.cursor_type == "date" else _SETTLED
        ((now,),) = await self._run(f"SELECT {clock}")
        rows = await self._run(f"{shape.select} WHERE {shape.dated} ORDER BY {shape.cursor} DESC LIMIT 1")
        rows = rows or await self._run(f"{shape.select} LIMIT 1")
        return Probe(now, next(iter(await self._records(shape, rows)), None))

    async def read(self, scan: Scan, position: str | None) -> Page:
        shape, size = await self._shape(), self.options.page_size
        cursor, key = _pair(position)
        rows = []
        # By time, the undated rows come first and in the order of their keys.
        if scan.by_id or cursor is None:
            where = _Where(shape, scan.part)
            where.key(">", key)
            if scan.by_id:
                where.window(scan, or_undated=True)
            else:
                where.add(shape.undated)
            rows = await self._page(shape, where, shape.key, size + 1)
        if not scan.by_id and len(rows) <= size:
            where = _Where(shape, scan.part)
            where.window(scan, or_undated=False)
            if cursor is not None:
                where.after(cursor, key)
            rows += await self._page(shape, where, f"{shape.cursor}, {shape.key}", size + 1 - len(rows))
        records = await self._records(shape, rows[:size])
        if len(rows) <= size:
            return Page(records, None)
        key, cursor, *_ = rows[size - 1]
        return Page(records, msgspec.json.encode((cursor, key)).decode())

    async def count(self, scan: Scan) -> int:
        shape = await self._shape()
        where = _Where(shape, scan.part)
        where.window(scan, or_undated=scan.since is None or scan.since <= UNDATED)
        return await self._count(shape, str(where), *where.arguments)

    async def fetch(self, ids: Sequence[str]) -> list[Record]:
        shape = await self._shape()
        keys = list(filter(shape.could_be_key, ids))
        statement = f"{shape.select} WHERE {_among(shape)} LIMIT {len(keys) + 1}"
        return await self._records(shape, await self._run(statement, keys))

    async def split(self, parts: int) -> list[str]:
        if parts < 2:
            return []
        shape = await self._shape()
        ((cuts,),) = await self._run(
            f"SELECT (percentile_disc($1::float8[]) WITHIN GROUP (ORDER BY {shape.key}))::text[] "
            f"FROM {shape.relation}",
            [step / parts for step in range(1, parts)],
        )
        if not cuts:
            return []
        return [msgspec.json.encode(part).decode() for part in pairwise([None, *dict.fromkeys(cuts), None])]

    async def check(self) -> list[Finding]:
        try:
            shape = await self._shape()
            total = await self._count(shape, "")
            undated = await self._count(shape, f"WHERE {shape.undated}")
            ((sees_transactions,),) = await self._run(f"SELECT {_SEES_TRANSACTIONS}")
            consent = await self._check_consent(shape)
        except RunError as error:
            if error.failure not in (Failure.NODE_FAILED, Failure.CONNECTION_UNAUTHORIZED):
                raise
            return [Finding(level="error", message=str(error))]
        warnings = [
            consent,
            not shape.email and "There is no email column, so no row has an address; name one with `email`.",
            undated
            and f"{undated} rows have no time in the cursor column, so every run reads them again; "
            "give them one, as with coalesce(updated_at, created_at).",
            shape.cursor_type != "timestamptz"
            and not self.options.timezone
            and "The cursor column has no time zone and is taken as UTC. If that is wrong, changes wait for "
            "the daily reconciliation; state the zone with `timezone`.",
            not sees_transactions
            and "Other users' open transactions cannot be seen, so rows that commit over 10 minutes late "
            "wait for the daily reconciliation; read from the primary, and grant pg_read_all_stats.",
        ]
        findings = [Finding(level="ok", message=f"PostgreSQL gives {total} rows, each with its own key.")]
        return findings + [Finding(level="warning", message=text) for text in warnings if text]

    async def _check_consent(self, shape: Shape) -> str | None:
        if not self.options.consent:
            return "There is no `consent` column, so nobody has consent and a marketing audience gets nobody."
        word = f"lower(trim(source.{quote(self.options.consent)}::text))"
        unclear = await self._count(shape, f"WHERE {word} <> ALL($1::text[])", sorted(GIVEN | WITHDRAWN))
        if not unclear:
            return None
        return f"{unclear} rows have a consent value that is neither a clear yes nor a no; they have none."

    async def _page(self, shape: Shape, where: _Where, order: str, limit: int) -> list[asyncpg.Record]:
        return await self._run(f"{shape.select} {where} ORDER BY {order} LIMIT {limit}", *where.arguments)

    async def _records(self, shape: Shape, rows: list[asyncpg.Record]) -> list[Record]:
        """A key's twin may lie on any page or outside the window, so the server is asked for it."""
        if rows:
            await self._count(shape, f"WHERE {_among(shape)} OR {shape.key} IS NULL", [r[0] for r in rows])
        return [shape.record(row) for row in rows]

    async def _count(self, shape: Shape, where: str, *arguments: object) -> int:
        """Raises unless each of the rows has a key of its own."""
        counts = f"count(*), count(nullif({shape.key}::text, '')), count(DISTINCT {shape.key})"
        ((rows, keyed, distinct),) = await self._run(
            f"SELECT {counts} FROM {shape.relation} {where}", *arguments
        )
        column = f"the key column {quote(self.options.key)}"
        if keyed < rows:
            raise unusable(f"{column} is null or empty in some rows; fill it, or leave them out in a query")
        if distinct < rows:
            raise unusable(f"{column} has the same value in several rows; it must be unique")
        return int(rows)

    async def _shape(self) -> Shape:
        async with self._describing:
            if self._known_shape is None:
                statement = f"SELECT * FROM {relation(self.options)}"
                columns = await self.connector.database.describe(self.options, statement)
                self._known_shape = Shape(self.options, columns)
            return self._known_shape

    async def _run(self, statement: str, *arguments: object) -> list[asyncpg.Record]:
        return await self.connector.database.fetch(self.options, statement, *arguments)


def _among(shape: Shape) -> str:
    return f"{shape.key} = ANY($1::text[]::{shape.key_type}[])"


def _pair(text: str | None) -> _Pair:
    return msgspec.json.decode(text, type=_Pair) if text else (None, None)
