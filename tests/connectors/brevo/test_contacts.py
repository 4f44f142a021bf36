"""A single write lands whole or says what it lost, and never makes anyone mailable again."""

import asyncio
import json
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal

import msgspec
import pytest

from tests.connectors.brevo.writes import ADA, people, person, stored
from waybill_connectors import EMAIL, SMS, Failure, Refused, RunError
from waybill_connectors.brevo.attributes import Attribute, Schema

NUMBER = "+49 151 2345-6789"
DIGITS = "4915123456789"


async def test_attributes_are_read_once_and_only_for_a_write(crm, contacts):
    stream = contacts()
    assert (stream.channels, stream.bulk.takes(person()), crm.calls.total()) == (EMAIL, True, 0)
    await asyncio.gather(*(stream.write([write]) for write in people(3)))
    assert crm.calls == {"attributes.list": 1, "contacts.upsert": 3}
    assert crm.contacts["p2@example.com"].attributes == {"FIRSTNAME": "First2", "LASTNAME": "Last2"}
    assert len(crm.mailable(7)) == 3


async def test_a_write_leaves_an_opt_out_made_in_brevo(crm, contacts):
    crm.add_contact(ADA)
    crm.unsubscribe(ADA)
    await contacts().write([person(FIRSTNAME="Ada")])
    assert crm.contacts[ADA].attributes == {"FIRSTNAME": "Ada"}
    assert not crm.mailable()
    assert crm.writes[0].body.keys() == {"email", "attributes", "listIds", "updateEnabled"}


async def test_names_go_to_the_attributes_of_the_accounts_language(sandbox, contacts):
    french = sandbox.brevo(language="fr")
    await contacts(account=french).write([person(FIRSTNAME="Ada", LASTNAME="Byron")])
    assert french.contacts[ADA].attributes == {"PRENOM": "Ada", "NOM": "Byron"}


async def test_a_default_name_with_no_attribute_is_warned_of_and_noted(crm, contacts):
    del crm.attributes["LASTNAME"]
    assert "no attribute for LASTNAME" in (await contacts().check())[-1].message
    assert "LASTNAME" in (await contacts().write([person(FIRSTNAME="Ada", LASTNAME="Byron")]))["1"]


@pytest.mark.parametrize(
    ("mapped", "advice"),
    [
        (["FIRSTNAM"], "no attribute FIRSTNAM .* map FIRSTNAME"),
        (["PRENOM"], "map FIRSTNAME"),
        (["email"], "rename"),
        (["EXT_ID"], "SHOPIFY_ID"),
        (["WHATSAPP"], "consent"),
        (["FIRSTNAME", "firstname"], "twice"),
    ],
)
async def test_a_mapping_that_would_drop_rename_or_merge_sends_nothing(crm, contacts, mapped, advice):
    stream, write = contacts(*mapped), person(**dict.fromkeys(mapped, "x"))
    (finding,) = [finding for finding in await stream.check() if finding.level == "error"]
    for send in (stream.write, stream.bulk.start):
        with pytest.raises(RunError, match=f"write: .*{advice}") as error:
            await send([write])
        assert (error.value.failure, f"{error.value.detail}.") == (
            Failure.NODE_FAILED,
            f"write: {finding.message}",
        )
    assert not crm.seen_addresses


@pytest.mark.parametrize(
    ("kind", "value", "kept"),
    [
        ("text", 7, "7"),
        ("text", Decimal("1.50"), "1.50"),
        ("text", ("vip", "new"), "vip, new"),
        ("text", False, "false"),
        ("text", datetime(2025, 1, 2, 1, tzinfo=timezone(timedelta(hours=2))), "2025-01-01T23:00:00Z"),
        ("float", Decimal("12.10"), 12.1),
        ("float", "-3", -3),
        ("float", 0, 0),
        ("date", datetime(2025, 1, 2, 23, tzinfo=UTC), "2025-01-02"),
        ("date", date(1990, 5, 6), "1990-05-06"),
        ("boolean", "Yes", True),
        ("boolean", False, False),
        ("text", {"a": 1}, None),
        ("float", "1,234", None),
        ("float", "007", None),
        ("float", float("nan"), None),
        ("float", True, None),
        ("date", "01/02/2025", None),
        ("date", "2025-02-30", None),
        ("boolean", "maybe", None),
    ],
)
async def test_a_value_lands_in_its_attributes_type_or_costs_only_that_field(
    crm, contacts, kind, value, kept
):
    crm.attributes["X"] = kind
    stream, write = contacts("x", "FirstName"), person(x=value, FirstName="Ada")
    notes = await stream.write([write])
    assert crm.contacts[ADA].attributes == {"FIRSTNAME": "Ada"} | ({} if kept is None else {"X": kept})
    assert ("X was left out" in notes.get("1", "")) == (kept is None)
    assert await stream.holds(*stored([write]))


