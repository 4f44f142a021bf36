import asyncio

import pytest

from waybill import clock
from waybill.actions.dlq import ReplayRefusedError
from waybill.clock import DAY, HOUR
from waybill.failures import Failure
from waybill.leases import connect_redis
from waybill.models.dlq import DeadLetter, Selection
from waybill.models.run import Counts, Mode, Notice, Run, Status, Trigger
from waybill.models.sync import Pause
from waybill_monitor.purge import purge_retired
from waybill_monitor.runs.replays import REPLAYS_PER_SECOND, Replays

EVERYTHING = Selection()


async def ids(world, **selection):
    return [entry.id for entry in (await world.dlq.page(Selection(**selection))).items]


async def parked(world, entry):
    vault = await world.store.workspaces.vault(entry.workspace)
    return [receipt.id for receipt in await world.store.receipts.parked(vault, entry.id, 10)]


async def failed(world, sync, failure=Failure.NODE_FAILED, ago=0 * DAY):
    return await world.end(await world.queue(sync, ago=ago), failure, ago=ago)


async def parking(world, sync, *records, failure=None):
    run = await world.queue(sync)
    await asyncio.gather(*(world.receipt(sync, record, run.id) for record in records))
    await world.end(run, failure, written=1, failed=len(records))
    await world.review()
    return await world.dlq.get(run.id, sync.workspace)


async def test_one_list_holds_runs_and_dead_letters_and_each_workspace_sees_its_own(world):
    ours, theirs, now = await world.sync(), await world.sync("other"), clock.now()
    old = await failed(world, ours, Failure.CONNECTION_MISSING, ago=3 * HOUR)
    fields = {"queue": None, "reason": "undecodable", "size": 1, "sealed": None, "expires_at": now + DAY}
    await world.store.dead_letters.add(DeadLetter(id="dead-1", at=now - 2 * HOUR, **fields))
    foreign, new = await failed(world, theirs, ago=HOUR), await failed(world, ours)
    await world.ran(ours)

    first = await world.dlq.page(EVERYTHING, limit=2)
    rest = await world.dlq.page(EVERYTHING, after=first.next, limit=2)
    assert [entry.id for entry in first.items + rest.items] == [new.id, foreign.id, "dead-1", old.id]
    assert rest.next is None
    assert await ids(world, workspace="acme", sync="news") == [new.id, old.id]
    assert await ids(world, failure=Failure.CONNECTION_MISSING) == [old.id]
    assert await ids(world, since=now - 2 * HOUR, until=now - HOUR / 2) == [foreign.id, "dead-1"]
    assert [await world.dlq.get(id, "acme") for id in (foreign.id, "dead-1")] == [None, None]

    assert await world.dlq.count(Selection(workspace="acme")) == 2
    assert await world.dlq.discard_all(Selection(workspace="acme")) == 2
    assert await ids(world) == [foreign.id, "dead-1"]


async def test_history_is_newest_first_without_withdrawals_only_runs(world):
    sync, runs = await world.sync(), world.store.runs
    first, hidden, last = [
        await world.ran(sync, mode=mode) for mode in (Mode.FULL, Mode.WITHDRAWALS, Mode.CHANGES)
    ]
    page = await runs.history(sync.id, limit=1)
    assert [run.id for run in page.items + (await runs.history(sync.id, after=page.next)).items] == [
        last.id,
        first.id,
    ]
    assert (await runs.history(sync.id, withdrawals=True)).items[1].id == hidden.id
    assert await runs.delete_of(sync.id) == 3


async def test_a_replay_that_parks_a_record_keeps_its_entry_for_good(world):
    sync, runs = await world.sync(), world.store.runs
    original = await world.ran(
        sync, Failure.NODE_FAILED, trigger=Trigger.MANUAL, mode=Mode.FULL, allow_removal=True
    )
    entry = await world.dlq.get(original.id, "acme")
    retry = await world.dlq.replay(entry, "owner")
    assert (retry.trigger, retry.mode, retry.scheduled, retry.allow_removal) == (
        "retry",
        "full",
        False,
        False,
    )
    with pytest.raises(ReplayRefusedError, match="already running"):
        await world.dlq.replay(entry, "owner")

    await world.receipt(sync, "7", entry.id)
    await world.end(retry, written=1, failed=1)
    await world.review()
    assert await ids(world) == [entry.id]
    assert (await runs.get(entry.id)).expires_at is None


