"""Syncs. Kept until deleted; sharded by `_id`."""

import re
from collections.abc import AsyncIterator, Collection
from datetime import datetime

from waybill.models.sync import Sync, SyncState
from waybill.store.mongo import BY_ID, Doc, Table, index
from waybill.store.workspaces import ids_in

_CONNECTION_PATHS = [
    f"{rule}.{end}.connection" for rule in ("rule", "publication.rule") for end in ("source", "destination")
]


class Syncs(Table[Sync]):
    name = "syncs"
    model = Sync
    indexes = [
        index("next_run_at"),
        index("state", "_id"),
        index("pause.probe_at", where={"pause.probe_at": {"$type": "date"}}),
        *(index("workspace", path) for path in _CONNECTION_PATHS),
    ]

    async def save_if_unchanged(self, sync: Sync) -> bool:
        """Stores what `Sync.changed` returned, unless someone else changed the sync first."""
        fields = sync.model_dump(exclude={"id", "last_run_id"})
        return await self._set({"_id": sync.id, "revision": sync.revision - 1}, fields)

    async def delete_if_unchanged(self, sync: Sync) -> bool:
        return await self._documents.delete({"_id": sync.id, "revision": sync.revision})

    async def page(
        self, workspace: str | None, after: str | None, limit: int, state: SyncState | None, search: str = ""
    ) -> list[Sync]:
        """A search is matched against the index's keys, so only syncs that match are read."""
        named = {"$regex": f"/.*{re.escape(search)}", "$options": "i"} if search else {}
        query: Doc = {"_id": ids_in(workspace, after) | named} | ({"state": state} if state else {})
        return await self._find(query, sort=BY_ID, limit=limit)

    async def using(self, workspace: str, connections: Collection[str], limit: int = 0) -> list[Sync]:
        """Those whose rule or last publication names one of the connections."""
        names = {"$in": list(connections)}
        query = {"$or": [{"workspace": workspace, path: names} for path in _CONNECTION_PATHS]}
        return sorted(await self._find(query, limit=limit), key=lambda sync: sync.id)

    async def due(self, now: datetime, limit: int) -> list[Sync]:
        return await self._find({"next_run_at": {"$lte": now}}, sort=[("next_run_at", 1)], limit=limit)

    async def due_for_probe(self, now: datetime, limit: int) -> list[Sync]:
        return await self._find({"pause.probe_at": {"$type": "date", "$lte": now}}, limit=limit)

    def in_state(self, state: SyncState) -> AsyncIterator[list[Sync]]:
        """Page by page, in the order of their ids, which keeps each workspace's together."""
        return self._pages({"state": state})

    async def count_in_state(self, state: SyncState, workspace: str | None = None) -> int:
        return await self._documents.count({"state": state, "_id": ids_in(workspace)})

    async def pass_slot_if_unchanged(
        self, sync: Sync, next_run_at: datetime | None, run_id: str | None
    ) -> None:
        changes = {"next_run_at": next_run_at} | ({"last_run_id": run_id} if run_id else {})
        await self._set({"_id": sync.id, "revision": sync.revision, "next_run_at": sync.next_run_at}, changes)

    async def set_last_run(self, sync_id: str, run_id: str) -> None:
        await self._set({"_id": sync_id}, {"last_run_id": run_id})
