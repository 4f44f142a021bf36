import asyncio
import time

import pytest
from pymongo.errors import AutoReconnect

from tests.console.harness import RULE, sync_file
from waybill import clock
from waybill.actions import dispatch
from waybill.broker import Broker, Queue, decode
from waybill.failures import Failure
from waybill.leases import Lease, Leases, connect_redis
from waybill.models.progress import Cursor, CursorName, Gap
from waybill.models.receipt import Outcome, Receipt
from waybill.models.run import Mode, Run, Trigger
from waybill.models.sync import Pause
from waybill.registry import packed
from waybill.store.ledger.reservations import Reservation
from waybill.store.syncs import Syncs
from waybill_console.operations import asking
from waybill_console.operations.syncs import previews
from waybill_registry.main import Calls
from waybill_scheduler.slots import slot_run

SYNC = "/syncs/newsletter"


@pytest.fixture
async def broker(console):
    broker = Broker(console.settings)
    yield broker
    await broker.close()


async def ledger(client):
    return (await client.stored()).ledger


async def trip_breaker(client, **more):
    pause = Pause(at=clock.now(), failure=Failure.PROVIDER_UNAVAILABLE, detail="HTTP 503", **more)
    assert await client.store.syncs.save_if_unchanged(
        (await client.stored()).changed(clock.now(), pause=pause)
    )


async def test_a_preview_outlives_a_lost_message_and_shows_the_difference(live, broker, monkeypatch):
    monkeypatch.setattr(asking, "_FIRST_RESEND", clock.SECOND / 5)
    await live.apply(sync_file(mapping={"FIRSTNAME": "last_name"}))
    redis = connect_redis(live.settings)
    await Leases(redis, live.settings).announce("runner")
    connection, channel = await broker.connect()
    async with connection, redis:
        asked, copies = asyncio.create_task(live.post(f"{SYNC}/preview")), []
        async with (await channel.get_queue(broker.name(Queue.PREVIEWS))).iterator(no_ack=True) as messages:
            while len(copies) < 2:
                copies += [
                    one for one in [decode((await anext(messages)).body)] if one.workspace == live.name
                ]
        digest = await live.report(await live.store.previews.get(copies[1].id))
        preview = await asked
        await Leases(redis, live.settings).depart("runner")
    assert (preview["digest"], preview["total"]) == (digest, 3)
    assert preview["difference"] == [
        {"path": ["mapping", "FIRSTNAME", "from"], "published": "first_name", "previewed": "last_name"}
    ]
    assert (await live.post(f"{SYNC}/publish", {"digest": digest}))["state"] == "active"


async def test_a_preview_says_when_no_runner_is_present_or_none_answers(live, monkeypatch):
    monkeypatch.setattr(previews, "_PATIENCE", clock.SECOND / 5)
    assert (await live.refused(504, "POST", f"{SYNC}/preview"))["code"] == "preview_timeout"
    monkeypatch.undo()
    monkeypatch.setattr(asking, "_FIRST_RESEND", clock.SECOND / 10)
    assert (await live.refused(409, "POST", "/connections/crm/test"))["code"] == "no_runner"


async def test_only_a_fresh_preview_of_the_present_rule_and_connections_is_published(shop):
    async def is_stale(digest):
        error = await shop.refused(409, "POST", f"{SYNC}/publish", {"digest": digest})
        return error["code"] == "stale_digest" and await shop.state() == "draft"

    await shop.apply()
    assert await is_stale("0" * 32)
    assert await is_stale(await shop.previewed(life=-clock.SECOND))
    digest = await shop.previewed()
    await shop.apply(sync_file(schedule="1h"))
    assert await is_stale(digest)
    digest = await shop.previewed()
    await shop.post("/connections/crm/renew", {"secrets": {"api_key": "of-an-unknown-account"}})
    assert await is_stale(digest)
    await shop.previewed(account="another")
    assert await is_stale(digest)


async def test_the_generation_rises_only_when_records_would_be_written_differently(live):
    first = (await live.get(SYNC))["publication"]
    assert not (await live.publish())["changed"]
    await live.apply(sync_file(schedule="1h"))
    assert (await live.publish())["publication"]["generation"] == first["generation"]
    await live.apply(sync_file(mapping={"LASTNAME": "last_name"}))
    last = (await live.publish())["publication"]
    assert (last["generation"], last["first_at"]) == (first["generation"] + 1, first["first_at"])


