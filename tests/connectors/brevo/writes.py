"""Writes as the engine hands them over."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal

import msgspec

from waybill_connectors import EMAIL, Kind, Write
from waybill_connectors.brevo.commerce.orders import Orders

ADA = "ada@example.com"
THEN = datetime(2025, 3, 1, 12, tzinfo=UTC)


def person(address=ADA, *, id="1", channels=EMAIL, revision=1, again=False, zone="UTC", **data):
    return Write(
        id,
        f"key-{id}",
        revision,
        Kind.UPSERT,
        data,
        address,
        channels,
        THEN,
        again=again,
        first=revision == 1,
        zone=zone,
    )


def people(count, start=0):
    return [
        person(f"p{n}@example.com", id=str(n), FIRSTNAME=f"First{n}", LASTNAME=f"Last{n}")
        for n in range(start, start + count)
    ]


def item(**changes):
    usual = {"id": "9", "product_id": "70", "variant_id": "71", "sku": "MUG", "title": "Mug"}
    return usual | {"price": Decimal("19.99"), "quantity": 2, "ordered_quantity": 2} | changes


def order(number=1, *, address=ADA, channels=EMAIL, historical=False, again=False, **changes):
    at = THEN + timedelta(minutes=number)
    fields = {
        "id": str(number),
        "name": f"#{number}",
        "created_at": at,
        "cancelled_at": None,
        "status": "paid",
        "currency": "USD",
        "total": Decimal("39.98"),
        "coupons": [],
        "payment_method": None,
        "billing": None,
        "items": [item()],
    } | changes
    data = {name: fields[source] for name, source in Orders.default_mapping.items()}
    updated = fields.get("updated_at", at)
    return Write(
        str(number), f"key-{number}", 1, Kind.UPSERT, data, address, channels, updated, historical, again
    )


def stored(writes):
    return msgspec.msgpack.decode(msgspec.msgpack.encode(writes), type=list[Write])