async def test_a_discarded_entry_can_be_replayed_for_as_long_as_it_holds_a_parked_record(world):
    sync = await world.sync()
    entry, bare = await parking(world, sync, "1"), await failed(world, sync)
    assert await world.dlq.discard_all(EVERYTHING) == 2
    await world.entries.release_empty()
    assert (await ids(world), await ids(world, discarded=True)) == ([], [entry.id])
    with pytest.raises(ReplayRefusedError, match="already left"):
        await world.dlq.replay(await world.dlq.get(bare.id, "acme"), "owner")

    await world.end(await world.dlq.replay(entry, "owner"), Failure.DESTINATION_REJECTED, failed=1)
    assert (await ids(world), await ids(world, discarded=True)) == ([entry.id], [])

    await world.dlq.discard(entry)
    await world.receipt(sync, "1")
    await world.entries.release_empty()
    assert await ids(world, discarded=True) == []
    assert (await world.store.runs.get(entry.id)).expires_at is not None


async def test_after_a_partial_replay_an_entry_tells_of_its_parked_records_and_goes_with_them(world):
    sync = await world.sync()
    original = await world.ran(sync, Failure.CONNECTION_UNAUTHORIZED)
    retry = await world.dlq.replay(await world.dlq.get(original.id, "acme"), "owner")
    await world.receipt(sync, "7", original.id)
    await world.end(retry, written=9, failed=1)
    await world.review()

    (entry,) = (await world.dlq.page(Selection(failure=Failure.CONNECTION_UNAUTHORIZED))).items
    assert entry.what_happened == "Replayed. The destination refused 1 of 10 records."
    assert (entry.replay_id, entry.failed, "secret" in entry.what_to_do) == (retry.id, 1, False)
    await world.receipt(sync, "7")
    await world.ran(sync, written=1)
    assert await ids(world) == []


async def test_a_backfill_that_refusals_stopped_stays_listed_until_the_rest_was_read(world):
    sync = await world.sync(events=True)
    stopped = await world.ran(sync, Failure.DESTINATION_REJECTED, trigger=Trigger.MANUAL, failed=20)
    await world.ran(sync, written=1)
    await world.entries.release_empty()
    assert await ids(world) == [stopped.id]

    await world.ran(sync, trigger=Trigger.MANUAL, written=1)
    assert await ids(world) == []


async def test_a_cancelled_replay_does_not_make_up_for_a_failed_run(world):
    sync = await world.sync()
    original = await world.ran(sync, Failure.CONNECTION_UNAUTHORIZED)
    retry = await world.dlq.replay(await world.dlq.get(original.id, "acme"), "owner")
    await world.store.runs.end_if_unchanged(retry, Status.CANCELLED, clock.now(), counts=Counts(failed=1))
    await world.review()

    assert await ids(world) == [original.id]


async def test_a_sync_that_is_not_active_is_not_replayed(world):
    sync = await world.sync()
    entry = await parking(world, sync, "1")
    await world.change(sync, pause=Pause(at=clock.now(), by="owner"))
    with pytest.raises(ReplayRefusedError, match="is paused; resume it"):
        await world.dlq.replay(entry, "owner")


SCHEDULED, BY_HAND = {}, {"trigger": Trigger.MANUAL}
TEST, FULL = {"trigger": Trigger.TEST, "mode": Mode.TEST}, BY_HAND | {"mode": Mode.FULL}
DAILY, WHOLE = {"reconciled": True}, FULL | {"reconciled": True}
HELD, STILL_HELD = {"failure": Failure.REMOVAL_HELD}, {"notices": [Notice(kind="removal_held", detail="")]}


