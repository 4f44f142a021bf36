"""An honest shop raises no alarm, however busy, lagging or idle it is."""

import asyncio
import time
from random import Random

import pytest

from tests.chaos.rig import Rig
from tests.support.world import ORDERS, RECORDS, World, until
from waybill_sandbox import Sandbox

RUNS = 1000
# Minutes become seconds. The shops' indexes lag by up to two thirds of what Waybill allows for.
SETTINGS = {"WAYBILL_INDEX_LAG": "3s", "WAYBILL_OVERLAP": "6s"}
LAGS = (0, 1, 2, 2, 2)


async def trade(shop, random):
    """Busy and idle by turns. Records change while they are read, and some bursts fill several pages."""
    people = list(shop.customers)
    while True:
        busy_until = time.monotonic() + random.uniform(3, 15)
        while time.monotonic() < busy_until:
            for id in random.sample(people, random.choices([1, 300], [199, 1])[0]):
                shop.update(id, first_name=f"v{random.getrandbits(32)}")
            if random.random() < 0.1:
                people.append(shop.add_customer().id)
            if random.random() < 0.08:
                shop.delete(people.pop(random.randrange(-5, 0)))
            if random.random() < 0.1:
                shop.add_order(random.choice(people))
            if random.random() < 0.1 and (orders := list(shop.orders.values())):
                shop.update(order := random.choice(orders), shipping=order.shipping + 1)
            await asyncio.sleep(0.2)
        await asyncio.sleep(random.uniform(5, 25))


def caught_up(shop, hook, crm):
    names = {id: record.data.get("first_name") for id, record in hook.state.items()}
    due = (one for one in shop.customers.values() if one.consent == "SUBSCRIBED")
    orders = {str(id) for id in shop.orders}
    return all(names.get(str(one.id)) == one.first_name for one in due) and orders == crm.orders.keys()


@pytest.mark.long
@pytest.mark.timeout(900)
async def test_a_thousand_runs_against_honest_shops_raise_no_alarm(tmp_path, capsys):
    rig = Rig(tmp_path, runners=1, settings=SETTINGS)
    async with rig, Sandbox() as sandbox, World(rig, sandbox) as world, rig.mongo() as mongo:
        ends = [
            (world.shop(customers=400, index_lag=lag, latency=0.03), sandbox.receiver(), world.brevo())
            for lag in LAGS
        ]
        for number, (shop, hook, crm) in enumerate(ends):
            await world.sync(shop, hook, f"customers-{number}", writes=RECORDS, schedule="1s")
            orders = await world.sync(
                shop, crm, f"orders-{number}", reads=ORDERS, writes=ORDERS, schedule="1s"
            )
            await until(lambda sync=orders: sync.runs("succeeded"))

        trading = [asyncio.create_task(trade(shop, Random(seed))) for seed, (shop, _, _) in enumerate(ends)]
        before = await mongo.runs.count_documents({})
        while await mongo.runs.count_documents({"open": False}) < before + RUNS:
            await asyncio.sleep(1)
        assert all(task.cancel() for task in trading)
        await until(lambda: all(caught_up(*three) for three in ends))
        runs, alerts = await mongo.runs.find({"open": False}).to_list(), await mongo.alerts.find().to_list()

    counted = sum(bool(run["expected"]) for run in runs)
    quiet = sum(run["proven_quiet"] is True for run in runs)
    with capsys.disabled():
        print(f"\n{len(runs)} runs: {counted} checked against a count above zero, {quiet} proven quiet")
    doubted = [run for run in runs if run["status"] != "succeeded" or run["proven_quiet"] is False]
    assert (doubted, alerts) == ([], [])
    assert counted
    assert quiet
