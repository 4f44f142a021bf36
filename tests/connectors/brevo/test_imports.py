"""An import confirms only what reads back right, runs alone, and spares the hourly pool."""

import asyncio
from decimal import Decimal

import pytest

from tests.connectors.brevo.writes import ADA, people, person, stored
from waybill import clock
from waybill.clock import HOUR, MINUTE
from waybill_connectors import EMAIL, SMS, Failure, Pending, RunError, Throttled
from waybill_connectors.values import encode

BOTH = EMAIL | SMS
ONE, TWO = "+4915123456781", "+4915123456782"


def ids(writes):
    return {write.id for write in writes}


async def flush(stream):
    context = stream.connector.context
    await context.redis.delete(*await context.redis.keys(f"{context.namespace}:*"))


async def test_an_import_is_confirmed_within_the_base_limits(sandbox, contacts, run_job):
    limited, writes = sandbox.brevo(import_seconds=0, import_seconds_per_row=0), people(2500)
    verdict = await run_job(contacts(account=limited).bulk, stored(writes), limited)
    assert verdict.confirmed.keys() == ids(writes)
    assert (len(limited.mailable(7)), limited.throttled) == (2500, 0)
    assert limited.calls == {
        "attributes.list": 1,
        "processes.list": 1,
        "contacts.import": 1,
        "processes.get": 1,
        "contacts.list": 5,
    }


@pytest.fixture
def deliver(run_job):
    async def deliver(stream, writes):
        """As the engine does it: first what is in no group, and then a job for each group."""
        groups, notes = await stream.bulk.group(writes), {}
        for write in writes:
            if not any(write in group for group in groups):
                notes |= await stream.write([write])
        for group in groups:
            assert (await run_job(stream.bulk, group)).confirmed.keys() == ids(group)
        return sorted(sorted(ids(group)) for group in groups), notes

    return deliver


@pytest.mark.parametrize("lists_skipped_rows", [False, True])
async def test_no_import_lists_someone_who_is_blocked(crm, contacts, deliver, lists_skipped_rows):
    crm.lists_skipped_rows, writes = lists_skipped_rows, people(6)
    outside, blocked_outside, inside, blocked_inside = (
        crm.add_contact(write.address, list_ids=lists, email_blacklisted=blocked)
        for write, lists, blocked in zip(writes, [[], [], [7], [7]], [False, True] * 2, strict=False)
    )

    groups, _ = await deliver(contacts(), writes)

    assert groups == [["0", "2", "3"], ["4", "5"]]
    assert [crm.contacts[write.address].attributes for write in writes] == [write.data for write in writes]
    assert crm.mailable(7) == {outside.email, inside.email, writes[4].address, writes[5].address}
    assert (blocked_outside.list_ids, blocked_inside.list_ids, crm.automations_for_blocked) == (
        set(),
        {7},
        [],
    )


@pytest.mark.parametrize("exists", [False, True])
async def test_nobody_joins_who_is_blocked_while_the_import_is_queued(crm, contacts, finish, exists):
    writes, held, began = people(5), crm.fault("import_held"), clock.now()
    for write in writes if exists else ():
        crm.add_contact(write.address)
    ticket = await contacts().bulk.start(writes)
    (crm.contacts.get(writes[0].address) or crm.add_contact(writes[0].address)).email_blacklisted = True

    held.release()
    await finish(contacts().bulk, ticket, writes, began)

    assert (len(crm.mailable(7)), crm.automations_for_blocked) == (4, [])


async def test_a_job_that_starts_long_after_it_was_grouped_looks_again(crm, contacts, run_job, skip):
    bulk, writes = contacts().bulk, people(5)
    first, *_ = [crm.add_contact(write.address) for write in writes]
    assert await bulk.group(writes) == [writes]
    crm.unsubscribe(first.email)
    skip(MINUTE)

    assert (await run_job(bulk, writes)).confirmed.keys() == ids(writes[1:])
    assert not crm.automations_for_blocked


