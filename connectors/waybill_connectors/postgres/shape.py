"""The columns of a table or query, held against the options: what to select, and what a row means."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import asyncpg
from asyncpg.types import Attribute

from waybill.models.receipt import EMAIL, NO_CHANNEL
from waybill_connectors.postgres.errors import unusable
from waybill_connectors.postgres.settings import RowsOptions
from waybill_connectors.postgres.values import INTEGERS, TEXTS, reading
from waybill_connectors.source import Record

UNDATED = datetime(1970, 1, 1, tzinfo=UTC)
"""The `updated_at` of a row whose cursor is null, or a placeholder such as infinity."""
GIVEN = frozenset({"true", "t", "yes", "y", "1", "subscribed", "opted_in", "granted"})
WITHDRAWN = frozenset({"false", "f", "no", "n", "0", "unsubscribed", "opted_out", "withdrawn", "revoked"})
_TIMES = ("timestamptz", "timestamp", "date")
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def quote(identifier: str) -> str:
    return '"' + identifier.replace('"', '""') + '"'


def relation(options: RowsOptions) -> str:
    if options.table:
        return ".".join(map(quote, options.table.split("."))) + " AS source"
    # On lines of its own, since it may end in a comment.
    return "(\n" + (options.query or "").rstrip("; \t\r\n") + "\n) AS source"


class Shape:
    def __init__(self, options: RowsOptions, columns: Sequence[Attribute]) -> None:
        self.names = [column.name for column in columns]
        self._types = {column.name: column.type for column in columns}
        if len(self._types) < len(columns):
            twice = next(name for name in self.names if self.names.count(name) > 1)
            raise unusable(f"the query has two columns named {quote(twice)}; rename one with AS")

        key_type = self._type("key", options.key, (*INTEGERS, "uuid", *TEXTS), "an integer, a uuid or text")
        self.key_type = "int8" if key_type in INTEGERS else key_type
        self.cursor_type = self._type("cursor", options.cursor, _TIMES, "a timestamp or a date")
        self.email = options.email or ("email" if "email" in self._types else None)
        self._consent = options.consent
        if self.email:
            self._type("email", self.email, (*TEXTS, "custom"), "text")
        if self._consent:
            allowed = ("bool", *INTEGERS, *TEXTS, "custom")
            self._type("consent", self._consent, allowed, "a boolean, an integer, text or an enum")

        self.relation = relation(options)
        self.key, self.cursor = f"source.{quote(options.key)}", f"source.{quote(options.cursor)}"
        first, last = f"timestamptz '{UNDATED}'", "timestamptz '9000-01-01 00:00+00'"
        self.dated = f"({self.cursor} > {first} AND {self.cursor} < {last})"
        self.undated = f"({self.cursor} IS NULL OR {self.cursor} <= {first} OR {self.cursor} >= {last})"

        zone = ZoneInfo(options.timezone or "UTC")
        readings = {name: reading(f"source.{quote(name)}", type, zone) for name, type in self._types.items()}
        self._parsers = [(name, parse) for name, (_, parse) in readings.items() if parse]
        own = [
            f"{self.key}::text",
            f"CASE WHEN {self.dated} THEN {self.cursor}::text END",
            f"CASE WHEN {self.dated} THEN {self.cursor}::timestamptz END",
        ]
        self.select = f"SELECT {', '.join(own + [sql for sql, _ in readings.values()])} FROM {self.relation}"

    def could_be_key(self, id: str) -> bool:
        if self.key_type == "int8":
            return bool(re.fullmatch(r"0|-?[1-9][0-9]{0,18}", id)) and -(2**63) <= int(id) < 2**63
        return bool(_UUID.fullmatch(id)) if self.key_type == "uuid" else "\0" not in id

    def record(self, row: asyncpg.Record) -> Record:
        """From a row of `select`, which gives the key and the cursor as text, the time, then the fields."""
        id, _, updated_at, *values = row
        fields = dict(zip(self.names, values, strict=True))
        for name, parse in self._parsers:
            if fields[name] is not None:
                fields[name] = parse(fields[name])
        address = (fields[self.email] or "").strip().lower() if self.email else ""
        consent = str(fields[self._consent]).strip().lower() if self._consent else ""
        return Record(
            id,
            updated_at or UNDATED,
            fields,
            address or None,
            given=EMAIL if consent in GIVEN else NO_CHANNEL,
            withdrawn=EMAIL if consent in WITHDRAWN else NO_CHANNEL,
        )

    def _type(self, option: str, column: str, allowed: Sequence[str], wanted: str) -> str:
        """`custom` stands for enums and the types of extensions, such as citext."""
        if (type := self._types.get(column)) is None:
            known = ", ".join(map(quote, self.names))[:300]
            raise unusable(f"there is no {option} column {quote(column)}; the columns are {known}")
        name = "custom" if type.schema != "pg_catalog" and type.kind == "scalar" else type.name
        if name not in allowed:
            raise unusable(
                f"the {option} column {quote(column)} is {type.name} but must be {wanted}; "
                "choose another, or convert it in a query"
            )
        return name
