"""Blocklists many contacts in one import. Its rows are on the list already, so it starts no automation."""

import secrets
from collections.abc import Collection
from datetime import datetime

from waybill_connectors import BulkBlocks, Channels, Pending, Refused
from waybill_connectors.brevo.answers import Rejected
from waybill_connectors.brevo.api import Api
from waybill_connectors.brevo.people.processes import FIRST_WAIT, ImportTurn, next_wait
from waybill_connectors.toolbox import SECOND, clock

_FLAGS = {"email": "emailBlacklist", "sms": "smsBlacklist"}
_LATE_START = 30 * SECOND
"""How long a job without a ticket is given to show up among the processes."""


class BlockImports(BulkBlocks):
    minimum = 200

    def __init__(self, api: Api, list_id: int) -> None:
        self._turn, self._list_id, self._job = ImportTurn(api), list_id, secrets.token_hex(8)

    async def start(self, addresses: Collection[str], channels: Channels) -> str:
        await self._turn.take(self._job)
        flags = {"updateExistingContacts": True} | {_FLAGS[channel]: True for channel in channels}
        rows = [{"email": address} for address in addresses]
        try:
            return str(await self._turn.start(self._job, self._list_id, rows, flags))
        except Rejected as rejection:
            raise Refused(rejection.reason) from None

    async def pending(self, ticket: str | None, began: datetime) -> Pending | None:
        age = clock.now() - began
        if age < (first := FIRST_WAIT if ticket else _LATE_START):
            return Pending(first - age)
        process = await self._turn.process(int(ticket)) if ticket else None
        # However long an import has been open, it may be ours and may still land.
        if process.open if process else await self._turn.open_imports():
            return Pending(next_wait(age))
        await self._turn.release(self._job, process.id if process else None)
        return None
