"""The consent rules hold in Klaviyo through the real services, with a sync in each direction."""

import asyncio
from types import SimpleNamespace

import pytest

from tests.support.klaviyo import LIST, PROFILES, harm
from tests.support.opt_outs import BACK, SCOPES, subscriber
from tests.support.verifying import found, verify
from tests.support.world import ORDERS, ago, failure, until
from tests.system.test_person import begin_erasing, erase, newest, says, show

pytestmark = pytest.mark.long


async def delivered(world, people, **rule):
    shop, esp = world.shop(), world.klaviyo()
    shop.scopes.update(SCOPES)
    customers = [subscriber(shop) for _ in range(people)]
    sync = await world.sync(shop, esp, **{"writes": PROFILES, **rule})
    assert (await sync.succeed())["written"] == people
    return SimpleNamespace(shop=shop, esp=esp, people=customers, sync=sync)


async def test_only_a_block_of_ours_is_lifted_and_only_the_persons_own_comes_back(world):
    made = await delivered(world, 5)
    shop, esp, (returns, clicks_too, lapses, complains, stays) = made.shop, made.esp, made.people
    silent = shop.add_customer(consent="NOT_SUBSCRIBED")
    back = await world.sync(esp, shop, "back", **BACK)
    for person in (returns, clicks_too):
        shop.update(person, consent="UNSUBSCRIBED")
    shop.update(lapses, consent="NOT_SUBSCRIBED")
    await made.sync.succeed()
    assert esp.mailable() == {complains.email, stays.email}

    esp.unsubscribe(clicks_too.email)  # an old email's link still works
    esp.complain(complains.email)
    shop.delete(lapses)
    heir = subscriber(shop, email=lapses.email)
    await back.succeed()
    assert [id for id, _, _ in shop.writes] == [complains.id]  # not the heir, whose address we blocked

    for person in (returns, clicks_too, complains):
        shop.update(person, consent="SUBSCRIBED", first_name="Back")
    await made.sync.succeed(full=True)

    assert esp.mailable() == esp.subscribed(LIST) == {returns.email, heir.email, stays.email}
    assert (silent.email in esp.seen_addresses, harm(esp)) == (False, [])


async def test_a_backfill_a_move_and_mass_opt_outs_set_nothing_in_motion(world):
    shop, esp = world.shop(customers=900, awkward=True), world.klaviyo(limits=True)
    sync = await world.sync(
        shop, esp, writes=PROFILES, mapping={"first_name": "first_name", "spent": "total_spent"}
    )
    await sync.succeed()
    assert esp.mailable() == esp.subscribed(LIST) == shop.consenting()
    assert esp.calls["imports.create"] == 1

    writes = len(esp.writes)
    assert "written" not in await sync.succeed(full=True)
    assert len(esp.writes) == writes

    await sync.publish(destination=sync.rule["destination"] | {"list_id": esp.add_list("Other1")})
    await sync.succeed()
    assert (esp.subscribed("Other1"), esp.mailable(LIST)) == (shop.consenting(), set())

    leavers = [one for one in shop.customers.values() if one.email in esp.mailable()][:250]
    for person in leavers:
        shop.update(person, consent="UNSUBSCRIBED")
    await sync.succeed()
    assert esp.mailable() == shop.consenting() == {one.email for one in esp.profiles.values() if one.lists}
    assert esp.calls["subscriptions.delete"] < 10

    for person in leavers[:60]:
        shop.update(person, consent="SUBSCRIBED")
    await sync.succeed()
    assert (esp.subscribed("Other1"), harm(esp), esp.throttled) == (shop.consenting(), [], 0)


async def test_an_opt_out_passes_a_queued_subscription_and_outlasts_it(world):
    made = await delivered(world, 2)
    shop, esp, (leaver, _) = made.shop, made.esp, made.people
    await made.sync.publish(schedule="2s")
    held, newcomer = esp.fault("held"), shop.add_customer()
    await held.reached()

    for person in (leaver, newcomer):
        shop.update(person, consent="UNSUBSCRIBED")
    await until(lambda: esp.mailable().isdisjoint([leaver.email, newcomer.email]))
    held.clear()

    def steps():
        return [one.operation for one in esp.writes if one.email == newcomer.email]

    await until(lambda: steps().count("subscriptions.delete") == 2 and not esp.profiles[newcomer.email].lists)
    assert steps()[:3] == ["profiles.upsert", "subscriptions.delete", "subscriptions.create"]
    assert esp.mailable() == shop.consenting()


