"""Schedulers that meet at one slot."""

from waybill.clock import HOUR
from waybill_scheduler.slots import Slots


async def test_a_slot_has_one_run_even_if_a_slow_scheduler_comes_after_it_has_ended(world):
    as_both_read_it = await world.sync(age=HOUR)
    slots, runs = Slots(world.store, world.broker), world.store.runs
    await slots.start_due()
    first = await world.end(await runs.open_of(as_both_read_it.id))

    await slots._start(as_both_read_it)

    assert [run.id for run in (await runs.history(as_both_read_it.id)).items] == [first.id]
