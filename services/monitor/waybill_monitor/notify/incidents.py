"""Incidents: the alerts of one cause, as one recipient hears of them. Each is deleted after its all-clear."""

from collections.abc import AsyncIterator
from datetime import datetime
from typing import Literal

from waybill.models.base import Document
from waybill.store.alerts import Recipient
from waybill.store.mongo import Table, index

State = Literal["new", "announced", "over"]

IN = " in "
"""Joins a cause and its workspace."""


class Incident(Document):
    workspace: str | None
    """Whose channels hear of it; None for the platform team's."""
    cause: str
    state: State = "new"
    gathering: bool = True
    """Whether new alerts join it. A unique index allows one such incident for each recipient and cause."""
    joins: int = 0
    stragglers: int = 0
    """Syncs that were still failing when it ended."""
    created_at: datetime
    joined_at: datetime

    @property
    def recipient(self) -> Recipient:
        return "workspace" if self.workspace else "platform"

    @property
    def about(self) -> str:
        """The one workspace whose owner must act, if the platform team hears of it apart from others."""
        return self.cause.partition(IN)[2]


class Incidents(Table[Incident]):
    name = "incidents"
    model = Incident
    indexes = [index("cause", "workspace", where={"gathering": True}, unique=True), index("workspace")]

    def all(self) -> AsyncIterator[list[Incident]]:
        return self._pages({}, 200)

    async def announced(self, workspace: str | None) -> list[Incident]:
        return await self._find({"workspace": workspace, "state": "announced"})

    async def gathering(self, workspace: str | None, cause: str) -> Incident | None:
        return await self._first({"cause": cause, "workspace": workspace, "gathering": True})

    async def stop_gathering(self, id: str) -> None:
        await self._set({"_id": id}, {"gathering": False})

    async def join_unless_over(self, id: str, now: datetime) -> bool:
        change = {"$inc": {"joins": 1}, "$set": {"joined_at": now}}
        return await self._documents.update({"_id": id, "state": {"$ne": "over"}}, change)

    async def mark_announced(self, id: str) -> None:
        await self._set({"_id": id, "state": "new"}, {"state": "announced"})

    async def end_unless_joined(self, incident: Incident, stragglers: int = 0) -> bool:
        query = {"_id": incident.id, "joins": incident.joins, "state": {"$ne": "over"}}
        return await self._set(query, {"state": "over", "gathering": False, "stragglers": stragglers})
