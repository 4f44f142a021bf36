"""Scaling and restarts cost time and nothing else."""

import asyncio
import itertools
from collections import Counter

import pytest

from tests.support.world import RECORDS, SETTINGS, World, until
from waybill_cli.stack.process import together
from waybill_cli.stack.stack import SERVICES, Stack
from waybill_sandbox import Sandbox

pytestmark = [pytest.mark.long, pytest.mark.timeout(900)]

SHOPS = 2


async def test_scaling_out_and_in_and_restarting_every_service_loses_and_repeats_nothing(
    servers, namespace, tmp_path
):
    settings = {**servers.settings, **SETTINGS, "WAYBILL_NAMESPACE": f"{namespace}_rollout"}
    async with (
        Stack(tmp_path, settings=settings | {"WAYBILL_RUNNER_SLOTS": "2"}, restart=False) as stack,
        Sandbox() as sandbox,
        World(stack, sandbox) as world,
    ):
        ends = [(world.shop(seed=n), world.brevo(), sandbox.receiver()) for n in range(SHOPS)]
        for shop, *_ in ends * 30:
            shop.add_customer()
        syncs = await asyncio.gather(
            *(world.sync(shop, crm, f"brevo{n}", schedule="2s") for n, (shop, crm, _) in enumerate(ends)),
            *(
                world.sync(shop, hook, f"hook{n}", writes=RECORDS, schedule="2s")
                for n, (shop, _, hook) in enumerate(ends)
            ),
        )
        for _, crm, hook in ends:
            crm.latency = hook.latency = 0.5

        async def sign_up():
            for shop, *_ in itertools.cycle(ends):
                shop.add_customer()
                await asyncio.sleep(0.1)

        async def under_load():
            """Returns as a slow write begins, so that the next step meets it in flight."""
            _, crm, _ = ends[0]
            await crm.fault("hang", on="contacts.upsert", seconds=3, times=1).reached()

        async def stop(process):
            await process.stop()
            assert process.exit_status == 0, process.name

        load = asyncio.create_task(sign_up())
        try:
            await under_load()
            added = await asyncio.gather(*(stack.add("runner") for _ in range(3)))
            await until(lambda: all("slice ended" in runner.log.read_text() for runner in added))
            await under_load()
            await together(map(stop, added))
            for name in (*SERVICES, "runner-1"):
                await under_load()
                await stop(stack[name])
                await stack[name].start()
            await under_load()
        finally:
            load.cancel()

        def received(hook):
            return Counter(record.data["email"].lower() for record in hook.applied if record.kind == "upsert")

        await until(
            lambda: all(
                shop.consenting() == crm.mailable(7) == received(hook).keys() for shop, crm, hook in ends
            ),
            180,
        )
        for shop, crm, hook in ends:
            once = Counter(shop.consenting())
            assert Counter(write.email for write in crm.writes) == once
            assert (received(hook), hook.duplicates) == (once, 0)
        assert [await sync.runs("failed", limit=1000) for sync in syncs] == [[]] * len(syncs)
        assert (await world.dlq(), await world.alerts()) == ([], set())
        # Otherwise no stop met a run, and this test proved little.
        timelines = [
            (await world.call("GET", f"/runs/{run['id']}"))["timeline"]
            for sync in syncs
            for run in await sync.runs(limit=1000)
        ]
        assert "its runner is stopping" in str(timelines)
        assert "taken_over" not in str(timelines)
