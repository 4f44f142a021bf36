"""What Waybill assumes of Brevo, where its documentation does not say."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from waybill_connectors import (
    EMAIL,
    Broken,
    Checklist,
    Missing,
    NotTried,
    Refused,
    expect,
    masked,
    values,
)
from waybill_connectors.brevo import scratch
from waybill_connectors.brevo.answers import Rejected
from waybill_connectors.brevo.api import spelt
from waybill_connectors.brevo.commerce.ecommerce import Ecommerce
from waybill_connectors.brevo.commerce.events import BrevoEventOptions, Events
from waybill_connectors.brevo.commerce.order_batches import read_orders
from waybill_connectors.brevo.commerce.order_format import StoredOrder
from waybill_connectors.brevo.out_of_reach import OUT_OF_REACH
from waybill_connectors.brevo.people import subscriptions
from waybill_connectors.brevo.people.attributes import CLEAR, Schema
from waybill_connectors.brevo.people.audience import BrevoAudience
from waybill_connectors.brevo.people.contact_format import Contact
from waybill_connectors.brevo.people.creation import create_attribute
from waybill_connectors.brevo.people.directory import BY_EMAIL, contact_path, find, find_all, spellings
from waybill_connectors.brevo.people.import_rows import Shape
from waybill_connectors.brevo.scratch import SHOWN_WITHIN, BrevoTrial, new_contact, read, spend_hourly
from waybill_connectors.toolbox import MINUTE, SECOND, clock

_EVENT = "waybill_certify"
_VALUES = {"text": "Zoë, “quoted”", "number": 1234.5, "date": "2020-02-29", "boolean": True}
_NO_SUCH_LIST = 2**31 - 1

CHECKLIST = Checklist(
    "Brevo API v3",
    scratch.SCRATCHES,
    also=[
        f"It sends its own contacts the event {_EVENT}, which starts only an automation of that name.",
        "It lists the contacts that changed while it ran and the newest orders, and keeps nothing of them.",
    ],
    lasting=[f"The name {_EVENT} may stay among the account's events."],
)
check = CHECKLIST.check


@check
async def upsert_keeps_block(trial: BrevoTrial) -> str:
    """An upsert that does not name the block leaves a contact blocked."""
    address = (await new_contact(trial)).address
    await trial.connector.api.save("POST", "/contacts", {"email": address, "updateEnabled": True})
    await trial.pause(2 * SECOND)  # or a read that lags would pass for proof
    expect((await read(trial, address)).email_blacklisted, "The contact became mailable.")
    return "The contact stayed blocked."


@check
async def own_block_is_no_opt_out(trial: BrevoTrial) -> str:
    """A block through the API is not recorded as the person's own unsubscribe, and can be lifted."""
    audience = BrevoAudience(trial.connector.api, None)
    address = (await new_contact(trial, emailBlacklisted=False)).address
    await audience.block(address, EMAIL)
    await trial.pause(10 * SECOND)  # statistics may lag
    blocked = await read(trial, address)
    expect(blocked.email_blacklisted, "The block did not show.")
    expect(not blocked.objected, "The block showed as the person's own, so Waybill would never lift it.")
    await audience.unblock(address, EMAIL)
    lifted = await read(trial, address, lambda one: not one.email_blacklisted)
    expect(not lifted.email_blacklisted, "The block could not be lifted.")
    dated = blocked.statistics and blocked.statistics.block_times
    return "It showed as an unsubscribe by an administrator." if dated else "It showed as no unsubscribe."


@check
async def address_case_is_ignored(trial: BrevoTrial) -> str:
    """A contact that was made with capitals in its address is found in lower case."""
    address = await scratch.new_address(trial, lambda word: f"{word.upper()}@example.com")
    await scratch.create(trial, address)
    found = await trial.until(lambda: find(trial.connector.api, address.lower()), SHOWN_WITHIN)
    expect(found, "It was not found, so an opt-out would miss it.")
    return "It was found."


@check
async def domain_spellings_are_found(trial: BrevoTrial) -> str:
    """A contact whose domain is not ASCII is found in Unicode or in punycode."""
    address = await scratch.new_address(trial, "{}@xn--bcher-kva.example.com".format)
    for spelling in sorted(spellings(address), key=str.isascii):
        with suppress(Rejected):
            await scratch.create(trial, spelling)
            break
    else:
        raise NotTried("Brevo took the address in neither spelling.")
    found = await trial.until(lambda: find_all(trial.connector.api, address), SHOWN_WITHIN)
    expect([one for one in found.values() if one.address == address], "Neither spelling gave that address.")
    return f"It was found in {' and '.join('punycode' if one.isascii() else 'Unicode' for one in found)}."


