"""What a slice does first, given what earlier slices and runs have left."""

from types import SimpleNamespace
from unittest.mock import AsyncMock, Mock

import pytest

from tests.monitor.world import published
from tests.policy.test_decisions import decide
from waybill import clock
from waybill.clock import DAY, HOUR
from waybill.models.progress import Cursor, CursorName, Gap, Walk
from waybill.models.run import Mode, Run, Trigger
from waybill.settings import Settings
from waybill_connectors import Page
from waybill_runner.cursors import Cursors
from waybill_runner.execution import Execution
from waybill_runner.jobs import Jobs
from waybill_runner.silence import GapError
from waybill_runner.withdrawals import Withdrawals


def open_walk(began):
    window = {"since": None, "began": began, "checked_until": began}
    return Cursor(
        ledger="l", walk=Walk(generation=1, expected=9, by_id=True, positions=[(None, "5")], **window)
    )


def claimed(cursors, **run):
    sync = published()
    return SimpleNamespace(
        run=Run.of(sync, Trigger.MANUAL, clock.now() - HOUR, **run),
        fence=SimpleNamespace(ledger="l", sync_id=sync.id),
        publication=sync.publication,
        cursors=cursors,
        gap_accepted_at=None,
        job=None,
    )


@pytest.fixture
def reconcile(monkeypatch):
    monkeypatch.setattr("waybill_runner.execution.Reconciler.reconcile", reconcile := AsyncMock())
    return reconcile


def execution(claim):
    control = Mock()
    walker = AsyncMock(cursors=Cursors(None, claim, control), control=control, settings=Settings())
    walker.courier.jobs.checkpoint = None
    return Execution(claim, walker, None)


@pytest.mark.parametrize(
    ("expected", "ago", "walks"), [(1_000_000, HOUR / 2, 0), (1_000_000, DAY, 1), (10, HOUR / 2, 1)]
)
async def test_a_long_walk_with_a_gap_is_made_once_in_a_run_that_reconciles(reconcile, expected, ago, walks):
    then = clock.now() - ago
    gap = Gap(expected=expected, seen=9, until=then, generation=1, found_at=then)
    held = Cursor(ledger="l", gap=gap, ended_at=then)
    work = execution(
        claimed({CursorName.SCHEDULED: held, CursorName.RECONCILE: open_walk(then)}, scheduled=True)
    )
    work.walker.walk.side_effect = GapError(gap)

    with pytest.raises(GapError):
        await work.run()

    assert (work.walker.walk.await_count, reconcile.await_count) == (walks, 1)


@pytest.mark.parametrize("reconciled", [False, True])
async def test_a_full_run_reconciles_once(reconcile, reconciled):
    work = execution(claimed({}, mode=Mode.FULL, reconciled=reconciled))

    await work.run()

    assert (reconcile.called, work.walker.courier.recheck.called) == (not reconciled, True)


@pytest.mark.parametrize(("written", "sizes"), [(0, [10]), (4, [6]), (10, [])])
async def test_a_test_run_sends_ten_over_all_its_slices(written, sizes):
    work = execution(claimed({}, mode=Mode.TEST))
    work.walker.meter.counts = {"written": written, "failed": 0}
    work.walker.source.read.return_value = Page([], None)

    await work.run()

    assert [call.args[1] for call in work.walker.courier.sample.await_args_list] == sizes


async def test_opt_outs_are_looked_for_since_a_backfill_began_in_an_earlier_run(monkeypatch):
    began = clock.now() - 3 * DAY
    claim = claimed({CursorName.SCHEDULED: open_walk(began)})
    monkeypatch.setattr(
        "waybill_runner.withdrawals.counted_walk", counted := AsyncMock(side_effect=LookupError)
    )
    courier = AsyncMock()
    courier.source.probe.return_value = SimpleNamespace(newest=None)

    with pytest.raises(LookupError):
        async with Withdrawals(Settings(), claim, courier, Cursors(None, claim, None)).alongside():
            pass

    _, _, since = counted.await_args.args
    assert began - HOUR < since < began


async def test_a_check_of_a_contact_goes_singly_so_that_it_is_read_first():
    plain, check = decide(None, 0), decide(None, 0)
    check.check, check.write.id = True, "2"
    book = AsyncMock(marketing=True, contested=AsyncMock(return_value=set()))

    jobs = Jobs(None, claimed({}), Mock(minimum=1), book, None)

    assert await jobs.divide([plain, check], []) == ([check], [plain])
