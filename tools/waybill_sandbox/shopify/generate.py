"""A seeded record is a function of its position, so a shop stores only what has changed."""

from dataclasses import replace
from typing import Any

from waybill_sandbox.shopify.records import DAY, Customer, LineItem, Order

FIRST = (
    "Ada",
    "Bruno",
    "Chloe",
    "Dev",
    "Elif",
    "Femi",
    "Greta",
    "Hugo",
    "Ines",
    "Jun",
    "Kofi",
    "Lena",
    "Mei",
)
LAST = ("Abara", "Berg", "Costa", "Dubois", "Eze", "Fischer", "Gupta", "Haddad", "Ito", "Jones", "Kim")
PLACES = (("US", "Portland"), ("US", "Austin"), ("DE", "Leipzig"), ("FR", "Lyon"), ("GB", "Leeds"))
PRODUCTS = ("Mug", "Tote bag", "Notebook", "Candle", "Socks", "Poster", "Teapot")
CONSENT = ("SUBSCRIBED",) * 80 + ("NOT_SUBSCRIBED",) * 14 + ("UNSUBSCRIBED",) * 4 + ("PENDING",) * 2

AWKWARD_CUSTOMERS: tuple[dict[str, Any], ...] = (
    {"email": None, "consent": "NOT_SUBSCRIBED", "phone": "+12025550111", "sms_consent": "SUBSCRIBED"},
    {"email": "Mixed.Case.{}@Example.COM"},
    {"first_name": "Zoë 🌱", "last_name": "山田"},
    {"first_name": "<script>alert(1)</script>", "last_name": '[bold]O\'Brien[/] & "Sons"; =1+1'},
    {"email": "o'neil+shop.{}@example.org"},
    {"phone": "+10000000000", "sms_consent": "SUBSCRIBED"},
    {"phone": "+12025550199", "sms_consent": "SUBSCRIBED"},
    {"phone": "+12025550199", "sms_consent": "SUBSCRIBED"},
    {"first_name": None, "last_name": None, "country": None},
    {"consent": "PENDING"},
    {"consent": "UNSUBSCRIBED"},
    {"consent": "NOT_SUBSCRIBED"},
    {"consent": "INVALID", "email": "two..dots.{}@example.net"},
    {"consent": "REDACTED", "email": None, "first_name": None, "last_name": None, "phone": None},
    {"phone": "555 0142", "sms_consent": "PENDING"},
    {"first_name": "ليلى", "last_name": "Line\nbreak", "locale": "ar"},
)


def scramble(seed: int, position: int) -> int:
    value = (position + seed * 7919 + 1) * 0x9E3779B97F4A7C15 & 0xFFFFFFFFFFFFFFFF
    return ((value ^ value >> 31) * 0xBF58476D1CE4E5B9 & 0xFFFFFFFFFFFFFFFF) >> 24


def dates(position: int, count: int, now: int, days: int) -> tuple[int, int]:
    """Created and updated, over a day ago. Rows tie in fours, and the two orders differ from each other."""
    group = position // 4
    span = (days - 2) * DAY
    created = now - days * DAY + span * group * 4 // count
    return created, created + group * 2654435761 % (now - DAY - created)


def customer(seed: int, position: int, id: int, created: int, updated: int, awkward: bool) -> Customer:
    roll = scramble(seed, position)
    first, last = FIRST[roll % 13], LAST[roll % 11]
    consent = CONSENT[roll % 100]
    country, city = PLACES[(roll >> 8) % 5]
    made = Customer(
        id,
        created,
        updated,
        f"{first}.{last}.{seed}.{position}@example.com".lower(),
        first,
        last,
        consent,
        None if consent == "NOT_SUBSCRIBED" else created,
        None if roll % 3 else f"+1202{2_000_000 + position % 8_000_000}",
        "NOT_SUBSCRIBED" if roll % 9 else "SUBSCRIBED",
        country,
        city,
        () if roll % 7 else ("vip",),
    )
    if not awkward or position % 3:
        return made
    oddity = AWKWARD_CUSTOMERS[position // 3 % len(AWKWARD_CUSTOMERS)]
    made = replace(made, **{"consent": "SUBSCRIBED", **oddity})
    made.email = made.email and made.email.format(f"{seed}.{position}")
    return made


def lines(order_id: int, count: int) -> list[LineItem]:
    return [
        LineItem(
            id=order_id * 1000 + n,
            title=PRODUCTS[(order_id + n) % 7],
            price=1010 + (order_id + n) % 7 * 333,
            quantity=1 + n % 3,
            product_id=8_000_000_000 + (order_id + n) % 700,
            sku=f"SKU-{(order_id + n) % 700}",
        )
        for n in range(count)
    ]


def order(position: int, id: int, created: int, updated: int, buyer: Customer | None, awkward: bool) -> Order:
    email = buyer.email if buyer else f"guest.{position}@example.net"
    made = Order(id, created, updated, 1001 + position, buyer.id if buyer else None, email)
    made.lines = lines(id, 1 + position % 3)
    match position % 20 if awkward else None:
        case 1:
            made.customer_id, made.email = None, f"guest.{position}@example.net"
        case 2:
            made.customer_id = made.email = made.country = None
        case 3:
            made.lines[0].refunded, made.financial_status = 1, "REFUNDED"
        case 4:
            made.cancelled_at = updated
        case 5:
            made.test = True
        case 6 if position < 100:
            made.lines = lines(id, 260)
        case 7:
            made.lines[0].product_id = made.lines[0].sku = made.financial_status = None
        case 8:
            made.presentment_currency, made.shipping, made.discount_codes = "EUR", 499, ("WELCOME",)
        case 9:
            made.email = f"Other.Address.{position}@Example.org"
    return made