async def test_in_an_account_too_large_to_list_only_new_records_are_imported(crm, contacts, monkeypatch):
    monkeypatch.setattr("waybill_connectors.brevo.people.listing.PAGES_MAX", 0)
    new, known = people(5), person(id="known", FIRSTNAME="Ada", revision=2)
    assert await contacts().bulk.group([*new, known]) == [new]


@pytest.mark.parametrize(
    ("held", "sent", "imported", "kept"),
    [
        ({}, {"a": ONE, "b": TWO}, "ab", {"a": ONE, "b": TWO}),
        ({}, {"a": ONE, "b": ONE}, "", {"a": ONE}),
        ({"z": ONE}, {"a": ONE, "b": TWO}, "b", {"z": ONE, "b": TWO}),
        ({"z": ONE, "a": None}, {"a": ONE}, "", {"z": ONE}),
        ({"a": ONE}, {"a": ONE, "b": ONE}, "a", {"a": ONE}),
        ({"a": ONE}, {"a": TWO, "b": TWO}, "", {"a": TWO}),
        ({"a": ONE, "b": TWO}, {"a": None, "b": TWO}, "ab", {"b": TWO}),
    ],
)
async def test_no_contact_is_merged_or_lost_over_a_number(crm, contacts, deliver, held, sent, imported, kept):
    for name, number in held.items():
        crm.add_contact(f"{name}@example.com", attributes={"SMS": number[1:]} if number else {}, list_ids=[7])
    writes = [person(f"{name}@example.com", id=name, channels=BOTH, SMS=sent[name]) for name in sent]
    others = [person(f"p{n}@example.com", id=str(n), channels=BOTH, SMS=None) for n in range(3)]

    groups, notes = await deliver(contacts("SMS"), writes + others)

    numbers = {address[0]: contact.attributes.get("SMS") for address, contact in crm.contacts.items()}
    assert {name: f"+{number}" for name, number in numbers.items() if number} == kept
    assert (numbers.keys(), set().union(*groups) - ids(others)) == ({*held, *sent, "p"}, set(imported))
    assert notes.keys() == {name for name, number in sent.items() if number != kept.get(name)}


@pytest.mark.parametrize("exists", [False, True])
async def test_a_number_that_is_taken_while_the_import_is_queued_merges_nobody(crm, contacts, finish, exists):
    writes, held, began = (
        [person(id="ada", channels=BOTH, SMS=ONE), *people(3)],
        crm.fault("import_held"),
        clock.now(),
    )
    for write in writes if exists else ():
        crm.add_contact(write.address, attributes={"SMS": ONE[1:]} if write.address == ADA else {})
    stream = contacts("SMS")
    ticket = await stream.bulk.start(writes)
    if exists:
        await stream.write([person(channels=BOTH, SMS=TWO, revision=2)])
    holder = crm.add_contact("holder@example.com", attributes={"SMS": ONE[1:]})

    held.release()
    verdict = await finish(stream.bulk, ticket, writes, began)

    assert (crm.contacts["holder@example.com"], holder.attributes) == (holder, {"SMS": ONE[1:]})
    assert verdict.confirmed.keys() == ids(writes[1:])


async def test_an_import_clears_empty_values_and_no_others(crm, contacts, deliver):
    crm.attributes["AGE"], old = "float", {"FIRSTNAME": "Old", "LASTNAME": "Unmapped", "AGE": 1}
    ages = {"cleared": None, "changed": 2, "unfit": "many", "vague": "some", "wordy": "ten"}
    writes = [person(f"{id}@example.com", id=id, revision=2, FIRSTNAME=None, AGE=ages[id]) for id in ages]
    for write in writes:
        crm.add_contact(write.address, attributes=old, list_ids=[7])

    groups, _ = await deliver(contacts("FIRSTNAME", "AGE"), writes)

    assert groups == [["changed", "cleared"], ["unfit", "vague", "wordy"]]
    assert [contact.attributes.get("AGE") for contact in crm.contacts.values()] == [None, 2, 1, 1, 1]
    assert {
        (one.attributes.get("FIRSTNAME"), one.attributes["LASTNAME"]) for one in crm.contacts.values()
    } == {(None, "Unmapped")}


