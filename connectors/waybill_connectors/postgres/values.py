"""Values cross as the server's own text, and stay text wherever Python would lose some of them."""

import base64
import math
from collections.abc import Callable
from datetime import UTC, date, datetime, tzinfo
from decimal import Decimal
from enum import Enum
from typing import Any

import msgspec
from asyncpg.types import Type

INTEGERS = ("int2", "int4", "int8")
TEXTS = ("text", "varchar", "bpchar")
JSON_DEPTH_MAX = 64
_EXPONENT_MAX = 100
_PACKABLE = range(-(2**63), 2**64)

Parser = Callable[[str], Any]


class _InFull(Decimal, Enum):
    """A decimal that is written with every digit, where Python would write 1.2E-7.

    msgspec refuses other subclasses of Decimal, but encodes an Enum as its `_value_`. Plain text would not
    do, since a filter would no longer take 0.00000000 for 0.
    """

    def __format__(self, spec: str) -> str:  # type: ignore[override]
        return Decimal.__format__(self, spec or "f")

    def __str__(self) -> str:
        return f"{self:f}"

    def __repr__(self) -> str:
        return f"Decimal('{self:f}')"


def is_native(type: Type) -> bool:
    """Whether a column crosses as itself and not as text."""
    return type.schema == "pg_catalog" and type.name in (*INTEGERS, "bool")


def example(type: Type) -> Any:
    """Any value that a column of this type gives. None where only the data can tell."""
    examples = {
        **dict.fromkeys((*INTEGERS, "numeric", "money", "float4", "float8"), 1),
        **dict.fromkeys(("timestamptz", "timestamp", "date"), datetime(2000, 1, 1, tzinfo=UTC)),
        **dict.fromkeys((*TEXTS, "uuid"), "1"),
        "bool": True,
    }
    return examples.get(type.name) if type.schema == "pg_catalog" else None


def reading(column: str, type: Type, zone: tzinfo) -> tuple[str, Parser | None]:
    """The SQL that selects a column, and what makes a field of a result that is not null."""
    if is_native(type):
        return column, None
    name = type.name.removesuffix("[]") if type.schema == "pg_catalog" else ""
    if name == "money":  # its own text has the server's currency sign and separators
        column, name = f"{column}::{type.name.replace('money', 'numeric')}", "numeric"
    parse = _parser(name, zone)
    if type.kind == "array":
        return f"to_json({column}::text[])::text", lambda text: _each(msgspec.json.decode(text), parse)
    return f"{column}::text", parse


def _parser(type: str, zone: tzinfo) -> Parser | None:
    parsers: dict[str, Parser] = {
        **dict.fromkeys(INTEGERS, int),
        "bool": lambda text: text == "true",
        "numeric": _decimal,
        "float4": _float,
        "float8": _float,
        "bytea": lambda text: base64.b64encode(bytes.fromhex(text[2:])).decode(),
        "json": _or_text(_json),
        "jsonb": _or_text(_json),
        "date": _or_text(date.fromisoformat),
        "timestamptz": _or_text(lambda text: datetime.fromisoformat(text).astimezone(UTC)),
        "timestamp": _or_text(lambda text: _instant(datetime.fromisoformat(text), zone)),
    }
    return parsers.get(type)


def _instant(local: datetime, zone: tzinfo) -> datetime:
    """An hour that comes twice, or is skipped, has two readings. PostgreSQL takes the later."""
    return max(local.replace(tzinfo=zone, fold=fold).astimezone(UTC) for fold in (0, 1))


def _each(item: Any, parse: Parser | None) -> Any:
    if item is None or parse is None:
        return item
    return [_each(inner, parse) for inner in item] if isinstance(item, list) else parse(item)


def _or_text(parse: Parser) -> Parser:
    """For infinite dates, years past 9999, and JSON that is too deep or is not Unicode."""

    def attempt(text: str) -> Any:
        try:
            return parse(text)
        except (ValueError, ArithmeticError, RecursionError):
            return text

    return attempt


def _decimal(text: str) -> Decimal:
    return _in_full(Decimal(text)) if text.startswith(("0.000000", "-0.000000")) else Decimal(text)


def _in_full(number: Decimal) -> Decimal:
    written = Decimal.__new__(_InFull, number)
    written._value_ = str(written)
    return written


def _float(text: str) -> float | str:
    # JSON would turn NaN and the infinities into null.
    return number if math.isfinite(number := float(text)) else text


def _json_number(text: str) -> float | Decimal:
    exact, near = Decimal(text), float(text)
    if Decimal(repr(near)) == exact:
        return near
    # `json` keeps a number as it was typed, and 1e999999999 has a billion digits.
    return _in_full(exact) if abs(exact.adjusted()) <= len(text) + _EXPONENT_MAX else exact


_decode = msgspec.json.Decoder(float_hook=_json_number).decode


def _json(text: str) -> Any:
    return _bounded(_decode(text), JSON_DEPTH_MAX)


def _bounded(value: Any, depth: int) -> Any:
    if not isinstance(value, dict | list):
        return Decimal(value) if type(value) is int and value not in _PACKABLE else value
    if not depth:
        raise ValueError("nested too deeply")
    if isinstance(value, list):
        return [_bounded(item, depth - 1) for item in value]
    return {name: _bounded(item, depth - 1) for name, item in value.items()}
