"""Ledgers that a sync was about to give up. Each is kept until it is purged, or found in use after all."""

from datetime import datetime

from waybill.clock import DAY
from waybill.models.base import Document
from waybill.models.sync import Sync
from waybill.store.mongo import Table, index

_GRACE = 7 * DAY


class RetiredLedger(Document):
    sync_id: str
    purge_at: datetime


class Retired(Table[RetiredLedger]):
    name = "retired"
    model = RetiredLedger
    indexes = [index("purge_at")]

    async def retire(self, sync: Sync, now: datetime) -> None:
        """Its present ledger is purged a week from now, unless it uses that one then."""
        if sync.ledger:
            fields = {"sync_id": sync.id, "purge_at": now + _GRACE}
            await self._documents.update({"_id": sync.ledger}, {"$set": fields}, upsert=True)

    async def due(self, now: datetime, limit: int) -> list[RetiredLedger]:
        return await self._find({"purge_at": {"$lte": now}}, sort=[("purge_at", 1)], limit=limit)

    async def forget_if_unchanged(self, ledger: RetiredLedger) -> None:
        await self._documents.delete({"_id": ledger.id, "purge_at": ledger.purge_at})
