"""An event's properties as Brevo takes them: plain names, no nulls, and 50 KB in all."""

import re
from collections.abc import Mapping
from datetime import date
from decimal import Decimal
from math import isfinite
from typing import Any

from waybill_connectors import Refused, Write, values
from waybill_connectors.values import encode

NAME = "[A-Za-z0-9_-]{1,255}"
KEY = "waybill_key"
"""The property by which an event in doubt is found."""
_BYTES_MAX = 50_000
_DEPTH_MAX = 32


def properties(write: Write) -> tuple[dict[str, Any], str]:
    """Also a note, if a list had to be cut short. Raises Refused."""
    kept: dict[str, Any] = _plain(write.data, 0) | {KEY: write.key}
    if (excess := len(encode(kept)) - _BYTES_MAX) <= 0:
        return kept, ""
    lists = {name: value for name, value in kept.items() if isinstance(value, list)}
    name = max(lists, key=lambda name: len(encode(lists[name])), default="")
    items = lists.get(name, [])
    count = len(items)
    while excess > 0 and len(items) > 1:
        excess -= len(encode(items.pop())) + 1
    if excess > 0:
        raise Refused("The event's properties are larger than the 50 KB that Brevo takes; map fewer fields.")
    return kept, f"{name} was cut to its first {len(items)} of {count}, to fit Brevo's 50 KB."


def _plain(value: object, depth: int) -> Any:
    """None for what has no value in JSON."""
    if depth > _DEPTH_MAX:
        raise Refused(f"The event's properties are nested more than {_DEPTH_MAX} deep.")
    match value:
        case Mapping():
            pairs = ((_name(str(name)), _plain(inner, depth + 1)) for name, inner in value.items())
            return {name: inner for name, inner in pairs if inner is not None}
        case list() | tuple():
            return [item for one in value if (item := _plain(one, depth + 1)) is not None]
        case date():
            return values.text(value)
        case Decimal():
            return value if value.is_finite() else None
        case float():
            return value if isfinite(value) else None
    return value


def _name(text: str) -> str:
    return re.sub("[^A-Za-z0-9_-]", "_", text)[:255] or "_"
