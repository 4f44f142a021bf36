"""Rate budgets on real Redis, against the sandbox with its limits on."""

import asyncio
import socket
from datetime import timedelta
from functools import partial

import pytest
from multidict import CIMultiDict
from redis.asyncio import Redis

from waybill.clock import HOUR, MINUTE, SECOND
from waybill.network import Reply
from waybill_connectors import Failure, RunError, Throttled
from waybill_connectors.rates import Bucket, Level, Window

HEADERS = "x-sib-ratelimit-"


def per_second(context):
    return Window(context, "contacts", limit=10, period=SECOND, headers=HEADERS)


def per_hour(context, limit=100):
    return Window(context, "other", limit=limit, period=HOUR, headers=HEADERS)


def get(context, crm, path):
    return partial(context.request, "GET", crm.base_url + path, headers={"api-key": crm.api_key})


def answer(status=200, **shown):
    async def send():
        return Reply(status, CIMultiDict({HEADERS + name: str(value) for name, value in shown.items()}), b"")

    return send


@pytest.fixture
def sleeps(monkeypatch):
    """Every wait that is slept."""
    waits, sleep = [], asyncio.sleep

    async def recorded(seconds):
        waits.append(seconds)
        await sleep(seconds)

    monkeypatch.setattr(asyncio, "sleep", recorded)
    return lambda: [wait for wait in waits if wait > 0]


async def test_syncs_that_share_an_account_get_no_429_whatever_the_phase_of_its_window(sandbox, make_context):
    async def account(phase):
        crm = sandbox.brevo(latency=0.02)
        crm.spend("contacts", 0)  # the vendor's window opens now
        await asyncio.sleep(phase)
        contexts = [make_context(account=crm.url) for _ in range(4)]
        syncs = [(per_second(context), get(context, crm, "/contacts")) for context in contexts]
        replies = await asyncio.gather(*(window.call(send) for window, send in syncs for _ in range(7)))
        return crm.throttled, [reply.status for reply in replies]

    assert await asyncio.gather(*map(account, (0, 0.5, 0.9))) == [(0, [200] * 28)] * 3


async def test_a_full_window_is_waited_out_for_little_more_than_its_period(context, sleeps):
    window = per_second(context)
    for _ in range(20):
        await window.call(answer(limit=10))
    assert sum(sleeps()) < 1.1


@pytest.mark.parametrize(
    "shown",
    [
        pytest.param({"limit": 60}, id="extended"),
        pytest.param({"limit": 10**7, "reset": 1}, id="huge"),
        pytest.param({"limit": 10_000, "remaining": 9999, "reset": 60}, id="huge for a minute"),
        pytest.param({"limit": 216_000, "reset": 1800}, id="extended for an hour"),
        pytest.param({}, id="none"),
        pytest.param({"limit": "nan"}, id="garbage"),
    ],
)
async def test_a_higher_limit_or_none_lifts_the_base_tier_after_one_reply(context, sleeps, shown):
    window = per_second(context)
    for _ in range(50):
        await window.call(answer(**shown))
    assert sleeps() == []


async def test_an_hourly_figure_is_not_taken_for_the_limit_of_a_short_window(context):
    window = Window(context, "slow", limit=2, period=10 * SECOND, headers=HEADERS)
    for _ in range(2):
        await window.call(answer(limit=720, remaining=700, reset=1800))
    with pytest.raises(Throttled):
        await window.call(answer())


async def test_a_reply_without_headers_does_not_lift_a_limit_that_was_shown(context):
    window = per_hour(context)
    for send in (answer(limit=3), answer(), answer(502)):
        await window.call(send)
    with pytest.raises(Throttled):
        await window.call(answer())


async def test_what_other_programs_draw_from_the_hourly_pool_is_not_spent_again(sandbox, make_context):
    crm, context = sandbox.brevo(), make_context()
    crm.spend("other", 95)
    send = get(context, crm, "/account")
    await per_hour(context).call(send)
    ends = await asyncio.gather(
        *(per_hour(make_context()).call(send) for _ in range(8)), return_exceptions=True
    )
    stops = [end for end in ends if isinstance(end, Throttled)]
    assert (crm.calls["account"], crm.throttled, len(stops)) == (5, 0, 4)
    assert all(not stop.by_vendor and stop.wait > 55 * MINUTE for stop in stops)


async def test_room_is_left_for_another_program_in_a_short_window(context):
    window = Window(context, "slow", limit=10, period=5 * SECOND, headers=HEADERS)
    await window.call(answer(limit=10, remaining=0, reset=5))
    with pytest.raises(Throttled):
        await window.call(answer())


