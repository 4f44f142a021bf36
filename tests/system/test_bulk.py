"""Imports and order batches: accepted is not delivered."""

import pytest

from tests.support.world import ORDERS, ago, failure, until
from waybill_connectors.brevo.commerce.order_format import REQUIRED

pytestmark = pytest.mark.long


async def test_much_goes_by_import_and_little_by_single_calls(world):
    shop, crm = world.shop(customers=2400), world.brevo()
    sync = await world.sync(shop, crm)

    counts = await sync.succeed()
    assert (counts["read"], counts["written"]) == (2400, len(shop.consenting()))
    assert crm.mailable(7) == shop.consenting()
    assert (crm.calls["contacts.import"], crm.calls["contacts.upsert"]) == (1, 0)
    assert crm.calls["contacts.get"] < 10  # not one for each opt-out

    shop.add_customer()
    await sync.succeed()
    assert (crm.calls["contacts.import"], crm.calls["contacts.upsert"]) == (1, 1)


async def test_rows_that_an_import_drops_in_silence_are_sent_singly(world):
    shop, crm = world.shop(customers=1000), world.brevo()
    sync = await world.sync(shop, crm)
    crm.fault("drop_rows", on="contacts.import")

    assert (await sync.succeed())["written"] == len(shop.consenting())

    assert crm.mailable(7) == shop.consenting()
    assert 0 < crm.calls["contacts.upsert"] < 20


async def test_a_failed_import_is_made_good(world):
    shop, crm = world.shop(customers=1500), world.brevo()
    sync = await world.sync(shop, crm)
    crm.fault("import_fails", on="contacts.import", times=1)

    await sync.succeed()

    assert crm.mailable(7) == shop.consenting()
    assert len(crm.writes) == len(shop.consenting())


async def test_an_import_whose_reply_was_lost_is_read_back_and_not_sent_twice(world):
    shop, crm = world.shop(customers=800), world.brevo()
    sync = await world.sync(shop, crm, limits={"attempts": 2, "retry_wait": "100ms"})
    crm.fault("drop_reply", on="contacts.import", times=1)

    await sync.succeed()

    assert crm.mailable(7) == shop.consenting()
    assert (crm.calls["contacts.import"], crm.calls["contacts.upsert"]) == (1, 0)


async def test_an_import_cannot_undo_a_later_opt_out(world):
    shop, crm = world.shop(), world.brevo()
    explicit, lapsed, *_ = [shop.add_customer(at=ago(days=1)) for _ in range(600)]
    held = crm.fault("import_held", on="contacts.import")
    sync = await world.sync(shop, crm, schedule="2s")
    await held.reached()

    shop.update(explicit, consent="UNSUBSCRIBED")
    shop.update(lapsed, consent="NOT_SUBSCRIBED")

    async def both_withdrawn():
        return {(await sync.trace(one))["outcome"] for one in (explicit, lapsed)} == {"withdrawn"}

    await until(both_withdrawn)
    await sync.edit(schedule="3s")  # from here on, only withdrawals run
    held.release()
    await until(lambda: crm.contacts)
    await until(lambda: crm.mailable() == shop.consenting())


async def test_the_import_of_a_draft_cannot_undo_an_opt_out_at_another_shop(world):
    shop, other, crm = world.shop(), world.shop(), world.brevo()
    person, *_ = [shop.add_customer(at=ago(days=1)) for _ in range(600)]
    other.add_customer(email=person.email, consent="UNSUBSCRIBED")
    held = crm.fault("import_held", on="contacts.import")
    sync = await world.sync(shop, crm, schedule="2s")
    await held.reached()
    await (await world.sync(other, crm, name="other")).succeed()

    await sync.edit(schedule="3s")
    await until(lambda: sync.runs("cancelled"))
    held.release()

    await until(lambda: crm.mailable() == shop.consenting() - {person.email})


