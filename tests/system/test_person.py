"""Any address can be answered for, and an erased person stays erased."""

import asyncio
import json
import time
from types import SimpleNamespace

import pytest
from pymongo import AsyncMongoClient

from tests.support.opt_outs import both_ways
from tests.support.stored import everything_decrypted, everything_stored
from tests.support.verifying import ask, found, verified, verify
from tests.support.world import ORDERS, RECORDS, ApiError, ago, until
from tests.system.test_postgres import COLUMNS, Db
from waybill.models.run import Counts
from waybill.registry import Fence, Tally
from waybill_runner.client import RegistryClient

ADA = "ada.erasable@example.com"


def add_ada(shop, **fields):
    return shop.add_customer(email=ADA, first_name="Erasable", at=ago(days=1), **fields)


async def show(world, address=ADA):
    return await world.call("POST", "/people/show", {"email": address})


async def begin_erasing(world, address=ADA, **options):
    return await world.call("POST", "/people/erase", {"email": address, **options})


async def erase(world, address=ADA, **options):
    id = (await begin_erasing(world, address, **options))["id"]

    async def done():
        requests = await world.call("GET", "/people/requests")
        return next((one for one in requests if (one["id"], one["state"]) == (id, "done")), None)

    return await until(done)


async def says(world, text):
    """Waits until the newest request has this in its message."""

    async def said():
        return any(text in one["message"] for one in await world.call("GET", "/people/requests", limit=1))

    await until(said)


async def newest(world, state="done", seconds=60):
    """Waits until the newest request has that state."""

    async def reached():
        listed = await world.call("GET", "/people/requests", limit=1)
        return listed and listed[0]["state"] == state and listed[0]

    return await until(reached, seconds)


async def holding(world, *records):
    """The collections in which anything of Ada, or the id of one of the records, can be decrypted."""
    planted = [b"erasable", *(str(one.id).encode() for one in records)]
    return {
        name async for name, plain in everything_decrypted(world) for one in planted if one in plain.lower()
    }


def consent_again(shop, person):
    """Shopify's times are whole seconds, so the consent is dated ahead in place of a wait."""
    shop.update(person, consent="UNSUBSCRIBED")
    shop.update(person, consent="SUBSCRIBED", consent_updated_at=int(time.time()) + 1)


async def test_any_address_is_answered_for_in_any_letter_case(world):
    shop, crm = world.shop(), world.brevo()
    subscriber, leaver, parked, deleted = (shop.add_customer(at=ago(days=1)) for _ in range(4))
    silent = shop.add_customer(consent="NOT_SUBSCRIBED")
    order = shop.add_order(email="Guest@example.com")
    crm.refused = {parked.email}
    contacts, orders = await asyncio.gather(
        world.sync(shop, crm), world.sync(shop, crm, "orders", reads=ORDERS, writes=ORDERS)
    )
    await asyncio.gather(contacts.run(), orders.run())
    shop.update(leaver, consent="UNSUBSCRIBED")
    shop.delete(deleted)
    await contacts.run(full=True)

    for address, record, sync, consent, sent, why in [
        (subscriber.email, subscriber, "sync", "subscribed", ("record", True), "is mailable in"),
        (leaver.email, leaver, "sync", "opted_out", ("withdrawal", True), "has opted out"),
        (parked.email, parked, "sync", "subscribed", ("record", False), "no destination is known"),
        (deleted.email, deleted, "sync", "none", ("record", True), "is gone"),
        (silent.email, silent, "sync", "none", None, "holds no record under this address. The source has"),
        (order.email, order, "orders", "not_needed", ("record", True), "No record consents"),
    ]:
        person = await show(world, f" {address.upper()}")
        (one,) = person["records"]
        last = one["last_sent"] and (one["last_sent"]["what"], one["last_sent"]["confirmed"])
        assert (one["sync"], one["id"], one["consent"], last) == (sync, str(record.id), consent, sent)
        assert (person["mailable"], why in person["reason"]) == (record is subscriber, True), person["reason"]
    assert "was asked, and has no record" in (await show(world, "nobody@example.com"))["reason"]
    assert crm.seen_addresses.isdisjoint([silent.email.lower(), "nobody@example.com"])


