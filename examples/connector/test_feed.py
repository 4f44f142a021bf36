from datetime import UTC, datetime

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from waybill_connectors.kit import SOURCE_CHECKS, SourceCase


@pytest.mark.parametrize("check", SOURCE_CHECKS)
async def test_the_feed_conforms(check):
    people = {
        str(n): {"id": str(n), "email": f"P{n}@example.com", "updated_at": f"2025-01-0{1 + n % 3}T00:00:00Z"}
        for n in range(250)
    }

    async def serve(request):
        return web.json_response(list(people.values()))

    async with RawTestServer(serve) as server:
        case = SourceCase(
            connector="feed",
            stream="people",
            settings={"url": str(server.make_url("/"))},
            ids=list(people),
            touch=lambda id: people[id].update(updated_at=datetime.now(UTC).isoformat()),
        )
        await check(case)
