"""A single write lands whole or says what it lost, and never makes anyone mailable again."""

import asyncio
import json
import re
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from zoneinfo import ZoneInfo

import msgspec
import pytest

from tests.connectors.brevo.writes import ADA, people, person, stored
from waybill_connectors import EMAIL, SMS, Failure, Refused, Rehearsal, RunError
from waybill_connectors.brevo.people.attributes import Attribute, Schema

NUMBER = "+49 151 2345-6789"
DIGITS = "4915123456789"


async def test_attributes_are_read_once_and_only_for_a_write(crm, contacts):
    stream = contacts()
    assert (stream.channels, stream.bulk.takes(person()), crm.calls.total()) == (EMAIL, True, 0)
    await asyncio.gather(*(stream.write([write]) for write in people(3)))
    assert crm.calls == {"attributes.list": 1, "contacts.upsert": 3}
    assert crm.contacts["p2@example.com"].attributes == {"FIRSTNAME": "First2", "LASTNAME": "Last2"}
    assert len(crm.mailable(7)) == 3


@pytest.mark.parametrize("code", ["duplicate_parameter", "invalid_parameter"])
@pytest.mark.parametrize("revision", [1, 2])
@pytest.mark.parametrize("of_list", [None, 7])
async def test_a_write_leaves_an_opt_out_made_in_brevo_and_joins_no_list(
    crm, contacts, code, revision, of_list
):
    crm.conflict_code, contact = code, crm.add_contact(ADA)
    crm.unsubscribe(ADA, list_id=of_list)
    write = person(FIRSTNAME="Ada", revision=revision)
    await contacts().write([write])
    assert (contact.attributes, contact.list_ids, crm.automations) == ({"FIRSTNAME": "Ada"}, set(), {})
    assert crm.writes[0].body.keys() == {"email", "attributes", "updateEnabled"}
    assert await contacts().holds(write)


@pytest.mark.parametrize(
    ("exists", "revision", "calls"), [(False, 1, 1), (False, 2, 2), (True, 1, 3), (True, 2, 2)]
)
async def test_anyone_else_joins_the_list_and_a_new_contact_costs_one_call(
    crm, contacts, exists, revision, calls
):
    if exists:
        crm.add_contact(ADA).sms_blacklisted = True
    await contacts().write([person(FIRSTNAME="Ada", revision=revision)])
    assert (crm.mailable(7), crm.calls.total() - crm.calls["attributes.list"]) == ({ADA}, calls)


async def test_names_go_to_the_attributes_of_the_accounts_language(sandbox, contacts):
    french = sandbox.brevo(language="fr")
    await contacts(account=french).write([person(FIRSTNAME="Ada", LASTNAME="Byron")])
    assert french.contacts[ADA].attributes == {"PRENOM": "Ada", "NOM": "Byron"}


async def test_a_default_name_with_no_attribute_is_warned_of_once_and_fails_no_record(crm, contacts):
    del crm.attributes["LASTNAME"]
    assert "no attribute for LASTNAME" in (await contacts().check())[-1].message
    write = person(FIRSTNAME="Ada", LASTNAME="Byron")
    assert await contacts().rehearse(write) == Rehearsal({"FIRSTNAME": "Ada"})
    assert await contacts().write([write]) == {}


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
        ("text", Decimal("0E-8"), "0.00000000"),
        ("text", Decimal("1.2E-7"), "0.00000012"),
        ("text", Decimal("-1E+3"), "-1000"),
        ("text", [Decimal("1E-7"), 1e-07, 1e16, 1.0], "0.0000001, 0.0000001, 10000000000000000, 1.0"),
        ("text", "1E-7", "1E-7"),
        ("float", Decimal("0E-8"), 0),
        ("float", Decimal("1.2E-7"), 1.2e-7),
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
    rehearsal = await stream.rehearse(write)
    assert not crm.seen_addresses
    notes = await stream.write([write])
    assert rehearsal == Rehearsal(crm.contacts[ADA].attributes, notes.get("1", ""))
    assert crm.contacts[ADA].attributes == {"FIRSTNAME": "Ada"} | ({} if kept is None else {"X": kept})
    assert ("X was left out" in notes.get("1", "")) == (kept is None)
    assert await stream.holds(*stored([write]))


