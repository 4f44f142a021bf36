"""After a failover the old primary keeps its connections, and refuses to write on them."""

import asyncio
from contextlib import AsyncExitStack
from ipaddress import ip_network
from types import SimpleNamespace

import pytest
from redis import RedisError
from redis.asyncio import Redis as Client

from tests.support.proxy import TcpProxy
from waybill.clock import SECOND
from waybill.leases import Lease, Leases, connect_redis
from waybill.network import Guard, Http
from waybill.settings import Settings
from waybill_cli.stack.folder import HOST, Folder
from waybill_cli.stack.servers import Redis, private_servers
from waybill_connectors.context import Context
from waybill_connectors.rates import Bucket, Window
from waybill_connectors.shopify.tokens import Tokens
from waybill_monitor.runs.replays import Replays

LEASE = Lease("acme/news", "runner", "run", "token")


@pytest.fixture
async def pair(tmp_path):
    """Waybill's client, with several open connections to the old primary of two servers."""
    async with AsyncExitStack() as stack:
        enter = stack.enter_async_context
        old, new = [(await enter(private_servers(Folder(tmp_path / one), [Redis])))["redis"] for one in "ab"]
        proxy = await enter(TcpProxy(old.port))
        admins = [await enter(Client.from_url(server.url)) for server in (old, new)]
        await admins[1].config_set("requirepass", old.password)
        settings = Settings(redis_url=f"redis://:{old.password}@{HOST}:{proxy.port}/0")
        redis = await enter(connect_redis(settings))
        await asyncio.gather(*(redis.blpop("nothing", 0.01) for _ in range(8)))

        async def fail_over(*, moved=True, serves_stale="yes"):
            await admins[0].config_set("replica-serve-stale-data", serves_stale)
            await admins[0].replicaof(HOST, new.port)  # it lacks the password, so its data goes stale
            proxy.target = new.port if moved else old.port

        yield SimpleNamespace(
            redis=redis,
            leases=Leases(redis, settings),
            primary=Leases(admins[1], settings),
            fail_over=fail_over,
        )


async def take_a_lease(context, leases, shop):
    assert await leases.acquire(LEASE) == LEASE


async def announce_presence(context, leases, shop):
    await leases.announce("runner")


async def spend_from_a_window(context, leases, shop):
    await Window(context, "pool", limit=10, period=SECOND, headers="")._take()


async def spend_from_a_bucket(context, leases, shop):
    await Bucket(context, "pool", size=100, rate=10).take(1)


async def renew_a_token(context, leases, shop):
    given = shop.connection
    assert await Tokens(context, given["base_url"], given["client_id"], given["client_secret"]).get(None)


async def take_the_turn_to_replay(context, leases, shop):
    async def requested():
        return [SimpleNamespace()]

    async def none(limit):
        return []

    async def started(request):
        return True

    letters = SimpleNamespace(replays_requested=none)
    replays = Replays(SimpleNamespace(dead_letters=letters), None, context.redis, "waybill")
    replays._draw, replays._start = requested, started
    await replays.start_some()


@pytest.mark.parametrize(
    "use",
    [
        take_a_lease,
        announce_presence,
        spend_from_a_window,
        spend_from_a_bucket,
        renew_a_token,
        take_the_turn_to_replay,
    ],
)
async def test_the_first_write_after_a_failover_reaches_the_new_primary(pair, sandbox, use):
    http = Http(Guard([ip_network("127.0.0.0/8")]), 10 * SECOND)
    context = Context("test", http, pair.redis, "waybill", "account")
    await use(context, pair.leases, sandbox.shop(auth="client_credentials"))
    await pair.redis.flushall()
    await pair.fail_over()

    await use(context, pair.leases, sandbox.shop(auth="client_credentials"))

    await http.close()
    assert await pair.primary.redis.dbsize() > 0


@pytest.mark.parametrize("serves_stale", ["yes", "no"])
async def test_a_service_that_only_reads_follows_on_every_connection(pair, serves_stale):
    await pair.fail_over(serves_stale=serves_stale)
    await pair.primary.announce(LEASE.runner)
    await pair.primary.acquire(LEASE)

    assert await pair.leases.alive([LEASE]) == {LEASE}
    assert all(await asyncio.gather(*(pair.leases.holds(LEASE) for _ in range(8))))


async def test_a_service_is_not_ready_until_the_address_leads_to_a_primary(pair):
    await pair.fail_over(moved=False)
    with pytest.raises(RedisError):
        await pair.leases.ping()

    await pair.fail_over()
    await pair.leases.ping()
