"""An order as Brevo takes it: exact money, no nulls, some product, and no revenue unless it is paid."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping
from datetime import datetime
from decimal import Decimal
from difflib import get_close_matches
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from waybill_connectors import Refused, Write, values
from waybill_connectors.toolbox import canonical_address

T = TypeVar("T")

REQUIRED = {
    "id": "id",
    "createdAt": "created_at",
    "cancelledAt": "cancelled_at",
    "status": "status",
    "amount": "total",
    "products": "items",
}
"""Each with the source field that usually fills it."""
OPTIONAL = ("billing", "paymentMethod", "coupons", "storeId")
META = "metaInfo."
_NO_REVENUE = {"pending", "authorized", "partially_paid", "expired", "voided", "refunded", "cancelled"}
"""The statuses of an order that is not paid in full, or whose money went back."""
_BILLING = {
    "address": "address",
    "city": "city",
    "region": "region",
    "postCode": "post_code",
    "countryCode": "country_code",
    "phone": "phone",
}


class _Item(Struct):
    price: Decimal
    quantity: int
    ordered_quantity: int = 1
    id: str | int | None = None
    product_id: str | int | None = None
    variant_id: str | int | None = None
    sku: str | None = None


class Product(Struct, rename="camel", omit_defaults=True):
    product_id: str
    price: Decimal
    quantity: int
    variant_id: str | None = None


class Order(Struct, rename="camel", omit_defaults=True):
    id: str
    created_at: datetime
    updated_at: datetime
    status: str
    amount: Decimal
    products: list[Product]
    identifiers: dict[str, str]
    billing: dict[str, str] = {}
    coupons: list[str] = []
    store_id: str | None = None
    meta_info: dict[str, str | int | bool] = {}

    @property
    def buyer(self) -> str:
        return self.identifiers["email_id"]

    def addressed_to(self, spelling: str) -> "Order":
        return msgspec.structs.replace(self, identifiers={"email_id": spelling})


class _StoredProduct(Struct, rename="camel"):
    product_id: str | int
    price: float
    quantity: float = 0


class StoredOrder(Struct, rename="camel"):
    """An order as it reads back."""

    id: str | int
    created_at: datetime
    updated_at: datetime
    status: str
    amount: float
    products: list[_StoredProduct] | None = None
    email: str | None = None
    identifiers: dict[str, Any] | None = None

    def shows(self, order: Order) -> bool:
        return str(self.id) == order.id and not self.differing(order)

    def differing(self, order: Order) -> list[str]:
        found = Counter((str(line.product_id), line.price, line.quantity) for line in self.products or ())
        sent = Counter((line.product_id, float(line.price), line.quantity) for line in order.products)
        buyer = self.email or (self.identifiers or {}).get("email_id")
        same = {
            "status": self.status == order.status,
            "amount": self.amount == float(order.amount),
            "products": found == sent,
            "buyer": not buyer or canonical_address(buyer) == order.buyer,
        }
        return [name for name, so in same.items() if not so]


def mapping_problems(mapped: Collection[str] | None) -> list[str]:
    if mapped is None:
        return []
    problems, known = [], [*REQUIRED, *OPTIONAL]
    if missing := ", ".join(f"{name} from {usual}" for name, usual in REQUIRED.items() if name not in mapped):
        problems.append(f"The mapping lacks fields that every order needs; map {missing}")
    for name in mapped:
        if name not in known and not (name.startswith(META) and name != META):
            close = "".join(f"{other} or " for other in get_close_matches(name, known, 1))
            problems.append(f"A Brevo order has no field {name}; map {close}{META}{name}")
    return problems


def build(write: Write) -> Order:
    """Raises Refused for an order that Brevo could not take."""
    data = {name: value for name, value in write.data.items() if not values.blank(value)}

    def field(name: str, convert: Callable[[Any], T]) -> T:
        try:
            return convert(data.get(name))
        except (ValueError, msgspec.ValidationError) as error:
            raise Refused(f"The order's {name} is {'unfit' if name in data else 'empty'}: {error}.") from None

    if not write.address:
        raise Refused("The order has no email address.")
    status = "cancelled" if "cancelledAt" in data else field("status", _status)
    paid = status.lower() not in _NO_REVENUE
    billing = field("billing", _billing)
    if "paymentMethod" in data:
        billing["paymentMethod"] = field("paymentMethod", values.text)
    return Order(
        id=field("id", values.text),
        created_at=field("createdAt", values.instant),
        updated_at=values.instant(write.updated_at),
        status=status,
        amount=field("amount", values.number) if paid else Decimal(0),
        products=field("products", lambda items: _products(items, paid)),
        identifiers={"email_id": write.address},
        billing=billing,
        coupons=field("coupons", _coupons),
        store_id=field("storeId", values.text) if "storeId" in data else None,
        meta_info={name.removeprefix(META): field(name, _meta) for name in data if name.startswith(META)},
    )


def _products(value: object, paid: bool) -> list[Product]:
    items = msgspec.convert(value or [], list[_Item])
    kept = [_product(item, values.number(item.price), item.quantity) for item in items if item.quantity > 0]
    if kept and paid:
        return kept
    # Brevo wants a product, and adds up revenue for each: name what was ordered, at no price.
    ordered = [_product(item, Decimal(0), max(item.ordered_quantity, 1)) for item in items]
    return ordered or [Product("none", Decimal(0), 1)]


def _product(item: _Item, price: Decimal, quantity: int) -> Product:
    product = item.product_id or item.sku or f"custom-{item.id}"
    return Product(str(product), price, quantity, str(item.variant_id) if item.variant_id else None)


def _billing(value: object) -> dict[str, str]:
    given: Mapping[str, Any] = msgspec.convert(value or {}, dict[str, Any])
    return {name: values.text(given[ours]) for name, ours in _BILLING.items() if given.get(ours)}


def _status(value: object) -> str:
    return "unknown" if value is None else values.text(value)


def _coupons(value: object) -> list[str]:
    codes = value if isinstance(value, list | tuple) else [value]
    return [values.text(code) for code in codes if not values.blank(code)]


def _meta(value: object) -> str | int | bool:
    return value if isinstance(value, int) else values.text(value)
