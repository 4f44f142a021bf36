"""Measures takeover on default settings: from the signal until another runner's first write."""

import asyncio
import statistics
import time

import pytest

from tests.chaos.rig import Rig
from tests.support.world import World, until
from waybill_sandbox import Sandbox

ROUNDS = 5


async def takeover(rig, world, name, how, delay):
    shop, crm = world.shop(customers=200), world.brevo(latency=0.2)
    sync = await world.sync(shop, crm, name)
    books, run_id = rig.books(sync), await sync.start()
    await until(lambda: crm.writes)
    await asyncio.sleep(delay)  # to meet each point between two announcements of presence
    victim, epoch, began = books.runner, books.epoch, time.monotonic()

    async def resumed():
        await until(lambda: books.epoch > epoch, 200)
        crm.latency, written = 0, len(crm.writes)
        await until(lambda: len(crm.writes) > written)
        return time.monotonic() - began

    if how == "kill":
        await rig.stack[victim].kill()
        seconds = await resumed()
        await rig.stack[victim].start()
    else:
        async with rig.frozen(victim):
            seconds = await resumed()
    run = await world.ended(run_id)
    assert (run["status"], run["attempt"], crm.mailable(7)) == ("succeeded", 1, shop.consenting())
    await until(rig.stack[victim].is_ready)
    return seconds, len(crm.writes) - len(shop.consenting())


@pytest.mark.long
@pytest.mark.timeout(900)
async def test_another_runner_finishes_the_run_on_default_settings(tmp_path, capsys):
    async with (
        Rig(tmp_path, runners=2, settings={}) as rig,
        Sandbox() as sandbox,
        World(rig, sandbox) as world,
    ):
        for how in ("kill", "freeze"):
            rounds = [await takeover(rig, world, f"{how}-{n}", how, 2 * n / ROUNDS) for n in range(ROUNDS)]
            seconds, repeats = zip(*rounds, strict=True)
            with capsys.disabled():
                print(
                    f"\ntakeover after a {how}, {ROUNDS} times: median {statistics.median(seconds):.1f} s, "
                    f"longest {max(seconds):.1f} s, at most {max(repeats)} writes repeated"
                )
            assert max(repeats) <= 4
            assert max(seconds) <= 20
