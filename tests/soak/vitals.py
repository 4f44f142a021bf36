"""What must stay flat in a system that runs for long."""

from contextlib import suppress
from statistics import median

import aiohttp
import psutil
from aio_pika.exceptions import ChannelNotFoundEntity

from waybill.broker import Queue

_GROWTH_MAX = 1.15
_SLACK = {"MB": 0, "open files": 25, "series": 25, "keys": 50, "messages": 20, "documents": 50}


def held_by_callers(process):
    """These follow the load, and count against the caller until it closes them."""
    sockets = process.net_connections("tcp")
    ports = {one.laddr.port for one in sockets if one.status == psutil.CONN_LISTEN}
    return sum(one.status == psutil.CONN_ESTABLISHED and one.laddr.port in ports for one in sockets)


async def measure(rig):
    """By place and unit."""
    vitals = {}
    async with aiohttp.ClientSession() as session:
        for name, service in rig.stack.services.items():
            async with rig.turns[name], session.get(f"{service.url}/metrics") as response:
                lines = (await response.text()).splitlines()
            process = psutil.Process(service.pid)
            vitals[name, "MB"] = round(process.memory_info().rss / 1e6)
            vitals[name, "open files"] = process.num_fds() - held_by_callers(process)
            vitals[name, "series"] = sum(not line.startswith("#") for line in lines)
    async with rig.turns["redis"], rig.redis() as redis:
        vitals["redis", "keys"] = await redis.dbsize()
    for name in Queue:
        with suppress(ChannelNotFoundEntity):  # a fault has just deleted it
            async with rig.queue(name) as queue:
                vitals[f"queue {name}", "messages"] = queue.declaration_result.message_count
    async with rig.turns["mongodb"], rig.mongo() as mongo:
        vitals["open runs", "documents"] = await mongo.runs.count_documents({"open": True})
        vitals["reservations", "documents"] = await mongo.reservations.count_documents({})
        vitals["hints", "documents"] = await mongo.hints.count_documents({})
    return vitals


def early_and_late(samples):
    """Medians of the second quarter and of the last. The first is for warming up."""
    quarter = len(samples) // 4
    parts = samples[quarter : 2 * quarter], samples[-quarter:]
    return {
        key: [median(sample[key] for sample in part if key in sample) for part in parts] for key in samples[0]
    }


def grown(levels):
    return {
        key: (early, late)
        for key, (early, late) in levels.items()
        if late > early * _GROWTH_MAX + _SLACK[key[1]]
    }