async def test_an_erased_person_is_stored_nowhere_and_not_sent_until_a_newer_consent(world):
    shop, crm, other, hook = world.shop(), world.brevo(), world.brevo(), world.sandbox.receiver()
    ada, bob = add_ada(shop), shop.add_customer(at=ago(days=1))
    order = shop.add_order(ada)
    other.refused = {ADA}
    *syncs, parking = await asyncio.gather(
        world.sync(shop, crm),
        world.sync(shop, crm, "orders", reads=ORDERS, writes=ORDERS),
        world.sync(shop, hook, "hook", writes=RECORDS),
        world.sync(shop, other, "parking"),
    )
    await asyncio.gather(*(one.run() for one in (*syncs, parking)))
    await parking.call("DELETE")
    assert await holding(world) == {"packs", "flagged", "previews"}

    erasure = await erase(world, ADA.title())

    assert await holding(world, ada, order) == set()
    assert (crm.mailable(), crm.contacts[ADA].list_ids) == ({bob.email.lower()}, set())
    assert hook.state[str(ada.id)].kind == "withdrawal"
    (line,) = await world.call("GET", "/audit", subject=erasure["id"])
    assert line["action"] == "person.erase"

    shop.update(ada, last_name="Changed")
    later = shop.add_order(ada)
    writes, arrivals = len(crm.writes), hook.received
    counts = await asyncio.gather(*(one.succeed(full=True) for one in syncs))
    person, preview = await show(world), await syncs[0].preview()
    assert [one["skipped"] for one in counts] == [1, 2, 1]
    assert (len(crm.writes), hook.received, await holding(world, ada, order, later)) == (
        writes,
        arrivals,
        set(),
    )
    assert (person["records"], person["mailable"], bool(person["erased_at"])) == ([], False, True)
    assert [one["id"] for one in preview["samples"]] == [str(bob.id)]
    assert [name async for name, content in everything_stored(world.stack) if b"rasable" in content] == []

    consent_again(shop, ada)
    await asyncio.gather(*(one.succeed(full=True) for one in syncs))
    assert (ADA in crm.mailable(7), hook.state[str(ada.id)].kind) == (True, "upsert")
    assert str(later.id) in crm.orders


@pytest.mark.long
async def test_an_order_that_is_sent_again_after_a_newer_consent_starts_no_second_automation(world):
    shop, crm = world.shop(), world.brevo()
    ada = add_ada(shop)
    contacts = await world.sync(shop, crm)
    orders = await world.sync(shop, crm, "orders", reads=ORDERS, writes=ORDERS)
    shop.add_order(ada)
    await contacts.succeed()
    await orders.succeed()
    assert crm.automations["order"] == 1

    await erase(world)
    consent_again(shop, ada)
    await contacts.succeed(full=True)
    counts = await orders.succeed(full=True)

    assert (crm.mailable(), counts["written"], crm.automations["order"]) == ({ADA}, 1, 1)


@pytest.mark.long
async def test_deleting_the_contact_does_not_undo_an_unsubscribe_made_there(world):
    shop, crm = world.shop(), world.brevo()
    ada, bob, owner = add_ada(shop), shop.add_customer(at=ago(days=1)), shop.add_customer(email=crm.owner)
    sync = await world.sync(shop, crm)
    await sync.succeed()
    crm.unsubscribe(ADA)

    *_, kept = await asyncio.gather(
        *(erase(world, one.email, at_destination=True) for one in (ada, bob, owner))
    )
    await sync.succeed(full=True)
    assert (set(crm.contacts), crm.mailable()) == ({crm.owner}, set())
    assert "would not delete it" in kept["message"]

    for person in (ada, bob):
        consent_again(shop, person)
    await sync.succeed()
    assert crm.mailable() == {bob.email.lower()}