@pytest.mark.parametrize(
    ("events", "first", "later", "leaves"),
    [
        (False, SCHEDULED, SCHEDULED, True),
        (False, SCHEDULED, WHOLE, True),
        (False, SCHEDULED, BY_HAND, False),
        (False, SCHEDULED, TEST, False),
        (False, SCHEDULED, {"mode": Mode.WITHDRAWALS}, False),
        (False, BY_HAND, BY_HAND, True),
        (False, BY_HAND, SCHEDULED, False),
        (False, BY_HAND, DAILY, True),
        (True, BY_HAND, DAILY, False),
        (True, BY_HAND, WHOLE, True),
        (False, FULL, BY_HAND, False),
        (False, FULL, WHOLE, True),
        (False, TEST, TEST, True),
        (False, TEST, SCHEDULED, True),
        (False, FULL | HELD, BY_HAND | {"allow_removal": True}, True),
        (False, BY_HAND | HELD, DAILY | STILL_HELD, False),
    ],
)
async def test_a_failed_run_leaves_once_a_later_one_has_done_its_work(world, events, first, later, leaves):
    sync = await world.sync(events=events)
    await world.ran(sync, ago=HOUR, **later)
    entry = await world.ran(sync, **{"failure": Failure.PROVIDER_UNAVAILABLE} | first)
    await world.entries.release_empty()
    assert await ids(world) == [entry.id]

    await world.ran(sync, **later)
    await world.entries.release_empty()
    assert (await world.dlq.get(entry.id, "acme")).state == ("superseded" if leaves else "listed")


async def test_a_quiet_run_clears_any_number_of_entries_without_being_reviewed(world):
    sync, now = await world.sync(), clock.now()
    ended = {
        "status": Status.FAILED,
        "open": False,
        "ended_at": now,
        "expires_at": now + DAY,
        "dlq": "listed",
    }
    fields = ended | {"scheduled": True, "failure": Failure.PROVIDER_UNAVAILABLE}
    await asyncio.gather(*(world.store.runs.add(Run.of(sync, "schedule", now, **fields)) for _ in range(120)))

    assert not (await world.end(await world.queue(sync))).needs_review
    await world.entries.release_empty()
    assert await ids(world) == []


async def test_a_failed_run_stays_while_it_holds_a_parked_record_whatever_follows(world):
    sync = await world.sync()
    entry = await parking(world, sync, "1", failure=Failure.NODE_FAILED)
    await world.ran(sync, written=1)
    assert await ids(world) == [entry.id]

    await world.receipt(sync, "1")
    await world.ran(sync, written=1)
    with pytest.raises(ReplayRefusedError, match="a later run did its work"):
        await world.dlq.replay(entry, "owner")


async def test_an_entry_goes_with_its_last_parked_record_unless_its_run_failed_too(world):
    sync = await world.sync()
    partial, broken = (
        await parking(world, sync, "1", "2"),
        await parking(world, sync, "3", failure=Failure.NODE_FAILED),
    )
    await world.receipt(sync, "1")
    await world.ran(sync, written=1, **BY_HAND)
    assert await parked(world, partial) == ["2"]
    assert await ids(world) == [broken.id, partial.id]

    await world.receipt(sync, "2")
    await world.ran(sync, written=1, **BY_HAND)
    await world.receipt(sync, "3")
    await world.entries.release_empty()
    assert await ids(world) == [broken.id]
    assert (await world.store.runs.get(broken.id)).expires_at is not None


async def test_what_a_replay_parks_under_a_discarded_entry_does_not_list_it_again(world):
    sync = await world.sync()
    entry = await parking(world, sync, "1")
    retry = await world.dlq.replay(entry, "owner")
    assert await world.dlq.discard(entry)
    await world.receipt(sync, "1", entry.id)
    await world.end(retry, written=1, failed=1)
    await world.review()
    assert (await ids(world), await parked(world, entry)) == ([], ["1"])


