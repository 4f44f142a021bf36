import asyncio
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.monitor.world import published
from waybill import clock
from waybill.broker import Message
from waybill.clock import DAY, HOUR, MINUTE
from waybill.failures import Failure
from waybill.models.alert import AlertKind
from waybill.models.progress import Cursor, CursorName, Removals
from waybill.models.run import Counts, Mode, Moment, Notice, Run, Status, Trigger
from waybill.models.verification import Cause, Place, Purpose, Verification, Verified
from waybill.policy.staleness import last_check
from waybill_monitor.alerts.run_troubles import of_verification
from waybill_monitor.alerts.silence import Silence


def silence(world):
    return Silence(world.store, world.alerting, world.settings)


async def test_an_alert_opens_once_and_only_a_real_success_closes_it(world):
    sync = await world.sync()
    first = await world.ran(sync, Failure.NODE_FAILED, "write: no such list")
    await world.ran(sync, Failure.NODE_FAILED)
    await world.ran(sync, trigger=Trigger.TEST, mode=Mode.TEST)
    await world.ran(sync, mode=Mode.WITHDRAWALS)
    (alert,) = await world.alerts(resolved=True)
    assert (alert.open, alert.sync, alert.run_id) == (True, "news", first.id)
    assert "no such list" in alert.what_happened

    await world.ran(sync)
    await world.reviewer.review(first)  # as a monitor would that was frozen meanwhile
    assert await world.alerts() == []
    await world.ran(sync, Failure.NODE_FAILED)
    assert await world.kinds(resolved=True) == ["run_failed"] * 2


@pytest.mark.parametrize("failure", [Failure.PROVIDER_UNAVAILABLE, Failure.SOURCE_INCOMPLETE])
async def test_the_alert_of_a_failed_full_run_stays_until_the_whole_source_was_reconciled(world, failure):
    sync = await world.sync()
    await world.ran(sync, failure)
    full = await world.ran(sync, failure, trigger=Trigger.MANUAL, mode=Mode.FULL)
    await world.ran(sync)
    (alert,) = await world.alerts()
    assert (alert.run_id, "reconcile the whole source" in alert.what_to_do) == (full.id, True)
    await world.ran(sync, reconciled=True)
    assert await world.alerts() == []


async def test_the_daily_reconciliation_of_orders_does_not_make_up_for_a_failed_full_run(world):
    sync, full = await world.sync(events=True), {"trigger": Trigger.MANUAL, "mode": Mode.FULL}
    await world.ran(sync, Failure.NODE_FAILED, **full)
    await world.ran(sync, reconciled=True)
    assert await world.kinds() == ["run_failed"]
    await world.ran(sync, reconciled=True, **full)
    assert await world.alerts() == []


async def test_a_scheduled_run_does_not_make_up_for_a_failed_backfill_of_orders(world):
    sync = await world.sync(events=True)
    await world.ran(sync, Failure.PROVIDER_UNAVAILABLE, trigger=Trigger.MANUAL)
    await world.ran(sync)
    (alert,) = await world.alerts()
    assert (alert.outage, "run it again" in alert.what_to_do) == (False, True)
    await world.ran(sync, trigger=Trigger.MANUAL)
    assert await world.alerts() == []


async def test_a_withdrawals_only_run_does_not_show_that_a_refused_block_has_landed(world):
    sync = await world.sync()
    await world.ran(sync, notices=[Notice(kind="withdrawal_failed", detail="")])
    await world.ran(sync, mode=Mode.WITHDRAWALS)
    assert await world.kinds() == ["withdrawal_failed"]


async def test_an_outage_does_not_pass_by_itself_for_a_sync_without_a_schedule(world):
    await world.ran(await world.sync(schedule="manual"), Failure.PROVIDER_UNAVAILABLE, trigger=Trigger.MANUAL)
    (alert,) = await world.alerts()
    assert (alert.outage, "run it again" in alert.what_to_do) == (False, True)