async def test_old_orders_start_no_automations_and_are_confirmed_by_reading_back(world):
    shop, crm = world.shop(customers=40, orders=60, awkward=True), world.brevo()
    sync = await world.sync(shop, crm, reads=ORDERS, writes=ORDERS)

    counts = (await sync.run())["counts"]

    real = {str(one.id): one.email for one in shop.orders.values() if one.email and not one.test}
    malformed = {id for id, email in real.items() if ".." in email}
    assert crm.orders.keys() == real.keys() - malformed
    assert (counts["read"], counts["written"], counts["failed"]) == (60, len(crm.orders), len(malformed))
    assert (crm.automations, crm.mailable()) == ({}, set())


async def test_an_old_order_that_sinks_its_batch_is_parked_and_the_other_is_sent(world):
    shop, crm = world.shop(), world.brevo()
    bad, good = (shop.add_order(email=f"{name}@example.com", at=ago(days=1)) for name in ("bad", "good"))
    crm.add_contact(bad.email)
    crm.refuses_batches, crm.refused = True, {bad.email}
    sync = await world.sync(shop, crm, reads=ORDERS, writes=ORDERS)

    assert (await sync.run())["status"] == "partial"

    (entry,) = await world.dlq()
    (parked,) = (await world.call("GET", f"/dlq/{entry['id']}"))["parked"]
    assert (crm.orders.keys(), parked["id"]) == ({str(good.id)}, str(bad.id))
    assert parked["reason"].startswith("Brevo: ")


async def test_refused_batches_keep_to_the_budget(world):
    shop, crm = world.shop(customers=1, orders=64), world.brevo()
    for customer in shop.customers.values():
        crm.add_contact(customer.email)
    crm.refuses_batches = crm.refuse_all = True
    sync = await world.sync(shop, crm, reads=ORDERS, writes=ORDERS, limits={"max_duration": "2s"})

    assert (failure(await sync.run()), crm.calls["orders.batch"]) == ("budget_exceeded", 1)


async def test_a_schedule_sends_no_older_order_and_a_person_cannot_move_its_cursor(world):
    shop, crm = world.shop(), world.brevo()
    buyer = shop.add_customer()
    old = shop.add_order(buyer, at=ago(minutes=3))
    sync = await world.sync(shop, crm, reads=ORDERS, writes=ORDERS, schedule="1s")
    await until(lambda: sync.runs("succeeded"))
    shop.refund(old)
    new = shop.add_order(buyer)
    await until(lambda: crm.orders)
    assert crm.orders.keys() == {str(new.id)}

    await sync.publish(schedule="0 0 29 2 *")
    await until(sync.idle)
    scheduled = await scheduled_cursor(sync)
    await sync.succeed(test=True)
    await sync.succeed()

    assert crm.orders.keys() == {str(old.id), str(new.id)}
    assert await scheduled_cursor(sync) == scheduled


async def scheduled_cursor(sync):
    return next(cursor for cursor in (await sync.show())["cursors"] if cursor["name"] == "scheduled")


async def test_a_history_that_the_token_cannot_see_is_never_called_complete(world):
    shop, crm = world.shop(customers=5, orders=30), world.brevo()
    shop.scopes = set(shop.scopes) - {"read_all_orders"}
    sync = await world.sync(shop, crm, reads=ORDERS, writes=ORDERS)

    run = await sync.run()

    assert failure(run) == "connection_unauthorized"
    assert "read_all_orders" in run["failure"]["what_happened"]


async def test_a_job_whose_mapping_broke_holds_up_neither_opt_outs_nor_a_mended_sync(world):
    shop, crm = world.shop(customers=700), world.brevo()
    leaver = shop.add_customer(consent="UNSUBSCRIBED")
    crm.add_contact(leaver.email)
    sync = await world.sync(shop, crm, mapping={"LASTNAME": "last_name"})
    del crm.attributes["LASTNAME"]

    assert failure(await sync.run()) == "node_failed"
    assert crm.mailable() == set()

    await sync.publish(mapping={"FIRSTNAME": "first_name"})
    await sync.succeed()
    assert crm.mailable() == shop.consenting()


async def test_a_changed_mapping_starts_no_orders_automations_a_second_time(world):
    shop, crm = world.shop(), world.brevo()
    sync = await world.sync(shop, crm, reads=ORDERS, writes=ORDERS)
    order = shop.add_order(shop.add_customer())
    await sync.succeed()

    await sync.publish(mapping={**REQUIRED, "storeId": {"value": "eu"}})
    await sync.succeed()

    assert (crm.orders[str(order.id)]["storeId"], crm.automations) == ("eu", {"order": 1})