@pytest.mark.parametrize(
    ("value", "zone", "day"),
    [
        (datetime(1980, 6, 1, 22, tzinfo=UTC), "Europe/Berlin", "1980-06-02"),
        (datetime(1960, 6, 2, tzinfo=ZoneInfo("Asia/Tokyo")), "Asia/Tokyo", "1960-06-02"),
        (datetime(2025, 1, 2, 3, tzinfo=UTC), "America/New_York", "2025-01-01"),
        ("2025-01-02T03:00:00Z", "America/New_York", "2025-01-01"),
        ("2025-01-02T00:30:00+02:00", "UTC", "2025-01-02"),
        ("2025-01-02 00:30", "America/New_York", "2025-01-02"),
        (date(2025, 1, 2), "America/New_York", "2025-01-02"),
        (datetime(1, 1, 1, tzinfo=UTC), "America/New_York", None),
    ],
)
async def test_a_time_falls_on_its_day_in_the_sources_zone(crm, contacts, run_job, value, zone, day):
    crm.attributes["BORN"] = "date"
    stream = contacts("BORN")
    singly, imported = person(BORN=value, zone=zone), person("bob@example.com", id="2", BORN=value, zone=zone)
    await stream.write([singly])
    verdict = await run_job(stream.bulk, stored([imported]))
    assert [contact.attributes.get("BORN") for contact in crm.contacts.values()] == [day, day]
    assert (verdict.confirmed.keys(), await stream.holds(*stored([singly]))) == ({"2"}, True)


@pytest.mark.parametrize(
    ("typed", "sent"),
    [
        ("+44 (0)20 7946 0959", "+442079460959"),
        ("+44 020 7946 0958", "+442079460958"),
        ("+49 30/23125000", "+493023125000"),
        ("(0049) 30 23125000", "+493023125000"),
        ("Tel. +49\u00a030\u201123125000", "+493023125000"),
        ("+39 06 6988 1234", "+390669881234"),
        ("030 23125000", "country code"),
        ("493023125000", "country code"),
        (493023125000, "country code"),
        ("+999 1234567", "country code"),
        ("+1 555 0142", "too short or too long"),
        ("+49 30 231 home", "letters or an extension"),
        ("+49 30 23125000#12", "letters or an extension"),
    ],
)
async def test_a_number_as_people_type_it_is_sent_in_e164_or_not_at_all(crm, contacts, typed, sent):
    stream, write = contacts("LANDLINE_NUMBER"), person(LANDLINE_NUMBER=typed)
    rehearsal, notes = await stream.rehearse(write), await stream.write([write])
    if sent.startswith("+"):
        assert (rehearsal, notes) == (Rehearsal({"LANDLINE_NUMBER": sent}), {})
        assert crm.contacts[ADA].attributes == {"LANDLINE_NUMBER": sent[1:]}
    else:
        assert re.fullmatch(f"LANDLINE_NUMBER was left out: .*{sent}.*", notes["1"])
        assert (rehearsal, crm.contacts[ADA].attributes) == (
            Rehearsal({"LANDLINE_NUMBER": None}, notes["1"]),
            {},
        )


async def test_a_decimal_of_a_billion_digits_is_not_written_out(contacts):
    notes = await contacts().write([person(FIRSTNAME=Decimal("1E+999999999"))])
    assert notes == {"1": "FIRSTNAME was left out: too many digits to write out."}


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
    assert await stream.rehearse(person(sms=NUMBER)) == Rehearsal({})
    assert await stream.write([person(sms=NUMBER)]) == {}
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
    assert (crm.calls["contacts.upsert"], crm.writes) == (2, [])


@pytest.mark.parametrize(("holder", "calls", "kept"), [("other@example.com", 2, None), (ADA, 3, DIGITS)])
async def test_a_first_write_tells_its_own_number_from_anothers(crm, contacts, holder, calls, kept):
    crm.add_contact(holder, attributes={"SMS": DIGITS})
    notes = await contacts("SMS").write([person(SMS=NUMBER, channels=EMAIL | SMS)])
    assert (crm.contacts[ADA].attributes.get("SMS"), bool(notes)) == (kept, not kept)
    assert crm.calls["contacts.upsert"] + crm.calls["contacts.get"] == calls