async def test_a_bulk_replay_is_paced_over_all_monitors_and_one_at_a_time_for_each_sync(world):
    runs, namespace = world.store.runs, world.settings.namespace
    syncs = await asyncio.gather(*(world.sync(name=f"s{number}") for number in range(6)))
    for _ in range(2):
        await asyncio.gather(*(failed(world, sync) for sync in syncs))
    await world.change(syncs.pop(), pause=Pause(at=clock.now(), by="owner"))
    assert await runs.syncs_with_replays_requested() == []
    assert await world.dlq.replay_all(EVERYTHING, "owner") == 12

    replayed = []
    async with connect_redis(world.settings) as redis:
        replays = Replays(world.store, world.dlq, redis, namespace)
        while len(replayed) < 10:
            await redis.delete(f"{namespace}:replay-turn")  # a second passes
            await asyncio.gather(replays.start_some(), replays.start_some())
            started = list(filter(None, await asyncio.gather(*(runs.open_of(sync.id) for sync in syncs))))
            assert len(started) <= REPLAYS_PER_SECOND
            replayed += await asyncio.gather(*(world.end(run) for run in started))
    await world.review()
    assert len(replayed) == len({run.replays for run in replayed}) == 10
    entries = (await world.dlq.page(EVERYTHING)).items
    assert [entry.sync for entry in entries if entry.state == "replay_requested"] == ["s5", "s5"]


@pytest.mark.long
async def test_bulk_actions_reach_each_of_hundreds_of_entries_once(world):
    runs, namespace, now = world.store.runs, world.settings.namespace, clock.now()
    syncs = await asyncio.gather(*(world.sync(name=f"s{number}") for number in range(60)))
    # All end in one instant, as in an outage, so that only ids order the pages.
    ended = {
        "status": Status.FAILED,
        "open": False,
        "ended_at": now,
        "dlq": "listed",
        "expires_at": now + DAY,
    }
    failures = [Failure.PROVIDER_UNAVAILABLE] * 2 + [Failure.NODE_FAILED] * 4
    entries = [
        Run.of(sync, Trigger.SCHEDULE, now, failure=one, **ended) for sync in syncs for one in failures
    ]
    await asyncio.gather(*map(runs.add, entries))
    outage, broken = Selection(failure=failures[0]), Selection(failure=failures[-1])
    # More than are drawn at once, so they could crowd out the others.
    await asyncio.gather(*(world.change(sync, pause=Pause(at=now, by="owner")) for sync in syncs[30:]))

    assert await world.dlq.replay_all(outage, "owner") == 120
    replayed = []
    async with connect_redis(world.settings) as redis, asyncio.timeout(300):
        replays = Replays(world.store, world.dlq, redis, namespace)
        while len(replayed) < 60:
            await redis.delete(f"{namespace}:replay-turn")
            await replays.start_some()
            started = filter(None, await asyncio.gather(*(runs.open_of(sync.id) for sync in syncs)))
            replayed += await asyncio.gather(*map(world.end, started))
    assert sorted(run.replays for run in replayed) == sorted(
        entry.id for entry in entries[:180] if entry.failure is outage.failure
    )
    assert await world.dlq.discard_all(broken) == 240
    left = (await world.dlq.page(EVERYTHING, limit=500)).items
    assert {entry.failure for entry in left} == {outage.failure}
    assert sum(entry.state == "replay_requested" for entry in left) == 60


@pytest.mark.parametrize(
    ("days_ago", "since", "kept"),
    [
        (8, "inherited", False),
        (6, "inherited", True),
        (8, "of events", False),
        (99, "no heir", True),
        (8, "in use", True),
    ],
)
async def test_a_retired_ledger_is_purged_a_week_after_nobody_needs_it(world, days_ago, since, kept):
    store, sync, then = (
        world.store,
        await world.sync(events=since == "of events"),
        clock.now() - days_ago * DAY,
    )
    await world.receipt(sync, "1")
    await store.retired.retire(sync, then)
    if since in ("inherited", "in use"):
        await store.retired.note_inherited(sync.ledger, "heir", None, then)
    if since != "in use":
        assert await store.syncs.delete_if_unchanged(sync)
    for _ in range(2):
        await purge_retired(store)
    vault = await store.workspaces.vault("acme")
    assert bool(await store.receipts.lookup(vault, sync.ledger, ["1"])) == kept
    assert await store.retired.due(clock.now(), 10) == []


@pytest.mark.parametrize(("trigger", "scheduled"), [(Trigger.SCHEDULE, True), (Trigger.MANUAL, False)])
async def test_a_replay_uses_the_cursor_of_the_original_run(world, trigger, scheduled):
    original = await world.ran(await world.sync(), Failure.NODE_FAILED, trigger=trigger)

    retry = await world.dlq.replay(await world.dlq.get(original.id, "acme"), "owner")

    assert retry.scheduled is scheduled
