"""Workspaces and their keys. Kept until deleted by hand."""

import asyncio
from datetime import datetime

from waybill.crypto import Keyring, Vault
from waybill.models.sync import Workspace
from waybill.store.mongo import BY_ID, Database, Doc, Table, prefixed


class Workspaces(Table[Workspace]):
    name = "workspaces"
    model = Workspace

    def __init__(self, database: Database, keyring: Keyring) -> None:
        super().__init__(database)
        self._keyring = keyring
        self._vaults: dict[str, Vault] = {}  # a workspace's key never changes

    async def create(self, name: str, now: datetime, *, requires_approval: bool = False) -> bool:
        key = self._keyring.new_workspace_key()
        return await self.add(
            Workspace(id=name, key=key, requires_approval=requires_approval, created_at=now)
        )

    async def page(self, after: str | None, limit: int) -> list[Workspace]:
        return await self._find({"_id": {"$gt": after or ""}}, sort=BY_ID, limit=limit)

    async def set_requires_approval(self, name: str, required: bool) -> bool:
        return await self._set({"_id": name}, {"requires_approval": required})

    async def rewrap_keys(self) -> int:
        """Wraps every workspace's key in the installation's first key. Safe to repeat after any failure."""
        count = 0
        async for page in self._pages({}):
            keys = {workspace.id: self._keyring.rewrap(workspace.key) for workspace in page}
            count += sum(await asyncio.gather(*(self._set({"_id": id}, {"key": keys[id]}) for id in keys)))
        return count

    async def vault(self, name: str) -> Vault:
        if name not in self._vaults:
            workspace = await self.get(name)
            if workspace is None:
                raise LookupError(f"there is no workspace {name}")
            self._vaults[name] = self._keyring.open(workspace.key)
        return self._vaults[name]


def ids_in(workspace: str | None, after: str | None = None) -> Doc:
    """The condition on the scoped ids of one workspace, or of all, that sort after the id `after`."""
    return (prefixed(f"{workspace}/") if workspace else {}) | {"$gt": after or ""}
