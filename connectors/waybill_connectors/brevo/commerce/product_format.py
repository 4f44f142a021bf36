"""A product as Brevo takes it: one row, a row for each variant, and its categories by id."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

import msgspec
from msgspec import Struct

from waybill_connectors import Refused, Write, values
from waybill_connectors.brevo.api import spelt
from waybill_connectors.toolbox import clock
from waybill_connectors.values import encode

Row = dict[str, Any]

USUAL = {
    "name": "title",
    "url": "url",
    "imageUrl": "image_url",
    "sku": "sku",
    "price": "price",
    "alternativePrice": "compare_at_price",
    "brand": "vendor",
    "description": "description",
    "categories": "collections",
    "variants": "variants",
}
"""Each with the source field that usually fills it. Stock is left out, or every sale would be a write."""
META = "metaInfo."
_TEXTS = ("url", "imageUrl", "sku", "brand", "description")
_NUMBERS = ("price", "alternativePrice", "stock")
_SHARED = ("url", "imageUrl", "brand")
"""What a variant has from its product, unless it has its own."""
_OF_VARIANT = {
    "url": "url",
    "imageUrl": "image_url",
    "sku": "sku",
    "price": "price",
    "alternativePrice": "compare_at_price",
    "stock": "stock",
}
_META_KEYS_MAX, _META_SIZE_MAX = 20, 20_000
_DESCRIPTION_MAX = 3000


class _Category(Struct):
    id: str | int
    title: str


@dataclass(frozen=True)
class Product:
    rows: list[Row]
    """Its own first."""
    categories: dict[str, str]
    """Their names by id."""

    def leave_out(self, categories: Collection[str]) -> str:
        """Returns a note on those of them that it was in."""
        if not (names := [name for id, name in self.categories.items() if id in categories]):
            return ""
        self.rows[0]["categories"] = [id for id in self.categories if id not in categories]
        return " ".join(
            f"The category {name[:100]} was left out: Brevo did not take it." for name in names[:5]
        )


def mapping_problems(mapped: Collection[str] | None) -> Iterator[str]:
    if mapped is None:
        return
    known = ["id", *USUAL, "stock"]
    if "name" not in mapped:
        yield "The mapping lacks a field that every product needs; map name from title"
    for name in mapped:
        if name not in known and not (name.startswith(META) and name != META):
            close = "".join(f"{other} or " for other in get_close_matches(name, known, 1))
            yield f"A Brevo product has no field {name}; map {close}{META}{name}"
    if sum(name.startswith(META) for name in mapped) > _META_KEYS_MAX:
        yield f"A Brevo product holds {_META_KEYS_MAX} fields of metaInfo; map fewer"


def build(write: Write) -> Product:
    """Raises Refused for a product that Brevo could not take."""
    data, clears = write.data, not write.first
    id = _field(data, "id", _needed) if "id" in data else write.id
    name = _field(data, "name", _needed)
    own = {"id": id, "name": name, **_values(data, clears), "isDeleted": False}
    categories = _field(data, "categories", _categories)
    if "categories" in data:
        own["categories"] = list(categories)
    if meta := _meta(data, clears):
        own["metaInfo"] = meta
    shared = {name: data[name] for name in _SHARED if name in data}
    variants = _field(data, "variants", lambda value: msgspec.convert(value or [], list[dict[str, Any]]))
    return Product([own, *(_variant(one, own, shared, clears) for one in variants)], categories)


def deleted(write: Write) -> list[Row]:
    """Brevo deletes nothing. A row is marked, and needs its name even then."""
    at = spelt(clock.now())
    return [{"id": id, "name": name, "isDeleted": True, "deletedAt": at} for id, name in write.gone]


def _variant(variant: Mapping[str, Any], parent: Row, shared: Mapping[str, Any], clears: bool) -> Row:
    own = {name: variant[field] for name, field in _OF_VARIANT.items() if field in variant}
    data = {**own, **{name: value for name, value in shared.items() if values.blank(own.get(name))}}
    title = "" if values.blank(variant.get("title")) else _field(variant, "title", values.text)
    return {
        "id": _field({"variant's id": variant.get("id")}, "variant's id", _needed),
        "name": f"{parent['name']} - {title}" if title else parent["name"],
        "parentId": parent["id"],
        **_values(data, clears),
        "isDeleted": False,
    }


def _values(data: Mapping[str, Any], clears: bool) -> Row:
    """Brevo keeps what a write leaves out and takes no null, so a value that has gone is emptied."""
    row: Row = {}
    for names, convert, empty in ((_TEXTS, values.text, ""), (_NUMBERS, values.number, 0)):
        for name in names:
            if not values.blank(data.get(name)):
                row[name] = _field(data, name, convert)
            elif clears and name in data:
                row[name] = empty
    if "description" in row:
        row["description"] = row["description"][:_DESCRIPTION_MAX]
    return row


def _meta(data: Mapping[str, Any], clears: bool) -> dict[str, str]:
    meta = {
        name.removeprefix(META): "" if values.blank(value) else _field(data, name, values.text)
        for name, value in data.items()
        if name.startswith(META) and (clears or not values.blank(value))
    }
    if len(encode(meta)) > _META_SIZE_MAX:
        raise Refused(f"The product's metaInfo is larger than the {_META_SIZE_MAX:,} bytes that Brevo takes.")
    return meta


def _categories(value: object) -> dict[str, str]:
    """A bare text is both the id and the name."""
    listed = value if isinstance(value, list | tuple) else [value]
    given = msgspec.convert([one for one in listed if not values.blank(one)], list[str | _Category])
    return dict((one, one) if isinstance(one, str) else (str(one.id), one.title) for one in given)


def _needed(value: object) -> str:
    if values.blank(value):
        raise ValueError("Brevo needs one")
    return values.text(value)


def _field(data: Mapping[str, Any], name: str, convert: Callable[[Any], Any]) -> Any:
    try:
        return convert(data.get(name))
    except ValueError as error:
        state = "empty" if values.blank(data.get(name)) else "unfit"
        raise Refused(f"The product's {name} is {state}: {error}.") from None
