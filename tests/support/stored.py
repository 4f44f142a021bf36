"""All that a running Waybill has written down, for a search."""

import aiohttp
import bson
from pymongo import AsyncMongoClient
from redis.asyncio import Redis


async def everything_stored(stack):
    async with AsyncMongoClient(stack.env["WAYBILL_MONGO_URL"]) as client:
        database = client[stack.env["WAYBILL_NAMESPACE"]]
        for name in await database.list_collection_names():
            yield name, b"".join(map(bson.encode, await database[name].find().to_list()))
    async with Redis.from_url(stack.env["WAYBILL_REDIS_URL"]) as redis:
        async for key in redis.scan_iter(f"{stack.env['WAYBILL_NAMESPACE']}*"):
            yield "redis", key + (await redis.dump(key) or b"")
    async with aiohttp.ClientSession() as session:
        for service in stack.services.values():
            yield service.log, service.log.read_bytes()
            async with session.get(f"{service.url}/metrics") as response:
                yield f"{service.name} metrics", await response.read()
