"""A call that lifts our block can land after its run has given up on it, or has been taken over."""

from unittest.mock import patch

import pytest

from tests.runner.bench import Bench, Killed
from tests.runner.vendors import Contact, CrmAudience, Row, Table
from waybill.failures import Failure, RunError

ADA = "ada@example.com"


@pytest.mark.parametrize(
    "error", [Killed(), RunError(Failure.PROVIDER_UNAVAILABLE)], ids=["crash", "timeout"]
)
async def test_a_lift_that_lands_on_another_records_opt_out_is_undone(error):
    bench, people, leads = Bench(), {"1": Row(ADA, "unsubscribed")}, {}
    contact = bench.crm.contacts[ADA] = Contact()
    first, second = bench.add(Table(lambda: people)), bench.add(Table(lambda: leads), table="leads")
    await bench.run(first)
    people["1"] = Row(ADA)
    with patch.object(CrmAudience, "unblock", side_effect=error), pytest.raises(type(error)):
        await bench.run(first)
    await bench.run(first)
    assert not contact.blocked
    leads["9"] = Row(ADA, "unsubscribed")
    await bench.run(second)
    assert contact.blocked

    contact.blocked = False
    for sync in (first, second):
        sync.let_checks_fall_due()
        await bench.run(sync)

    assert contact.blocked
