"""`make soak`: a fleet works for long through occasional faults, and nothing grows, drifts or leaks."""

import asyncio
import os
from random import Random

import pytest

from tests.chaos.destinations import Contacts, Webhook
from tests.chaos.leaks import PRIVATE
from tests.chaos.plan import DECK, plan
from tests.chaos.storm import Storm
from tests.soak import vitals
from tests.support.collector import Collector

SEED = 1
MINUTES = int(os.environ.get("SOAK_MINUTES") or 30)
SYNCS = int(os.environ.get("SOAK_SYNCS") or 1000)
FAULT_SECONDS = 30
SETTINGS = {"WAYBILL_RECONCILE_EVERY": "30m", "WAYBILL_RESUBSCRIBE_EVERY": "3m"}
# No service is killed and Redis is not emptied, since a fresh start would hide what had leaked.
SERVERS = ("kill: rabbitmq", "kill: mongodb")
SERVICES = {"console", "gateway", "monitor", "registry", "runner", "scheduler"}
GENTLE = {card: 1 for card in DECK if card in SERVERS or not card.startswith(("kill", "drain", "flush"))}


class Sieve(Collector):
    """Keeps only what is private in the spans, and the services that sent them."""

    def __init__(self):
        super().__init__()
        self.private, self.senders = set(), set()

    def _keep(self, body, headers):
        self.private.update(PRIVATE.findall(body))
        self.senders.update(name for name in SERVICES if f"waybill-{name}".encode() in body)

    async def keep_failing(self):
        """It is down for one minute in five."""
        while True:
            await asyncio.sleep(240)
            self.status = 503
            try:
                await asyncio.sleep(60)
            finally:
                self.status = 200


async def publish_fleet(storm, size):
    world, flows = storm.world, []
    for start in range(0, size, 20):
        ends = {
            f"fleet-{number}": (
                storm.cast.customers(10),
                Contacts(world.brevo()) if number % 2 else Webhook(world.sandbox.receiver()),
            )
            for number in range(start, min(start + 20, size))
        }
        flows += await storm.cast.publish("3m", **ends)
    return flows


async def keep_changing(flows):
    random = Random(SEED)
    while True:
        await random.choice(flows).change(random)
        await asyncio.sleep(1)


async def keep_measuring(rig, samples):
    while True:
        samples.append(await vitals.measure(rig))
        await asyncio.sleep(10)


@pytest.mark.long
@pytest.mark.timeout(1800 + 60 * MINUTES)
async def test_a_fleet_stays_flat_ends_equal_to_its_sources_and_leaks_nothing(tmp_path, database, capsys):
    async with (
        Sieve() as traces,
        Storm(
            tmp_path, SEED, runners=2, settings=SETTINGS | {"OTEL_EXPORTER_OTLP_ENDPOINT": traces.url}
        ) as storm,
    ):
        rig, cast, samples = storm.rig, storm.cast, []
        await cast.add_core(database, waves=0)
        await storm.add_everything("30s")
        fleet = await publish_fleet(storm, SYNCS - len(cast.flows))
        await cast.subscribe(fleet[::9])
        cast.verified += fleet[1::100]
        for flow in fleet[:2]:
            secrets = [*map(str, flow.sync.connections.values()), next(iter(flow.source.consented))[0]]
            assert all(PRIVATE.search(secret.encode()) for secret in secrets)

        async with asyncio.TaskGroup() as group:
            chores = [
                group.create_task(chore)
                for chore in (keep_changing(fleet), keep_measuring(rig, samples), traces.keep_failing())
            ]
            await storm.rage(plan(SEED, MINUTES * 60 // FAULT_SECONDS, GENTLE), FAULT_SECONDS)
            for chore in chores:
                chore.cancel()
        findings = await storm.findings(patience=420)

    levels = vitals.early_and_late(samples)
    with capsys.disabled():
        print(f"\n{dict(storm.figures())}")
        for (place, unit), (early, late) in levels.items():
            print(f"{early:8g} {late:8g} {unit}, {place}")
    assert (findings[:40], vitals.grown(levels), traces.private, traces.senders) == ([], {}, set(), SERVICES)