async def test_a_429_blocks_the_pool_for_every_runner_and_no_other_pool_or_account(sandbox, make_context):
    crm, context = sandbox.brevo(), make_context()
    crm.spend("other", 100)
    for by_vendor in (True, False):
        with pytest.raises(Throttled) as stop:
            await per_hour(make_context()).call(get(context, crm, "/account"))
        assert (stop.value.by_vendor, crm.throttled) == (by_vendor, 1)
        assert stop.value.wait > 55 * MINUTE
    assert (await per_second(context).call(get(context, crm, "/contacts"))).status == 200
    assert (await per_hour(make_context(account="another")).call(answer())).status == 200


async def test_a_429_with_a_near_reset_is_waited_out_and_sent_again(sandbox, context):
    crm = sandbox.brevo()
    crm.spend("contacts", 10)
    reply = await per_second(context).call(get(context, crm, "/contacts"))
    assert (reply.status, crm.throttled) == (200, 1)


async def test_the_vendors_reset_frees_a_long_window(context):
    window = per_hour(context, limit=1)
    await window.call(answer(limit=1, remaining=0, reset=0))
    assert (await window.call(answer())).status == 200


async def test_a_429_that_names_a_lower_limit_holds_a_long_window_only_until_its_reset(context):
    window = per_hour(context)
    for used in range(1, 21):
        await window.call(answer(limit=100, remaining=100 - used, reset=3000))
    replies = iter([answer(429, limit=10, remaining=0, reset=1), answer(limit=100, remaining=79, reset=2999)])

    assert (await window.call(lambda: next(replies)())).status == 200
    assert (await window.call(answer())).status == 200


async def test_a_long_wait_spends_nothing(context):
    bucket = Bucket(context, "points", size=100, rate=0.01)
    await bucket.settle(await bucket.take(60), spent=60)
    for _ in range(3):
        with pytest.raises(Throttled) as stop:
            await bucket.take(60)
        assert not stop.value.by_vendor
    assert (await bucket.take(30)).points == 30


async def test_points_that_a_call_did_not_use_come_back(context, sleeps):
    bucket = Bucket(context, "points", size=100, rate=0.01)
    for _ in range(5):
        await bucket.settle(await bucket.take(40), spent=10)
    assert sleeps() == []
    with pytest.raises(Throttled):
        await bucket.take(50)


async def test_a_bucket_follows_the_level_and_the_rate_that_the_vendor_reports(make_context, sleeps):
    one, other = (Bucket(make_context(), "points", size=2000, rate=100) for _ in range(2))
    await one.settle(await one.take(10), spent=10, level=Level(20_000, 19_990, 1000))
    claim = await other.take(15_000)
    assert sleeps() == []
    await other.settle(claim, spent=10, level=Level(2000, 0, 10))
    with pytest.raises(Throttled) as stop:
        await one.take(100)
    assert timedelta(seconds=10) < stop.value.wait <= timedelta(seconds=30)


async def test_a_lookup_does_not_wait_behind_a_backfills_pages(make_context):
    bucket = Bucket(make_context(), "points", size=100, rate=100)
    pages = [asyncio.create_task(bucket.take(20, "page")) for _ in range(20)]
    await pages[0]
    await bucket.take(1, "lookup")
    waiting = [page.cancel() for page in pages]
    await asyncio.gather(*pages, return_exceptions=True)
    assert waiting[-1]


@pytest.fixture
async def dead_redis():
    with socket.socket() as unserved:
        unserved.bind(("127.0.0.1", 0))
        async with Redis.from_url(f"redis://127.0.0.1:{unserved.getsockname()[1]}") as redis:
            yield redis


async def test_without_redis_no_call_goes_out(sandbox, make_context, dead_redis):
    crm, context = sandbox.brevo(), make_context(redis=dead_redis)
    for taking in (
        per_second(context).call(get(context, crm, "/contacts")),
        Bucket(context, "points", size=100, rate=1).take(1),
    ):
        with pytest.raises(RunError) as error:
            await taking
        assert error.value.failure is Failure.LEASE_UNAVAILABLE
    assert not crm.calls


async def test_a_reply_is_kept_when_redis_fails_during_the_call(servers, make_context, dead_redis):
    async with Redis.from_url(servers.redis_url) as redis:
        pool = redis.connection_pool

        async def send():
            redis.connection_pool = dead_redis.connection_pool
            return await answer(201)()

        reply = await per_second(make_context(redis=redis)).call(send)
        redis.connection_pool = pool
    assert reply.status == 201