async def test_a_ledger_is_retired_when_a_publication_leaves_it(live):
    first, retired = await ledger(live), live.store.retired
    await live.apply(sync_file(mapping={"LASTNAME": "last_name"}))
    await live.publish()
    assert await retired.get(first) is None
    await live.publish(account="another")
    second = await ledger(live)
    assert (bool(await retired.get(first)), bool(await retired.get(second))) == (True, False)


async def test_a_publication_that_breaks_off_once_stored_has_retired_the_ledger_it_left(live, monkeypatch):
    first, save = await ledger(live), Syncs.save_if_unchanged

    async def breaking(syncs, sync):
        saved = await save(syncs, sync)
        if sync.ledger != first:
            raise AutoReconnect
        return saved

    monkeypatch.setattr(Syncs, "save_if_unchanged", breaking)
    digest = await live.previewed(account="another")
    await live.refused(503, "POST", f"{SYNC}/publish", {"digest": digest})
    assert await ledger(live) != first
    assert await live.store.retired.get(first)


async def test_publishing_cancels_a_withdrawals_only_run_which_history_leaves_out(live, broker):
    await live.apply(sync_file(schedule="1h"))
    run = Run.of(await live.stored(), Trigger.SCHEDULE, clock.now(), mode=Mode.WITHDRAWALS)
    await dispatch.enqueue(live.store, broker, run)
    await live.publish()
    assert await live.get(f"{SYNC}/runs") == []
    assert [one["status"] for one in await live.get(f"{SYNC}/runs", withdrawals="true")] == ["cancelled"]


async def test_pause_and_resume_are_safe_to_repeat_and_say_whether_opt_outs_wait(live):
    for everything, note in ((False, "still carried"), (True, "are waiting")):
        paused = await live.post(f"{SYNC}/pause", {"everything": everything})
        assert (paused["state"], (await live.stored()).next_run_at is None) == ("paused", everything)
        assert note in paused["notes"][-1]
        assert "already paused" in (await live.post(f"{SYNC}/pause", {"everything": everything}))["message"]
    await live.refused(409, "POST", f"{SYNC}/run")
    assert (await live.post(f"{SYNC}/resume"))["next_run_at"]
    assert "already active" in (await live.post(f"{SYNC}/resume"))["message"]


async def test_resuming_never_publishes(live):
    await live.post(f"{SYNC}/pause")
    await live.apply(sync_file(schedule="1h"))
    assert (await live.post(f"{SYNC}/resume"))["state"] == "draft"


async def test_only_publishing_ends_the_breakers_pause(live):
    digest = await live.previewed()
    await trip_breaker(live, probe_at=clock.now())
    tripped_at = (await live.stored()).pause.at
    await live.refused(409, "POST", f"{SYNC}/resume")
    await live.post(f"{SYNC}/pause")
    due = await live.store.syncs.due_for_probe(clock.now() + clock.DAY, 100)
    assert live.name not in [sync.workspace for sync in due]
    resumed = await live.post(f"{SYNC}/resume")
    assert (resumed["state"], resumed["pause"]["by"]) == ("paused", None)
    assert "HTTP 503" in resumed["pause"]["failure"]["what_happened"]
    pause = (await live.stored()).pause
    assert tripped_at == pause.at < pause.probe_at <= clock.now()
    await live.post("/connections/crm/renew", {"secrets": {"api_key": "the-mended-key"}})
    assert (await live.post(f"{SYNC}/publish", {"digest": digest}))["state"] == "active"


async def test_a_bulk_command_answers_for_each_sync(live):
    await live.apply({"syncs": {"other": RULE}})
    request = {
        "syncs": [{"name": "other", "digest": await live.previewed("other")}, {"name": "no", "digest": "0"}]
    }
    assert [one["state"] for one in await live.post("/bulk/publish", request)] == ["active", None]
    names = {"names": ["newsletter", "other"]}
    await live.post("/bulk/pause", names | {"dry_run": True})
    assert await live.get("/syncs", state="paused") == []
    await live.post("/bulk/pause", names)
    assert len(await live.get("/syncs", state="paused")) == 2
    assert [one["state"] for one in await live.post("/bulk/resume", names)] == ["active", "active"]


