"""One test for each promise about crashes and outages, on real processes and servers of their own."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from tests.chaos.figures import LANES, moments, repeated
from tests.chaos.rig import sync_id
from tests.support.world import ORDERS, RECORDS, ago, failure, until
from waybill.broker import Message
from waybill.failures import RunError
from waybill.leases import Lease, Leases
from waybill.models.progress import Cursor, CursorName
from waybill.registry import packed
from waybill.settings import Settings
from waybill_runner.client import RegistryClient

pytestmark = pytest.mark.long

YEARLY = "0 0 29 2 *"


def kill_at(rig, point, sync, **options):
    return rig.proxy.trap(point, sync_id(sync), lambda step: rig.crash(step.runner), **options)


async def held_write(crm, sync, calls=1):
    """Starts a run, and returns its id and the fault in which its first writes hang."""
    hang = crm.fault("hang", on="contacts.upsert", times=calls)
    run_id = await sync.start()
    await until(lambda: hang.hits == calls)
    return run_id, hang


@asynccontextmanager
async def overtaken_at(rig, point, sync, **options):
    """Starts a run, gives its id, and has its runner frozen there. It then goes on until it gives up."""
    woken = asyncio.Event()
    with rig.proxy.trap(point, sync_id(sync), lambda _: woken.wait(), **options) as held:
        run_id = await sync.start()
        await until(held.sprung.is_set)
    async with rig.frozen(sleeper := rig.books(sync).runner):
        yield run_id
        woken.set()
        with rig.proxy.trap(
            "after finish", sync_id(sync), lambda _: asyncio.sleep(0), lambda step: step.runner == sleeper
        ) as gave_up:
            rig.stack[sleeper].thaw()
            await until(gave_up.sprung.is_set)


async def test_a_runner_killed_before_its_first_report_is_taken_over(rig, world):
    shop, crm = world.shop(customers=10), world.brevo()
    sync = await world.sync(shop, crm)

    with kill_at(rig, "after claim", sync):
        run = await sync.run()

    assert (run["status"], run["attempt"], moments(run)["taken_over"]) == ("succeeded", 1, 1)
    assert (crm.mailable(7), repeated(crm)) == (shop.consenting(), 0)


async def test_sigterm_drains_with_no_repeated_write(rig, world):
    shop, crm = world.shop(customers=15), world.brevo()
    sync = await world.sync(shop, crm)
    run_id, hang = await held_write(crm, sync, LANES)
    runner = rig.stack[rig.books(sync).runner]
    stops = runner.log.read_text().count("stopping")

    stopping = asyncio.create_task(rig.crash(runner.name, gently=True))
    await until(lambda: runner.log.read_text().count("stopping") > stops)
    hang.release()
    await stopping
    assert runner.exit_status == 0
    run = await world.ended(run_id)

    assert (run["status"], run["attempt"], moments(run)["taken_over"]) == ("succeeded", 1, 0)
    assert "its runner is stopping" in [moment["detail"] for moment in run["timeline"]]
    assert (crm.mailable(7), repeated(crm)) == (shop.consenting(), 0)


async def test_a_runner_woken_after_its_takeover_is_fenced_and_its_late_writes_are_corrected(rig, world):
    shop, crm = world.shop(), world.brevo()
    renamed = shop.add_customer()
    sync = await world.sync(shop, crm)
    await sync.succeed()  # a late first write could only create the contact, not overwrite it
    shop.update(renamed, first_name="Old")
    leaver = shop.add_customer()
    books = rig.books(sync)
    run_id, hang = await held_write(crm, sync, 2)
    sleeper, old_fence = books.runner, books.fence

    async with rig.frozen(sleeper):
        shop.update(renamed, first_name="New")
        shop.update(leaver, consent="UNSUBSCRIBED")
        assert (await world.ended(run_id))["status"] == "succeeded"
        cursors = (await sync.show())["cursors"]
        hang.release()
        await until(lambda: leaver.email in crm.mailable())
        await until(lambda: crm.contacts[renamed.email].attributes["FIRSTNAME"] == "Old")
        with rig.proxy.trap("after finish", sync_id(sync), lambda step: asyncio.sleep(0)) as gave_up:
            rig.stack[sleeper].thaw()
            await until(gave_up.sprung.is_set)

    env = rig.stack.env
    client = RegistryClient(env["WAYBILL_REGISTRY_URL"], env["WAYBILL_REGISTRY_TOKEN"])
    ahead = Cursor(ledger=old_fence.ledger, since=ago(days=-1))
    try:
        with pytest.raises(RunError, match="lost its lease"):
            await client.registry.advance(old_fence, CursorName.MANUAL, ahead)
        with pytest.raises(RunError, match="lost its lease"):
            await client.registry.reserve(old_fence, "late", packed([]))
    finally:
        await client.close()
    assert (await sync.show())["cursors"] == cursors

    await sync.succeed()
    assert crm.mailable() == {renamed.email}
    assert crm.contacts[renamed.email].attributes["FIRSTNAME"] == "New"


async def test_a_frozen_runner_is_given_no_more_messages(rig):
    async def consumers_are(number):
        async with rig.queue("runs") as queue:
            return queue.declaration_result.consumer_count == number

    await until(lambda: consumers_are(2))
    async with rig.frozen("runner-1"):
        await until(lambda: consumers_are(1), 45)  # the usual heartbeat alone is 60 seconds
    await until(lambda: consumers_are(2))


@pytest.mark.parametrize("point", ["after save_ticket", "after complete"])
async def test_an_import_survives_a_kill_and_is_neither_sent_nor_counted_twice(rig, world, point):
    shop, crm = world.shop(customers=700), world.brevo()
    crm.import_seconds = 2
    sync = await world.sync(shop, crm)

    with kill_at(rig, point, sync, only_if=lambda _: crm.calls["contacts.import"]):
        run = await sync.run()

    assert (run["status"], moments(run)["taken_over"]) == ("succeeded", 1)
    assert crm.mailable(7) == shop.consenting()
    assert (run["counts"]["read"], run["counts"]["written"]) == (700, len(shop.consenting()))
    assert (crm.calls["contacts.import"], crm.calls["contacts.upsert"]) == (1, 0)


def kill_after(rig, crm, operation, sync):
    books = rig.books(sync)
    crm.after(operation, lambda call: rig.crash(books.runner), times=1)


@pytest.mark.parametrize("operation", ["contacts.import", "processes.list"])
async def test_a_kill_around_an_import_of_blocks_leaves_each_block_ours_or_theirs(rig, world, operation):
    shop, crm = world.shop(), world.brevo()
    ours, theirs, *_ = people = [shop.add_customer(consent="UNSUBSCRIBED") for _ in range(201)]
    for person in people:
        crm.add_contact(person.email, list_ids=[7], email_blacklisted=person is theirs)
    sync = await world.sync(shop, crm)
    kill_after(rig, crm, operation, sync)

    run = await sync.run(120)

    assert (run["status"], moments(run)["taken_over"], run["counts"]["withdrawn"]) == ("succeeded", 1, 201)
    assert (crm.mailable(), len(crm.contacts), crm.automations) == (set(), 201, {})
    for person in (ours, theirs):
        shop.update(person, consent="SUBSCRIBED")
    await sync.succeed()
    assert (crm.mailable(7), crm.automations_for_blocked) == ({ours.email}, [])


@pytest.mark.parametrize("call", ["lookup", "complete"])
async def test_a_runner_woken_with_a_job_that_was_settled_has_nothing_sent_again(rig, world, call):
    shop, crm = world.shop(), world.brevo()
    order = shop.add_order(email="guest@example.com", at=ago(days=1))
    sync = await world.sync(shop, crm, reads=ORDERS, writes=ORDERS)

    async with overtaken_at(rig, f"before {call}", sync, only_if=lambda _: crm.orders) as run_id:
        assert (await world.ended(run_id))["status"] == "succeeded"
        shop.update(order, shipping=order.shipping + 1)
        assert (await sync.succeed())["written"] == 1
    await sync.succeed()

    assert crm.calls["orders.batch"] == 2


async def test_a_runner_woken_with_a_record_that_was_unchanged_has_nothing_sent_again(rig, world):
    shop, hook = world.shop(), world.sandbox.receiver()
    person = shop.add_customer(at=ago(days=1))
    sync = await world.sync(shop, hook, writes=RECORDS, mapping={"name": "first_name"})
    await sync.succeed()
    shop.update(person, last_name="Unmapped")

    async with overtaken_at(rig, "before complete", sync) as run_id:
        assert (await world.ended(run_id))["status"] == "succeeded"
        shop.update(person, first_name="New")
        assert (await sync.succeed())["written"] == 1
    await sync.succeed()

    assert (hook.received, hook.duplicates) == (2, 0)


async def test_a_runner_woken_before_its_block_does_not_take_the_staffs_for_its_own(rig, world):
    shop, crm = world.shop(), world.brevo()
    person = shop.add_customer()
    sync = await world.sync(shop, crm)
    await sync.succeed()
    shop.update(person, consent="UNSUBSCRIBED")

    def notes_a_block(step):
        return any(one.ours for one in step.arguments[1].values())

    async with overtaken_at(rig, "before save_people", sync, only_if=notes_a_block) as run_id:
        crm.block_by_staff(person.email)
        assert (await world.ended(run_id))["status"] == "succeeded"
    shop.update(person, consent="SUBSCRIBED")

    assert ((await sync.succeed())["written"], crm.mailable()) == (1, set())


async def test_a_runner_woken_with_an_address_that_was_given_up_leaves_no_consent_there(rig, world):
    shop, crm = world.shop(), world.brevo()
    first = shop.add_customer()
    sync = await world.sync(shop, crm)
    await sync.succeed()
    shop.update(first, email="passed.on@example.com")

    async with overtaken_at(rig, "before complete", sync) as run_id:
        shop.update(first, email="first@example.com")
        assert (await world.ended(run_id))["status"] == "succeeded"
    second = shop.add_customer(email="passed.on@example.com")
    await sync.succeed()
    assert second.email in crm.mailable()
    shop.update(second, email="second@example.com")
    await sync.succeed()

    assert crm.mailable() == {"first@example.com", "second@example.com"}


async def test_a_kill_among_many_new_addresses_loses_no_opt_out_and_invents_none(rig, world):
    shop, crm = world.shop(), world.brevo()
    people = [shop.add_customer() for _ in range(201)]
    sync = await world.sync(shop, crm)
    await sync.succeed()
    crm.unsubscribe(people[0].email)
    moved = [shop.update(person, email=f"new.{person.email}").email for person in people]
    kill_after(rig, crm, "contacts.import", sync)

    run = await sync.run(180, full=True, allow_removal=True)

    assert (run["status"], moments(run)["taken_over"]) == ("succeeded", 1)
    assert (crm.mailable(), crm.mailable(7), crm.automations_for_blocked) == (set(moved[1:]),) * 2 + ([],)


@pytest.mark.parametrize("operation", ["lists.add", "contacts.import"])
async def test_a_kill_in_an_import_that_joins_and_clears_lists_nobody_blocked_and_merges_nobody(
    rig, world, operation
):
    shop, crm = world.shop(), world.brevo()
    numbers = [f"1202555{number:04}" for number in range(510)]
    left, *_ = people = [
        shop.add_customer(last_name=None, phone=f"+{number}", sms_consent="SUBSCRIBED") for number in numbers
    ]
    for person, number in zip(people, numbers, strict=True):
        crm.add_contact(person.email, attributes={"LASTNAME": "Old", "SMS": number})
    crm.unsubscribe(left.email)
    sync = await world.sync(shop, crm, mapping={"LASTNAME": "last_name", "SMS": "phone"})
    kill_after(rig, crm, operation, sync)

    run = await sync.run(120)

    assert (run["status"], moments(run)["taken_over"], run["counts"]["written"]) == ("succeeded", 1, 510)
    assert [contact.attributes for contact in crm.contacts.values()] == [{"SMS": one} for one in numbers]
    assert (crm.automations, crm.automations_for_blocked, crm.calls["contacts.import"]) == (
        {"list": 509},
        [],
        1,
    )


@pytest.mark.parametrize("trouble", ["kill", "error"])
async def test_a_check_that_is_cut_off_repeats_no_confirmed_write(rig, world, trouble):
    shop, crm = world.shop(), world.brevo()
    shop.add_customer()
    sync = await world.sync(shop, crm)
    await sync.succeed()
    fence = rig.books(sync).fence
    async with rig.store() as store:
        vault, ids = await store.workspaces.vault(fence.workspace), list(map(str, shop.customers))
        await store.receipts.recheck(vault, fence.ledger, fence.account, ids, 0)

    if trouble == "kill":
        with kill_at(rig, "after reserve", sync):
            assert moments(await sync.run())["taken_over"] == 1
    else:
        crm.fault("error", on="contacts.get", times=1)
        assert failure(await sync.run()) == "provider_unavailable"
        await sync.succeed()

    assert (crm.mailable(7), repeated(crm)) == (shop.consenting(), 0)


async def test_a_record_parked_by_a_runner_that_died_before_counting_it_is_listed(rig, world):
    shop, crm = world.shop(), world.brevo()
    crm.refused = {shop.add_customer().email}
    sync = await world.sync(shop, crm)

    async def lose_count(step):
        await rig.crash(step.runner)
        async with rig.mongo() as mongo:
            await mongo.runs.update_one({"_id": step.arguments[0].run_id}, {"$set": {"counts.failed": 0}})

    with rig.proxy.trap("after complete", sync_id(sync), lose_count):
        run = await sync.run()

    assert (run["counts"]["failed"], [entry["id"] for entry in await world.dlq()]) == (1, [run["id"]])


async def test_an_order_between_a_backfill_and_the_first_slot_is_sent(rig, world):
    shop, crm = world.shop(), world.brevo()

    async with rig.without("scheduler"):
        sync = await world.sync(shop, crm, reads=ORDERS, writes=ORDERS, schedule="1s")
        await sync.succeed()
        order = shop.add_order(shop.add_customer())
        await asyncio.sleep(1)  # times are in whole seconds
        await sync.publish(schedule="2s")

    await until(lambda: str(order.id) in crm.orders, 20)


async def test_a_long_run_works_in_slices(world):
    shop, crm = world.shop(customers=30), world.brevo(latency=0.4)
    sync = await world.sync(shop, crm)

    run = await sync.run()

    assert (run["status"], run["attempt"]) == ("succeeded", 1)
    assert "giving other runs a turn" in [moment["detail"] for moment in run["timeline"]]
    assert (crm.mailable(7), repeated(crm)) == (shop.consenting(), 0)


async def test_a_run_that_keeps_killing_runners_is_failed_and_listed(rig, world):
    shop, crm = world.shop(customers=5), world.brevo()
    sync = await world.sync(shop, crm)
    poison = shop.before("customers.list", lambda call: rig.crash(rig.books(sync).runner))

    run = await sync.run()

    assert (failure(run), poison.hits, crm.writes) == ("runner_crashed", 3, [])
    assert [entry["id"] for entry in await world.dlq()] == [run["id"]]
    poison.clear()
    await world.replay(run["id"])
    assert crm.mailable(7) == shop.consenting()


async def test_a_run_abandoned_for_an_hour_is_swept_and_a_scheduled_sync_gets_a_new_one(rig, world):
    shop, crm = world.shop(customers=10), world.brevo()
    sync = await world.sync(shop, crm, schedule=YEARLY)

    async def abandon(step):
        await rig.crash(step.runner)
        async with rig.mongo() as mongo:
            long_ago = dict.fromkeys(["started_at", "seen_at"], ago(minutes=61))
            await mongo.runs.update_one({"_id": step.result.run.id}, {"$set": long_ago})

    with rig.proxy.trap("after claim", sync_id(sync), abandon):
        assert failure(await sync.run()) == "stale_job_swept"

    (replacement,) = await until(lambda: sync.runs("succeeded"))
    assert (replacement["trigger"], crm.mailable(7)) == ("schedule", shop.consenting())


async def test_a_run_that_meets_a_live_lease_ends_with_lease_conflict(rig, world):
    crm = world.brevo()
    sync = await world.sync(world.shop(customers=5), crm, limits={"attempts": 3})
    async with rig.redis() as redis:
        leases = Leases(redis, Settings(presence_life="5m"))
        await leases.announce("another")
        await leases.acquire(Lease(sync_id(sync), "another", "run", "token"))

    run = await sync.run()

    assert (failure(run), run["attempt"], crm.writes) == ("lease_conflict", 1, [])
    assert await world.dlq() == []


async def test_a_run_whose_lease_is_gone_stops_before_its_next_write(rig, world):
    shop, crm = world.shop(customers=15), world.brevo()
    sync = await world.sync(shop, crm)
    run_id, hang = await held_write(crm, sync, LANES)

    async with rig.redis() as redis:
        await redis.delete(f"waybill:lease:{sync_id(sync)}")
    hang.release()

    assert (failure(await world.ended(run_id)), len(crm.writes)) == ("lease_lost", LANES)
    await sync.succeed()
    assert (crm.mailable(7), repeated(crm)) == (shop.consenting(), 0)


async def test_without_redis_nothing_is_written_and_the_failure_is_lease_unavailable(rig, world):
    shop, crm = world.shop(customers=5), world.brevo()
    sync = await world.sync(shop, crm)

    async with rig.without("redis"):
        assert (failure(await sync.run()), crm.writes) == ("lease_unavailable", [])

    await sync.succeed()
    assert crm.mailable(7) == shop.consenting()


async def test_a_connection_that_is_gone_is_named(rig, world):
    crm = world.brevo()
    sync = await world.sync(world.shop(customers=5), crm)
    async with rig.mongo() as mongo:  # the API refuses to delete one that is in use
        await mongo.connections.delete_one({"_id": f"{world.workspace}/sync-to"})

    run = await sync.run()

    assert (failure(run), crm.writes) == ("connection_missing", [])
    assert "sync-to" in run["failure"]["what_happened"]


async def test_an_error_without_a_name_fails_the_run_and_loses_nothing(rig, world):
    shop, crm = world.shop(customers=5), world.brevo()
    sync = await world.sync(shop, crm)

    async def fail(step):
        step.status = 500

    with rig.proxy.trap("before reserve", sync_id(sync), fail):
        assert (failure(await sync.run()), crm.writes) == ("unclassified_exception", [])

    await sync.succeed()
    assert crm.mailable(7) == shop.consenting()


async def test_a_purged_and_then_deleted_queue_costs_only_time(rig, world):
    shop, crm = world.shop(customers=10), world.brevo()
    sync = await world.sync(shop, crm)

    async with rig.without(*rig.runners):
        run_id = await sync.start()
        async with rig.queue("runs") as queue:
            assert (await queue.purge()).message_count >= 1
    async with rig.queue("runs") as queue:
        await queue.delete(if_unused=False, if_empty=False)
    run = await world.ended(run_id)

    assert (run["status"], run["attempt"]) == ("succeeded", 1)
    assert (crm.mailable(7), repeated(crm)) == (shop.consenting(), 0)


async def test_repeated_messages_start_nothing_twice_and_an_undecodable_one_is_listed(rig, world):
    shop, crm = world.shop(customers=10), world.brevo()
    sync = await world.sync(shop, crm)
    run_id, hang = await held_write(crm, sync)
    copy = Message(workspace=world.workspace, sync=sync.name, id=run_id).model_dump_json().encode()

    async def dead_letters():
        entries = await world.call("GET", "/dlq", scoped=False, workspace="*")
        return [entry for entry in entries if entry["kind"] == "dead_letter"]

    await rig.publish("runs", [copy] * 5 + [b"\xff not a message"])
    hang.release()
    run = await world.ended(run_id)

    assert len(await until(dead_letters)) == 1
    assert (run["status"], run["attempt"]) == ("succeeded", 1)
    assert moments(run)["started"] == 1 + moments(run)["waiting"]
    assert (crm.mailable(7), repeated(crm)) == (shop.consenting(), 0)


async def test_all_slots_that_a_scheduler_missed_come_to_one_run(rig, world):
    shop, crm = world.shop(customers=5), world.brevo()

    async with rig.without("scheduler"), rig.mongo() as mongo:
        sync = await world.sync(shop, crm, schedule="1d")
        await mongo.syncs.update_one({"_id": sync_id(sync)}, {"$set": {"next_run_at": ago(days=30)}})
    await until(lambda: sync.runs("succeeded"))
    await asyncio.sleep(0.6)  # two rounds of the scheduler

    assert (len(await sync.runs()), crm.mailable(7)) == (1, shop.consenting())


async def test_a_stack_that_is_stopped_and_started_again_has_lost_nothing_and_reconciles(rig, world):
    shop, crm = world.shop(customers=20), world.brevo(latency=0.3)
    deleted, quiet = shop.add_customer(at=ago(days=1)), shop.add_customer(at=ago(days=1))
    sync = await world.sync(shop, crm, schedule="1s")
    await crm.wait_for("contacts.upsert")

    await rig.stop()
    crm.latency = 0
    await rig.start(WAYBILL_RECONCILE_EVERY="2s")

    assert (await world.ended(rig.books(sync).runs[0].id))["status"] == "succeeded"
    assert (crm.mailable(7), repeated(crm)) == (shop.consenting(), 0)

    # Only a reconciliation can see these.
    shop.delete(deleted)
    shop.update(quiet, consent="UNSUBSCRIBED", quiet=True)
    await until(lambda: crm.mailable() == shop.consenting())
    assert {run["trigger"] for run in await sync.runs()} == {"schedule"}
