from datetime import date
from decimal import Decimal

import pytest
from pydantic import ValidationError

from tests.connectors.brevo.writes import ADA, item, person
from waybill_connectors import Refused
from waybill_connectors.brevo.commerce.events import BrevoEventOptions, Events


@pytest.fixture
def events(crm, connect):
    crm.add_contact(ADA)
    return Events(connect(), BrevoEventOptions(name="left"), None)


async def test_properties_arrive_in_the_form_that_brevo_takes_and_change_no_attribute(crm, events):
    data = {
        "total": Decimal("19.90"),
        "first name": None,
        "due on": date(2026, 5, 1),
        "tags": [None, {"a.b": 1}],
    }

    await events.write([person(**data, odd=Decimal("NaN"))])

    expected = {"total": 19.9, "due_on": "2026-05-01", "tags": [{"a_b": 1}], "waybill_key": "key-1"}
    assert [(one.name, one.properties) for one in crm.events] == [("left", expected)]
    assert crm.contacts[ADA].attributes == {}


async def test_a_contact_that_is_deleted_after_the_look_is_not_created_again(crm, events):
    await events.audience.look(ADA)
    crm.remove(crm.contacts[ADA])

    for write in (person(), person("stranger@example.com")):
        with pytest.raises(Refused):
            await events.write([write])

    assert (crm.contacts, crm.events) == ({}, [])
    assert await events.has_arrived(person()) is None


async def test_too_many_items_are_cut_to_fit_and_the_note_says_so(crm, events):
    notes = await events.write([person(items=[item()] * 900, total=5)])

    assert f"items was cut to its first {len(crm.events[0].properties['items'])} of 900" in notes["1"]
    with pytest.raises(Refused, match="50 KB"):
        await events.write([person(text="x" * 50_000)])


async def test_names_that_brevo_would_refuse_are_named_before_any_run(connect):
    with pytest.raises(ValidationError, match="letters, digits"):
        BrevoEventOptions(name="Checkout abandoned")

    findings = await Events(connect(), BrevoEventOptions(name="left"), ["total", "my total"]).check()

    assert [one.message[:8] for one in findings if one.level == "error"] == ["my total"]
