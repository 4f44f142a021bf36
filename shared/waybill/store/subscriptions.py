"""The state of each connection's webhooks. Deleted with the connection; sharded by `_id`."""

from datetime import datetime

from waybill.crypto import Vault
from waybill.models.finding import Tested
from waybill.models.hook import Subscription
from waybill.store.mongo import Doc, Table, index, plain


class Subscriptions(Table[Subscription]):
    name = "subscriptions"
    model = Subscription
    indexes = [index("check_at")]

    async def keep(self, id: str, now: datetime, check_at: datetime, checked: Tested) -> None:
        await self._upsert(
            id, {"$min": {"since": now}, "$set": {"check_at": check_at, "checked": plain(checked)}}
        )

    async def due(self, now: datetime, limit: int) -> list[Subscription]:
        return await self._find({"check_at": {"$lte": now}}, sort=[("check_at", 1)], limit=limit)

    async def move_check_if_unchanged(self, subscription: Subscription, check_at: datetime) -> bool:
        return await self._set(
            {"_id": subscription.id, "check_at": subscription.check_at}, {"check_at": check_at}
        )

    async def check_by(self, id: str, instant: datetime) -> None:
        await self._set({"_id": id, "check_at": {"$gt": instant}}, {"check_at": instant})

    async def note_check(self, id: str, checked: Tested, check_at: datetime) -> None:
        await self._set({"_id": id, "since": {"$type": "date"}}, {"checked": checked, "check_at": check_at})

    async def note_delivery(self, id: str, stream: str, now: datetime) -> None:
        await self._upsert(id, {"$max": {f"delivered_at.{stream}": now}})

    async def note_refusal(self, id: str, now: datetime) -> None:
        await self._upsert(id, {"$max": {"refused_at": now}})

    async def _upsert(self, id: str, change: Doc) -> None:
        await self._documents.update({"_id": id}, change, upsert=True)


def hook_url(public_url: str, vault: Vault, connection_id: str) -> str:
    """Nobody can guess its end, so a stranger cannot use up what the gateway allows a connection."""
    return f"{public_url.rstrip('/')}/hooks/{connection_id}/{vault.hash(f'hook {connection_id}').hex()}"