async def test_an_unsubscribe_that_a_subscription_wiped_comes_back_and_stays_the_persons_own(world):
    made = await delivered(world, 1)
    shop, esp, newcomer = made.shop, made.esp, made.shop.add_customer()

    async def unsubscribe(_):
        esp.unsubscribe(newcomer.email)

    esp.after("subscriptions.create", unsubscribe, times=1)
    await made.sync.succeed()
    assert (esp.wiped, esp.mailable()) == ([(newcomer.email, "UNSUBSCRIBE")], {made.people[0].email})

    await (await world.sync(esp, shop, "back", **BACK)).succeed()
    assert [id for id, _, _ in shop.writes] == [newcomer.id]
    for consent in ("UNSUBSCRIBED", "SUBSCRIBED"):
        shop.update(newcomer, consent=consent)
        await made.sync.succeed(full=True)
    assert esp.mailable() == {made.people[0].email}


async def test_an_unsubscribe_there_follows_the_person_to_a_new_address(world):
    made = await delivered(world, 2)
    made.esp.unsubscribe(made.people[0].email)
    for number, person in enumerate(made.people):
        made.shop.update(person, email=f"new{number}@example.com")

    await made.sync.succeed()

    assert (made.esp.mailable(), harm(made.esp)) == ({"new1@example.com"}, [])


async def test_a_new_consent_starts_flows_only_where_the_sync_asks(world):
    shop, esp = world.shop(), world.klaviyo()
    subscriber(shop)
    old, welcoming = (
        shop.add_customer(at=ago(days=9), consent="NOT_SUBSCRIBED"),
        esp.add_list("Single", double_opt_in=False),
    )
    syncs = await asyncio.gather(
        world.sync(shop, esp, writes=PROFILES | {"list_id": welcoming, "start_flows": True}),
        world.sync(shop, esp, "quiet", writes=PROFILES),
    )
    shop.update(old, consent="SUBSCRIBED", consent_updated_at=ago(seconds=-1))

    for sync in syncs:
        await sync.succeed()

    assert esp.subscribed(welcoming) == esp.subscribed(LIST) == shop.consenting()
    assert harm(esp) == [(welcoming, old.email)]


async def test_a_verification_finds_each_kind_and_a_repair_wipes_nothing(world):
    made = await delivered(world, 105)
    shop, esp, (deleted, edited, unlisted, reopened, leaver, *_) = made.shop, made.esp, made.people
    shop.update(reopened, consent="UNSUBSCRIBED")
    await made.sync.succeed()
    assert found(await verify(made.sync)) == {}
    esp.remove(esp.profiles[deleted.email])
    esp.profiles[edited.email].attributes["first_name"] = "Edited"
    esp.profiles[unlisted.email].lists.clear()
    esp.resubscribe(reopened.email)
    esp.unsubscribe(leaver.email)
    esp.add_profile("form@example.com", lists=[LIST], subscribed=True)
    stays = {"foreign": 1, "opted_out_there": 1}

    assert found(await verify(made.sync)) == {"missing": 2, "different": 1, "unconsented": 1, **stays}
    await verify(made.sync, repair=True)
    assert reopened.email not in esp.mailable()

    assert (found(await verify(made.sync)), harm(esp)) == (stays, [])


async def test_an_erasure_blocks_or_deletes_the_profile(world):
    made = await delivered(world, 3)
    esp, (blocked, deleted, stays) = made.esp, made.people
    assert (await show(world, stays.email))["mailable"]

    await erase(world, blocked.email)
    await erase(world, deleted.email, at_destination=True)
    await made.sync.succeed(full=True)

    assert (esp.mailable(), set(esp.profiles)) == ({stays.email}, {stays.email, blocked.email})
    assert not esp.profiles[blocked.email].lists


