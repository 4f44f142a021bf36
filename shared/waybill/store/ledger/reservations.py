"""What a run is about to send: one encrypted document for each batch, and one for a bulk job.

Each is deleted once its writes are settled, by the run or by the next owner. Sharded by `sync_id`.
"""

from datetime import datetime

from waybill.models.base import Document
from waybill.store.mongo import Database, Table, index, prefixed


class Reservation(Document):
    sync_id: str
    ledger: str
    account: str
    epoch: int
    sealed: bytes
    bulk: bool = False
    """A job that the destination applies later. It outlives its runner, so it holds the writes themselves."""
    ticket: str | None = None
    at: datetime


class Reservations(Table[Reservation]):
    name = "reservations"
    model = Reservation
    indexes = [index("sync_id")]

    def __init__(self, database: Database) -> None:
        super().__init__(database)
        self.of = self._grouped_by("sync_id")

    async def into(self, workspace: str, account: str) -> list[Reservation]:
        return await self._find({"sync_id": prefixed(f"{workspace}/"), "account": account})

    async def set_ticket(self, id: str, ticket: str) -> None:
        await self._set({"_id": id}, {"ticket": ticket})
