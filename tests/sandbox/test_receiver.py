import json
from datetime import UTC, datetime, timedelta

import pytest
from standardwebhooks import Webhook


def record(id, revision):
    return {
        "key": f"{id}/{revision}",
        "id": id,
        "kind": "upsert",
        "revision": revision,
        "data": {"n": revision},
    }


@pytest.fixture
def send(http):
    async def send(hook, *records, secret=None, age=timedelta()):
        body, at = json.dumps({"records": records}), datetime.now(UTC) - age
        headers = {
            "webhook-id": "batch",
            "webhook-timestamp": str(int(at.timestamp())),
            "webhook-signature": Webhook(secret or hook.secret).sign("batch", at, body),
            "Idempotency-Key": "batch",
        }
        async with http.post(hook.connection["url"], data=body, headers=headers) as response:
            return response

    return send


@pytest.mark.parametrize(("idempotent", "applied"), [(False, [2, 2, 1]), (True, [2])])
async def test_repeats_are_counted_and_applied_unless_keys_are_honoured(sandbox, send, idempotent, applied):
    hook = sandbox.receiver(idempotent=idempotent)
    for revision in (2, 2, 1):
        assert (await send(hook, record("a", revision))).status == 200
    assert [each.revision for each in hook.applied] == applied
    assert hook.state["a"].data == {"n": applied[-1]}
    assert (hook.arrivals, hook.duplicates, hook.idempotency_keys) == ({"a/2": 2, "a/1": 1}, 1, ["batch"] * 3)


async def test_a_refused_batch_applies_nothing(sandbox, send):
    hook, good = sandbox.receiver(), record("a", 1)
    hook.refused.add("b")
    assert (await send(hook, good, record("b", 1))).status == 422
    assert (await send(hook, good | {"kind": "other"})).status == 400
    assert (await send(hook, good, secret=sandbox.receiver().secret)).status == 401
    assert (await send(hook, good, age=timedelta(minutes=6))).status == 401
    hook.fault("throttle", seconds=30)
    throttled = await send(hook, good)
    assert (throttled.status, throttled.headers["Retry-After"]) == (429, "30")
    assert (hook.state, hook.arrivals) == ({}, {})
