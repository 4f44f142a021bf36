"""Blocks land whatever else is wrong, create nobody, and every sign of an opt-out is seen."""

from unittest.mock import ANY

import pytest

from tests.connectors.brevo.writes import ADA
from waybill import clock
from waybill.clock import DAY, HOUR, MINUTE, SECOND
from waybill_connectors import EMAIL, NO_CHANNEL, SMS, Refused, RunError, Standing
from waybill_connectors.brevo.people.listing import Listing


@pytest.fixture
def audience(contacts):
    return contacts("NO_SUCH_ATTRIBUTE").audience


@pytest.mark.parametrize("event", ["unsubscribe", "bounce", "complain"])
async def test_an_objection_is_seen(crm, audience, event):
    crm.add_contact(ADA, list_ids=[7])
    getattr(crm, event)(ADA)
    assert await audience.look(ADA) == Standing(EMAIL, EMAIL, lists=frozenset({"7"}))


@pytest.mark.parametrize("days_ago", [0, 91, 177, 178, 499, None])
async def test_an_objection_of_any_age_is_found(crm, audience, days_ago):
    contact = crm.add_contact(ADA, email_blacklisted=True)
    contact.created_at -= 500 * 86_400
    if days_ago is not None:
        crm.unsubscribe(ADA, days_ago=days_ago)
    assert await audience.objections(ADA) == (NO_CHANNEL if days_ago is None else EMAIL)


@pytest.mark.parametrize("recorded", [True, False])
async def test_a_block_by_the_api_or_by_staff_is_no_objection(crm, audience, recorded):
    crm.records_api_blocks = recorded
    crm.add_contact(ADA).created_at -= 500 * 86_400
    crm.block_by_staff(ADA, days_ago=200)
    await audience.block(ADA, EMAIL)
    standing = await audience.look(ADA)
    assert (standing.blocked, standing.objected, bool(standing.blocked_at)) == (EMAIL, NO_CHANNEL, recorded)
    assert await audience.objections(ADA) == NO_CHANNEL
    crm.unsubscribe(ADA, days_ago=1)
    assert (await audience.look(ADA)).objected == EMAIL


@pytest.mark.parametrize("ahead", [-3 * HOUR, 0 * HOUR, 3 * HOUR])
async def test_the_latest_block_is_dated_by_our_clock(crm, audience, skip, ahead):
    skip(ahead)
    crm.add_contact(ADA)
    before = clock.now()
    for days_ago in (5, 1, 9):
        crm.block_by_staff(ADA, days_ago=days_ago)
    blocked_at = (await audience.look(ADA)).blocked_at
    took = clock.now() - before
    assert before - SECOND <= blocked_at + DAY <= before + took + 2 * SECOND


async def test_an_error_in_place_of_old_statistics_does_not_pass_for_no_objection(crm, audience):
    crm.add_contact(ADA).created_at -= 500 * 86_400
    crm.unsubscribe(ADA, days_ago=200)
    crm.fault("error_in_200", on="contacts.stats")
    with pytest.raises(RunError, match="could not be read"):
        await audience.objections(ADA)


async def test_leaving_one_list_is_an_objection(crm, audience):
    crm.add_contact(ADA)
    crm.unsubscribe(ADA, list_id=3)
    assert await audience.look(ADA) == Standing(NO_CHANNEL, EMAIL)


async def test_leaving_a_consent_group_is_an_objection(crm, audience):
    crm.add_contact(ADA).groups_left = (1,)
    assert await audience.look(ADA) == Standing(NO_CHANNEL, EMAIL)


@pytest.mark.parametrize("address", [ADA, "two@@example.com", "1", "..", "lists", "é@example.com"])
async def test_an_unknown_or_impossible_address_is_absent_and_stays_so(crm, audience, address):
    first = crm.add_contact("first@example.com")
    assert await audience.look(address) is None
    await audience.block(address, EMAIL, leave=["7"])
    await audience.unblock(address, EMAIL)
    await audience.join(address, ["7"])
    await audience.leave("7", [address])
    assert (crm.mailable(), crm.writes) == ({first.email}, [])


