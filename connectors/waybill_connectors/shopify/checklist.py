"""What Waybill assumes of Shopify, where its documentation does not say."""

import time
from typing import Any

from msgspec import Raw, Struct
from msgspec.structs import asdict

from waybill_connectors import (
    Broken,
    Checklist,
    Failure,
    NotTried,
    Options,
    OptOut,
    Refused,
    RunError,
    Scan,
    expect,
    masked,
)
from waybill_connectors.shopify import scratch
from waybill_connectors.shopify.checkouts import Checkouts
from waybill_connectors.shopify.client import API_VERSION
from waybill_connectors.shopify.consent import Consent
from waybill_connectors.shopify.customers import Customers
from waybill_connectors.shopify.documents import CUSTOMERS, PAGE_SIZE, plural_of, points
from waybill_connectors.shopify.errors import CursorRefusedError, MissingScopeError, decode, word
from waybill_connectors.shopify.listing import Listing, number
from waybill_connectors.shopify.nested import every
from waybill_connectors.shopify.orders import Orders
from waybill_connectors.shopify.out_of_reach import OUT_OF_REACH
from waybill_connectors.shopify.products import Products
from waybill_connectors.shopify.scratch import SHOWN_WITHIN, Customer, ShopTrial, new_customer, read
from waybill_connectors.shopify.segments import MEMBERS, SEGMENTS
from waybill_connectors.shopify.shapes import Reference
from waybill_connectors.toolbox import DAY, MINUTE, SECOND, clock

_ORDERS_MAX = 1000
_SEGMENTS_MAX = 10
_SCOPES: dict[type[Listing[Any, Any]], str] = {
    Customers: "read_customers",
    Orders: "read_orders",
    Products: "read_products",
    Checkouts: "read_orders",
}

CHECKLIST = Checklist(
    f"Shopify Admin GraphQL API {API_VERSION}",
    [scratch.CUSTOMER],
    also=[
        "It unsubscribes those customers, and changes one's number. The shop's automations see them.",
        "It reads a page of each stream, up to 1,000 orders and some segments, and keeps nothing of them.",
    ],
)
check = CHECKLIST.check


@check
async def version_is_served(trial: ShopTrial) -> str:
    """Shopify answers with the version that it was asked for."""
    served = word((await trial.connector.client.scopes()).reply.headers.get("X-Shopify-API-Version"))
    expect(served == API_VERSION, f"It answered with {served}.")
    return f"It answered with {served}."


@check
async def full_pages_are_answered(trial: ShopTrial) -> str:
    """A full page of each stream is a valid query, and costs no more than one query may."""
    held = await trial.connector.client.read_scopes()
    seen = [await _full_page(_open(trial, kind)) for kind, scope in _SCOPES.items() if scope in held]
    if not seen:
        raise NotTried("The app may read no stream.")
    return f"Asked for {', '.join(seen)}."


@check
async def missing_scope_is_named(trial: ShopTrial) -> str:
    """The error for a missing scope tells which."""
    held = await trial.connector.client.read_scopes()
    for kind, scope in _SCOPES.items():
        if scope not in held:
            try:
                await _open(trial, kind).probe()
            except MissingScopeError as error:
                expect(scope in error.scopes, f"The error did not tell {scope}.")
                return f"It told {scope}."
            raise Broken(f"Without {scope} it answered as if nothing were amiss.")
    raise NotTried("The app has read_customers, read_orders and read_products.")


@check
async def bad_cursor_is_named(trial: ShopTrial) -> str:
    """The error for a cursor that is no longer good says so."""
    try:
        await _ask(trial, CUSTOMERS.page, first=1, after="bm8gY3Vyc29y")
    except CursorRefusedError:
        return "It said so."
    raise Broken("It took a cursor that it never gave.")


@check
async def ignored_filter_is_named(trial: ShopTrial) -> str:
    """Shopify warns of a filter that it ignores."""
    try:
        await _ask(trial, CUSTOMERS.count, query="waybill_certify:1")
    except RunError as error:
        if error.failure is not Failure.NODE_FAILED:
            raise
        return "It warned, or refused the filter."
    raise Broken("It answered without a warning.")


@check
async def time_filter_finds_change(trial: ShopTrial) -> str:
    """A list and a count of customers from a second on include one that changed in that second."""
    customer, customers = await new_customer(trial), Customers(trial.connector, Options())
    id, began = int(number(customer.id)), clock.now()

    async def is_found(scan: Scan) -> bool:
        return bool((await customers.read(scan, None)).records) and await customers.count(scan) == 1

    since, later = (Scan(customer.updated_at + gap, part=f"{id - 1}-{id}") for gap in (0 * SECOND, MINUTE))
    expect(await trial.until(lambda: is_found(since), 5 * MINUTE), "It was not found within 5 minutes.")
    lag = (clock.now() - began) // SECOND + 1
    return f"It was found within {lag} s. The filter {'is loose' if await is_found(later) else 'is exact'}."


@check
async def address_case_is_ignored(trial: ShopTrial) -> str:
    """`customerByIdentifier` finds in lower case a customer who was made with capitals."""
    address = (await new_customer(trial, str.upper)).mailbox.email_address
    expect(await scratch.find(trial, address.lower()), "It was not found, so an opt-out would miss it.")
    return "It was found."


@check
async def unsubscribe_is_taken(trial: ShopTrial) -> str:
    """`UNSUBSCRIBED` is taken with the opt-in level that was read, for email and for SMS."""
    after = await _unsubscribed(trial, await new_customer(trial, with_number=True))
    states = f"Email read {word(after.mailbox.marketing_state)}, and SMS {word(after.sms.state)}."
    expect(after.mailbox.marketing_state == after.sms.state == "UNSUBSCRIBED", states)
    return states


