"""Consent belongs to the person: it outlives a filter, a list, a pause and the sync itself."""

from hashlib import sha256

import pytest

from tests.support.world import CONTACTS, ORDERS, RECORDS, ago, until


@pytest.mark.long
async def test_someone_stays_on_a_list_for_as_long_as_any_sync_wants_them_there(world):
    shop, crm = world.shop(), world.brevo()
    person = shop.add_customer(tags=["vip", "gold"])
    vip, gold = [await world.sync(shop, crm, name=tag, filter={"tags": tag}) for tag in ("vip", "gold")]

    for tags, listed in (["vip", "gold"], {person.email}), (["gold"], {person.email}), ([], set()):
        shop.update(person, tags=tags)
        await gold.succeed()
        await vip.succeed()
        assert (crm.mailable(7), crm.mailable()) == (listed, {person.email})


@pytest.mark.parametrize("way", ["made again", "renamed"])
async def test_a_sync_that_is_replaced_still_withdraws_those_who_went_in_between(world, way):
    shop, crm = world.shop(), world.brevo()
    deleted, lapsed, stays = (shop.add_customer(at=ago(days=1)) for _ in range(3))
    old = await world.sync(shop, crm)
    await old.succeed()
    shop.delete(deleted)
    shop.update(lapsed, consent="NOT_SUBSCRIBED")

    if way == "renamed":
        await (new := await world.sync(shop, crm, name="new")).succeed()
    await old.call("DELETE")
    if way == "made again":
        new = await world.sync(shop, crm)
    await new.succeed()

    assert crm.mailable() == crm.mailable(7) == {stays.email}


@pytest.mark.long
async def test_a_changed_list_moves_those_whom_the_sync_put_there(world):
    shop, crm = world.shop(), world.brevo()
    crm.lists[8] = "New"
    vip, *_ = [shop.add_customer(tags=[] if n else ["vip"]) for n in range(14)]
    stranger = crm.add_contact("form@example.com", list_ids=[7])
    sync, vips = await world.sync(shop, crm), await world.sync(shop, crm, name="vips", filter={"tags": "vip"})
    await sync.succeed()
    await vips.succeed()

    await sync.edit(destination={"connection": "sync-to", **CONTACTS, "list_id": 8})
    assert any("14 people move" in one["message"] for one in (await sync.preview())["findings"])
    await sync.publish()
    await sync.succeed()

    assert (crm.mailable(8), crm.mailable(7)) == (shop.consenting(), {vip.email, stranger.email})


async def test_a_receiver_that_turns_marketing_is_told_of_everyone_without_consent(world):
    shop, hook = world.shop(), world.sandbox.receiver()
    consenting = shop.add_customer()
    for _ in range(15):
        shop.add_customer(consent="NOT_SUBSCRIBED")
    sync = await world.sync(shop, hook, writes={**RECORDS, "audience": "operational"})
    await sync.succeed()

    await sync.publish(destination={"connection": "sync-to", **RECORDS})
    await sync.succeed()

    assert [id for id, record in hook.state.items() if record.kind == "upsert"] == [str(consenting.id)]


async def test_a_receiver_learns_only_a_hash_of_an_address_that_it_was_never_given(world):
    shop, hook = world.shop(), world.sandbox.receiver()
    stranger, known = shop.add_customer(consent="UNSUBSCRIBED"), shop.add_customer()
    sync = await world.sync(shop, hook, writes=RECORDS)
    await sync.succeed()
    shop.update(known, consent="UNSUBSCRIBED")
    await sync.succeed()

    assert hook.state[str(stranger.id)].data == {"email_sha256": sha256(stranger.email.encode()).hexdigest()}
    assert hook.state[str(known.id)].data == {"email": known.email}


async def test_only_a_pause_of_everything_stops_opt_outs_and_publishing_ends_no_pause(world):
    shop, crm = world.shop(), world.brevo()
    first, second = shop.add_customer(), shop.add_customer()
    sync = await world.sync(shop, crm, schedule="1s")
    await until(lambda: len(crm.mailable()) == 2)

    await sync.call("POST", "pause", {"everything": True})
    await until(sync.idle)
    shop.update(first, consent="UNSUBSCRIBED")
    newcomer = shop.add_customer()
    await sync.publish(mapping={"LASTNAME": "first_name"})
    await until(world.alerts)
    assert (await world.alerts(), await sync.state_is("paused")) == ({"withdrawals_waiting"}, True)
    assert first.email in crm.mailable()

    await sync.call("POST", "pause")
    await until(lambda: crm.mailable() == {second.email})
    await until(world.calm)
    assert newcomer.email not in crm.seen_addresses


