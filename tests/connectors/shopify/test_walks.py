import asyncio
from datetime import timedelta, timezone

import pytest

from tests.connectors.shopify.helpers import EVERYTHING, failure_of, ids, moment, tamper, walk
from waybill_connectors import Failure, Scan
from waybill_connectors.shopify import listing

BY_ID = Scan(by_id=True)


@pytest.mark.parametrize("scan", [EVERYTHING, BY_ID])
@pytest.mark.parametrize("stream", ["customers", "orders"])
async def test_a_walk_gives_every_record_once_and_agrees_with_the_count(sandbox, connect, stream, scan):
    shop = sandbox.shop(**{stream: 300}, awkward=True)
    source = connect(shop, stream)
    assert ids(await walk(source, scan)) == sorted(getattr(shop, stream))
    assert await source.count(scan) == 300


async def test_a_window_is_exact_to_the_second_in_any_time_zone(sandbox, connect):
    shop = sandbox.shop()
    start = shop.now() - 1000
    made = [shop.add_customer(at=start + offset) for offset in (-1, 0, 0, 59, 61)]
    scan = Scan(moment(start).astimezone(timezone(timedelta(hours=9))), moment(start + 60))
    assert ids(await walk(connect(shop), scan)) == ids(made[1:4])
    assert await connect(shop).count(scan) == 3


async def test_a_filter_that_matches_whole_days_still_ends_and_agrees_with_the_count(sandbox, connect):
    shop = sandbox.shop()
    shop.whole_day_filter = True
    noon = shop.now() // 86_400 * 86_400 - 43_200
    made = [shop.add_customer(at=noon + offset) for offset in range(300)]
    source, scan = connect(shop), Scan(moment(noon + 290), moment(noon + 295))
    assert ids(await walk(source, scan)) == ids(made)
    assert await source.count(scan) == 300


@pytest.mark.parametrize("cursor", ["good", "refused", "old"])
async def test_a_stored_position_loses_nothing_among_same_second_ties(sandbox, connect, monkeypatch, cursor):
    shop = sandbox.shop()
    for _ in range(600):
        shop.add_customer(at=1_700_000_000)
    first = await connect(shop).read(EVERYTHING, None)
    with monkeypatch.context() as patch:
        if cursor == "refused":
            shop.expire_cursors()
        if cursor == "old":
            patch.setattr(listing, "CURSOR_SECONDS", 0)
        second = await connect(shop).read(EVERYTHING, first.next)
    records = first.records + second.records + await walk(connect(shop), EVERYTHING, second.next)
    assert set(ids(records)) == set(shop.customers)
    assert len(records) == (600 if cursor == "good" else 850)


async def test_a_position_is_not_carried_ahead_by_a_record_that_the_index_lists_late(sandbox, connect):
    shop = sandbox.shop(limits=False)
    made = [shop.add_customer(at=1_700_000_000 + offset) for offset in range(300)]
    shop.index_lag = 600
    shop.update(made[249], first_name="Changed")
    first = await connect(shop).read(EVERYTHING, None)
    shop.expire_cursors()
    assert set(ids(first.records + await walk(connect(shop), EVERYTHING, first.next))) == set(ids(made))


async def test_a_walk_by_id_needs_no_cursor_and_finds_what_the_time_index_drops(sandbox, connect):
    shop = sandbox.shop(customers=300)
    shop.fault("drop_rows", sort="UPDATED_AT")
    source = connect(shop)
    assert len(await walk(source)) < await source.count(EVERYTHING)
    first = await source.read(BY_ID, None)
    shop.expire_cursors()
    assert ids(first.records + await walk(source, BY_ID, first.next)) == sorted(shop.customers)


@pytest.mark.parametrize("customers", [2, 900])
async def test_parts_hold_every_record_once_future_ones_too(sandbox, connect, customers):
    shop = sandbox.shop(customers=customers)
    source = connect(shop)
    scans = [Scan(by_id=True, part=part) for part in await source.split(3)]
    shop.add_customer()
    parts = [await walk(source, scan) for scan in scans]
    assert ids(record for part in parts for record in part) == sorted(shop.customers)
    assert [await source.count(scan) for scan in scans] == [len(part) for part in parts]


async def test_an_empty_shop_has_no_parts_and_no_newest_record(sandbox, connect):
    source = connect(sandbox.shop())
    assert (await source.split(8), (await source.probe()).newest) == ([], None)


@pytest.mark.parametrize("stream", ["customers", "orders"])
async def test_a_probe_is_one_call_for_the_shops_clock_and_newest_record(sandbox, connect, stream):
    shop = sandbox.shop(customers=20, orders=20, clock_skew=-7200)
    changed = shop.update(sorted(getattr(shop, stream))[3])
    source, before = connect(shop, stream), shop.now()
    probe = await source.probe()
    assert moment(before) <= probe.now <= moment(shop.now())
    assert (probe.newest.id, source.connector.context.calls) == (str(changed.id), 1)


async def test_a_count_is_exact_past_ten_thousand_or_fails(sandbox, connect):
    source = connect(sandbox.shop(customers=10_001))
    assert await source.count(EVERYTHING) == 10_001
    tamper(source, request=lambda body: body.update(query=body["query"].replace(", limit: null", "")))
    assert "lower bound" in (await failure_of(source.count(EVERYTHING))).detail


async def test_a_fetch_leaves_out_only_what_is_gone_whatever_the_index_says(sandbox, connect):
    shop = sandbox.shop(index_lag=600)
    kept, merged, deleted = (shop.add_customer() for _ in range(3))
    shop.merge(kept, merged)
    shop.delete(deleted)
    source = connect(shop)
    (record,) = await source.fetch([str(deleted.id), str(kept.id), "no id", str(merged.id)])
    assert (record.id, record.address) == (str(kept.id), merged.email)
    shop.scopes.remove("read_customers")
    assert "read_customers" in (await failure_of(source.fetch([str(kept.id)]))).detail


async def test_a_fetch_with_too_few_answers_deletes_nobody(sandbox, connect):
    shop = sandbox.shop(customers=2)
    source = connect(shop)
    tamper(source, reply=lambda body: body["data"]["nodes"].pop())
    error = await failure_of(source.fetch([str(id) for id in shop.customers]))
    assert error.failure is Failure.PROVIDER_UNAVAILABLE


@pytest.mark.parametrize("scan", [EVERYTHING, BY_ID])
@pytest.mark.parametrize("fault", ["repeats", "empty"])
async def test_a_page_that_promises_more_but_leads_nowhere_fails(sandbox, connect, scan, fault):
    source = connect(sandbox.shop(customers=600))
    if fault == "repeats":
        tamper(source, request=lambda body: body["variables"].update(after=None, query=None))
    else:
        tamper(source, reply=lambda body: body["data"]["customers"].update(nodes=[]))
    assert (await failure_of(walk(source, scan))).failure is Failure.PROVIDER_UNAVAILABLE


async def test_eight_readers_on_two_runners_empty_the_bucket_and_are_never_throttled(sandbox, connect):
    shop = sandbox.shop(customers=12_000, latency=0.02)
    runners = [connect(shop), connect(shop)]
    scans = [Scan(by_id=True, part=part) for part in await runners[0].split(8)]
    parts = await asyncio.gather(*(walk(runners[n % 2], scan) for n, scan in enumerate(scans)))
    assert (sum(map(len, parts)), shop.throttled) == (12_000, 0)
    assert shop.calls["customers.list"] * 46 > shop.bucket_size