async def test_a_subscription_in_doubt_that_lands_after_an_erasure_is_undone(world):
    shop, esp = world.shop(), world.klaviyo()
    ada = subscriber(shop, email="ada@xn--bcher-kva.example.com")  # which no bulk job takes
    sync, held = await world.sync(shop, esp, writes=PROFILES), esp.fault("held", on="subscriptions.create")
    esp.fault("drop_reply", on="subscriptions.create")
    assert failure(await sync.run()) == "provider_unavailable"

    await begin_erasing(world, ada.email)
    await newest(world, "checking")
    assert not esp.mailable()
    held.clear()

    await until(lambda: any(one.operation == "subscriptions.create" for one in esp.writes))
    await until(lambda: not (esp.mailable() or any(one.lists for one in esp.profiles.values())), 60)


async def test_an_erasure_outlasts_a_job_whose_subscription_lifts_its_block(world):
    shop, esp = world.shop(), world.klaviyo()
    ada = subscriber(shop)
    sync, held = await world.sync(shop, esp, writes=PROFILES), esp.fault("held", on="subscriptions.create")
    run = await sync.start()
    await held.reached()

    erasing = asyncio.create_task(begin_erasing(world, ada.email))
    await until(lambda: not esp.mailable())
    held.clear()
    await asyncio.gather(erasing, world.ended(run))

    await newest(world)
    assert any(one.operation == "subscriptions.create" for one in esp.writes)
    assert (esp.mailable(), esp.profiles[ada.email].lists) == (set(), set())


async def test_an_erasure_that_waits_for_a_failed_runs_job_blocks_again(world):
    shop, esp = world.shop(), world.klaviyo()
    ada = subscriber(shop)
    sync, held = await world.sync(shop, esp, writes=PROFILES), esp.fault("held", on="subscriptions.create")
    esp.fault("drop_reply", on="subscriptions.create")
    assert failure(await sync.run()) == "provider_unavailable"

    await begin_erasing(world, ada.email)
    await says(world, "A bulk job of sync")
    assert not esp.mailable()
    held.clear()

    await until(lambda: any(one.operation == "subscriptions.create" for one in esp.writes))
    await until(lambda: not (esp.mailable() or esp.profiles[ada.email].lists), 60)
    await newest(world, "waiting")


async def test_an_outage_fails_the_run_by_name_and_the_next_loses_nothing(world):
    made = await delivered(world, 1)
    refused, _ = (made.shop.add_customer() for _ in range(2))
    made.esp.refused.add(refused.email)
    outage = made.esp.fault("error", on="lists.profiles", html=True)
    assert failure(await made.sync.run()) == "provider_unavailable"
    outage.clear()

    assert (await made.sync.run())["status"] == "partial"
    assert made.esp.subscribed(LIST) == made.shop.consenting() - {refused.email}


async def test_events_go_once_to_the_mailable_and_old_ones_start_no_flow(world):
    made = await delivered(world, 3)
    shop, esp, (buyer, leaver, browser) = made.shop, made.esp, made.people
    stranger = shop.add_customer(consent="NOT_SUBSCRIBED")
    esp.unsubscribe(leaver.email)
    old = shop.add_order(buyer, at=ago(days=20))
    orders, carts = await asyncio.gather(
        world.sync(shop, esp, "orders", reads=ORDERS, writes={"stream": "events", "name": "Placed Order"}),
        world.sync(
            shop,
            esp,
            "carts",
            reads={"stream": "abandoned_checkouts"},
            writes={"stream": "events", "name": "Left"},
        ),
    )
    new, *_ = (shop.add_order(one, at=ago(seconds=-1)) for one in (buyer, leaver, stranger))
    checkout, *_ = (shop.add_checkout(one, at=ago(hours=2)) for one in (browser, buyer, leaver, stranger))

    esp.fault("drop_reply", on="events.create", times=1)
    assert failure(await orders.run()) == "provider_unavailable"
    for sync in (orders, carts, orders, carts):
        await sync.succeed()

    assert list(esp.events) == [buyer.email, browser.email]
    placed, (left,) = esp.events.values()
    assert sorted(round(one.value * 100) for one in placed) == sorted([old.total, new.total])
    assert left.properties["recovery_url"] == checkout.url
    assert harm(esp) == [("Placed Order", buyer.email), ("Left", browser.email)]
    assert stranger.email not in esp.seen_addresses