@pytest.mark.long
async def test_an_erasure_outlasts_a_run_that_had_already_planned_the_person(world):
    shop, crm = world.shop(), world.brevo()
    ada = add_ada(shop)
    sync, began, go = await world.sync(shop, crm), asyncio.Event(), asyncio.Event()

    async def hold(_):
        began.set()
        await go.wait()

    crm.before("contacts.upsert", hold, times=1)
    run = await sync.start()
    await began.wait()
    erasing = asyncio.create_task(erase(world, at_destination=True))
    await says(world, "A run of sync is under way")
    go.set()
    await asyncio.gather(erasing, world.ended(run))

    assert (crm.contacts, await holding(world, ada)) == ({}, set())


@pytest.fixture
async def app(world):
    """A shop that signs its webhooks, with Ada and an order of hers delivered."""
    shop, crm = world.shop(), world.brevo()
    ada, bob = add_ada(shop), shop.add_customer(at=ago(days=1))
    order = shop.add_order(ada)
    source = SimpleNamespace(connection={**shop.connection, "webhook_secret": shop.webhooks.secret})
    sync, orders = await asyncio.gather(
        world.sync(source, crm), world.sync(source, crm, "orders", reads=ORDERS, writes=ORDERS)
    )
    await sync.succeed()
    await orders.succeed()
    url = (await world.call("GET", "/connections/sync-from"))["hook_url"]
    return SimpleNamespace(shop=shop, crm=crm, ada=ada, bob=bob, order=order, sync=sync, url=url)


@pytest.mark.long
async def test_shopify_gets_a_customers_data_and_has_them_erased_once(world, app):
    hooks = app.shop.webhooks
    assert await hooks.request_data(app.url, app.ada, [app.order]) == 200
    request = await newest(world, "ready")
    (alert,) = await world.call("GET", "/alerts")
    assert (alert["kind"], "rasable" in json.dumps([alert, request])) == ("data_requested", False)
    export = await world.call("POST", f"/people/requests/{request['id']}/export")
    assert {one["id"] for one in export["person"]["records"]} == {str(app.ada.id), str(app.order.id)}

    assert await hooks.redact_customer(app.url, app.ada, [app.order]) == 200
    erasure = await newest(world)
    assert (erasure["kind"], app.crm.mailable()) == ("erase", {app.bob.email.lower()})
    assert await holding(world, app.ada, app.order) == set()
    assert [line["by"] for line in await world.call("GET", "/audit", subject=erasure["id"])] == [
        "webhook:sync-from"
    ]
    with pytest.raises(ApiError, match="The person was erased"):
        await world.call("POST", f"/people/requests/{request['id']}/export")

    consent_again(app.shop, app.ada)
    await app.sync.succeed()
    assert await hooks.redact_customer(app.url, app.ada, [app.order]) == 200
    assert [one["state"] for one in await world.call("GET", "/people/requests")] == ["done", "done"]
    assert ADA in app.crm.mailable(7)
    await until(world.calm)


@pytest.mark.long
async def test_a_shop_is_erased_only_once_its_token_no_longer_works(world, app):
    app.shop.update(app.bob, consent="UNSUBSCRIBED")
    await app.sync.succeed()
    assert await app.shop.webhooks.redact_shop(app.url) == 200
    await newest(world, "ignored")
    assert (await show(world))["held"]

    app.shop.expire_tokens()
    assert await app.shop.webhooks.redact_shop(app.url) == 200
    await newest(world)

    assert await holding(world, app.ada, app.bob, app.order) == set()
    assert {one["state"] for one in await world.call("GET", "/syncs")} == {"draft"}
    assert app.crm.mailable() == {ADA}

    another = world.shop()
    another.add_customer(email=app.bob.email, at=ago(days=2))
    await (await world.sync(another, app.crm, "another")).succeed()
    assert app.crm.mailable() == {ADA}  # the opt-out is kept