async def test_an_uneventful_success_costs_no_write_and_still_gives_the_all_clear(world, monkeypatch):
    sync = await world.sync()
    await world.ran(sync, Failure.NODE_FAILED)
    run = await world.end(await world.queue(sync))
    event = SimpleNamespace(body=Message.about(run).model_dump_json().encode())
    writes, write = [], world.store.database.write
    monkeypatch.setattr(world.store.database, "write", lambda one: writes.append(one) or write(one))

    await world.reviewer.on_event(event)
    assert (await world.alerts(), len(writes)) == ([], 1)
    await world.reviewer.on_event(event)
    assert len(writes) == 1


async def test_deleting_a_sync_closes_its_alerts_even_if_its_name_is_used_again(world):
    await world.ran(await world.sync(), Failure.NODE_FAILED)
    await world.store.syncs._documents.delete({"_id": "acme/news"})
    await world.store.syncs.add(published(at=clock.now()))
    await world.review()
    assert await world.alerts() == []


async def test_a_gap_alerts_from_the_first_failed_attempt_with_both_numbers(world):
    run, now = await world.queue(await world.sync()), clock.now()
    cause = {"failure": Failure.SOURCE_INCOMPLETE, "detail": "it counts 1,200 and gave 900"}
    moment = Moment(at=now, what="attempt_failed", attempt=1)
    run = await world.store.runs.requeue_if_unchanged(run, now + MINUTE, moment, attempt=2, **cause)
    await world.reviewer.watch_open(HOUR)
    (alert,) = await world.alerts()
    assert alert.kind == "source_incomplete"
    assert "1,200 and gave 900" in alert.what_happened
    await world.end(run, written=300)
    await world.review()
    assert await world.alerts() == []


@pytest.mark.parametrize(
    ("kind", "needs_reconciliation"),
    [
        ("api_version", False),
        ("withdrawal_failed", False),
        ("reconciliation_incomplete", True),
    ],
)
async def test_a_notice_is_an_alert_until_a_run_shows_that_it_is_over(world, kind, needs_reconciliation):
    sync = await world.sync()
    await world.ran(sync, notices=[Notice(kind=kind, detail="42 of them")], reconciled=True)
    assert await world.kinds() == [kind]
    await world.ran(sync)
    assert await world.kinds() == ([kind] if needs_reconciliation else [])
    await world.ran(sync, reconciled=True)
    assert await world.kinds() == []


async def test_held_withdrawals_are_an_alert_for_as_long_as_any_is_held(world):
    sync, progress = await world.sync(), world.store.progress
    await progress.raise_epoch(sync.id, 1)

    for held, notices in ((True, [Notice(kind="removal_held", detail="42")]), (True, []), (False, [])):
        await progress.set_removals_if_owner(sync.id, 1, Removals(held=held))
        await world.ran(sync, notices=notices, reconciled=True)
        assert await world.kinds() == ["removal_held"] * held


@pytest.mark.parametrize(("days", "kinds"), [(0, ["destination_differs"]), (40, [])])
async def test_a_verification_of_an_earlier_destination_raises_no_alert(world, days, kinds):
    sync, at = await world.sync(name=f"verified-{days}", age=DAY), clock.now() - days * DAY
    place = Place(found={Cause.DELETED: 1})
    last = Verification(digest="d", purpose=Purpose.WEEKLY, asked_at=at, ended_at=at, place=place)
    await world.store.verifications.add(Verified(id=sync.id, last=last))
    await world.ran(sync, mode=Mode.VERIFY)
    assert await world.kinds(resolved=True) == kinds


@pytest.mark.parametrize(
    ("failure", "kinds"), [(Failure.NODE_FAILED, ["verification_failed"]), (Failure.LEASE_CONFLICT, [])]
)
def test_a_verification_that_goes_on_after_a_conflict_has_not_failed(failure, kinds):
    sync, now = published(), clock.now()
    run = Run.of(sync, Trigger.SCHEDULE, now, mode=Mode.VERIFY, status=Status.FAILED, failure=failure)
    assert [alert.kind for alert in of_verification(run, Verified(id=sync.id), now)] == kinds


async def test_opt_outs_that_wait_are_an_alert(world):
    sync = await world.sync()
    await world.ran(sync, Failure.CONNECTION_UNAUTHORIZED, mode=Mode.WITHDRAWALS)
    assert await world.kinds() == ["withdrawals_waiting"]
    await world.ran(sync, mode=Mode.WITHDRAWALS)
    assert await world.kinds() == []


