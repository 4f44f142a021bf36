"""Schedulers that meet at one slot, and the runs that carry opt-outs between slots."""

from waybill import clock
from waybill.clock import HOUR
from waybill.models.run import Mode
from waybill.store.ledger.reservations import Reservation
from waybill_scheduler.slots import Slots


async def test_a_slot_has_one_run_even_if_a_slow_scheduler_comes_after_it_has_ended(world):
    as_both_read_it = await world.sync(age=HOUR)
    slots, runs = Slots(world.store, world.broker), world.store.runs
    await slots.start_due()
    first = await world.end(await runs.open_of(as_both_read_it.id))

    await slots._start(as_both_read_it)

    assert [run.id for run in (await runs.history(as_both_read_it.id)).items] == [first.id]


async def test_a_sync_whose_only_delivery_is_an_open_bulk_job_looks_for_opt_outs(world):
    store, slots = world.store, Slots(world.store, world.broker)
    idle, cut_off = [await world.sync(name=name, age=2 * HOUR) for name in ("idle", "cut-off")]
    for sync in (idle, cut_off):
        await store.syncs.pass_slot_if_unchanged(sync, withdrawals_at=clock.now() - 2 * HOUR)
    place = {"sync_id": cut_off.id, "ledger": cut_off.ledger, "account": "a", "epoch": 1}
    await store.reservations.add(Reservation(id="job", sealed=b"", bulk=True, at=clock.now(), **place))

    await slots.start_withdrawals()

    assert await store.runs.open_of(idle.id) is None
    assert (await store.runs.open_of(cut_off.id)).mode is Mode.WITHDRAWALS
