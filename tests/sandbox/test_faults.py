import asyncio

import aiohttp
import pytest

ADA = "ada@example.com"


@pytest.fixture
def crm(sandbox):
    return sandbox.brevo(limits=False)


@pytest.fixture
def upsert(crm, http):
    async def upsert():
        body = {"email": ADA, "updateEnabled": True}
        async with http.post(
            f"{crm.base_url}/contacts", json=body, headers={"api-key": crm.api_key}
        ) as response:
            return response.status

    return upsert


async def test_a_fault_hits_only_its_operation_for_its_span_of_calls(crm, upsert):
    crm.fault("error", on="orders.*")
    crm.fault("error", on="contacts.upsert", status=425, after=1, times=2)
    assert [await upsert() for _ in range(4)] == [201, 425, 425, 204]
    assert (len(crm.writes), crm.calls["contacts.upsert"]) == (2, 4)


def test_a_misspelt_fault_or_operation_is_refused(crm):
    with pytest.raises(ValueError, match="No fault 'silent_list'"):
        crm.fault("silent_list")
    with pytest.raises(ValueError, match="No operation matches"):
        crm.fault("error", on="contact.upsert")


@pytest.mark.parametrize(
    ("kind", "status"), [("error", 503), ("throttle", 429), ("garbage", 200), ("error_in_200", 200)]
)
async def test_a_failed_call_writes_nothing(crm, upsert, kind, status):
    crm.fault(kind)
    assert (await upsert(), crm.contacts) == (status, {})


@pytest.mark.parametrize(
    ("kind", "code"), [("throttle", "THROTTLED"), ("error_in_200", "INTERNAL_SERVER_ERROR")]
)
async def test_a_shop_fails_inside_a_200(sandbox, ask, kind, code):
    shop = sandbox.shop()
    shop.fault(kind, on="customers.count")
    assert (await ask(shop, "{ customersCount { count } }"))["errors"][0]["extensions"]["code"] == code


@pytest.mark.parametrize("lands", [True, False])
async def test_a_hung_write_lands_after_its_caller_gave_up_or_never(crm, upsert, lands):
    hang = crm.fault("hang", times=1, lands=lands)
    caller = asyncio.create_task(upsert())
    await hang.reached()
    caller.cancel()
    await upsert()
    assert len(crm.writes) == 1
    hang.release()
    await upsert()
    assert len(crm.writes) == 2 + lands


async def test_a_timer_ends_a_hang(crm, upsert):
    crm.fault("hang", seconds=0.01, lands=False)
    assert await upsert() == 504


async def test_a_dropped_reply_still_wrote(crm, upsert):
    crm.fault("drop_reply")
    with pytest.raises(aiohttp.ClientConnectionError):
        await upsert()
    assert crm.mailable() == {ADA}


async def test_hooks_run_on_each_side_of_the_write(crm, upsert):
    seen = []

    async def look(call):
        seen.append((call.status, len(crm.contacts)))

    crm.before("contacts.upsert", look)
    crm.after("contacts.upsert", look)
    applied = crm.wait_for("contacts.upsert")
    await upsert()
    assert seen == [(None, 0), (201, 1)]
    assert (await applied).body["email"] == ADA
