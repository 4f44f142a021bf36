"""A large account is listed once. What is remembered of it never stands in for a fresh look at a contact."""

import pytest

from tests.connectors.brevo.writes import people, person
from waybill_connectors import EMAIL, SMS, Standing
from waybill_connectors.brevo.people import census, listing

NUMBER = "+4915123456781"
STRANGERS = [f"stranger{n}@example.com" for n in range(30)]


@pytest.fixture(autouse=True)
def small_pages(monkeypatch):
    monkeypatch.setattr(census, "_KEPT_FROM", 100)
    for module in (census, listing):
        monkeypatch.setattr(module, "PAGE", 100)


def age(crm):
    for contact in crm.by_id.values():
        contact.modified_at -= 3600


@pytest.fixture
async def crowd(crm, contacts):
    """An account of which some runner has made a roll."""
    crowd = [crm.add_contact(write.address) for write in people(1000)]
    age(crm)
    await contacts().audience.survey(STRANGERS)
    crm.calls.clear()
    return crowd


@pytest.mark.parametrize("existing", [False, True])
async def test_each_import_of_a_backfill_costs_the_same(crm, contacts, run_job, existing):
    for write in people(800) if existing else ():
        crm.add_contact(write.address, attributes=write.data, list_ids=[7])
    costs = []
    for start in range(0, 800, 100):
        age(crm)
        crm.calls.clear()
        assert len((await run_job(contacts().bulk, people(100, start))).confirmed) == 100
        costs.append(crm.calls["contacts.list"])
        if not existing:  # as the look for opt-outs does, before each import
            await contacts().audience.survey(STRANGERS)

    assert costs[2:] == [costs[2]] * 6
    assert (costs[2] < 10, len(crm.mailable(7))) == (True, 800)


@pytest.mark.parametrize("step", [1, 33])
async def test_an_unsubscribe_that_counts_as_no_change_joins_no_list(crm, contacts, crowd, run_job, step):
    crm.dates_opt_outs, writes = False, people(1000)[::step][:30]
    crm.unsubscribe(writes[3].address)

    (group,) = await contacts().bulk.group(writes)

    assert (group, crm.calls["contacts.list"] <= 5) == ([*writes[:3], *writes[4:]], True)
    await run_job(contacts().bulk, group)
    assert (len(crm.mailable(7)), crm.automations_for_blocked) == (29, [])


@pytest.mark.parametrize("shows_late", [False, True])
@pytest.mark.parametrize("deleted", [0, 2])
async def test_a_contact_that_came_since_does_not_pass_for_absent(crm, contacts, crowd, shows_late, deleted):
    crm.add_contact(STRANGERS[0], email_blacklisted=True).modified_at -= 3600 * shows_late
    for contact in crowd[:deleted]:
        crm.remove(contact)

    shown = await contacts().audience.survey([*STRANGERS, crowd[0].email])

    first = {crowd[0].email: None if deleted else Standing()}
    assert shown == dict.fromkeys(STRANGERS) | {STRANGERS[0]: Standing(EMAIL)} | first
    assert (crm.calls["contacts.list"] > 10) == bool(shows_late or deleted)


async def test_a_number_that_was_taken_before_the_last_search_is_in_no_import(crm, contacts, crowd):
    crm.add_contact("holder@example.com", attributes={"SMS": NUMBER[1:]})
    await contacts().audience.survey(STRANGERS)
    age(crm)
    others = [person(one, id=one, channels=EMAIL | SMS, SMS=None) for one in STRANGERS]

    assert await contacts("SMS").bulk.group([person(channels=EMAIL | SMS, SMS=NUMBER), *others]) == [others]


async def test_two_addresses_with_one_hash_do_not_pass_for_each_other(crm, contacts, monkeypatch):
    monkeypatch.setattr(census.Roll, "_hash", lambda *_: 1)
    for write in people(150):
        crm.add_contact(write.address)
    age(crm)

    for _ in range(2):
        assert await contacts().audience.survey(STRANGERS) == dict.fromkeys(STRANGERS)
