"""Alerts. A closed one is kept for 30 days."""

from collections import defaultdict
from collections.abc import AsyncIterator, Collection, Sequence
from datetime import datetime
from typing import Literal, NamedTuple

from waybill.batching import Batcher
from waybill.clock import DAY
from waybill.failures import Failure
from waybill.models.alert import Alert, AlertCause, AlertKind
from waybill.store.mongo import Database, Doc, Table, expiry_index, index
from waybill.store.paging import Page, Position, count_up_to, following, newest_first, page
from waybill.store.workspaces import ids_in

Recipient = Literal["platform", "workspace"]
"""An alert joins one incident for each, and is then no longer `untold` to it."""

_KEPT = 30 * DAY
_BY_KEY, _BY_SYNC = [("key", 1)], [("workspace", 1), ("sync", 1)]


class Extent(NamedTuple):
    """How far an incident reaches."""

    alerts: int
    syncs: int
    syncs_open: int
    closed_at: datetime | None
    """When one of its alerts last closed."""


class Alerts(Table[Alert]):
    name = "alerts"
    model = Alert
    indexes = [
        index("key", where={"open": True}, unique=True),
        index("workspace", "sync", where={"open": True}),
        index("open", "_id"),
        index("kind", "workspace", where={"open": True}),
        index("workspace", "open", "-opened_at", "-_id"),
        index("-opened_at", "-_id"),
        index("untold", "opened_at"),
        index("incident.platform", "open"),
        index("incident.workspace", "open"),
        expiry_index(),
    ]

    def __init__(self, database: Database) -> None:
        super().__init__(database)
        self.open_about: Batcher[tuple[str | None, str | None], list[Alert]] = Batcher(self._open_about)
        """Takes a workspace and a sync's name. Gives that sync's open alerts and the workspace's own."""

    async def page(
        self,
        workspace: str | None,
        *,
        sync: str | None = None,
        cause: Failure | AlertKind | None = None,
        vendor: str | None = None,
        needs_person: bool = False,
        resolved: bool = False,
        after: Position | None = None,
        limit: int = 50,
    ) -> Page[Alert]:
        """Newest first. No workspace means all of them; `resolved` adds those whose trouble is over."""
        caused: Doc = {"$expr": {"$in": [cause, ["$failure", "$kind"]]}} if cause else {}
        caused |= ({"vendor": vendor} if vendor else {}) | ({"outage": False} if needs_person else {})
        query = following(_selected(workspace, sync, resolved) | caused, "opened_at", after)
        found = await self._find(query, sort=newest_first("opened_at"), limit=limit + 1)
        return page(found, limit, lambda alert: alert.opened_at)

    async def count_open(self, workspace: str | None) -> int:
        return await self._documents.count(_selected(workspace, None, resolved=False))

    async def has_open(self, at_least: int) -> bool:
        return await count_up_to(self._documents, {"open": True}, at_least) == at_least

    async def workspaces_with_open(self, at_least: int) -> list[str]:
        pipeline: list[Doc] = [
            {"$match": {"workspace": {"$gt": ""}, "open": True}},
            {"$sortByCount": "$workspace"},
            {"$match": {"count": {"$gte": at_least}}},
        ]
        return [group["_id"] for group in await self._documents.aggregate(pipeline)]

    async def count_open_by_kind(self) -> dict[str, int]:
        pipeline: list[Doc] = [{"$match": {"open": True}}, {"$sortByCount": "$kind"}]
        return {group["_id"]: group["count"] for group in await self._documents.aggregate(pipeline)}

    async def causes(self, workspace: str | None) -> list[AlertCause]:
        """Those that need a person first, and then the widest."""
        cause = {"name": {"$ifNull": ["$failure", "$kind"]}, "vendor": {"$ifNull": ["$vendor", None]}}
        by_sync = {
            "_id": {"cause": cause, "workspace": "$workspace", "sync": "$sync"},
            "outage": {"$min": "$outage"},
            "since": {"$min": "$opened_at"},
        }
        by_cause = {
            "_id": "$_id.cause",
            "syncs": {"$sum": 1},
            "needing_a_person": {"$sum": {"$cond": ["$outage", 0, 1]}},
            "outage": {"$min": "$outage"},
            "since": {"$min": "$since"},
        }
        pipeline: list[Doc] = [
            {"$match": _selected(workspace, None, resolved=False)},
            {"$group": by_sync},
            {"$group": by_cause},
            {"$sort": {"needing_a_person": -1, "syncs": -1, "_id": 1}},
        ]
        return [
            AlertCause(**group.pop("_id"), **group) for group in await self._documents.aggregate(pipeline)
        ]

    async def worst(
        self, workspace: str | None, kinds: Sequence[AlertKind], limit: int
    ) -> dict[AlertKind, tuple[int, list[str]]]:
        """Puts each sync under the first of `kinds` that is open for it.

        Gives for each kind how many syncs it has, and the ids of the alerts of the first few.
        """
        ranked = {"rank": {"$indexOfArray": [list(kinds), "$kind"]}, "id": "$_id"}
        first = {"$topN": {"n": limit, "sortBy": {"_id": 1}, "output": "$worst.id"}}
        pipeline: list[Doc] = [
            {"$match": {**_selected(workspace, None, resolved=False), "kind": {"$in": list(kinds)}}},
            {"$group": {"_id": {"workspace": "$workspace", "sync": "$sync"}, "worst": {"$min": ranked}}},
            {"$group": {"_id": "$worst.rank", "count": {"$sum": 1}, "ids": first}},
        ]
        groups = await self._documents.aggregate(pipeline)
        return {kinds[group["_id"]]: (group["count"], group["ids"]) for group in groups}

    async def syncs_with(
        self, workspace: str | None, kinds: Collection[AlertKind], after: str | None, limit: int
    ) -> list[str]:
        """In order, the ids of the next syncs with such an open alert. A key starts with one and a space."""
        query = {"open": True, "key": ids_in(workspace, after and f"{after}!"), "kind": {"$in": list(kinds)}}
        found = await self._documents.find(query, sort=_BY_KEY, limit=limit, fields=["key"], hint=_BY_KEY)
        return list(dict.fromkeys(one["key"].partition(" ")[0] for one in found))

    async def open_of_kind(self, workspace: str | None, kind: AlertKind) -> list[Alert]:
        return await self._find({**_selected(workspace, None, resolved=False), "kind": kind})

    async def any_open(self, workspace: str, kind: AlertKind) -> bool:
        query = {"workspace": workspace, "open": True, "kind": kind}
        return await self._documents.exists(query)

    def all_open(self) -> AsyncIterator[list[Alert]]:
        return self._pages({"open": True}, 100)

    async def add(self, value: Alert) -> bool:
        """False if this trouble has an open alert, or this alert was opened before."""
        untold = ["platform", "workspace"] if value.workspace else ["platform"]
        return await self._documents.insert(
            {"_id": value.id, **value.model_dump(exclude={"id"}), "untold": untold}
        )

    async def restate(self, id: str, like: Alert) -> None:
        fields = like.model_dump(
            include={"failure", "vendor", "what_happened", "what_to_do", "run_id", "outage"}
        )
        await self._set({"_id": id, "open": True}, fields)

    async def close(self, id: str, now: datetime) -> bool:
        return await self._set({"_id": id, "open": True}, _closed(now))

    async def close_all_of(self, workspace: str, now: datetime) -> None:
        await self._documents.update_many({"workspace": workspace, "open": True}, {"$set": _closed(now)})

    async def untold(self, recipient: Recipient, limit: int) -> list[Alert]:
        return await self._find({"untold": recipient}, sort=[("opened_at", 1)], limit=limit)

    async def attach_if_untold(self, id: str, recipient: Recipient, incident: str) -> bool:
        return await self._set({"_id": id, "untold": recipient}, {f"incident.{recipient}": incident})

    async def mark_told_if_attached(self, id: str, recipient: Recipient, incident: str | None) -> None:
        """`incident` is None for a recipient that has no channel."""
        attached = {f"incident.{recipient}": incident} if incident else {}
        await self._documents.update({"_id": id, **attached}, {"$pull": {"untold": recipient}})

    async def mark_untold_if_unheard(self, workspace: str | None) -> None:
        """The open alerts that this workspace, or the platform team, had no channel to hear of."""
        recipient, own = ("workspace", {"workspace": workspace}) if workspace else ("platform", {})
        query = {**own, "open": True, f"incident.{recipient}": {"$exists": False}}
        await self._documents.update_many(query, {"$addToSet": {"untold": recipient}})

    async def outage_incidents(self, recipient: Recipient, alerts: Sequence[Alert]) -> dict[str, str]:
        """By sync id, the incident in which that recipient first heard of an outage of each alert's sync."""
        field = f"incident.{recipient}"
        own = {key: {"$in": list({getattr(one, key) for one in alerts})} for key in ("workspace", "sync")}
        query = {**own, "open": True, "outage": True, field: {"$exists": True}}
        found = await self._documents.find(
            query, sort=newest_first("opened_at"), fields=["workspace", "sync", field], hint=_BY_SYNC
        )
        return {f"{one['workspace']}/{one['sync']}": one["incident"][recipient] for one in found}

    async def of_incident(self, recipient: Recipient, incident: str, limit: int) -> list[Alert]:
        query = {f"incident.{recipient}": incident}
        return await self._find(query, sort=[("opened_at", 1), ("_id", 1)], limit=limit)

    async def extents(self, recipient: Recipient, incidents: Sequence[str]) -> dict[str, Extent]:
        """Of those of the incidents that have an alert."""
        field = f"incident.{recipient}"
        by_sync = {
            "_id": {"incident": f"${field}", "workspace": "$workspace", "sync": "$sync"},
            "alerts": {"$sum": 1},
            "open": {"$max": "$open"},
            "closed_at": {"$max": "$resolved_at"},
        }
        by_incident = {
            "_id": "$_id.incident",
            "alerts": {"$sum": "$alerts"},
            "syncs": {"$sum": 1},
            "syncs_open": {"$sum": {"$toInt": "$open"}},
            "closed_at": {"$max": "$closed_at"},
        }
        groups = await self._documents.aggregate(
            [{"$match": {field: {"$in": incidents}}}, {"$group": by_sync}, {"$group": by_incident}]
        )
        return {group["_id"]: Extent(*(group[name] for name in Extent._fields)) for group in groups}

    async def detach_open(self, recipient: Recipient, incident: str) -> None:
        """Makes the incident's open alerts untold again, so that they join another."""
        field = f"incident.{recipient}"
        change = {"$unset": {field: 1}, "$addToSet": {"untold": recipient}}
        await self._documents.update_many({field: incident, "open": True}, change)

    async def still_open(self, recipient: Recipient, incidents: Sequence[str]) -> set[str]:
        """Those of the incidents that have an open alert."""
        field = f"incident.{recipient}"
        pipeline: list[Doc] = [
            {"$match": {field: {"$in": incidents}, "open": True}},
            {"$group": {"_id": f"${field}"}},
        ]
        return {group["_id"] for group in await self._documents.aggregate(pipeline)}

    async def _open_about(self, subjects: list[tuple[str | None, str | None]]) -> list[list[Alert]]:
        workspaces, syncs = zip(*subjects, strict=True)
        query = {"workspace": {"$in": workspaces}, "open": True, "sync": {"$in": [*syncs, None]}}
        found = defaultdict(list)
        for alert in await self._find(query, hint=_BY_SYNC):
            found[alert.workspace, alert.sync].append(alert)
        return [
            found[workspace, None] + (found[workspace, sync] if sync else []) for workspace, sync in subjects
        ]


def _closed(now: datetime) -> Doc:
    return {"open": False, "resolved_at": now, "expires_at": now + _KEPT}


def _selected(workspace: str | None, sync: str | None, resolved: bool) -> Doc:
    named = {key: value for key, value in (("workspace", workspace), ("sync", sync)) if value is not None}
    return {**named, "open": {"$in": [True, False]} if resolved else True}