@pytest.mark.parametrize(("deleted", "calls"), [(False, (1, 0)), (True, (2, 1))])
async def test_a_contact_that_was_just_seen_on_the_list_is_not_looked_at_again(crm, contacts, deleted, calls):
    stream, write = contacts("SMS"), person(channels=BOTH, SMS=ONE, revision=2)
    contact = crm.add_contact(ADA, list_ids=[7])
    await stream.bulk.group([write, *people(3, 2)])
    if deleted:
        crm.remove(contact)
    await stream.write([write])
    assert (crm.mailable(7), (crm.calls["contacts.upsert"], crm.calls["contacts.get"])) == ({ADA}, calls)


@pytest.mark.parametrize(
    ("write", "taken"),
    [
        (person(FIRSTNAME="Ada", revision=5), True),
        (person(FIRSTNAME="Ada", again=True), False),
        (person(FIRSTNAME=None, revision=2), True),
        (person(FIRSTNAME="A" * 600), False),
        (person(sms="+4915123456789", channels=EMAIL | SMS), True),
    ],
)
def test_rows_that_an_import_would_treat_wrongly_go_singly(contacts, write, taken):
    assert contacts().bulk.takes(write) == taken


@pytest.mark.parametrize("fields", [2, 40])
async def test_the_largest_import_fits_brevos_body_limit_with_a_page_to_spare(contacts, fields):
    bulk = contacts(*(f"A{n}" for n in range(fields))).bulk
    longest = max(size for size in range(5000) if bulk.takes(person(A0="x" * size)))
    row = encode({"email": ADA, "attributes": {"A0": "x" * longest}})
    assert 6_000_000 < await bulk.capacity() * (len(row) + 1) <= 8_000_000
    assert await bulk.capacity() >= bulk.maximum + 250


@pytest.mark.parametrize("fault", ["drop_rows", "import_fails"])
async def test_rows_that_did_not_land_are_not_confirmed(crm, contacts, run_job, fault):
    crm.fault(fault, every=10)
    writes = people(100)
    verdict = await run_job(contacts().bulk, writes)
    assert 0 < len(verdict.confirmed) < 100
    assert verdict.confirmed.keys() == ids(write for write in writes if write.address in crm.contacts)
    assert not verdict.refused


async def test_only_rows_that_read_back_right_are_confirmed(crm, contacts, run_job):
    crm.attributes["AGE"] = "float"
    crm.add_contact("old@example.com", attributes={"FIRSTNAME": "Stays"})
    writes = [
        person(id="first", FIRSTNAME="Ada"),
        person(id="same address", FIRSTNAME="Bea"),
        person("no-address", id="invalid"),
        person("old@example.com", id="not cleared", FIRSTNAME=None),
        person("new@example.com", id="noted", FIRSTNAME=None, AGE="many"),
    ]
    verdict = await run_job(contacts("FIRSTNAME", "AGE").bulk, writes)
    assert verdict.confirmed == {"first": "", "noted": "AGE was left out: not a number such as 1234.5."}


async def test_contacts_that_were_already_right_are_confirmed_without_a_call_each(crm, contacts, run_job):
    writes = people(100)
    for write in writes:
        crm.add_contact(write.address, attributes=write.data, list_ids=[7]).modified_at -= 3600
    assert (await run_job(contacts().bulk, writes)).confirmed.keys() == ids(writes)
    assert (crm.calls["contacts.list"], crm.calls["contacts.get"]) == (5, 0)


