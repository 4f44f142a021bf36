"""The soak wants spans from every service, and the registry has them only within a runner's trace."""

import pytest

from tests.chaos.rig import Rig
from tests.support.collector import Collector
from tests.support.world import World, until
from waybill_sandbox import Sandbox


@pytest.mark.long
async def test_a_trace_reaches_the_registry_through_the_proxy(tmp_path):
    async with (
        Collector() as traces,
        Rig(tmp_path, runners=1, settings={"OTEL_EXPORTER_OTLP_ENDPOINT": traces.url}) as rig,
        Sandbox() as sandbox,
        World(rig, sandbox) as world,
    ):
        sync = await world.sync(world.shop(customers=1), world.brevo())
        await sync.succeed()

        served, *_ = await until(lambda: traces.find("serve claim"))
        path = await until(lambda: traces.path_to(served))

    assert path[-2:] == ("runner: registry claim", "registry: serve claim")