@pytest.mark.long
async def test_an_erased_shop_leaves_no_verification_and_no_rule_to_go_back_to(world, app):
    await app.sync.publish(mapping={"FIRSTNAME": "first_name"})
    await app.sync.succeed()
    app.crm.contacts[ADA].attributes["FIRSTNAME"] = "Other"
    assert found(await verify(app.sync)) == {"different": 1}
    assert "verification_packs" in await holding(world, app.ada)

    app.shop.expire_tokens()
    assert await app.shop.webhooks.redact_shop(app.url) == 200
    await newest(world)
    assert await holding(world, app.ada) == set()

    app.shop.token_expires_at = float("inf")
    await app.sync.publish(mapping={"LASTNAME": "last_name"})
    first = [one["digest"] for one in await app.sync.call("GET", "history")]
    await app.sync.publish(mapping={"LASTNAME": "first_name"})
    assert [one["digest"] for one in await app.sync.call("GET", "history")][1:] == first


@pytest.mark.long
async def test_an_erasure_is_finished_after_an_outage_and_a_crash(world):
    shop, crm = world.shop(), world.brevo()
    ada = add_ada(shop)
    await (await world.sync(shop, crm)).succeed()
    outage = crm.fault("error", on="contacts.*", status=503)

    assert (await begin_erasing(world))["state"] == "waiting"
    await says(world, "has yet to take it")
    assert (await holding(world, ada) - {"inquiries"}, crm.mailable()) == ({"privacy_requests"}, {ADA})
    assert (await show(world))["mailable"] is None

    monitor, killed = world.stack["monitor"], asyncio.Event()

    async def crash(_):
        await monitor.kill()
        killed.set()

    crm.before("contacts.update", crash, times=1)
    outage.clear()
    await killed.wait()
    await monitor.start()
    await newest(world)
    assert (await holding(world, ada), crm.mailable()) == (set(), set())


@pytest.mark.long
async def test_an_erasure_outlasts_a_bulk_job_that_holds_the_person(world):
    shop, crm = world.shop(customers=1000), world.brevo()
    ada = add_ada(shop)
    sync, held = await world.sync(shop, crm), crm.fault("import_held")
    run = await sync.start()
    await held.reached()

    erasing = asyncio.create_task(erase(world))
    await says(world, "A bulk job of sync")
    held.clear()
    await asyncio.gather(erasing, world.ended(run, 120))

    assert crm.mailable() == shop.consenting() - {ADA}
    assert await holding(world, ada) == set()


@pytest.mark.long
async def test_a_write_in_doubt_that_lands_after_the_erasure_is_undone(world):
    shop, crm = world.shop(), world.brevo()
    add_ada(shop)
    sync = await world.sync(shop, crm)
    crm.fault("error", on="contacts.upsert", status=503)
    await sync.run()

    await begin_erasing(world)
    await newest(world, "checking")
    crm.add_contact(ADA)
    await until(lambda: not crm.mailable())
    await newest(world)
    assert await holding(world) == set()


@pytest.mark.long
async def test_someone_who_never_opted_in_is_erased_without_a_word_to_the_destination(world):
    shop, crm = world.shop(), world.brevo()
    ada = add_ada(shop, consent="NOT_SUBSCRIBED")
    sync = await world.sync(shop, crm)
    await sync.succeed()

    await erase(world)
    assert (await holding(world, ada), crm.seen_addresses) == (set(), set())
    assert (await sync.run())["proven_quiet"]


