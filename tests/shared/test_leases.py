import asyncio

import pytest

from waybill.leases import connect_redis
from waybill.settings import Settings


@pytest.mark.parametrize("turns", range(1, 9))
async def test_a_task_is_cancelled_at_whatever_step_of_a_command(servers, turns):
    async with connect_redis(Settings(redis_url=servers.redis_url)) as redis:
        await redis.ping()

        async def work():
            for _ in range(20):
                await redis.get("nothing")

        task = asyncio.create_task(work())
        for _ in range(turns):
            await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task])

    assert task.cancelled()
