"""Links for merchants, one for each connection. Each expires, used or not; sharded by `_id`."""

from datetime import datetime

from waybill.models.install import Invite
from waybill.models.sync import Connection
from waybill.store.mongo import BY_ID, Database, Table, expiry_index, index, prefixed
from waybill.store.workspaces import by_workspace, ids_in


class Invites(Table[Invite]):
    name = "invites"
    model = Invite
    indexes = [index("install"), index("workspace"), expiry_index()]

    def __init__(self, database: Database) -> None:
        super().__init__(database)
        self.by_name = by_workspace(self._find)

    async def offer(self, wanted: Invite, now: datetime) -> Invite:
        """Gives the stored one. An open link to the same install stays, since the merchant may have it."""
        while True:
            old = await self.get(wanted.id)
            if old is None:
                if await self.add(wanted):
                    return wanted
                continue
            new = wanted
            if old.is_open(now) and old.install == wanted.install:
                kept = {"token": old.token, "may_share": old.may_share or wanted.may_share}
                new = wanted.model_copy(update=kept)
            unchanged = {"_id": old.id, "token": old.token, "accepted_at": old.accepted_at}
            if await self._set(unchanged, new.model_dump(exclude={"id"})):
                return new

    async def open(self, workspace: str | None, after: str | None, limit: int, now: datetime) -> list[Invite]:
        query = {"_id": ids_in(workspace, after), "accepted_at": None, "expires_at": {"$gt": now}}
        return await self._find(query, sort=BY_ID, limit=limit)

    async def with_token(self, install: str, token: str) -> Invite | None:
        return await self._first({"install": install, "token": token})

    async def any_open(self, install: str, now: datetime) -> bool:
        return any(one.is_open(now) for one in await self._find({"install": install}))

    async def accept(self, connection: Connection, now: datetime) -> None:
        """Ends the link that would make this connection, whichever way the merchant came."""
        query = {"_id": connection.id, "install": connection.install, "accepted_at": None}
        await self._set(query, {"accepted_at": now})

    async def delete_of(self, workspace: str) -> None:
        await self._documents.delete_many({"_id": ids_in(workspace)})

    async def delete_to(self, app: str) -> None:
        await self._documents.delete_many({"install": prefixed(f"{app}/")})