@pytest.mark.long
async def test_a_customer_whose_new_address_was_never_read_is_blocked_at_the_old_one(world, app):
    moved = app.shop.update(app.ada, email="moved.erasable@example.com")

    assert await app.shop.webhooks.redact_customer(app.url, moved, [app.order]) == 200
    await newest(world)

    assert (app.crm.mailable(), moved.email in app.crm.seen_addresses) == ({app.bob.email.lower()}, False)
    assert await holding(world, app.ada, app.order) == set()


@pytest.mark.long
async def test_what_a_runner_stores_after_it_lost_its_run_is_erased_again(world):
    shop, crm, env = world.shop(), world.brevo(), world.stack.env
    ada = add_ada(shop)
    sync = await world.sync(shop, crm)
    await sync.succeed()
    id = f"{world.workspace}/sync"
    async with AsyncMongoClient(env["WAYBILL_MONGO_URL"]) as mongo:
        published = (await mongo[env["WAYBILL_NAMESPACE"]].syncs.find_one({"_id": id}))["publication"]
    fence = Fence(world.workspace, id, "lost", 1, published["ledger"], published["destination"]["account"])
    client = RegistryClient(world.stack["registry"].url, env["WAYBILL_REGISTRY_TOKEN"])
    receipts = await client.registry.lookup(fence, [str(ada.id)])
    await erase(world, at_destination=True)

    crm.add_contact(ADA)
    await client.registry.complete(fence, receipts, 2000, Tally(Counts(), 0, None, []))
    await client.close()

    await until(lambda: not crm.contacts)
    await newest(world)
    assert await holding(world, ada) == set()


@pytest.mark.long
async def test_a_row_comes_back_only_by_going_from_no_to_yes(world, database):
    db = Db(world, database)
    await db.table(2)
    sync = await world.sync(database, db.crm, reads=COLUMNS | {"table": "people"})
    await sync.succeed()
    await erase(world, "p1@example.com")
    assert "is not searched by address" in (await show(world, "p1@example.com"))["reason"]

    for consent, mailable in (("true", False), ("false", False), ("true", True)):
        await db.update(f"consent = {consent}", "id = 1")
        await sync.succeed(full=True)
        assert ("p1@example.com" in db.crm.mailable(7)) == mailable


@pytest.mark.long
async def test_an_erasure_reaches_the_sync_that_brings_opt_outs_back(world):
    pair = await both_ways(world, 1)
    ada = add_ada(pair.shop)
    await pair.forward.succeed(full=True)
    pair.crm.unsubscribe(ADA)
    await pair.back.succeed()
    assert {one["sync"] for one in (await show(world))["records"]} == {pair.forward.name, pair.back.name}

    await erase(world)
    await pair.back.succeed(full=True)
    await pair.forward.succeed(full=True)

    assert await holding(world, ada) == set()
    assert (pair.shop.customers[ada].consent, ADA in pair.crm.mailable()) == ("UNSUBSCRIBED", False)


@pytest.mark.long
async def test_an_erasure_waits_for_a_verification_and_the_next_one_leaves_the_person_out(world):
    shop, crm = world.shop(), world.brevo()
    ada = add_ada(shop)
    shop.add_order(ada, at=ago(days=1))
    syncs = [await world.sync(shop, crm), await world.sync(shop, crm, "orders", reads=ORDERS, writes=ORDERS)]
    for sync in syncs:
        await sync.succeed()
    await syncs[0].publish(limits={"attempts": 9, "retry_wait": "1s"})
    outage = shop.fault("error", on="customers.count", after=1)
    first = await ask(syncs[0])
    await outage.reached()
    assert "verification_packs" in await holding(world)

    await begin_erasing(world)
    await says(world, "A verification of sync is under way")
    outage.clear()
    await verified(syncs[0], first)
    await newest(world)

    for sync, listing in zip(syncs, ("customers.list", "orders.list"), strict=True):
        page = shop.fault("hang", on=listing, times=1)
        asked = await ask(sync)
        await page.reached()
        assert await holding(world, ada) == set()
        page.release()
        assert found(await verified(sync, asked)) == {}
