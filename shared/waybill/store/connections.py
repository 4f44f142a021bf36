"""Connections, with their settings encrypted. Kept until deleted; sharded by `_id`."""

from datetime import datetime
from typing import Any

import msgspec

from waybill.crypto import Vault
from waybill.models.finding import Tested
from waybill.models.question import Access
from waybill.models.sync import Connection
from waybill.store.mongo import BY_ID, Database, Table, index, prefixed
from waybill.store.workspaces import by_workspace, ids_in


class Connections(Table[Connection]):
    name = "connections"
    model = Connection
    indexes = [index("workspace"), index("check_at"), index("install", where={"install": {"$gt": ""}})]

    def __init__(self, database: Database) -> None:
        super().__init__(database)
        self.by_name = by_workspace(self._find)
        self.of_install = self._grouped_by("install", sort=[("install", 1), *BY_ID])
        """In any workspace, by id."""

    async def page(self, workspace: str | None, after: str | None, limit: int) -> list[Connection]:
        return await self._find({"_id": ids_in(workspace, after)}, sort=BY_ID, limit=limit)

    async def types(self, workspace: str) -> dict[str, str]:
        """By name."""
        return {name: one.type for name, one in (await self.by_name(workspace)).items()}

    async def through(self, app: str, limit: int) -> list[Connection]:
        return await self._find({"install": prefixed(f"{app}/")}, limit=limit)

    async def save_if_unchanged(self, connection: Connection) -> bool:
        """Stores the next revision, unless someone else did first."""
        query = {"_id": connection.id, "revision": connection.revision - 1}
        return await self._set(query, connection.model_dump(exclude={"id"}))

    async def set_account_if_unchanged(self, id: str, revision: int, account: str) -> None:
        await self._set({"_id": id, "revision": revision}, {"account": account})

    async def set_tested_if_unchanged(self, id: str, revision: int, tested: Tested) -> None:
        await self._set({"_id": id, "revision": revision}, {"tested": tested, "check_at": None})

    async def without_a_check(self, limit: int) -> list[Connection]:
        return await self._find({"check_at": None}, limit=limit)

    async def due_for_a_check(self, now: datetime, limit: int) -> list[Connection]:
        return await self._find({"check_at": {"$lte": now}}, sort=[("check_at", 1)], limit=limit)

    async def plan_check_if_unchanged(
        self, connection: Connection, check_at: datetime, refused_since: datetime | None
    ) -> bool:
        query = {
            "_id": connection.id,
            "revision": connection.revision,
            "check_at": connection.check_at,
            "tested.at": connection.tested.at if connection.tested else None,
        }
        return await self._set(query, {"check_at": check_at, "refused_since": refused_since})

    async def keep_if_unchanged(self, vault: Vault, id: str, revision: int, value: bytes) -> None:
        await self._set({"_id": id, "revision": revision}, {"kept": vault.seal(value, f"{id} kept")})


def open_kept(vault: Vault, connection: Connection) -> bytes | None:
    return connection.kept and vault.unseal(connection.kept, f"{connection.id} kept")


def seal_settings(vault: Vault, connection_id: str, settings: dict[str, Any]) -> bytes:
    return vault.seal(msgspec.json.encode(settings), connection_id)


def open_settings(vault: Vault, connection: Connection) -> dict[str, Any]:
    return msgspec.json.decode(vault.unseal(connection.sealed, connection.id), type=dict[str, Any])


def access_to(vault: Vault, one: Connection) -> Access:
    settings = open_settings(vault, one)
    known = one.revision, one.account, one.install
    return Access(one.id, one.name, one.type, settings, one.target, *known, salt=vault.hash("record ids"))
