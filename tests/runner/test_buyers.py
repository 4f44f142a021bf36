"""Records to which consent does not apply, such as orders."""

from contextlib import suppress
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from tests.runner.bench import Bench
from tests.runner.vendors import CrmList, Row, Table
from waybill import clock
from waybill.failures import RunError
from waybill.models.person import Person
from waybill.models.receipt import EMAIL, NO_CHANNEL, Receipt
from waybill.models.rule import Rule
from waybill.policy.erasure import NOBODY
from waybill.settings import Settings
from waybill_connectors import Record
from waybill_runner.changes import confirmed
from waybill_runner.plan.intent import CompiledRule
from waybill_runner.plan.records import Decider

T0, ADA = datetime(2026, 5, 1, tzinfo=UTC), "ada@example.com"
ENDS = {"source": {"connection": "a", "stream": "b"}, "destination": {"connection": "c", "stream": "d"}}
RECEIVER = SimpleNamespace(default_mapping=None, channels=NO_CHANNEL, audience=None, takes_removals=True)
RULE = CompiledRule(Rule(**ENDS, filter={"paid": True}), RECEIVER, None, clock.now())
DECIDER = Decider(b"k" * 16, "d", "run", None, 1, 86_400, T0, marketing=False, by_address=False)


def decide(before, now, paid=True):
    record = Record("1", T0, {"paid": paid}, ADA)
    return DECIDER.decide(record, (T0, now), RULE.intent(record, before), before, now)


def written():
    return confirmed(decide(None, 1).receipt, now=1, doubt_life=86_400)


def test_an_older_receipt_gains_its_address_without_a_write():
    after = decide(replace(written(), address=None), 2)

    assert isinstance(after, Receipt)
    assert (after, after.address) == (replace(written(), version=(T0, 2)), ADA)
    assert decide(after, 3) is None


def test_its_deletion_is_still_guarded_and_its_removal_still_names_no_address():
    assert written().live
    assert decide(written(), 2, paid=False).write.address is None


class CrmOrders(CrmList):
    channels = NO_CHANNEL


@pytest.mark.parametrize(("budget", "runs"), [(1, 40), (8, 40), (30, 8), (100, 2)])
@pytest.mark.parametrize("buyers", [40, 10])
async def test_orders_get_through_however_small_the_budget_of_calls(budget, runs, buyers):
    bench, rows = (
        Bench(Settings(max_api_calls=budget)),
        {str(n): Row(f"b{n % buyers}@example.com") for n in range(40)},
    )
    sync = bench.add(Table(lambda: rows), destination=CrmOrders)

    for _ in range(runs):
        with suppress(RunError):
            await bench.run(sync)
        assert bench.crm.calls <= budget + 3 * CrmOrders.lanes  # each lane may finish a buyer and an order

    assert sorted(write.id for write in bench.crm.upserts) == sorted(rows)


async def test_an_order_from_before_its_buyers_erasure_goes_as_history():
    bench, erased_at = Bench(), T0.replace(day=2)
    rows = {
        "before": Row(ADA, updated_at=T0),
        "after": Row(ADA, updated_at=T0.replace(day=3)),
        "another's": Row("bob@example.com", updated_at=T0),
    }
    remnant = replace(NOBODY, opted_out=EMAIL, opted_out_at=erased_at.timestamp())
    bench.people[ADA] = Person(statements=(remnant,))

    await bench.run(bench.add(Table(lambda: rows), destination=CrmOrders))

    sent = {write.id: write.historical for write in bench.crm.upserts}
    assert sent == {"before": True, "after": False, "another's": False}
