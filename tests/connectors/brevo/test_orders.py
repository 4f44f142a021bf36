"""Orders arrive exactly, and old ones start no automations and count only once they read back."""

from datetime import timedelta
from decimal import Decimal

import pytest

from tests.connectors.brevo.writes import ADA, THEN, item, order, stored
from waybill import clock
from waybill.clock import DAY, MINUTE
from waybill_connectors import (
    EMAIL,
    NO_CHANNEL,
    SMS,
    Failure,
    Pending,
    Refused,
    RunError,
    Standing,
    Throttled,
    Verdict,
)
from waybill_connectors.brevo.commerce.order_format import REQUIRED, build
from waybill_connectors.values import encode

BUYERS = {
    "new yes": (False, EMAIL),
    "new no": (False, NO_CHANNEL),
    "new sms": (False, SMS),
    "old yes": (True, EMAIL),
    "old no": (True, NO_CHANNEL),
}


def old(numbers, **changes):
    return stored([order(number, historical=True, **changes) for number in numbers])


def put(crm, writes):
    """Orders that were there before."""
    for write in writes:
        built = build(write)
        times = {"createdAt": built.created_at.isoformat(), "updatedAt": built.updated_at.isoformat()}
        crm.orders[built.id] = {"id": built.id, "status": "old", "amount": 1, "products": [], **times}


async def test_a_live_order_arrives_whole_and_starts_automations(crm, orders):
    billing = {"city": "Paris", "post_code": "75001", "country_code": "FR", "region": None}
    items = [item(), item(product_id=None, variant_id=None, sku=None), item(quantity=0)]
    await orders().write([order(billing=billing, payment_method="card", coupons=("TEN",), items=items)])
    assert crm.orders["1"] == {
        "id": "1",
        "createdAt": "2025-03-01T12:01:00Z",
        "updatedAt": "2025-03-01T12:01:00Z",
        "status": "paid",
        "amount": 39.98,
        "products": [
            {"productId": "70", "variantId": "71", "price": 19.99, "quantity": 2},
            {"productId": "custom-9", "price": 19.99, "quantity": 2},
        ],
        "identifiers": {"email_id": ADA},
        "billing": {"city": "Paris", "postCode": "75001", "countryCode": "FR", "paymentMethod": "card"},
        "coupons": ["TEN"],
        "metaInfo": {"name": "#1", "currency": "USD"},
    }
    assert crm.automations == {"order": 1}


def test_money_is_written_digit_for_digit_also_after_storage():
    write = order(total=Decimal("90071992547409.93"))
    assert encode(build(write)) == encode(build(*stored([write])))
    assert b'"amount":90071992547409.93,' in encode(build(write))


def test_a_mere_touch_changes_no_mapped_field():
    assert order(updated_at=THEN + DAY).data == order().data


@pytest.mark.parametrize(
    ("changes", "status", "product"),
    [
        ({"cancelled_at": THEN}, "cancelled", "70"),
        ({"status": "refunded", "total": Decimal(0), "items": [item(quantity=0)]}, "refunded", "70"),
        ({"total": Decimal(0), "items": []}, "paid", "none"),
        *(
            ({"status": status}, status, "70")
            for status in (
                "pending",
                "authorized",
                "partially_paid",
                "voided",
                "expired",
                "refunded",
                "Voided",
            )
        ),
    ],
)
async def test_an_order_that_is_unpaid_or_has_nothing_left_arrives_as_no_revenue(
    crm, orders, changes, status, product
):
    await orders().write([order(**changes)])
    sent = crm.orders["1"]
    assert (sent["status"], sent["amount"]) == (status, 0)
    assert [(line["productId"], line["price"]) for line in sent["products"]] == [(product, 0)]


@pytest.mark.parametrize("status", ["paid", "partially_refunded", "unknown", "shipped"])
async def test_an_order_becomes_revenue_once_it_is_paid(crm, orders, status):
    for write in (order(status="pending"), order(status=status)):
        await orders().write([write])
        assert await orders().holds(write)
    assert (crm.orders["1"]["amount"], crm.orders["1"]["products"][0]["price"]) == (39.98, 19.99)


@pytest.mark.parametrize(
    ("write", "reason"),
    [
        (order(total=None), "amount is empty"),
        (order(created_at="yesterday"), "createdAt is unfit"),
        (order(items="Mug"), "products is unfit"),
        (order(address="no-address"), "Invalid email"),
    ],
)
async def test_a_faulty_order_is_refused_with_its_reason(crm, orders, write, reason):
    with pytest.raises(Refused, match=reason):
        await orders().write([write])
    assert not crm.orders


