"""Ledgers that no sync uses any more. Each is kept until its receipts are purged."""

from datetime import datetime

from waybill.clock import DAY
from waybill.models.base import Document
from waybill.store.mongo import Table, index

_GRACE = 7 * DAY


class RetiredLedger(Document):
    purge_at: datetime


class Retired(Table[RetiredLedger]):
    name = "retired"
    model = RetiredLedger
    indexes = [index("purge_at")]

    async def retire(self, ledger: str, now: datetime) -> None:
        """Its receipts are purged a week from now."""
        await self._documents.update({"_id": ledger}, {"$set": {"purge_at": now + _GRACE}}, upsert=True)

    async def unretire(self, ledger: str) -> None:
        await self._documents.delete({"_id": ledger})

    async def due(self, now: datetime, limit: int) -> list[RetiredLedger]:
        return await self._find({"purge_at": {"$lte": now}}, sort=[("purge_at", 1)], limit=limit)

    async def forget_if_unchanged(self, ledger: RetiredLedger) -> None:
        await self._documents.delete({"_id": ledger.id, "purge_at": ledger.purge_at})
