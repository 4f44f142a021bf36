"""Ledgers that a sync gave up, or was about to.

One is kept until a sync of the same records has inherited it, and a week more. A ledger of events is kept
only for the week, since an event is never withdrawn.
"""

from datetime import datetime

from waybill.clock import DAY
from waybill.crypto import digest
from waybill.models.base import Document, scoped
from waybill.models.rule import Endpoint
from waybill.models.sync import Publication, Sync
from waybill.store.mongo import Database, Table, index, prefixed

_GRACE = 7 * DAY


class RetiredLedger(Document):
    sync_id: str
    outlet: str = ""
    """The workspace, with the publication's `outlet`."""
    origin: str = ""
    selection: str = ""
    stream: str = ""
    """The source's."""
    source_account: str = ""
    events: bool = False
    destination: Endpoint | None = None
    account: str = ""
    """The destination's. A search by address needs it."""
    at: datetime | None = None
    purge_at: datetime | None = None
    heirs: dict[str, str | None] = {}
    """For each heir, the last id that it has taken over, or None once it has all."""

    def position(self, heir: str) -> str | None:
        return self.heirs.get(digest(heir), "")


def selection(publication: Publication) -> str:
    """Names whom a sync puts on which list."""
    return digest(
        [publication.list_id, publication.rule.model_dump(mode="json", include={"filter", "where"})]
    )


class Retired(Table[RetiredLedger]):
    name = "retired"
    model = RetiredLedger
    indexes = [index("purge_at"), index("outlet"), index("sync_id")]

    def __init__(self, database: Database) -> None:
        super().__init__(database)
        self._with_outlet = self._grouped_by("outlet", sort=[("at", -1)])

    async def retire(self, sync: Sync, now: datetime) -> None:
        if publication := sync.publication:
            fields = {
                "sync_id": sync.id,
                "outlet": scoped(sync.workspace, publication.outlet),
                "origin": publication.origin,
                "selection": selection(publication),
                "stream": publication.rule.source.stream,
                "source_account": publication.source.account,
                "events": publication.events,
                "destination": publication.rule.destination.model_dump(),
                "account": publication.destination.account,
                "at": now,
                "purge_at": now + _GRACE if publication.events else None,
                "heirs": {},
            }
            await self._documents.update({"_id": publication.ledger}, {"$set": fields}, upsert=True)

    async def of_outlet(self, workspace: str, outlet: str) -> list[RetiredLedger]:
        """Newest first."""
        return await self._with_outlet(scoped(workspace, outlet))

    async def of_workspace(self, workspace: str) -> list[RetiredLedger]:
        """Newest first."""
        return await self._find({"outlet": prefixed(scoped(workspace, ""))}, sort=[("at", -1)])

    async def ledgers_of_events(self, workspace: str, account: str) -> set[str]:
        query = {"outlet": prefixed(scoped(workspace, "")), "account": account, "events": True}
        return {one["_id"] for one in await self._documents.find(query, fields=["_id"])}

    async def owed_to(self, workspace: str, heir: Publication) -> list[RetiredLedger]:
        """Those that hold the publication's records, and that it has yet to inherit."""
        return [
            one
            for one in ([] if heir.events else await self.of_outlet(workspace, heir.outlet))
            if one.origin == heir.origin and one.id != heir.ledger and one.position(heir.ledger) is not None
        ]

    async def note_inherited(self, ledger: str, heir: str, position: str | None, now: datetime) -> None:
        # The purge is put off with every step, so that it never overtakes an heir.
        await self._set({"_id": ledger}, {f"heirs.{digest(heir)}": position})
        started = {"_id": ledger} | ({} if position is None else {"purge_at": {"$ne": None}})
        await self._set(started, {"purge_at": now + _GRACE})

    async def due(self, now: datetime, limit: int) -> list[RetiredLedger]:
        return await self._find({"purge_at": {"$lte": now}}, sort=[("purge_at", 1)], limit=limit)

    async def forget_if_unchanged(self, ledger: RetiredLedger) -> None:
        await self._documents.delete({"_id": ledger.id, "purge_at": ledger.purge_at})