@check
async def values_read_back(trial: BrevoTrial) -> str:
    """Text, a number, a date and a boolean read back as they were sent."""
    sent = await _values(trial)
    return await _compare(trial, sent, await new_contact(trial, attributes=sent))


@check
async def choices_read_back(trial: BrevoTrial) -> str:
    """Category and multiple-choice values read back as they were sent."""
    api, options = trial.connector.api, ["Red", "Blue"]
    category, multiple = await scratch.new_attribute_name(trial), await scratch.new_attribute_name(trial)
    labels = {"enumeration": [{"value": code, "label": label} for code, label in enumerate(options, 1)]}
    choices = {"type": "multiple-choice", "multiCategoryOptions": options}
    try:
        await api.post_plain(f"/contacts/attributes/category/{category}", labels, 201)
        await api.post_plain(f"/contacts/attributes/normal/{multiple}", choices, 201)
    except Rejected as rejection:
        raise NotTried(f"Brevo would not create such attributes: {masked(rejection.message)}") from None
    data = {category: "Blue", multiple: options}
    sent, notes = Schema(await scratch.attributes(trial), data).convert(trial.upsert("", data))
    expect(len(sent) == len(data) and not notes, "The attributes were not listed with their options.")
    return await _compare(trial, sent, await new_contact(trial, attributes=sent))


@check
async def empty_string_clears(trial: BrevoTrial) -> str:
    """The empty string clears an attribute of every type, `SMS` included."""
    address, blanks = await _filled_contact(trial)
    body = {"email": address, "updateEnabled": True, "attributes": blanks}
    await trial.connector.api.save("POST", "/contacts", body)
    await _compare(trial, blanks, await read(trial, address, lambda one: not one.phones))
    return "All were cleared."


@check
async def long_attribute_name_is_taken(trial: BrevoTrial) -> str:
    """An attribute's name may have 50 letters, digits and underscores."""
    await trial.once(scratch.typed_attributes)  # or the key or the quota may be at fault
    wanted = Missing(kind="attribute", name=await scratch.new_attribute_name(trial, 50))
    finding = (await create_attribute(trial.connector.api, wanted)).finding
    expect(finding.level == "ok", finding.message)
    return "It was created."


@check
async def errors_name_their_cause(trial: BrevoTrial) -> str:
    """The wording of an error tells a bad number, a shared number and a missing list from other faults."""
    number = (await scratch.new_contact_with_number(trial)).phones["SMS"]
    bad = await _refusal(trial, "bad number", attributes={"SMS": "+10000000000"})
    expect(bad.mentions("sms", "phone") and not bad.conflict, f"For a bad number: {masked(bad.message)}")
    shared = await _refusal(trial, "shared number", attributes={"SMS": number})
    over_the_number = shared.conflict and shared.mentions("sms") and not shared.mentions("email")
    expect(over_the_number, f"For a shared number: {masked(shared.message)}")
    missing = await _refusal(trial, "missing list", listIds=[_NO_SUCH_LIST])
    expect(missing.list_is_gone, f"For a missing list: {masked(missing.message)}")
    return " ".join(f"“{masked(one.message)}”" for one in (bad, shared, missing))


@check
async def creating_import_changes_nobody(trial: BrevoTrial) -> str:
    """An import with `updateExistingContacts: false` changes and merges no contact that exists."""
    text = (await trial.once(scratch.typed_attributes))["text"]
    holder = await scratch.new_contact_with_number(trial)
    other = await new_contact(trial, attributes={text: "before"})
    row = {"email": other.address, "attributes": {text: "after", **holder.phones}}
    seconds = await scratch.run_import(trial, [row], Shape(creates=True).flags)
    after = [await find(trial.connector.api, one.address) for one in (holder, other)]
    expect(all(after), "Two contacts were merged.")
    expect([one and one.attributes for one in after] == [holder.attributes, other.attributes], "One changed.")
    joined = ", but one joined the list" if any(one and one.list_ids for one in after) else ""
    return f"Neither changed{joined}. The import took at most {seconds} s."


@check
async def import_keeps_block(trial: BrevoTrial) -> str:
    """An import that updates a contact leaves it blocked."""
    contact, _ = await trial.once(_cleared_by_import)
    expect(contact.email_blacklisted, "The contact became mailable.")
    return "The contact stayed blocked."


