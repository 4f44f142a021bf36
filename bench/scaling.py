"""How much more four runners do than one, when vendors are slow and each runner has few slots."""

import asyncio
import json
import tempfile
import time
from pathlib import Path
from typing import Any

from tests.support.world import RECORDS, SETTINGS, World
from waybill_cli.stack.process import together
from waybill_cli.stack.stack import Stack
from waybill_sandbox import Sandbox

SLOTS = 4
SYNCS = 48
CUSTOMERS = 20
VENDOR_SECONDS = 0.75


async def measure(stack: Stack) -> dict[str, Any]:
    """The stack must allow loopback. Its own runners are stopped meanwhile."""
    own = [runner for runner in stack.replicas("runner") if runner.running]
    await together(runner.stop() for runner in own)
    try:
        seconds = {runners: await _seconds_with(stack, runners) for runners in (1, 4)}
    finally:
        await together(runner.start() for runner in own)
    return {
        "syncs": SYNCS,
        "slots_per_runner": SLOTS,
        "vendor_latency_seconds": VENDOR_SECONDS,
        "seconds_with_1_runner": round(seconds[1], 2),
        "seconds_with_4_runners": round(seconds[4], 2),
        "speedup": round(seconds[1] / seconds[4], 2),
    }


async def _seconds_with(stack: Stack, count: int) -> float:
    """From asking for the first run of each sync until the last has ended."""
    runners = [await stack.add("runner", {"WAYBILL_RUNNER_SLOTS": str(SLOTS)}) for _ in range(count)]
    try:
        async with Sandbox() as sandbox, World(stack, sandbox) as world:
            ends = [(world.shop(customers=CUSTOMERS, seed=n), sandbox.receiver()) for n in range(SYNCS)]
            syncs = [await world.sync(*pair, f"s{n}", writes=RECORDS) for n, pair in enumerate(ends)]
            for shop, hook in ends:
                shop.latency = hook.latency = VENDOR_SECONDS
            began = time.monotonic()
            for run_id in await asyncio.gather(*(sync.start() for sync in syncs)):
                if (run := await world.ended(run_id, 600))["status"] != "succeeded":
                    raise RuntimeError(f"a run did not succeed: {run}")
            seconds = time.monotonic() - began
            for shop, hook in ends:
                sent = {record.data["email"].lower() for record in hook.applied if record.kind == "upsert"}
                if sent != shop.consenting() or hook.duplicates:
                    raise RuntimeError("records were lost or repeated")
            return seconds
    finally:
        await together(runner.stop() for runner in runners)


async def _main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        async with Stack(Path(folder), runners=0, settings=SETTINGS) as stack:
            print(json.dumps(await measure(stack), indent=2))


if __name__ == "__main__":
    asyncio.run(_main())
