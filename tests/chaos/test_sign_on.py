"""A session outlives its console and its servers, and no crash lets it keep a role that has gone."""

import asyncio
from functools import partial
from types import SimpleNamespace

import aiohttp
import pytest
from yarl import URL

from tests.console.visitor import Visitor
from tests.support.provider import providing, sign_on
from tests.support.world import until

pytestmark = [pytest.mark.long, pytest.mark.timeout(600)]


@pytest.mark.parametrize("rotates", [False, True])
async def test_a_removed_group_counts_though_a_console_dies_while_it_asks(rig, world, rotates):
    home, tokens = f"/w/{world.workspace}", f"/w/{world.workspace}/tokens"
    with providing() as provider:
        provider.rotates, sub = rotates, provider.person(f"{world.workspace}-admins")
        settings = provider.settings(rig.url) | {"oidc_recheck_every": "1s"}
        variables = {f"WAYBILL_{name.upper()}": value for name, value in settings.items()}
        dying, other = [await rig.stack.add("console", variables) for _ in range(2)]
        # One browser behind a load balancer, whose requests go to either console.
        way_to = partial(aiohttp.ClientSession, headers={"Host": URL(rig.url).authority})
        async with way_to(dying.url) as first, way_to(other.url) as second:
            ann = Visitor(SimpleNamespace(session=first))
            again = Visitor(SimpleNamespace(session=second), ann.cookies)
            assert (await sign_on(ann, sub)).status == 303
            await rig.empty_redis()
            await rig.crash("mongodb")
            await rig.whole()
            assert (await again.get(tokens)).status == 200

            provider.person(f"{world.workspace}-viewers", sub=sub)
            provider.answering.clear()
            await asyncio.sleep(1)
            before, cut_off = provider.refreshes, asyncio.create_task(ann.get(tokens))
            await until(lambda: provider.refreshes > before)
            await dying.kill()
            provider.answering.set()
            with pytest.raises(aiohttp.ClientError):
                await cut_off

            # A refresh token that is good once died with the console, so she must sign in again.
            assert (await again.get(tokens)).status == (303 if rotates else 403)
            if rotates:
                assert (await sign_on(again, sub)).status == 303
            assert [(await again.get(path)).status for path in (home, tokens)] == [200, 403]
        await other.stop()
