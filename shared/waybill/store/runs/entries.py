"""Runs as DLQ entries. Each is settled by its own id, so no change to the list can lose another."""

from collections.abc import AsyncIterator
from datetime import datetime
from typing import Literal

from waybill.models.dlq import ReplayRequest, Selection
from waybill.models.run import Run
from waybill.store.dead_letters import IS_LISTED, selected
from waybill.store.mongo import Doc, index
from waybill.store.paging import Position, following, newest_first
from waybill.store.runs.lifecycle import Lifecycle

_REQUESTED: Doc = {"dlq": "replay_requested"}
_HOLDS_PARKED: Doc = {**IS_LISTED, "expires_at": None}


class Entries(Lifecycle):
    indexes = [
        index("-ended_at", "-_id", where=IS_LISTED),
        index("workspace", "-ended_at", "-_id", where=IS_LISTED),
        index("workspace", "sync", "-ended_at", "-_id", where=IS_LISTED),
        index("failure", "-ended_at", "-_id", where=IS_LISTED),
        index("expires_at", "_id", where=IS_LISTED),
        index("sync_id", "ended_at", where=_REQUESTED),
    ]

    async def listed(self, selection: Selection, after: Position | None, limit: int) -> list[Run]:
        query = following(selected(selection, "ended_at"), "ended_at", after)
        return await self._find(query, sort=newest_first("ended_at"), limit=limit)

    async def count_listed(self, selection: Selection) -> int:
        query = selected(selection, "ended_at")
        # Naming the first key of an index keeps an unfiltered count off the rest of the collection.
        return await self._documents.count({"ended_at": {"$type": "date"}, **query})

    async def holding_parked(self, workspace: str, sync: str, limit: int) -> list[Run]:
        """A sync's newest entries that are kept for their parked records."""
        query = {"workspace": workspace, "sync": sync, **_HOLDS_PARKED}
        return await self._find(query, sort=newest_first("ended_at"), limit=limit)

    def all_holding_parked(self) -> AsyncIterator[list[Run]]:
        return self._pages(_HOLDS_PARKED, 20)

    async def request_replays(self, selection: Selection, by: str, now: datetime) -> int:
        query = {"ended_at": {"$type": "date"}, **selected(selection, "ended_at")}
        return await self._documents.update_many(
            query, {"$set": {**_REQUESTED, "replay": {"by": by, "at": now}}}
        )

    async def replays_requested(self, limit: int) -> list[ReplayRequest]:
        """The oldest of each sync, from syncs drawn at random, so that busy ones hold up no other."""
        pipeline: list[Doc] = [
            {"$match": _REQUESTED},
            {"$sort": {"sync_id": 1, "ended_at": 1}},
            {"$group": {"_id": "$sync_id", "entry": {"$first": "$_id"}, "replay": {"$first": "$replay"}}},
            {"$sample": {"size": limit}},
        ]
        groups = await self._documents.aggregate(pipeline)
        return [ReplayRequest(entry=group["entry"], **group["replay"]) for group in groups]

    async def end_replay_request(self, entry: str) -> None:
        await self._set({"_id": entry, **_REQUESTED}, {"dlq": "listed"})

    async def unlist_if_listed(
        self, entry: str, how: Literal["replayed", "discarded"], now: datetime
    ) -> bool:
        return await self._set({"_id": entry, **IS_LISTED}, {"dlq": how, "expires_at": now + self._retention})

    async def keep_unless_discarded(self, entry: str) -> bool:
        """Lists an entry for as long as records are parked under it."""
        await self._set({"_id": entry, "dlq": "replayed"}, {"dlq": "listed"})
        return await self._set({"_id": entry, **IS_LISTED}, {"expires_at": None})

    async def let_expire(self, entry: str, now: datetime) -> None:
        await self._set({"_id": entry, "expires_at": None}, {"expires_at": now + self._retention})
