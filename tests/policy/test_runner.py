"""What a runner does by itself, with stand-ins for Redis, the registry and the source."""

import asyncio
from contextlib import nullcontext
from datetime import timedelta
from types import SimpleNamespace
from unittest.mock import AsyncMock

import pytest

from tests.monitor.world import published
from waybill import clock
from waybill.failures import RunError
from waybill.models.progress import CursorName, Walk
from waybill.models.run import Run, Trigger
from waybill.settings import Settings
from waybill_connectors import Page, Record
from waybill_runner.control import Control, SliceOver
from waybill_runner.cursors import Cursors
from waybill_runner.meter import Meter
from waybill_runner.pacing import Pace
from waybill_runner.reading import EndlessError, Reader
from waybill_runner.walking import Walker


@pytest.fixture
def work():
    sync = published()
    run, fence = Run.of(sync, Trigger.MANUAL, clock.now()), SimpleNamespace(ledger="l")
    claim = SimpleNamespace(
        run=run, fence=fence, publication=sync.publication, cursors={}, gap_accepted_at=None
    )
    leases, registry, meter = AsyncMock(), AsyncMock(), Meter(run)
    registry.report.return_value = False
    bench = SimpleNamespace(settings=Settings(lease_life="15ms"), leases=leases, registry=registry)
    control = Control(bench, claim, "lease", meter)
    cursors = Cursors(registry, claim, control)
    return SimpleNamespace(**vars(bench), meter=meter, control=control, cursors=cursors)


async def test_a_lease_is_renewed_only_while_the_run_makes_progress(work):
    async def rounds(count):
        wanted = work.registry.report.await_count + count
        while work.registry.report.await_count < wanted:
            await asyncio.sleep(0.005)

    async with work.control.watching():
        await rounds(3)
        assert work.leases.renew.await_count == 0
        work.meter.progress(headway=True)
        await rounds(5)
        assert work.leases.renew.await_count == 1


def test_a_slice_that_was_spent_on_preparing_gets_time_to_write_once(work):
    work.control.slice_ends = clock.now()
    work.control.begin_writing()
    assert work.control.slice_ends - clock.now() > work.settings.run_slice / 3

    work.control.slice_ends = clock.now()
    work.control.begin_writing()
    with pytest.raises(SliceOver):
        work.control.check_slice()


async def test_a_run_without_its_lease_moves_no_cursor(work):
    work.leases.holds.return_value = False

    with pytest.raises(RunError, match="lost its lease"):
        await work.cursors.advance(CursorName.MANUAL, work.cursors[CursorName.MANUAL])

    work.registry.advance.assert_not_awaited()


async def test_a_source_is_read_only_a_few_pages_ahead_however_large_it_is():
    async def read(scan, position):
        await asyncio.sleep(0)
        number = str(int(position or 0) + 1)
        return Page([Record(number, clock.now(), {})], number)

    source = SimpleNamespace(read=AsyncMock(side_effect=read))
    window = {"since": None, "began": clock.now(), "checked_until": clock.now()}
    walk = Walk(generation=1, expected=0, by_id=True, positions=[(None, None)], **window)
    async with Reader(source, walk, Pace(1, pages_ahead=2)) as reader:
        assert len(await reader.batch()) == 1
        for _ in range(100):
            await asyncio.sleep(0)

    assert source.read.await_count == 4  # one handed out, two waiting, and one in hand


@pytest.mark.parametrize(
    ("total", "pages", "given"),
    [(5, 10**6, 10_100), (5, 101, None), (15_000, 150, None), (15_000, 10**6, 40_100)],
)
async def test_a_source_may_give_more_than_its_window_counted_but_not_far_more_than_it_holds(
    total, pages, given
):
    async def read(scan, position):
        page = int(position or 0) + 1
        records = [Record(f"{page}.{row}", clock.now(), {}) for row in range(100)]
        return Page(records, str(page) if page < pages else None)

    source = SimpleNamespace(read=read, count=AsyncMock(return_value=total))
    window = {"since": None, "began": clock.now(), "checked_until": clock.now()}
    walk = Walk(generation=1, expected=5, by_id=True, positions=[(None, None)], **window)
    failing = pytest.raises(RunError, match=f"after {given} records, though it counts {total} in all")
    handed_out = 0
    with failing if given else nullcontext():
        async with Reader(source, walk, Pace(15_000, timedelta(minutes=1))) as reader:
            while reader.walk.positions:
                handed_out += len(await reader.batch())

    assert handed_out == (given or 100 * pages), "a count that is too low must not keep records back"


async def test_an_attempt_that_meets_pages_without_end_earns_no_fresh_attempts(work):
    walker = Walker(work.settings, None, None, work.cursors, work.control, work.meter, None, None, None)
    work.meter.progress(headway=True)

    with pytest.raises(EndlessError):
        await walker._next(AsyncMock(**{"batch.side_effect": EndlessError("")}))

    assert not work.meter.tally().headway
