"""Measures what each process and each stored document takes. docs/operations.md holds the results."""

import asyncio
import json
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import psutil
from pymongo import AsyncMongoClient
from pymongo.asynchronous.database import AsyncDatabase

from tests.support.world import SETTINGS, World
from waybill_cli.stack.stack import Stack
from waybill_sandbox import Sandbox

SYNCS = 30
INTERVAL_SECONDS = 6
STEADY_SECONDS = 30
BACKFILL_CUSTOMERS = 30_000


@asynccontextmanager
async def opened(stack: Stack) -> AsyncIterator[AsyncDatabase[dict[str, Any]]]:
    async with AsyncMongoClient[dict[str, Any]](stack.env["WAYBILL_MONGO_URL"]) as client:
        yield client[stack.env["WAYBILL_NAMESPACE"]]


async def usage(stack: Stack, work: Awaitable[object]) -> dict[str, Any]:
    """Each process's mean CPU and highest resident memory while `work` lasts."""
    processes = {name: psutil.Process(process.pid) for name, process in stack.processes.items()}
    spent = {name: sum(process.cpu_times()[:2]) for name, process in processes.items()}
    peaks, began, task = dict.fromkeys(processes, 0), time.monotonic(), asyncio.ensure_future(work)
    while not task.done():
        peaks = {name: max(peaks[name], process.memory_info().rss) for name, process in processes.items()}
        await asyncio.wait([task], timeout=0.1)
    await task
    seconds = time.monotonic() - began
    millicores = {
        name: (sum(one.cpu_times()[:2]) - spent[name]) / seconds * 1000 for name, one in processes.items()
    }
    return {"seconds": round(seconds)} | {
        name: f"{millicores[name]:.0f}m {peaks[name] / 2**20:.0f}Mi" for name in processes
    }


async def steady(stack: Stack, world: World) -> dict[str, Any]:
    """Scheduled syncs in which one run in five finds a change."""
    shops = [world.shop(customers=5, seed=n) for n in range(SYNCS)]
    schedule = f"{INTERVAL_SECONDS}s"
    syncs = await asyncio.gather(
        *(world.sync(shop, world.brevo(), f"s{n}", schedule=schedule) for n, shop in enumerate(shops))
    )

    async def change() -> None:
        for shop in shops:
            shop.add_customer()
            await asyncio.sleep(STEADY_SECONDS / SYNCS)

    async def ended() -> int:
        async with opened(stack) as database:
            return await database["runs"].count_documents({"open": False})

    await asyncio.sleep(2 * INTERVAL_SECONDS)
    before, began = await ended(), time.monotonic()
    used = await usage(stack, change())
    rate = (await ended() - before) / (time.monotonic() - began)
    await asyncio.gather(*(sync.call("POST", "pause") for sync in syncs))
    return used | {"runs_per_second": round(rate, 1)}


async def backfills(stack: Stack, world: World) -> dict[str, Any]:
    """As many first runs of large shops as one runner takes at once."""
    syncs = [
        await world.sync(world.shop(customers=BACKFILL_CUSTOMERS, seed=n), world.brevo(), f"large{n}")
        for n in range(2)
    ]
    return await usage(stack, asyncio.gather(*(sync.succeed(seconds=1800) for sync in syncs)))


async def documents(stack: Stack) -> dict[str, Any]:
    """Bytes for each document: as BSON, and on disk with its indexes."""
    sizes = {}
    async with opened(stack) as database:
        await database.client.admin.command("fsync")
        for name in ("packs", "blocks", "runs", "syncs", "progress", "connections"):
            stats = await database.command("collStats", name)
            count = stats["count"]
            sizes[name] = {"count": count} | {
                label: stats[field] // max(count, 1)
                for label, field in [("bson", "size"), ("disk", "storageSize"), ("indexes", "totalIndexSize")]
            }
    return sizes


async def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        async with (
            Stack(Path(folder), settings=SETTINGS) as stack,
            Sandbox() as sandbox,
            World(stack, sandbox) as world,
        ):
            show("idle", await usage(stack, asyncio.sleep(10)))
            show("steady", await steady(stack, world))
            show("backfills", await backfills(stack, world))
            show("documents", await documents(stack))


def show(name: str, result: dict[str, Any]) -> None:
    print(json.dumps({name: result}), flush=True)


if __name__ == "__main__":
    asyncio.run(main())