@pytest.mark.parametrize(
    ("unproven", "had_records", "events", "alerts"),
    [(10, True, False, 1), (9, True, False, 0), (10, False, False, 0), (10, True, True, 0)],
)
async def test_ten_unproven_empty_runs_are_an_alert(world, unproven, had_records, events, alerts):
    sync, progress = await world.sync(events=events), world.store.progress
    cursor = Cursor(ledger=sync.ledger, unproven=unproven, had_records=had_records)
    await progress.raise_epoch(sync.id, 1)
    await progress.advance_if_owner(sync.id, 1, CursorName.SCHEDULED, cursor)
    await world.ran(sync, proven_quiet=False)
    assert await world.kinds() == ["unproven_quiet"] * alerts
    await progress.advance_if_owner(sync.id, 1, CursorName.SCHEDULED, Cursor(ledger=cursor.ledger))
    await world.review()
    assert await world.kinds() == []


async def test_a_run_that_gets_nowhere_is_an_alert_until_it_moves(world):
    runs = world.store.runs
    await world.queue(await world.sync(name="busy"), ago=2 * HOUR, progress_at=clock.now())
    run = await runs.start_if_unchanged(await world.queue(await world.sync(), ago=2 * HOUR), clock.now())
    await world.reviewer.watch_open(HOUR)
    assert [(alert.kind, alert.run_id) for alert in await world.alerts()] == [("no_progress", run.id)]
    await runs.report_if_owner(run.sync_id, run.id, run.epoch, Counts(), {"progress_at": clock.now()})
    await world.review()
    assert await world.alerts() == []


async def test_only_repeated_budget_stops_without_progress_are_an_alert(world):
    sync = await world.sync()
    await world.ran(sync, Failure.BUDGET_EXCEEDED, progress_at=clock.now())
    await world.ran(sync, Failure.BUDGET_EXCEEDED)
    assert await world.kinds() == []
    await world.ran(sync, Failure.BUDGET_EXCEEDED)
    assert await world.kinds() == ["no_progress"]


async def test_silence_is_found_in_each_sync_and_workspace_once(world):
    never = await world.sync("silent", age=2 * DAY)
    await world.sync("new", age=23 * HOUR)
    await world.sync("manual", age=9 * DAY, schedule="manual")
    await world.ran(await world.sync("mixed", "healthy", age=9 * DAY))
    await world.ran(await world.sync("mixed", "hidden", age=9 * DAY), ago=2 * DAY)

    for _ in range(2):
        await asyncio.gather(silence(world).survey(), silence(world).survey())
        await world.review()
    assert sorted(
        (alert.workspace, alert.kind, alert.sync, alert.open) for alert in await world.alerts(resolved=True)
    ) == [
        ("manual", "sync_stale", "news", True),
        ("manual", "workspace_stale", None, True),
        ("mixed", "sync_stale", "hidden", True),
        ("silent", "sync_stale", "news", True),
        ("silent", "workspace_stale", None, True),
    ]
    await world.ran(never)
    assert await world.kinds("silent") == []
    await silence(world).survey(clock.now() + 2 * DAY)
    assert await world.kinds("silent") == ["sync_stale", "workspace_stale"]


async def test_between_hourly_checks_only_a_short_stale_after_is_checked(world):
    check, at = silence(world), last_check(clock.now())
    await check.survey(at)
    await world.sync(name="usual", age=2 * DAY)
    await world.sync(name="keen", age=2 * DAY, schedule="1m", limits={"stale_after": "5m"})
    await check.survey(at + 59 * MINUTE)
    assert [alert.sync for alert in await world.alerts()] == ["keen"]
    await check.survey(at + 3 * HOUR + 30 * MINUTE)
    assert {alert.sync for alert in await world.alerts()} == {"keen", "usual", None}


def test_the_manual_has_every_kind_of_alert():
    manual = (Path(__file__).parents[2] / "docs/alerts.md").read_text()
    assert [kind for kind in AlertKind if f"| `{kind}` |" not in manual] == []
