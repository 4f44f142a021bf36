"""Lists that are read newest first. A page names where the next begins, so new items shift nothing."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Generic, TypeVar

from waybill.models.base import Document
from waybill.store.mongo import Doc, Order

D = TypeVar("D", bound=Document)

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)


class BadPositionError(ValueError):
    def __init__(self) -> None:
        super().__init__("that is not a position in this list; pass the `next` of an earlier page")


@dataclass(frozen=True)
class Page(Generic[D]):
    items: list[D]
    next: str | None
    """The `after` of the following page, or None if this is the last."""


def page(found: Sequence[D], limit: int, time_of: Callable[[D], datetime]) -> Page[D]:
    """`found` was read with a limit of one more, which tells whether anything follows."""
    items = list(found[:limit])
    if len(found) <= limit:
        return Page(items, None)
    return Page(items, f"{(time_of(items[-1]) - _EPOCH) // _MILLISECOND}-{items[-1].id}")


def newest_first(field: str) -> Order:
    return [(field, -1), ("_id", -1)]


def following(query: Doc, field: str, after: str | None) -> Doc:
    """`query`, narrowed to what comes after that position."""
    if after is None:
        return query
    if not (match := re.fullmatch(r"([0-9]{1,14})-([\w-]{1,64})", after)):
        raise BadPositionError
    instant = _EPOCH + int(match[1]) * _MILLISECOND
    rest = {field: {"$lte": instant}, "$or": [{field: {"$lt": instant}}, {"_id": {"$lt": match[2]}}]}
    return {"$and": [query, rest]}