@check
async def import_clears(trial: BrevoTrial) -> str:
    """In an import, the empty string clears an attribute of every type, `SMS` included."""
    contact, blanks = await trial.once(_cleared_by_import)
    await _compare(trial, blanks, contact)
    return "All were cleared."


@check
async def empty_listing_is_read(trial: BrevoTrial) -> str:
    """A listing without contacts has one of the forms that Waybill reads."""
    listed = await trial.connector.api.page(
        "/contacts", list[Contact], {"listIds": await scratch.new_list(trial)}
    )
    expect(not listed.rows, "An empty list gave contacts.")
    return "It had no count." if listed.count is None else f"It had the count {listed.count}."


@check
async def contacts_rise_by_id(trial: BrevoTrial) -> str:
    """`GET /contacts` lists by rising id."""
    _, ids = await trial.once(_listed_contacts)
    expect(ids == sorted(ids), "The ids did not rise.")
    return f"{len(ids)} ids rose."


@check
async def contacts_filter_by_ids(trial: BrevoTrial) -> str:
    """`GET /contacts` filters by `ids`."""
    _, ids = await trial.once(_listed_contacts)
    found = await trial.connector.api.having("contacts", list[Contact], ids[:2])
    expect({one.id for one in found} == set(ids[:2]), "2 ids gave other contacts, or not both.")
    return "2 ids gave just those contacts."


@check
async def contacts_count_exactly(trial: BrevoTrial) -> str:
    """`GET /contacts` counts exactly what its filter lets in."""
    api, (since, _) = trial.connector.api, await trial.once(_listed_contacts)

    async def agree() -> bool:
        counted = (await api.page("/contacts", list[Contact], {**since, "limit": 1})).count
        return counted == len((await api.page("/contacts", list[Contact], {**since, "limit": 1000})).rows)

    expect(await trial.until(agree, SHOWN_WITHIN), "The count and the listing differed for a minute.")
    return "The count and the listing agreed."


@check
async def change_moves_modified_at(trial: BrevoTrial) -> str:
    """A block through the API moves `modifiedAt`, and `modifiedSince` then lists the contact."""
    api, before = trial.connector.api, await new_contact(trial, emailBlacklisted=False)
    await trial.pause(2 * SECOND)
    await BrevoAudience(api, None).block(before.address, EMAIL)
    moved_to = (await read(trial, before.address, lambda one: one.email_blacklisted)).modified_at
    if moved_to is None or moved_to == before.modified_at:
        raise Broken("It did not move.")
    since: dict[str, str | int] = {"modifiedSince": spelt(values.in_utc(moved_to)), "limit": 1000}

    async def is_listed() -> bool:
        return before.id in [one.id for one in (await api.page("/contacts", list[Contact], since)).rows]

    expect(await trial.until(is_listed, SHOWN_WITHIN), "It moved, but was not listed within a minute.")
    return "It moved, and was listed."


@check
async def identifier_moves_modified_at(trial: BrevoTrial) -> str:
    """A change of a contact's number or address moves `modifiedAt`."""
    before, address = await scratch.new_contact_with_number(trial), await scratch.new_address(trial)
    for name, value, found_at in (("SMS", CLEAR, before.address), ("EMAIL", address, address)):
        await trial.pause(2 * SECOND)
        await trial.connector.api.save(
            "PUT", contact_path(before.address), {"attributes": {name: value}}, BY_EMAIL
        )
        after = await read(trial, found_at, lambda one: not one.phones)
        if name == "SMS" and after.phones:
            raise NotTried("The number could not be cleared.")
        expect(after.modified_at != before.modified_at, f"It did not move with {name}.")
        before = after
    return "It moved with both."


@check
async def event_reads_back(trial: BrevoTrial) -> str:
    """An event is listed with its properties, so that one in doubt can be looked for."""
    events, write = _events(trial), trial.upsert((await new_contact(trial)).address, {"total": 1})
    await events.write([write])
    began = clock.now()

    async def has_arrived() -> bool | None:
        await spend_hourly(trial)
        return await events.has_arrived(write)

    arrived = await trial.until(has_arrived, 5 * MINUTE, longest_pause=2 * MINUTE)
    expect(arrived, "It was not listed within 5 minutes.")
    return f"It was listed within {(clock.now() - began) // SECOND + 1} s."