async def test_an_orders_audience_fills_no_list_and_sees_those_of_others(crm, orders):
    crm.add_contact(ADA, list_ids=[7])
    stream = orders()
    assert (stream.audience.list_id, await stream.audience.look(ADA)) == (
        None,
        Standing(lists=frozenset({"7"})),
    )


async def test_ecommerce_being_off_fails_the_run_and_not_the_order(crm, orders):
    assert [(finding.level, "USD" in finding.message) for finding in await orders().check()] == [("ok", True)]
    crm.ecommerce_ready_at = None
    (finding,) = await orders().check()
    assert (finding.level, "activate" in finding.message) == ("error", True)
    for send in (orders().write, orders().bulk.start):
        with pytest.raises(RunError, match="write: e-commerce is off") as error:
            await send([order()])
        assert error.value.failure == Failure.NODE_FAILED


async def test_a_mapping_that_cannot_make_an_order_sends_nothing(crm, orders):
    stream = orders(*REQUIRED.keys() - {"amount"}, "amont")
    missing, unknown, _ = await stream.check()
    assert "map amount from total" in missing.message
    assert "map amount or metaInfo.amont" in unknown.message
    for send in (stream.write, stream.bulk.start):
        with pytest.raises(RunError, match="write: The mapping lacks"):
            await send([order()])
    assert not crm.seen_addresses


async def test_an_order_holds_until_a_stale_one_replaces_it(crm, orders):
    stream, refunded = orders(), order(status="refunded")
    put(crm, old(range(-150, 0)) + old(range(2, 150)))
    await stream.write([refunded])
    assert await stream.holds(refunded)
    await stream.write([order()])
    assert not await stream.holds(refunded)
    assert crm.calls["orders.list"] == 2


async def test_old_orders_start_no_automations(crm, orders, run_job):
    stream, writes = orders(), old(range(1000), again=True)
    assert all(map(stream.bulk.takes, writes))
    assert not stream.bulk.takes(order())
    with pytest.raises(ValueError, match="automations"):
        await stream.write(writes[:1])
    assert len((await run_job(stream.bulk, writes)).confirmed) == len(crm.orders) == 1000
    assert (crm.automations.total(), crm.calls["orders.list"]) == (0, 10)


async def test_old_orders_go_singly_when_asked(crm, orders):
    stream = orders(old_orders="live")
    assert (await stream.check())[-1].level == "warning"
    await stream.write(old([1]))
    assert crm.automations == {"order": 1}


@pytest.mark.parametrize(
    ("options", "started"),
    [
        ({}, {"new yes"}),
        ({"old_orders": "live"}, {"new yes", "old yes"}),
        ({"automations": "receipts"}, {"new yes", "new no", "new sms"}),
        ({"automations": "receipts", "old_orders": "live"}, set(BUYERS)),
    ],
)
async def test_automations_start_only_for_those_whom_they_may_mail(crm, orders, run_job, options, started):
    stream, writes = orders(**options), {}
    for number, (name, (historical, channels)) in enumerate(BUYERS.items()):
        buyer = crm.add_contact(f"b{number}@example.com", email_blacklisted=channels != EMAIL)
        writes[name] = order(number, address=buyer.email, channels=channels, historical=historical)
    batch = [write for write in writes.values() if stream.bulk and stream.bulk.takes(write)]
    for write in writes.values():
        if write not in batch:
            await stream.write([write])
    assert len(crm.automations_for_blocked) == len(started - {"new yes", "old yes"})
    if batch:
        assert len((await run_job(stream.bulk, stored(batch))).confirmed) == len(batch)
    assert {name for name, write in writes.items() if write not in batch} == started
    assert (len(crm.orders), crm.automations["order"]) == (len(writes), len(started))


async def test_an_order_without_consent_is_never_sent_singly(crm, orders):
    with pytest.raises(ValueError, match="automations"):
        await orders(old_orders="live").write([order(channels=NO_CHANNEL)])
    assert not crm.orders


def test_options_that_are_left_out_add_nothing_to_a_digest(orders):
    for written in ({}, {"automations": "marketing"}):
        assert orders(**written).options.model_dump(exclude_defaults=True) == {}


async def test_a_rehearsal_shows_the_order_that_would_arrive_and_writes_nothing(crm, orders):
    stream, write = orders(), order(status="pending", coupons=["TEN"])
    rehearsal = await stream.rehearse(write)
    assert (rehearsal.note, crm.seen_addresses) == ("", set())
    await stream.write([write])
    assert rehearsal.data == crm.orders["1"]
    with pytest.raises(Refused, match="amount is unfit"):
        await stream.rehearse(order(total="$39.98"))


