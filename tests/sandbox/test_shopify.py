import asyncio
import random
import time
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

import pytest

DAY = 86_400
PAGE = """{ customers(first: 250) { nodes {
    defaultEmailAddress { emailAddress } defaultPhoneNumber { smsMarketingConsent { state } } } } }"""


def iso(at):
    return datetime.fromtimestamp(at, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def code(answer):
    return answer["errors"][0]["extensions"]["code"]


async def test_only_selected_fields_come_through_aliases_fragments_and_directives(sandbox, ask):
    shop = sandbox.shop()
    ada = shop.add_customer(first_name="Ada", email="ada@example.com")
    order = shop.add_order(ada)
    document = """query($ids: [ID!]!, $more: Boolean = false) {
        found: nodes(ids: $ids) { __typename ...Person ... on Order { name } } }
        fragment Person on Customer { given: firstName lastName @include(if: $more)
            defaultEmailAddress { emailAddress } defaultEmailAddress { marketingState } }"""
    answer = await ask(shop, document, ids=[ada.gid, "gid://shopify/Customer/1", order.gid])
    address = {"emailAddress": "ada@example.com", "marketingState": "SUBSCRIBED"}
    assert answer["data"]["found"] == [
        {"__typename": "Customer", "given": "Ada", "defaultEmailAddress": address},
        None,
        {"__typename": "Order", "name": "#1001"},
    ]
    assert "lastName" in (await ask(shop, document, ids=[ada.gid], more=True))["data"]["found"][0]


@pytest.mark.parametrize(
    ("document", "expected"),
    [
        ("{ customers(first: 1) { nodes { nickname } } }", "undefinedField"),
        ("{ customers(first: 1) {", "parseError"),
        ("{ customers { nodes { id } } }", "BAD_REQUEST"),
        ("{ customers(first: 251) { nodes { id } } }", "BAD_REQUEST"),
        ('{ customers(first: 1, after: "nonsense") { nodes { id } } }', "BAD_REQUEST"),
        ("{ customersCount(query: \"updated_at:>'soon'\") { count } }", "BAD_REQUEST"),
        ('{ customersCount(query: "updated_at:>") { count } }', "INTERNAL_SERVER_ERROR"),
        ("query($id: ID!) { customer(id: $id) { id } }", "INVALID_VARIABLE"),
    ],
)
async def test_a_bad_query_is_an_error_inside_a_200(sandbox, ask, document, expected):
    answer = await ask(sandbox.shop(customers=1), document)
    assert (code(answer), answer.get("data")) == (expected, None)


@pytest.mark.parametrize("customers", [120, 5000])
async def test_lists_and_counts_agree_with_a_plain_filter_and_sort(sandbox, walk, count, customers):
    shop, chance = sandbox.shop(customers=customers, limits=False), random.Random(3)
    for id in chance.sample(list(shop.customers), 20):
        shop.update(id) if id % 2 else shop.delete(id)
        shop.add_customer(at=shop.now() - chance.randrange(300 * DAY))
    everyone = list(shop.customers.values())
    assert len({c.updated_at for c in everyone}) < len(everyone) / 2
    for _ in range(15):
        low, high = sorted(c.updated_at for c in chance.sample(everyone, 2))
        first_id = chance.choice(everyone[: customers // 2]).id
        sort, reverse = chance.choice(["id", "created_at", "updated_at"]), chance.random() < 0.5
        query = f"updated_at:>='{iso(low)}' AND updated_at:<='{iso(high)}' id:>{first_id}"
        rows = [c for c in everyone if low <= c.updated_at <= high and c.id > first_id]
        expected = [id for _, id in sorted(((getattr(c, sort), c.id) for c in rows), reverse=reverse)]
        first = 7 if customers < 1000 else 250
        assert await walk(shop, query=query, sort=sort.upper(), reverse=reverse, first=first) == expected
        assert await count(shop, query=query) == len(expected)


async def test_an_unquoted_time_is_a_day_in_the_shops_zone_and_strict_bounds_are_not(sandbox, walk):
    shop = sandbox.shop()
    night, noon = (shop.add_customer(at=datetime(2025, 6, 1, hour, tzinfo=UTC)) for hour in (2, 12))
    assert await walk(shop, query="updated_at:>=2025-06-01T01:00:00Z") == [noon.id]
    assert await walk(shop, query="updated_at:>'2025-06-01T02:00:00+00:00'") == [night.id, noon.id]
    assert await walk(shop, query="updated_at:>='2025-06-01T02:00:01Z'") == [noon.id]
    shop.whole_day_filter = True
    assert await walk(shop, query="updated_at:>='2025-06-01T02:00:01Z'") == [night.id, noon.id]


async def test_an_unknown_field_voids_the_filter_and_warns_only_when_asked(sandbox, post):
    shop, document = sandbox.shop(customers=5), '{ customersCount(query: "id:<1 AND updatedAt:1") { count } }'
    quiet = await (await post(shop, document)).json()
    debug = await (await post(shop, document, headers={"Shopify-Search-Query-Debug": "1"})).json()
    assert quiet["data"]["customersCount"] == {"count": 5}
    assert "search" not in quiet["extensions"]
    assert debug["extensions"]["search"][0]["warnings"][0]["field"] == "updatedAt"


async def test_a_count_stops_at_ten_thousand_unless_told_otherwise(sandbox, ask, count):
    shop = sandbox.shop(customers=10_001)
    answer = await ask(shop, "{ customersCount { count precision } }")
    assert answer["data"]["customersCount"] == {"count": 10_000, "precision": "AT_LEAST"}
    assert await count(shop) == 10_001


async def test_a_cursor_serves_only_its_own_listing_and_can_expire(sandbox, ask):
    shop = sandbox.shop(customers=5)
    document = (
        "query($a: String, $q: String) { customers(first: 1, after: $a, query: $q) { edges { cursor } } }"
    )
    cursor = (await ask(shop, document))["data"]["customers"]["edges"][0]["cursor"]
    assert "errors" not in await ask(shop, document, a=cursor)
    assert code(await ask(shop, document, a=cursor, q="id:>1")) == "BAD_REQUEST"
    shop.expire_cursors()
    assert code(await ask(shop, document, a=cursor)) == "BAD_REQUEST"


async def test_search_lags_behind_a_lookup_by_id(sandbox, ask, walk):
    shop = sandbox.shop(index_lag=0.05)
    early = shop.add_customer()
    shop.index_lag = 600
    late = shop.add_customer()
    await asyncio.sleep(0.06)
    assert await walk(shop) == [early.id]
    assert (await ask(shop, f'{{ customer(id: "{late.gid}") {{ id }} }}'))["data"]["customer"]


async def test_quiet_changes_erasure_and_merges_do_not_show_by_time(sandbox, walk):
    shop = sandbox.shop()
    quiet, erased, kept, merged = (shop.add_customer(at=shop.now() - DAY) for _ in range(4))
    shop.update(quiet.gid, quiet=True, consent="UNSUBSCRIBED")
    shop.erase(erased)
    shop.merge(kept, merged)
    assert await walk(shop, query=f"updated_at:>='{iso(shop.now() - 60)}'") == [kept.id]
    assert await walk(shop) == [quiet.id, erased.id, kept.id]
    assert shop.consenting() == {merged.email}


async def test_the_bucket_throttles_inside_a_200_and_refunds_unused_points(sandbox, ask):
    shop = sandbox.shop(customers=2)
    cost = (await ask(shop, PAGE))["extensions"]["cost"]
    assert (cost["requestedQueryCost"], cost["actualQueryCost"]) == (46, 6)
    assert cost["throttleStatus"]["maximumAvailable"] == 2000
    assert cost["throttleStatus"]["currentlyAvailable"] >= 1994
    shop.restore_rate = 2  # a bucket of 40, which cannot cover the page
    answer = await ask(shop, PAGE)
    assert (code(answer), "data" in answer, shop.throttled) == ("THROTTLED", False, 1)


async def test_a_query_above_a_thousand_points_is_refused_even_without_limits(sandbox, ask):
    shop = sandbox.shop(limits=False)
    orders = """orders(first: 250) { nodes {
        customer { id } lineItems(first: 250) { nodes { product { id } variant { id } } } } }"""
    assert (await ask(shop, f"{{ {orders} }}"))["extensions"]["cost"]["requestedQueryCost"] == 409
    assert code(await ask(shop, f"{{ a: {orders} b: {orders} c: {orders} }}")) == "MAX_COST_EXCEEDED"


async def test_line_items_page_and_test_orders_filter(sandbox, ask, walk, count):
    shop = sandbox.shop()
    big, _ = shop.add_order(lines=260), shop.add_order(test=True)
    document = """query($id: ID!, $after: String) { order(id: $id) {
        lineItems(first: 250, after: $after) { nodes { id } pageInfo { hasNextPage endCursor } } } }"""
    one = (await ask(shop, document, id=big.gid))["data"]["order"]["lineItems"]
    two = (await ask(shop, document, id=big.gid, after=one["pageInfo"]["endCursor"]))["data"]["order"][
        "lineItems"
    ]
    assert (one["pageInfo"]["hasNextPage"], two["pageInfo"]["hasNextPage"]) == (True, False)
    assert len({line["id"] for line in one["nodes"] + two["nodes"]}) == 260
    assert await walk(shop, "orders", query="test:false") == [big.id]
    assert await count(shop, "orders", query="test:false") == 1


async def test_orders_older_than_sixty_days_vanish_without_their_scope(sandbox, ask, walk, count):
    shop = sandbox.shop(scopes=("read_orders",))
    old, new = shop.add_order(at=shop.now() - 61 * DAY), shop.add_order()
    shop.refund(old)
    assert (await walk(shop, "orders"), await count(shop, "orders")) == ([new.id], 1)
    assert (await ask(shop, f'{{ order(id: "{old.gid}") {{ id }} }}'))["data"] == {"order": None}
    shop.counts_old_orders = True
    assert await count(shop, "orders") == 2
    assert code(await ask(shop, PAGE)) == "ACCESS_DENIED"


async def test_a_redacted_address_looks_like_none_but_for_the_error(sandbox, ask):
    shop = sandbox.shop(customers=1)
    shop.protected_data = 1
    answer = await ask(
        shop, "{ customers(first: 1) { nodes { firstName defaultEmailAddress { emailAddress } } } }"
    )
    assert answer["data"]["customers"]["nodes"] == [{"firstName": None, "defaultEmailAddress": None}]
    assert answer["errors"][0]["path"] == ["customers", "nodes", 0, "firstName"]
    shop.protected_data = 0
    assert (await ask(shop, PAGE))["data"] is None


async def test_a_retired_version_answers_as_the_oldest_with_the_shops_own_date(sandbox, post):
    response = await post(sandbox.shop(clock_skew=-3600), PAGE, version="2024-01")
    assert response.headers["X-Shopify-API-Version"] == "2026-01"
    assert code(await response.json()) == "undefinedField"
    assert time.time() - parsedate_to_datetime(response.headers["Date"]).timestamp() == pytest.approx(
        3600, abs=60
    )


async def test_a_new_token_cancels_the_old_and_expires(sandbox, http, post):
    shop = sandbox.shop(auth="client_credentials")
    url = f"{shop.url}/admin/oauth/access_token"
    form = {"grant_type": "client_credentials"} | {
        k: shop.connection[k] for k in ("client_id", "client_secret")
    }

    async def status(token):
        return (await post(shop, PAGE, headers={"X-Shopify-Access-Token": token["access_token"]})).status

    old, new = [await (await http.post(url, data=form)).json() for _ in range(2)]
    assert (await status(old), await status(new)) == (401, 200)
    shop.expire_tokens()
    assert await status(new) == 401
    refused = await http.post(url, data=form | {"client_secret": "wrong"})
    assert (refused.status, refused.content_type) == (400, "text/html")


@pytest.mark.parametrize(
    ("kind", "options", "by_time", "by_id", "counted"),
    [
        ("silent_list", {}, 0, 0, 200),
        ("broken_index", {}, 0, 0, 0),
        ("drop_rows", {"every": 100}, 198, 198, 200),
        ("drop_rows", {"every": 100, "sort": "UPDATED_AT"}, 198, 200, 200),
        ("cut_listing", {}, 100, 100, 200),
    ],
)
async def test_silent_faults_shorten_lists_until_cleared(
    sandbox, ask, walk, count, kind, options, by_time, by_id, counted
):
    shop = sandbox.shop(customers=200)
    fault = shop.fault(kind, **options)
    seen = len(await walk(shop, sort="UPDATED_AT")), len(await walk(shop)), await count(shop)
    assert seen == (by_time, by_id, counted)
    ids = [customer.gid for customer in shop.customers.values()]
    assert all((await ask(shop, "query($ids: [ID!]!) { nodes(ids: $ids) { id } }", ids=ids))["data"]["nodes"])
    fault.clear()
    assert len(await walk(shop, sort="UPDATED_AT")) == 200


async def test_generated_customers_follow_their_seed_and_mostly_consent(sandbox):
    one, same, other = (sandbox.shop(customers=1000, seed=seed) for seed in (1, 1, 2))
    assert one.consenting() == same.consenting()
    assert not one.consenting() & other.consenting()
    assert 750 < len(one.consenting()) < 850
    assert len({c.consent for c in sandbox.shop(customers=60, awkward=True).customers.values()}) == 6