@pytest.mark.parametrize("address", [ADA, "a+b/c?d#e%41&f@example.com"])
async def test_each_channel_is_blocked_and_unblocked_by_itself(crm, audience, address):
    contact = crm.add_contact(address, list_ids=[7])
    await audience.block(address, SMS)
    assert await audience.look(address) == Standing(SMS, lists=frozenset({"7"}))
    await audience.block(address, EMAIL, leave=["7"])
    await audience.block(address, EMAIL, leave=["7"])
    assert (crm.mailable(), contact.list_ids) == (set(), set())
    assert await audience.look(address) == Standing(EMAIL | SMS, blocked_at=ANY)
    await audience.unblock(address, EMAIL)
    assert (crm.mailable(), contact.sms_blacklisted) == ({address}, True)


async def test_leaving_the_list_alone_changes_no_block(crm, audience):
    crm.add_contact(ADA, list_ids=[7], email_blacklisted=True)
    await audience.block(ADA, NO_CHANNEL, leave=["7"])
    assert await audience.look(ADA) == Standing(EMAIL)


async def test_a_block_lands_when_the_list_is_gone(crm, audience):
    crm.add_contact(ADA, list_ids=[7])
    del crm.lists[7]
    await audience.block(ADA, EMAIL, leave=["7"])
    assert not crm.mailable()


@pytest.mark.parametrize("channels", [EMAIL, NO_CHANNEL])
async def test_one_list_that_is_gone_holds_up_no_other(crm, audience, channels):
    crm.lists[9] = "VIP"
    contact = crm.add_contact(ADA)
    await audience.join(ADA, ["7", "8", "9"])
    assert contact.list_ids == {7, 9}
    await audience.block(ADA, channels, leave=["7", "8", "9"])
    assert (contact.list_ids, contact.email_blacklisted) == (set(), bool(channels))


@pytest.mark.parametrize(
    "change",
    [
        lambda audience: audience.block(ADA, EMAIL, leave=["7"]),
        lambda audience: audience.block(ADA, NO_CHANNEL, leave=["7", "8"]),
        lambda audience: audience.join(ADA, ["8", "9"]),
        lambda audience: audience.unblock(ADA, SMS),
    ],
)
async def test_a_change_that_brevo_refuses_is_never_taken_for_done(crm, audience, change):
    crm.lists[9] = "VIP"
    crm.add_contact(ADA, list_ids=[7]).sms_blacklisted = True
    crm.refused.add(ADA)
    with pytest.raises(Refused):
        await change(audience)


@pytest.mark.parametrize("code", ["duplicate_parameter", "invalid_parameter"])
async def test_creating_a_blocked_contact_never_changes_an_existing_one(crm, audience, code):
    crm.conflict_code = code
    crm.add_contact(ADA)
    assert not await audience.create_blocked(ADA, EMAIL)
    assert await audience.create_blocked("new@example.com", EMAIL)
    with pytest.raises(Refused):
        await audience.create_blocked("no-address", EMAIL)
    assert (crm.mailable(), len(crm.contacts)) == ({ADA}, 2)


@pytest.fixture
def crowd(crm):
    return [crm.add_contact(f"p{n}@example.com") for n in range(2500)]


async def test_many_leave_a_list_150_at_a_time_and_may_do_so_twice(crm, audience):
    crm.lists[9] = "VIP"
    stays, *go = (crm.add_contact(f"p{n}@example.com", list_ids=[7, 9]).email for n in range(301))
    for list_id in ("7", "7", "8"):
        await audience.leave(list_id, [*go, "stranger@example.com"])
        assert (crm.mailable(7), len(crm.mailable(9))) == ({stays}, 301)
    assert crm.calls == {"lists.remove": 9}


async def test_an_address_that_brevo_refuses_keeps_nobody_on_the_list(crm, audience):
    crm.add_contact(ADA, list_ids=[7])
    await audience.leave("7", ["two..dots@example.com", ADA])
    assert (crm.mailable(7), crm.mailable()) == (set(), {ADA})


STRANGERS = {f"stranger{n}@example.com" for n in range(3000)}


async def absent(audience, addresses):
    return {address for address, standing in (await audience.survey(addresses)).items() if standing is None}


async def test_a_survey_shows_every_opt_out_that_is_in_force(crm, audience, crowd):
    addresses = [contact.email for contact in crowd[:10]]
    crm.unsubscribe(addresses[0])
    crm.unsubscribe(addresses[1], list_id=3)
    crm.leave_consent_group(addresses[2])
    crowd[3].sms_blacklisted, crowd[3].list_ids = True, {7}
    shown = await audience.survey(addresses)
    assert [shown[address] for address in addresses[:5]] == [
        Standing(EMAIL),
        Standing(objected=EMAIL),
        Standing(objected=EMAIL),
        Standing(SMS, lists=frozenset({"7"})),
        Standing(),
    ]