@pytest.mark.parametrize("lost", [False, True])
async def test_a_runner_whose_clock_is_ahead_still_finds_its_rows(contacts, finish, skip, lost):
    skip(3 * HOUR)
    writes, began = people(3), clock.now()
    ticket = await contacts().bulk.start(writes)
    verdict = await finish(contacts().bulk, None if lost else ticket, writes, began)
    assert verdict.confirmed.keys() == ids(writes)


async def test_imports_take_turns_even_when_redis_forgets(crm, contacts, finish, run_job):
    held, began = crm.fault("import_held", times=1), clock.now()
    jobs = [people(3), people(3, 3)]
    outcomes = await asyncio.gather(*(contacts().bulk.start(job) for job in jobs), return_exceptions=True)
    if isinstance(outcomes[0], Throttled):
        jobs, outcomes = jobs[::-1], outcomes[::-1]
    assert isinstance(outcomes[1], Throttled)
    await flush(contacts())
    for _ in range(3):
        with pytest.raises(Throttled) as waiting:
            await contacts().bulk.start(jobs[1])
    assert (waiting.value.by_vendor, len(crm.processes), crm.calls["processes.list"]) == (False, 1, 2)

    held.release()
    assert len((await finish(contacts().bulk, outcomes[0], jobs[0], began)).confirmed) == 3
    assert len((await run_job(contacts().bulk, jobs[1])).confirmed) == 3


async def test_a_stuck_import_of_someone_elses_is_not_waited_for_forever(crm, contacts, run_job, skip):
    crm.fault("import_held", times=1)
    other = contacts()
    await other.bulk.start(people(1))
    crm.processes[1].stuck = True
    await flush(other)
    with pytest.raises(Throttled):
        await contacts().bulk.start(people(3, 1))
    skip(HOUR)
    await other.connector.context.redis.delete(other.connector.api.key("import"))  # as it would expire
    await contacts().bulk.start(people(3, 1))
    assert len(crm.processes) == 2


async def test_a_slow_import_is_polled_sparingly_and_never_given_up_in_silence(crm, contacts, skip):
    crm.fault("import_held")
    bulk, writes, began = contacts().bulk, people(3), clock.now()
    ticket = await bulk.start(writes)
    while clock.now() < began + HOUR:
        skip((await bulk.finish(ticket, writes, began)).wait)
    assert crm.calls["processes.get"] < 20
    skip(6 * HOUR)
    with pytest.raises(RunError, match="import 1 has been open") as error:
        await bulk.finish(ticket, writes, began)
    assert error.value.failure == Failure.PROVIDER_UNAVAILABLE


async def test_an_import_whose_reply_was_lost_is_awaited_and_not_sent_twice(
    crm, contacts, finish, run_job, skip
):
    crm.fault("drop_reply", on="contacts.import", times=1)
    held, writes, began = crm.fault("import_held", times=1), people(3), clock.now()
    with pytest.raises(RunError):
        await contacts().bulk.start(writes)
    skip(MINUTE)
    assert isinstance(await contacts().bulk.finish(None, writes, began), Pending)
    held.release()
    assert (await finish(contacts().bulk, None, writes, began)).confirmed.keys() == ids(writes)
    assert crm.calls["contacts.import"] == 1
    assert len((await run_job(contacts().bulk, people(3, 3))).confirmed) == 3


async def test_an_import_refused_as_a_whole_blames_no_row(crm, contacts, run_job):
    crm.fault("error", on="contacts.import", status=400, times=1)
    verdict = await run_job(contacts().bulk, people(3))
    assert (verdict.confirmed, verdict.refused) == ({}, {})
    assert len((await run_job(contacts().bulk, people(3, 3))).confirmed) == 3


async def test_a_decimal_reads_back_right_although_storage_gave_it_an_exponent(crm, contacts, finish):
    writes, began = [person(FIRSTNAME=Decimal("0E-8"))], clock.now()
    ticket = await contacts().bulk.start(writes)
    assert (await finish(contacts().bulk, ticket, stored(writes), began)).confirmed == {"1": ""}
    assert crm.contacts[ADA].attributes == {"FIRSTNAME": "0.00000000"}
