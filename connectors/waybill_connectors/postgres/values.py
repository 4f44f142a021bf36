"""Values cross as the server's own text, and stay text wherever Python would lose some of them."""

import base64
import math
from collections.abc import Callable
from datetime import UTC, date, datetime, tzinfo
from decimal import Decimal
from typing import Any

import msgspec
from asyncpg.types import Type

INTEGERS = ("int2", "int4", "int8")
TEXTS = ("text", "varchar", "bpchar")
JSON_DEPTH_MAX = 64
_PACKABLE = range(-(2**63), 2**64)

Parser = Callable[[str], Any]


def reading(column: str, type: Type, zone: tzinfo) -> tuple[str, Parser | None]:
    """The SQL that selects a column, and what makes a field of a result that is not null."""
    if type.schema == "pg_catalog" and type.name in (*INTEGERS, "bool"):
        return column, None
    parse = _parser(type.name.removesuffix("[]"), zone) if type.schema == "pg_catalog" else None
    if type.kind == "array":
        return f"to_json({column}::text[])::text", lambda text: _each(msgspec.json.decode(text), parse)
    return f"{column}::text", parse


def _parser(type: str, zone: tzinfo) -> Parser | None:
    parsers: dict[str, Parser] = {
        **dict.fromkeys(INTEGERS, int),
        "bool": lambda text: text == "true",
        "numeric": Decimal,
        "float4": _float,
        "float8": _float,
        "bytea": lambda text: base64.b64encode(bytes.fromhex(text[2:])).decode(),
        "json": _or_text(_json),
        "jsonb": _or_text(_json),
        "date": _or_text(date.fromisoformat),
        "timestamptz": _or_text(lambda text: datetime.fromisoformat(text).astimezone(UTC)),
        # Of an hour that comes twice, PostgreSQL takes the second.
        "timestamp": _or_text(
            lambda text: datetime.fromisoformat(text).replace(tzinfo=zone, fold=1).astimezone(UTC)
        ),
    }
    return parsers.get(type)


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


def _float(text: str) -> float | str:
    # JSON would turn NaN and the infinities into null.
    return number if math.isfinite(number := float(text)) else text


def _json_number(text: str) -> float | Decimal:
    exact, near = Decimal(text), float(text)
    return near if Decimal(repr(near)) == exact else exact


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