@pytest.mark.parametrize("channels", [EMAIL, SMS, EMAIL | SMS], ids=["email", "sms", "both"])
async def test_a_job_of_blocks_changes_nothing_else(crm, audience, skip, channels):
    contact, began = crm.add_contact(ADA, attributes={"FIRSTNAME": "Ada"}, list_ids=[7]), clock.now()
    ticket = await audience.bulk_blocks.start([ADA], channels)
    await crm.settled()
    skip(MINUTE)
    assert await audience.bulk_blocks.pending(ticket, began) is None
    assert ((await audience.look(ADA)).blocked, contact.attributes) == (channels, {"FIRSTNAME": "Ada"})
    assert not crm.automations


@pytest.mark.parametrize("keeps_ticket", [True, False])
async def test_a_job_of_blocks_is_pending_for_as_long_as_it_can_land(crm, audience, skip, keeps_ticket):
    crm.add_contact(ADA, list_ids=[7])
    held, began, blocks = crm.fault("import_held"), clock.now(), audience.bulk_blocks
    assert await blocks.pending(None, began)  # its request may be on the way
    ticket = await blocks.start([ADA], EMAIL)
    for _ in range(2):
        skip(5 * HOUR)
        assert await blocks.pending(ticket if keeps_ticket else None, began)
    held.release()
    await crm.settled()
    assert await blocks.pending(ticket if keeps_ticket else None, began) is None


async def test_thousands_of_absent_people_cost_a_few_calls(crm, audience, crowd):
    assert await absent(audience, STRANGERS | {contact.email for contact in crowd[::7]}) == STRANGERS
    assert crm.calls == {"contacts.list": 4}
    assert not crm.seen_addresses


async def test_a_listing_that_never_ends_is_given_up_and_makes_nobody_look_absent(crm, audience, crowd):
    async def grow(call):
        for n in range(1000):
            crm.add_contact(f"more{crm.calls.total()}.{n}@example.com")

    crm.after("contacts.list", grow, after=1)
    assert await absent(audience, STRANGERS) == set()
    assert crm.calls == {"contacts.list": 8}


async def test_a_listing_ends_once_it_has_shown_everyone(crm, audience, crowd):
    assert await absent(audience, {contact.email for contact in crowd[:50]}) == set()
    assert crm.calls == {"contacts.list": 2}


async def test_no_listing_outlasts_a_lease(crm, connect, crowd, skip):
    async def dawdle(call):
        skip(3 * MINUTE)

    crm.after("contacts.list", dawdle)
    listing = Listing(connect().api, {})
    assert (len([page async for page in listing.pages()]), listing.whole) == (2, False)


async def test_an_account_too_large_to_list_within_a_lease_is_not_listed(crm, audience, crowd, monkeypatch):
    monkeypatch.setattr("waybill_connectors.brevo.people.listing.PAGES_MAX", 2)
    assert await absent(audience, STRANGERS) == set()
    assert crm.calls == {"contacts.list": 1}


async def test_a_few_people_are_not_worth_a_listing(crm, audience, crowd):
    for _ in range(3):
        assert await absent(audience, sorted(STRANGERS)[:4]) == set()
    assert crm.calls == {"contacts.list": 1}


@pytest.mark.parametrize(("deleted", "named"), [(5, STRANGERS), (200, set())])
async def test_deletions_during_a_listing_make_nobody_look_absent(crm, audience, crowd, deleted, named):
    async def delete(call):
        for contact in crowd[:deleted]:
            crm.remove(contact)

    crm.after("contacts.list", delete, after=1, times=1)
    assert await absent(audience, STRANGERS | {contact.email for contact in crowd[200:]}) == named


async def test_an_empty_page_from_an_account_that_counts_contacts_makes_nobody_look_absent(crm, audience):
    crm.add_contact(ADA)

    async def list_nothing(call):
        crm.by_id.clear()

    crm.after("contacts.list", list_nothing, times=1)
    assert await absent(audience, STRANGERS | {ADA}) == set()
