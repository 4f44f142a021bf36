"""The connector's streams on a sandbox account, and bulk jobs whose waits are skipped."""

import pytest

from waybill import clock
from waybill_connectors import Pending
from waybill_connectors.brevo import Brevo


@pytest.fixture
def connect(crm, make_context):
    """Each call stands for another runner, or another slice of a run."""

    def connect(account=crm):
        settings = Brevo.settings_type(api_key=account.api_key, base_url=account.base_url)
        return Brevo(settings, make_context("brevo", account.organization_id))

    return connect


@pytest.fixture
def contacts(crm, connect):
    def contacts(*mapped, account=crm, list_id=7):
        stream = Brevo.destinations["contacts"]
        return stream(connect(account), stream.options_type(list_id=list_id), mapped or None)

    return contacts


@pytest.fixture
def orders(crm, connect):
    def orders(*mapped, account=crm, **options):
        stream = Brevo.destinations["orders"]
        return stream(connect(account), stream.options_type(**options), mapped or None)

    return orders


@pytest.fixture
def finish(crm, skip):
    async def finish(bulk, ticket, writes, began, account=crm):
        await account.settled()
        for _ in range(30):
            outcome = await bulk.finish(ticket, writes, began)
            if not isinstance(outcome, Pending):
                return outcome
            skip(outcome.wait)
        pytest.fail("the job never ended")

    return finish


@pytest.fixture
def run_job(crm, finish):
    async def run_job(bulk, writes, account=crm):
        began = clock.now()
        return await finish(bulk, await bulk.start(writes), writes, began, account)

    return run_job