@check
async def consent_moves_updated_at(trial: ShopTrial) -> str:
    """A change of consent through the API moves `updatedAt`."""
    address = (await new_customer(trial)).mailbox.email_address
    await trial.pause(5 * SECOND)  # past the second of its creation, and of what Shopify does after that
    before = await read(trial, address)
    try:
        await _unsubscribed(trial, before)
    except Refused:
        raise NotTried("Shopify did not take the opt-out.") from None

    async def has_moved() -> bool:
        return (await read(trial, address)).updated_at > before.updated_at

    expect(await trial.until(has_moved, SHOWN_WITHIN), "It did not move.")
    return "It moved."


@check
async def sms_consent_is_dated(trial: ShopTrial) -> str:
    """An SMS consent that was given without a date gets one."""
    expect((await new_customer(trial, with_number=True)).sms.updated_at, "It had none.")
    return "It had one."


@check
async def new_number_resets_consent(trial: ShopTrial) -> str:
    """A new number does not inherit the SMS consent of the old one."""
    await scratch.give_another_number(trial, customer := await new_customer(trial, with_number=True))
    state = word((await read(trial, customer.mailbox.email_address)).sms.state)
    expect(state != "SUBSCRIBED", "The new number read SUBSCRIBED.")
    return f"The new number read {state}."


@check
async def orders_are_counted_as_listed(trial: ShopTrial) -> str:
    """The count of orders holds none that the list hides, as it hides those of over 60 days."""
    orders = await _readable(trial, Orders)
    if not 0 < (counted := await orders.count(Scan())) <= _ORDERS_MAX:
        raise NotTried("It takes a shop with 1 to 1,000 orders.")
    listed, position = 0, None
    while True:
        page = await orders.read(Scan(by_id=True), position)
        listed, position = listed + len(page.records), page.next
        if position is None:
            break
    expect(counted <= listed, seen := f"It counted {counted}, and listed {listed}.")
    return seen


@check
async def status_filter_takes_all(trial: ShopTrial) -> str:
    """The products' `status` filter takes all four values at once."""
    products, counts = await _readable(trial, Products), []
    for status in ("active", "archived", "draft", "unlisted"):
        answer = await _ask(trial, products.documents.count, query=f"status:{status}")
        counts.append(answer["productsCount"]["count"])
    if sum(map(bool, counts)) < 2:
        raise NotTried("It takes products of two statuses, such as an active one and a draft.")
    together = await products.count(Scan())
    expect(together == sum(counts), seen := f"It counted {together} at once, and {sum(counts)} one by one.")
    return seen


@check
async def checkout_is_found_by_id(trial: ShopTrial) -> str:
    """`nodes` finds an abandoned checkout by its id."""
    checkouts = await _readable(trial, Checkouts)
    if (newest := (await checkouts.probe()).newest) is None:
        raise NotTried("The shop has no abandoned checkout, and the API cannot make one.")
    expect(await checkouts.fetch([newest.id]), "The newest was listed, and not found.")
    return "The newest was found."


@check
async def segment_members_are_customers(trial: ShopTrial) -> str:
    """A segment's member has the customer's number as its id."""
    client = trial.connector.client
    for segment in (await every(client, SEGMENTS, "segments", Reference))[:_SEGMENTS_MAX]:
        if edges := (await _ask(trial, MEMBERS, id=segment.id))["customerSegmentMembers"]["edges"]:
            ids = [number(edge["node"]["id"]) for edge in edges[:10]]
            expect(await Customers(trial.connector, Options()).fetch(ids), "No customer had a member's id.")
            return "Customers had the members' ids."
    raise NotTried("It takes a segment with a member.")


for _point in OUT_OF_REACH:
    CHECKLIST.out_of_reach(*_point)


class _Priced(Struct):
    extensions: dict[str, Any] = {}


def _open(trial: ShopTrial, kind: type[Listing[Any, Any]]) -> Listing[Any, Any]:
    return kind(trial.connector, kind.options_type())


async def _readable(trial: ShopTrial, kind: type[Listing[Any, Any]]) -> Listing[Any, Any]:
    if _SCOPES[kind] not in await trial.connector.client.read_scopes():
        raise NotTried(f"The app lacks {_SCOPES[kind]}.")
    return _open(trial, kind)


async def _ask(trial: ShopTrial, document: str, **variables: object) -> dict[str, Any]:
    client = trial.connector.client
    return (await client.query(document, variables, root=None, shape=dict[str, Any], points=20)).value


async def _full_page(stream: Listing[Any, Any]) -> str:
    root, guess, began = (
        plural_of(stream.kind),
        points(PAGE_SIZE, stream.documents.row_points),
        time.monotonic(),
    )
    answer = await stream.query(
        lambda: stream.documents.page, {"first": PAGE_SIZE}, root=root, shape=Raw, points=guess
    )
    cost = decode(answer.reply.body, _Priced).extensions.get("cost", {}).get("requestedQueryCost")
    return f"{root} ({cost} points, {time.monotonic() - began:.1f} s)"


async def _unsubscribed(trial: ShopTrial, customer: Customer) -> Customer:
    address, phone = customer.mailbox.email_address, customer.number
    at = clock.now() + DAY  # later than its consent by any clock; it is sent as Shopify's present
    data = asdict(OptOut(address, at, phone, at if phone else None))
    write = trial.upsert(address, data)
    for note in (await Consent(trial.connector, Options(), None).write([write])).values():
        raise Refused(masked(note))
    return await read(trial, address)