@pytest.mark.parametrize("schedule", ["manual", "monthly"])
@pytest.mark.long
async def test_a_sync_that_seldom_runs_carries_opt_outs_hourly_and_deletions_daily(world, schedule):
    shop, crm = world.shop(), world.brevo()
    leaver, deleted, stays = (shop.add_customer(at=ago(days=1)) for _ in range(3))
    sync = await world.sync(shop, crm, schedule=schedule)
    await sync.succeed()
    shop.update(leaver, consent="UNSUBSCRIBED")
    shop.delete(deleted)
    newcomer = shop.add_customer()

    await sync.backdate({"withdrawals_at": ago(hours=1), "publication.first_at": ago(days=2)})

    await until(lambda: crm.mailable() == {stays.email})
    assert newcomer.email not in crm.seen_addresses


@pytest.mark.long
async def test_one_missed_lookup_in_a_replay_is_no_deletion(world):
    shop, crm = world.shop(), world.brevo()
    person, _ = shop.add_customer(at=ago(days=1)), shop.add_customer(at=ago(days=1))
    sync = await world.sync(shop, crm)
    await sync.succeed()
    crm.refused = {person.email}
    shop.update(person, first_name="Refused")
    run = await sync.run()
    crm.refused, hidden = set(), shop.customers[person.id]
    shop.customers.remove(hidden)

    async def show_again(_):
        shop.customers.put(hidden, lag=0)

    shop.after("nodes", show_again, times=1)
    await world.replay(run["id"])

    assert person.email in crm.mailable(7)
    assert crm.calls["contacts.update"] == 0


async def test_an_order_starts_automations_only_for_a_buyer_who_may_be_mailed(world):
    shop, crm = world.shop(), world.brevo()
    sync = await world.sync(shop, crm, reads=ORDERS, writes=ORDERS)
    _, left, _ = buyers = [shop.add_customer(consent=one) for one in ("SUBSCRIBED", "SUBSCRIBED", "PENDING")]
    crm.add_contact(left.email)
    crm.unsubscribe(left.email)
    for buyer in buyers:
        shop.add_order(buyer)

    await sync.succeed()

    assert (len(crm.orders), crm.automations) == (3, {"order": 1})


@pytest.mark.parametrize("others", [0, 510], ids=["singly", "by import"])
@pytest.mark.long
async def test_nobody_who_is_blocked_joins_a_list_until_a_block_of_ours_is_lifted(world, others):
    shop, other, crm = world.shop(), world.shop(), world.brevo()
    crm.lists[8] = "Other"
    left, ours, *_ = [shop.add_customer(first_name="Ada") for _ in range(2 + others)]
    twin = other.add_customer(email=ours.email, consent="UNSUBSCRIBED")
    crm.add_contact(left.email)
    crm.unsubscribe(left.email)
    second = await world.sync(other, crm, name="other", writes={**CONTACTS, "list_id": 8})
    await second.succeed()

    await (await world.sync(shop, crm)).succeed()
    for contact in (crm.contacts[left.email], crm.contacts[ours.email]):
        assert (contact.list_ids, contact.attributes["FIRSTNAME"]) == (set(), "Ada")

    other.update(twin, consent="SUBSCRIBED")
    await second.succeed()
    assert (crm.mailable(7), crm.mailable(8)) == (shop.consenting() - {left.email}, {ours.email})
    assert (crm.automations_for_blocked, crm.calls["contacts.import"]) == ([], bool(others))


@pytest.mark.long
async def test_a_webhook_sync_that_becomes_operational_holds_nothing_back(world):
    shop, hook = world.shop(), world.sandbox.receiver()
    for _ in range(12):
        shop.add_customer()
    sync = await world.sync(shop, hook, writes=RECORDS)
    await sync.succeed()

    await sync.publish(destination=sync.rule["destination"] | {"audience": "operational"})
    await sync.succeed()

    assert [one.kind for one in hook.state.values()] == ["upsert"] * 12


@pytest.mark.long
@pytest.mark.parametrize("key", ["filter", "where"])
async def test_an_heir_with_another_filter_leaves_what_the_deleted_sync_sent(world, key):
    shop, hook = world.shop(), world.sandbox.receiver()
    for tag in ("eu", "us"):
        shop.add_customer(tags=[tag])
    only = {tag: {"tags": tag} if key == "filter" else f'"{tag}" in tags' for tag in ("eu", "us")}
    eu, us = [await world.sync(shop, hook, tag, writes=RECORDS, **{key: only[tag]}) for tag in only]
    await eu.succeed()
    await us.succeed()

    await eu.call("DELETE")
    await us.succeed(full=True)

    assert [one.kind for one in hook.state.values()] == ["upsert"] * 2