@check
async def event_creates_no_contact(trial: BrevoTrial) -> str:
    """An event for the id of a contact that was just deleted creates none."""
    events, address = _events(trial), (await new_contact(trial)).address
    await events.audience.look(address)
    await events.audience.delete(address)
    seen, within = "The event was accepted, and no contact came of it in a minute.", SHOWN_WITHIN
    try:
        await events.write([trial.upsert(address, {"total": 1})])
    except Refused:
        seen, within = "The event was refused.", 0 * SECOND
    expect(not await trial.until(lambda: scratch.exists(trial, address), within), "It created the contact.")
    return seen


@check
async def sms_webhook_is_taken(trial: BrevoTrial) -> str:
    """A marketing webhook for SMS takes the event `unsubscribed`."""
    await spend_hourly(trial, 3)
    url = await trial.new(scratch.WEBHOOKS, "https://{}.invalid/".format)
    levels = {one.level for one in await subscriptions.subscribe(trial.connector.api, url, trial.mark)}
    if "error" in levels:
        raise NotTried("Brevo refused a webhook for email too. It may mind the address, or have 40 already.")
    expect("warning" not in levels, "It took the webhook for email, and refused the one for SMS.")
    return "It was created."


@check
async def orders_filter_by_own_date(trial: BrevoTrial) -> str:
    """`GET /orders` filters by the date that an order was sent with, and not by when it came."""
    api = trial.connector.api
    await spend_hourly(trial, 4)
    if (finding := await Ecommerce(api).check()).level == "error":
        raise NotTried(finding.message)
    if not (newest := (await api.page("/orders", list[StoredOrder], {"sort": "desc", "limit": 1})).rows):
        raise NotTried("The account has no order, and Brevo could not delete one that the check made.")
    id, at = newest[0].id, values.in_utc(newest[0].created_at)
    before, after = [
        id in [one.id for one in await read_orders(api, since, sort="desc")]
        for since in (at - SECOND, at + SECOND)
    ]
    expect(before, "The newest order was not listed from a second before its date.")
    expect(not after, "The newest order was still listed from a second after its date.")
    return "The newest order was listed up to its own date, and no later."


for _point in OUT_OF_REACH:
    CHECKLIST.out_of_reach(*_point)


def _events(trial: BrevoTrial) -> Events:
    return Events(trial.connector, BrevoEventOptions(name=_EVENT), None)


async def _values(trial: BrevoTrial) -> dict[str, Any]:
    return {name: _VALUES[kind] for kind, name in (await trial.once(scratch.typed_attributes)).items()}


async def _filled_contact(trial: BrevoTrial) -> tuple[str, dict[str, str]]:
    """Its address, and the attributes that would clear it."""
    sent = await _values(trial)
    return (await scratch.new_contact_with_number(trial, sent)).address, dict.fromkeys([*sent, "SMS"], CLEAR)


async def _cleared_by_import(trial: BrevoTrial) -> tuple[Contact, dict[str, str]]:
    address, blanks = await _filled_contact(trial)
    await scratch.run_import(trial, [{"email": address, "attributes": blanks}], Shape(creates=False).flags)
    return await read(trial, address, lambda one: not one.phones), blanks


async def _compare(trial: BrevoTrial, sent: Mapping[str, Any], contact: Contact) -> str:
    found = contact.attributes or {}
    differing = Schema(await scratch.attributes(trial), sent).differing(sent, found)
    pairs = (f"{name} was sent {sent[name]!r}, and read {found.get(name)!r}." for name in differing)
    expect(not differing, masked(" ".join(pairs)))
    return "All read back."


async def _refusal(trial: BrevoTrial, fault: str, **fields: object) -> Rejected:
    try:
        await scratch.create(trial, await scratch.new_address(trial), **fields)
    except Rejected as rejection:
        return rejection
    raise Broken(f"A contact with a {fault} was accepted.")


async def _listed_contacts(trial: BrevoTrial) -> tuple[dict[str, str | int], list[int]]:
    """A filter that lets in three new contacts, and the ids that it lists."""
    made = [await new_contact(trial) for _ in range(3)]
    since: dict[str, str | int] = {"createdSince": spelt(values.in_utc(made[0].created_at)), "sort": "asc"}

    async def ids() -> list[int]:
        page = await trial.connector.api.page("/contacts", list[Contact], {**since, "limit": 1000})
        listed = [one.id for one in page.rows]
        return listed if {one.id for one in made} <= set(listed) else []

    expect(found := await trial.until(ids, SHOWN_WITHIN), "New contacts were not listed within a minute.")
    return since, found
