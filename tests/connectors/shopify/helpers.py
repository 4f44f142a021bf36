import json
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from waybill_connectors import RunError, Scan

EVERYTHING = Scan()


def moment(seconds):
    return datetime.fromtimestamp(seconds, UTC)


async def walk(source, scan=EVERYTHING, position=None):
    records = []
    while True:
        page = await source.read(scan, position)
        records += page.records
        if (position := page.next) is None:
            return records


def ids(records):
    return sorted(int(record.id) for record in records)


async def failure_of(call):
    with pytest.raises(RunError) as caught:
        await call
    return caught.value


def tamper(source, *, request=None, reply=None):
    """Edits the JSON on its way to the shop or back, for faults that the sandbox has no switch for."""
    context = source.connector.context
    send = context.request

    async def edited(method, url, **options):
        if request:
            request(options["json"])
        answer = await send(method, url, **options)
        body = json.loads(answer.body)
        if reply:
            reply(body)
        return replace(answer, body=json.dumps(body).encode())

    context.request = edited