async def test_a_rehearsal_tells_of_a_currency_that_brevo_would_show_as_another(crm, orders):
    stream = orders()
    await stream.check()
    notes = [(await stream.rehearse(order(currency=code))).note for code in ("EUR", "usd", None)]
    assert notes == ["amount is in EUR, but Brevo would show it as USD; change its display currency.", "", ""]
    assert crm.calls == {"ecommerce.currency": 1}


async def test_an_order_that_never_appears_is_refused_after_a_wait(crm, orders, run_job):
    crm.refused.add("gone@example.com")
    put(crm, old([4]))
    began = clock.now()
    verdict = await run_job(
        orders().bulk, old([1, 2]) + old([3], total="?") + old([4], address="gone@example.com")
    )
    assert verdict.confirmed.keys() == {"1", "2"}
    assert "amount" in verdict.refused["3"]
    assert "never appeared" in verdict.refused["4"]
    assert clock.now() - began >= MINUTE


@pytest.mark.parametrize("bad", [0, 37, 99])
async def test_an_order_that_sinks_its_batch_is_refused_alone(crm, orders, run_job, bad):
    crm.refuses_batches, crm.refused = True, {"bad@example.com"}
    writes, refused = (
        [*old(range(bad)), *old([bad], address="bad@example.com"), *old(range(bad + 1, 100))],
        {},
    )

    for _ in range(25):
        if writes:
            try:
                verdict = await run_job(orders().bulk, writes[: await orders().bulk.capacity()])
            except Refused as refusal:
                verdict = Verdict({}, {writes[0].id: str(refusal)})
            refused |= verdict.refused
            writes = [write for write in writes if write.id not in {*verdict.confirmed, *refused}]

    assert (writes, refused.keys(), len(crm.writes)) == ([], {str(bad)}, 99)


async def test_a_batch_that_is_lost_whole_gets_a_second_try(crm, orders, run_job):
    crm.refuse_all, began = True, clock.now()
    verdict = await run_job(orders().bulk, old([1, 2]))
    assert (verdict.confirmed, verdict.refused) == ({}, {})
    assert clock.now() - began >= 15 * MINUTE
    assert crm.calls["orders.list"] < 15
    assert (await run_job(orders().bulk, old([1, 2], again=True))).refused.keys() == {"1", "2"}


async def test_an_accepted_batch_is_not_yet_delivered(crm, orders, skip):
    crm.import_seconds = 600
    bulk, writes, began = orders().bulk, old([1, 2]), clock.now()
    ticket = await bulk.start(writes)
    skip(5 * MINUTE)
    assert isinstance(await bulk.finish(ticket, writes, began), Pending)


async def test_without_a_ticket_what_is_missing_is_sent_again_and_not_refused(crm, orders, finish):
    began = clock.now()
    await orders().bulk.start(old([1]))
    verdict = await finish(orders().bulk, None, old([1, 2]), began)
    assert (verdict.confirmed.keys(), verdict.refused) == ({"1"}, {})


async def test_orders_past_the_body_limit_wait_for_the_next_batch(crm, orders, run_job):
    writes = old([1, 2, 3], name="x" * 2_000_000)
    verdict = await run_job(orders().bulk, writes)
    assert (verdict.confirmed.keys(), verdict.refused) == ({"1", "2"}, {})


async def test_reading_back_leaps_over_other_orders(crm, orders, run_job):
    put(crm, old(range(3000)))
    assert len((await run_job(orders().bulk, old([5, 1500, 2990]))).confirmed) == 3
    assert crm.calls["orders.list"] == 3


async def test_orders_of_one_second_are_all_found(orders, run_job):
    assert len((await run_job(orders().bulk, old(range(250), created_at=THEN))).confirmed) == 250


async def test_reading_back_goes_on_where_the_pool_ran_dry(crm, orders, skip):
    put(crm, old(range(1000)))
    writes, began = old(range(0, 1000, 2)), clock.now()
    ticket = await orders().bulk.start(writes)
    await crm.settled()
    skip(MINUTE)

    async def two_calls_a_slice():
        stream = orders()

        async def gate():
            if stream.connector.context.calls == 2:
                raise Throttled(timedelta(hours=1), by_vendor=False)

        stream.connector.context.gate = gate
        return await stream.bulk.finish(ticket, writes, began)

    for _ in range(4):
        with pytest.raises(Throttled):
            await two_calls_a_slice()
    assert len((await two_calls_a_slice()).confirmed) == 500
