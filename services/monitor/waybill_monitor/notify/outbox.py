"""What each channel is to be told of each incident. One document holds both messages, so they stay in order.

It is deleted a week after the all-clear was written, delivered or not.
"""

from datetime import datetime

from waybill.clock import DAY
from waybill.models.base import Document
from waybill.store.mongo import Doc, Table, expiry_index, index
from waybill_monitor.notify.bulletin import Bulletin

_KEPT = 7 * DAY
_UNDELIVERED: Doc = {"waiting": {"$gt": 0}}


class Delivery(Document):
    incident: str
    channel: str
    bulletins: list[Bulletin]
    sent: int = 0
    waiting: int = 1
    attempts: int = 0
    due_at: datetime


class Outbox(Table[Delivery]):
    name = "outbox"
    model = Delivery
    indexes = [index("incident"), index("channel"), index("due_at", where=_UNDELIVERED), expiry_index()]

    async def add_all_clear(self, bulletin: Bulletin) -> None:
        """For exactly the channels that hear of the incident, and once."""
        change = {
            "$push": {"bulletins": bulletin.model_dump()},
            "$inc": {"waiting": 1},
            "$set": {"expires_at": bulletin.timestamp + _KEPT},
        }
        await self._documents.update_many({"incident": bulletin.incident, "bulletins": {"$size": 1}}, change)

    async def due(self, now: datetime, limit: int) -> list[Delivery]:
        return await self._find({**_UNDELIVERED, "due_at": {"$lte": now}}, sort=[("due_at", 1)], limit=limit)

    async def claim_if_unchanged(self, delivery: Delivery, until: datetime) -> bool:
        """Of several monitors, the one for which this succeeds sends. If it dies, the claim runs out."""
        query = {
            "_id": delivery.id,
            "sent": delivery.sent,
            "attempts": delivery.attempts,
            "due_at": delivery.due_at,
        }
        return await self._set(query, {"attempts": delivery.attempts + 1, "due_at": until})

    async def postpone(self, delivery: Delivery, until: datetime) -> None:
        await self._set({"_id": delivery.id, "sent": delivery.sent}, {"due_at": until})

    async def mark_sent(self, delivery: Delivery, now: datetime) -> None:
        change = {"$inc": {"sent": 1, "waiting": -1}, "$set": {"attempts": 0, "due_at": now}}
        await self._documents.update({"_id": delivery.id, "sent": delivery.sent}, change)

    async def count_undelivered(self) -> int:
        pipeline: list[Doc] = [
            {"$match": {**_UNDELIVERED, "due_at": {"$type": "date"}}},
            {"$group": {"_id": None, "count": {"$sum": "$waiting"}}},
        ]
        return sum(group["count"] for group in await self._documents.aggregate(pipeline))