def test_choices_are_sent_as_brevo_spells_them():
    sizes = [{"label": "Small", "value": 1}, {"label": "French", "value": 0, "valueStr": "fr"}]
    listed = [
        {"name": "SIZE", "category": "category", "enumeration": sizes},
        {
            "name": "TAGS",
            "category": "normal",
            "type": "multiple-choice",
            "multiCategoryOptions": ["VIP", "New"],
        },
        {"name": "SCORE", "category": "calculated"},
    ]
    schema = Schema(msgspec.convert(listed, list[Attribute]), ["SIZE", "TAGS", "SCORE"])
    assert schema.convert(person(SIZE="small", TAGS=["vip", "New"])) == (
        {"SIZE": 1, "TAGS": ["VIP", "New"]},
        [],
    )
    assert schema.convert(person(SIZE="fr", TAGS="new")) == ({"SIZE": "fr", "TAGS": ["New"]}, [])
    attributes, notes = schema.convert(person(SIZE="Large", TAGS=["VIP", "old"]))
    assert (attributes, len(notes)) == ({}, 2)
    assert schema.agrees({"SIZE": 1, "TAGS": ["VIP", "New"]}, {"SIZE": "1", "TAGS": ["New", "VIP"]})
    assert not schema.agrees({"TAGS": ["VIP", "New"]}, {"TAGS": ["VIP"]})
    assert ["SCORE is a calculated" in problem for problem in schema.problems] == [True]


async def test_an_empty_value_clears_the_old_one(crm, contacts):
    crm.add_contact(ADA, attributes={"FIRSTNAME": "Ada", "LASTNAME": "Byron"})
    await contacts().write([person(FIRSTNAME="Ada", LASTNAME=None)])
    assert crm.contacts[ADA].attributes == {"FIRSTNAME": "Ada"}


async def test_a_number_is_sent_only_with_consent_to_sms(crm, contacts):
    stream, consenting = contacts("sms"), person(sms=NUMBER, channels=EMAIL | SMS)
    assert stream.channels == EMAIL | SMS
    await stream.write([person(sms=NUMBER)])
    assert crm.writes[0].body["attributes"] == {}
    await stream.write([consenting])
    assert crm.contacts[ADA].attributes == {"SMS": DIGITS}
    assert await stream.holds(consenting)


@pytest.mark.parametrize(
    ("number", "code", "note"),
    [
        (NUMBER, "duplicate_parameter", "another contact"),
        (NUMBER, "invalid_parameter", "another contact"),
        ("+1 000 000 0000", "duplicate_parameter", "not a valid number"),
        ("415 555 0132", "duplicate_parameter", "country code"),
    ],
)
async def test_a_bad_or_shared_number_costs_the_field_and_not_the_contact(crm, contacts, number, code, note):
    crm.conflict_code = code
    other = crm.add_contact("other@example.com", attributes={"SMS": DIGITS})
    crm.add_contact(ADA, attributes={"SMS": "33612345678"})
    write = person(SMS=number, FIRSTNAME="Ada", channels=EMAIL | SMS)
    assert note in (await contacts("SMS", "FIRSTNAME").write([write]))["1"]
    assert (crm.contacts[ADA].attributes, crm.mailable(7)) == ({"FIRSTNAME": "Ada"}, {ADA})
    assert crm.contacts["other@example.com"] is other
    assert other.attributes == {"SMS": DIGITS}


@pytest.mark.parametrize("address", ["no-address", "refused@example.com"])
async def test_a_records_own_fault_refuses_that_record(crm, contacts, address):
    crm.refused.add("refused@example.com")
    with pytest.raises(Refused, match="Brevo: "):
        await contacts("SMS").write([person(address, SMS=NUMBER, channels=EMAIL | SMS)])
    assert (crm.calls["contacts.upsert"], crm.contacts) == (1, {})


async def test_a_missing_list_fails_the_run_and_not_the_record(contacts):
    stream = contacts(list_id=8)
    assert [finding.level for finding in await stream.check()] == ["error", "ok"]
    for send in (stream.write, stream.bulk.start):
        with pytest.raises(RunError, match="write: Brevo has no list 8") as error:
            await send([person()])
        assert error.value.failure == Failure.NODE_FAILED


async def test_a_preview_warns_of_automations_and_writes_nothing(crm, contacts):
    findings = await contacts().check()
    assert [finding.level for finding in findings] == ["ok", "warning", "ok"]
    assert "automations" in findings[1].message
    assert not crm.writes


async def test_a_write_holds_only_while_attributes_and_list_agree(crm, contacts):
    stream, write = contacts(), person(FIRSTNAME="Ada", LASTNAME=None)
    assert not await stream.holds(write)
    await stream.write([write])
    assert await stream.holds(write)
    crm.contacts[ADA].attributes["LASTNAME"] = "Late"
    assert not await stream.holds(write)
    await stream.write([write])
    crm.contacts[ADA].list_ids.clear()
    assert not await stream.holds(write)


@pytest.mark.parametrize("code", ["duplicate_parameter", "invalid_parameter"])
async def test_an_address_that_another_contact_holds_is_one_conflict_under_either_code(crm, contacts, code):
    crm.refused.add(ADA)
    stream = contacts()
    context, send = stream.connector.context, stream.connector.context.request
    clash = {"code": code, "message": "Unable to update contact, email is already associated with another"}

    async def reworded(*arguments, **options):
        reply = await send(*arguments, **options)
        return replace(reply, body=json.dumps(clash).encode()) if reply.status == 400 else reply

    context.request = reworded

    with pytest.raises(Refused, match="belongs to another contact"):
        await stream.write([person(FIRSTNAME="Ada")])
    assert (crm.calls["contacts.upsert"], crm.writes) == (1, [])
