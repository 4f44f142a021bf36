"""Which blocks are a person's own, what finding that out costs, and the webhooks that hint at them."""

import json
from datetime import timedelta

import pytest

from waybill_connectors import Delivery, Hint, Scan
from waybill_connectors.brevo import Brevo
from waybill_connectors.brevo.people.hooks import BrevoHooks, token
from waybill_connectors.kit.sources import walk

ADA, PHONE, URL = "ada@example.com", "4915100000001", "http://127.0.0.1:1/hooks/w/crm/x"
SETTINGS = Brevo.settings_type(api_key="key")


@pytest.fixture
def brevo(crm, make_context):
    def make(api_key=crm.api_key):
        return Brevo(Brevo.settings_type(api_key=api_key, base_url=crm.base_url), make_context("brevo"))

    return make


@pytest.fixture
def source(brevo):
    kind = Brevo.sources["opt_outs"]
    return kind(brevo(), kind.options_type())


@pytest.mark.parametrize(
    ("events", "channels"),
    [
        ("", ""),
        ("unsubscribe", "email"),
        ("complain", "email"),
        ("unsubscribe:400", "email"),
        ("unsubscribe:400 block_by_staff", "email"),
        ("bounce", ""),
        ("block_by_staff", ""),
        ("leave_consent_group", ""),
        ("unsubscribe resubscribe", ""),
        ("stop_sms", "phone"),
        ("stop_sms bounce", "phone"),
        ("unsubscribe:400 stop_sms", "email phone"),
        ("our_sms_block", ""),
        ("our_sms_block unsubscribe", "email"),
        ("our_sms_block unsubscribe resubscribe", ""),
    ],
)
async def test_only_a_persons_own_opt_out_is_given(crm, source, events, channels):
    contact = crm.add_contact(ADA, attributes={"SMS": PHONE})
    contact.created_at -= 500 * 86_400
    for name, _, days in (event.partition(":") for event in events.split()):
        if name == "our_sms_block":
            contact.sms_blacklisted = True
        else:
            getattr(crm, name)(ADA, **({"days_ago": int(days)} if days else {}))

    [record] = await walk(source, Scan())

    assert [name for name in ("email", "phone") if record.fields[name]] == channels.split()
    assert (record.id, bool(record.skip)) == (str(contact.id), not channels)
    assert await source.fetch([ADA, f"+{PHONE}", "nobody@example.com", "+1", "lists"]) == [record] * 2


async def test_a_block_is_looked_into_once_a_week_unless_it_changes(crm, source):
    contact = crm.add_contact(ADA)
    crm.bounce(ADA, days_ago=200)
    contact.created_at, contact.modified_at = (contact.created_at - 300 * 86_400,) * 2

    async def calls():
        crm.calls.clear()
        [record] = await walk(source, Scan())
        return crm.calls["contacts.stats"], record.fields["email"]

    assert [await calls(), await calls()] == [(4, None), (0, None)]
    crm.unsubscribe(ADA)
    assert await calls() == (1, ADA)


@pytest.mark.parametrize("deleted", [5, 21, 990])
async def test_deletions_during_a_listing_hide_nobody(crm, source, deleted):
    contacts = [crm.add_contact(f"n{number}@example.com") for number in range(1500)]
    first = await source.read(Scan(), None)
    for contact in contacts[1000 - deleted : 1000]:
        crm.remove(contact)

    rest = await walk(source, Scan(), first.next)

    assert [record.id for record in first.records + rest] == [str(contact.id) for contact in contacts]


async def test_a_page_with_many_blocks_ends_early(crm, source):
    for number in range(40):
        crm.unsubscribe(crm.add_contact(f"n{number}@example.com").email)
    first = await source.read(Scan(), None)
    assert len(first.records) == 30
    assert len(await walk(source, Scan(), first.next)) == 10
    assert await source.count(Scan(until=first.records[0].updated_at - timedelta(seconds=1))) == 0


async def test_subscribing_again_adds_nothing_and_follows_a_new_key(crm, brevo):
    renewed = brevo(crm.new_key()["api_key"])
    for connector in (brevo(), brevo(), renewed):
        assert [one.level for one in await connector.subscribe(URL)] == ["ok"]

    assert [(one.type, one.channel, one.auth["token"]) for one in crm.webhooks.subscriptions] == [
        ("marketing", channel, token(renewed.settings)) for channel in ("email", "sms")
    ]
    assert [one.level for one in await renewed.unsubscribe(URL)] == ["ok"]
    assert crm.webhooks.subscriptions == []


@pytest.mark.parametrize(
    ("body", "named"),
    [
        ({"id": 1, "event": "unsubscribe", "email": ADA}, [ADA]),
        ([{"event": "spam", "email": ADA}, 5, {"event": "unsubscribe", "email": [ADA]}], [ADA]),
        ({"event": "contact_updated", "content": [{"email": ADA, "emailBlacklist": True}]}, [ADA]),
        ({"event": "contact_updated", "content": [{"email": ADA, "attributes": {}}]}, []),
        ({"msg_status": "unsubscribed", "to": int(PHONE)}, [f"+{PHONE}"]),
        ({"event": "hard_bounce", "email": ADA}, []),
        ({"event": "unsubscribe", "email": 5}, []),
        (None, []),
    ],
)
def test_what_a_webhook_names(body, named):
    delivery = Delivery({}, json.dumps(body).encode())
    assert BrevoHooks(SETTINGS).read(delivery) == [Hint("opt_outs", name) for name in named]


@pytest.mark.parametrize("given", ["", "Bearer ", "Bearer key", f"Bearer {token(SETTINGS)}"])
def test_only_the_token_is_authentic(given):
    authentic = BrevoHooks(SETTINGS).is_authentic(Delivery({"Authorization": given}, b"{}"))
    assert authentic is given.endswith(token(SETTINGS))