async def test_a_backfill_of_orders_keeps_to_its_budget_of_calls(world):
    shop, crm = world.shop(), world.brevo()
    for number in range(100):
        shop.add_order(email=f"guest{number}@example.com", at=ago(days=1))
    sync = await world.sync(shop, crm, reads=ORDERS, writes=ORDERS, limits={"max_api_calls": 30})

    run = await sync.run()

    assert failure(run) == "budget_exceeded"
    assert run["api_calls"] <= 45  # calls in flight and an open batch may finish
    assert crm.orders


def crowd(world, size=220):
    """A shop whose customers are on the list in Brevo, and enough of them for a job of blocks."""
    shop, crm = world.shop(), world.brevo()
    people = [shop.add_customer(at=ago(days=1)) for _ in range(size)]
    for person in people:
        crm.add_contact(person.email, list_ids=[7])
    return shop, crm, people


async def test_many_opt_outs_go_in_one_import_and_each_block_is_known_as_ours_or_theirs(world):
    shop, crm, people = crowd(world)
    ours, theirs, absent = people[:3]
    crm.contacts[theirs.email].email_blacklisted = True
    crm.remove(crm.contacts[absent.email])
    for person in people:
        shop.update(person, consent="UNSUBSCRIBED")
    sync = await world.sync(shop, crm)

    assert await sync.succeed() == {"read": 220, "withdrawn": 220}
    assert (crm.mailable(), len(crm.contacts), crm.automations) == (set(), 219, {})
    assert not any(contact.list_ids for contact in crm.contacts.values())
    assert [crm.calls[f"contacts.{call}"] for call in ("import", "get", "update")] == [1, 0, 0]

    for person in (ours, theirs):
        shop.update(person, consent="SUBSCRIBED")
    await sync.succeed()
    assert (crm.mailable(7), crm.automations) == ({ours.email}, {"list": 1})


async def test_someone_who_opts_out_stays_on_the_list_until_a_queued_import_has_landed(world):
    shop, crm, (leaver, *_) = crowd(world, 520)
    held, contact = crm.fault("import_held", on="contacts.import"), crm.contacts[leaver.email]
    await world.sync(shop, crm, schedule="2s")
    await held.reached()

    shop.update(leaver, consent="UNSUBSCRIBED")
    await until(lambda: contact.email_blacklisted)
    held.release()

    await until(lambda: not contact.list_ids and crm.processes[1].status == "completed")
    assert (crm.mailable(7), crm.automations) == (shop.consenting(), {})


async def test_opt_outs_from_sms_keep_nobody_out_of_an_import(world):
    shop, crm = world.shop(), world.brevo()
    leavers = [shop.add_customer(sms_consent="UNSUBSCRIBED", phone="+14155550101") for _ in range(205)]
    for _ in range(300):
        shop.add_customer()

    await (await world.sync(shop, crm, mapping={"SMS": "phone"})).succeed()

    assert crm.mailable(7) == shop.consenting()
    assert {one for one in crm.contacts if crm.contacts[one].sms_blacklisted} == {
        one.email for one in leavers
    }
    assert not any(one.attributes.get("SMS") for one in crm.contacts.values())
    assert [crm.calls[f"contacts.{call}"] for call in ("import", "get", "upsert")] == [2, 0, 0]


async def test_a_budget_that_a_listing_uses_up_still_lets_the_import_go(world):
    shop, crm, (blocked, *_) = crowd(world, 510)
    crm.contacts[blocked.email].list_ids.clear()
    crm.unsubscribe(blocked.email)
    for number in range(25_000):
        crm.add_contact(f"form{number}@example.org")
    crm.by_id = dict(reversed(crm.by_id.items()))  # the shop's people come last
    sync = await world.sync(shop, crm, limits={"max_api_calls": 25})

    run = await sync.run()

    assert (failure(run), crm.calls["contacts.import"]) == ("budget_exceeded", 1)