async def test_a_gap_can_be_accepted_only_when_there_is_one(live):
    await live.refused(409, "POST", f"{SYNC}/accept-gap")
    id, gap = (
        (await live.stored()).id,
        Gap(generation=1, expected=1200, seen=900, until=clock.now(), found_at=clock.now()),
    )
    await live.store.progress.raise_epoch(id, 1)
    await live.store.progress.advance_if_owner(
        id, 1, CursorName.SCHEDULED, Cursor(ledger=await ledger(live), gap=gap)
    )
    accepted = await live.post(f"{SYNC}/accept-gap")
    assert accepted["cursors"][0]["gap"]["seen"] == 900
    assert (await live.stored()).gap_accepted_at >= gap.found_at


async def test_a_trace_tells_what_became_of_a_record_or_that_it_was_never_read(live):
    now = time.time()
    receipt = Receipt(
        "42", Outcome.PARKED, (clock.now(), now), b"", 1, "r1", now, 1, note="bad phone", entry="r1"
    )
    await live.store.receipts.amend(await live.vault(), await ledger(live), "account", [receipt])
    trace = await live.post(f"{SYNC}/trace", {"record_id": "gid://shopify/Customer/42"})
    assert (trace["outcome"], trace["run_id"], trace["parked_reason"]) == ("parked", "r1", "bad phone")
    assert "never read" in (await live.post(f"{SYNC}/trace", {"record_id": "43"}))["explanation"]


async def test_a_deleted_sync_leaves_nothing_to_one_of_the_same_name(live):
    old, digest = await ledger(live), await live.previewed()
    run = await live.post(f"{SYNC}/run")
    await live.call("DELETE", SYNC)
    assert await live.store.retired.get(old)
    await live.refused(404, "GET", f"/runs/{run['id']}")
    await live.apply()
    await live.refused(409, "POST", f"{SYNC}/publish", {"digest": digest})
    await live.publish()
    assert await ledger(live) != old


@pytest.mark.parametrize("few", [1, 200])
async def test_a_search_finds_any_part_of_a_name_whether_few_or_many_match(shop, monkeypatch, few):
    monkeypatch.setattr("waybill.store.syncs._FEW_MATCHES", few)
    names = ["EU-news", "a.b", "aXb", "news", "old-News-2"]
    await shop.apply(sync_file() | {"syncs": dict.fromkeys(names, RULE)})
    for part in ("NEWS", "s-2", ".", "w", shop.name, "(", "/"):
        found = [sync["name"] for sync in await shop.get("/syncs", search=part)]
        assert found == [name for name in names if part.lower() in name.lower()], part
    assert [one["name"] for one in await shop.get("/syncs", search="news", after="EU-news", limit=1)] == [
        "news"
    ]


async def test_a_slot_whose_scheduler_read_an_earlier_version_runs_the_one_that_is_published(live):
    earlier = await live.stored()
    await live.apply(sync_file(limits={"attempts": 2}))
    await live.publish()
    await live.store.runs.add(run := slot_run(earlier, clock.now(), clock.now()))

    claim = await Calls(live.store, live.settings).claim(Lease(run.sync_id, "runner", run.id, "token"))

    assert claim.publication.rule.limits.attempts == 2


async def test_a_claim_that_comes_again_late_leaves_the_writes_of_its_own_runner_alone(live):
    calls, now = Calls(live.store, live.settings), clock.now()
    await live.store.runs.add(run := slot_run(await live.stored(), now, now))
    fence = (await calls.claim(lease := Lease(run.sync_id, "runner", run.id, "token"))).fence
    await calls.reserve(fence, "under-way", packed([]))

    await calls.claim(lease)

    assert [one.id for one in await live.store.reservations.of(run.sync_id)] == ["under-way"]


async def test_the_writes_that_a_deleted_sync_had_reserved_count_as_delivered(live):
    sync, vault, now = await live.stored(), await live.vault(), clock.now()
    sealed = vault.seal(
        packed([Receipt("42", Outcome.WRITTEN, (now, 0), b"", 1, "run", 0, 1, sent=True)]), "left"
    )
    place = {"sync_id": sync.id, "ledger": sync.ledger, "account": "a", "epoch": 1}
    await live.store.reservations.add(Reservation(id="left", sealed=sealed, at=now, **place))

    await live.call("DELETE", "/syncs/newsletter")

    (receipt,) = await live.store.receipts.lookup(vault, sync.ledger, ["42"])
    assert (receipt.outcome, await live.store.reservations.of(sync.id)) == ("in_doubt", [])


async def test_a_digest_keeps_its_value_since_stored_runs_and_approvals_name_it(live):
    assert (await live.stored()).publication.digest == "08c49e32caa51eb1d338d6631a7ac3a8"
