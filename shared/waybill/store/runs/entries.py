"""Runs as DLQ entries. Each is settled by its own id, so no change to the list can lose another."""

from collections.abc import AsyncIterator, Sequence
from datetime import datetime, timedelta

from waybill.batching import Batcher
from waybill.failures import Failure
from waybill.models.dlq import ReplayRequest, Selection
from waybill.models.run import WHOLE_JOB, EntryState, Mode, Run, Status
from waybill.store.dead_letters import HOLDS_DISCARDED, IS_LISTED, selected
from waybill.store.mongo import Database, Doc, index
from waybill.store.paging import Position, count_up_to, following, newest_first
from waybill.store.runs.lifecycle import Lifecycle

_REQUESTED: Doc = {"dlq": "replay_requested"}
_OLDEST_OF_EACH_FIRST: Doc = {"$sort": {"sync_id": 1, "ended_at": 1}}
_PAGE = 100


class Entries(Lifecycle):
    indexes = [
        index("-ended_at", "-_id", where=IS_LISTED),
        index("workspace", "-ended_at", "-_id", where=IS_LISTED),
        index("workspace", "sync", "-ended_at", "-_id", where=IS_LISTED),
        index("failure", "-ended_at", "-_id", where=IS_LISTED),
        index("sync_id", "ended_at", where=_REQUESTED),
        index("expires_at", "workspace", "sync", where={"dlq": "discarded"}),
    ]

    def __init__(self, database: Database, retention: timedelta) -> None:
        super().__init__(database, retention)
        self.has_listed: Batcher[Run, bool] = Batcher(self._have_listed)
        """Whether the DLQ lists anything of this run's sync."""

    async def listed(self, selection: Selection, after: Position | None, limit: int) -> list[Run]:
        query = following(selected(selection, "ended_at"), "ended_at", after)
        return await self._find(query, sort=newest_first("ended_at"), limit=limit)

    async def count_listed(self, selection: Selection, most: int | None) -> int:
        query = selected(selection, "ended_at")
        # Naming the first key of an index keeps an unfiltered count off the rest of the collection.
        return await count_up_to(self._documents, {"ended_at": {"$type": "date"}, **query}, most)

    async def all_replayable(self) -> AsyncIterator[list[Run]]:
        after = None
        while page := await self.listed(Selection(), after, _PAGE):
            yield page
            after = (page[-1].ended_at or page[-1].created_at, page[-1].id)
        async for page in self._pages(HOLDS_DISCARDED, _PAGE):
            yield page

    async def redone(self, entry: Run, *, only_by_hand: bool) -> bool:
        """Whether a later run finished all that this one was to do. `only_by_hand` rules out the schedule."""
        ways: list[Doc] = [{"reconciled": True} | ({"scheduled": False} if only_by_hand else {})]
        if entry.failure is Failure.REMOVAL_HELD:  # it did all else, and any run carries what is released
            ways = [{"mode": {"$in": WHOLE_JOB}, "notices.kind": {"$ne": "removal_held"}}]
        elif entry.mode is Mode.TEST:
            ways = [{"mode": {"$in": [Mode.TEST, *WHOLE_JOB]}}]
        elif entry.mode is Mode.CHANGES or entry.aside:
            ways.append({"mode": Mode.CHANGES, "scheduled": entry.scheduled})
        query = {
            "sync_id": entry.sync_id,
            "created_at": {"$gte": entry.created_at},
            "status": {"$in": [Status.SUCCEEDED, Status.PARTIAL]},
            "$or": ways,
        }
        return await self._documents.exists(query)

    async def request_replays(self, selection: Selection, by: str, now: datetime) -> int:
        query = {"ended_at": {"$type": "date"}, **selected(selection, "ended_at")}
        return await self._documents.update_many(
            query, {"$set": {**_REQUESTED, "replay": {"by": by, "at": now}}}
        )

    async def syncs_with_replays_requested(self) -> list[str]:
        pipeline: list[Doc] = [
            {"$match": _REQUESTED},
            _OLDEST_OF_EACH_FIRST,  # it leads MongoDB to the index
            {"$group": {"_id": "$sync_id"}},
        ]
        return [group["_id"] for group in await self._documents.aggregate(pipeline)]

    async def replays_requested(self, sync_ids: Sequence[str]) -> list[ReplayRequest]:
        """The oldest of each of these syncs that has any, in the same order."""
        pipeline: list[Doc] = [
            {"$match": {**_REQUESTED, "sync_id": {"$in": list(sync_ids)}}},
            _OLDEST_OF_EACH_FIRST,
            {"$group": {"_id": "$sync_id", "entry": {"$first": "$_id"}, "replay": {"$first": "$replay"}}},
        ]
        oldest = {
            group["_id"]: ReplayRequest(entry=group["entry"], **group["replay"])
            for group in await self._documents.aggregate(pipeline)
        }
        return [oldest[id] for id in sync_ids if id in oldest]

    async def end_replay_request(self, entry: str) -> None:
        await self._set({"_id": entry, **_REQUESTED}, {"dlq": "listed"})

    async def discard_if_listed(self, entry: str) -> bool:
        """The run is still kept for as long as records are parked under it."""
        return await self._set({"_id": entry, **IS_LISTED}, {"dlq": "discarded"})

    async def list_if_discarded(self, entry: str) -> None:
        await self._set({"_id": entry, "dlq": "discarded"}, {"dlq": "listed"})

    async def mark_replayed(self, entry: str, now: datetime) -> None:
        """For an entry with nothing left to replay. One that was discarded stays so."""
        await self._take_off(entry, "replayed", now)

    async def mark_superseded(self, entry: str, now: datetime) -> None:
        await self._take_off(entry, "superseded", now)

    async def keep_for_parked(self, entry: str) -> None:
        """Keeps an entry for as long as records are parked under it, and lists it unless it was discarded."""
        await self._set({"_id": entry, "dlq": {"$in": ["replayed", "superseded"]}}, {"dlq": "listed"})
        await self._set({"_id": entry}, {"expires_at": None})

    async def let_expire(self, entry: str, now: datetime) -> None:
        await self._set({"_id": entry, "expires_at": None}, {"expires_at": now + self._retention})

    async def _have_listed(self, runs: list[Run]) -> list[bool]:
        own = {key: {"$in": list({getattr(run, key) for run in runs})} for key in ("workspace", "sync")}
        by_sync = [("workspace", 1), ("sync", 1), ("ended_at", -1), ("_id", -1)]
        found = await self._documents.find(own | IS_LISTED, fields=["sync_id"], hint=by_sync)
        listed = {one["sync_id"] for one in found}
        return [run.sync_id in listed for run in runs]

    async def _take_off(self, entry: str, state: EntryState, now: datetime) -> None:
        await self._set({"_id": entry, **IS_LISTED}, {"dlq": state, "expires_at": now + self._retention})
        await self.let_expire(entry, now)
