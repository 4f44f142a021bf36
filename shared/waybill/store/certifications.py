"""The latest live check of each connection. Deleted with the connection; sharded by `_id`."""

from datetime import datetime

from prometheus_client import Counter

from waybill.models.certification import Certification, Worksheet
from waybill.store.mongo import Doc, Table, index

_ENDED = Counter(
    "waybill_certifications", "Live checks that ended, by connector and outcome.", ["connector", "outcome"]
)


class Certifications(Table[Certification]):
    name = "certifications"
    model = Certification
    indexes = [index("due_at")]

    async def open_if_unchanged(self, last: Certification | None, new: Certification) -> bool:
        if last is None:
            return await self.add(new)
        return await self._set({"_id": last.id, "serial": last.serial}, new.model_dump(exclude={"id"}))

    async def due(self, now: datetime, limit: int) -> list[Certification]:
        return await self._find({"due_at": {"$lte": now}}, sort=[("due_at", 1)], limit=limit)

    async def claim_if_unchanged(self, one: Certification, holder: str, until: datetime) -> bool:
        query = {**_as_held(one), "due_at": one.due_at}
        return await self._set(query, {"holder": holder, "due_at": until, "starts": one.starts + 1})

    async def renew_if_held(self, one: Certification, until: datetime, sheet: Worksheet | None) -> bool:
        return await self._set(_as_held(one), {"due_at": until, **({"sheet": sheet} if sheet else {})})

    async def cancel_if_open(self, one: Certification) -> bool:
        return await self._set({"_id": one.id, "serial": one.serial, "ended_at": None}, {"cancelled": True})

    async def end_if_held(self, one: Certification, sheet: Worksheet, now: datetime) -> bool:
        ended = await self._set(_as_held(one), {"sheet": sheet, "due_at": None, "ended_at": now})
        if ended:
            _ENDED.labels(one.type, sheet.outcome).inc()
        return ended

    async def give_up_if_held(self, one: Certification, trouble: str, now: datetime) -> bool:
        return await self.end_if_held(one, one.sheet.model_copy(update={"trouble": trouble}), now)


def _as_held(one: Certification) -> Doc:
    """It is open, and has the holder that it had when it was read, or still none."""
    return {"_id": one.id, "serial": one.serial, "holder": one.holder, "ended_at": None}
