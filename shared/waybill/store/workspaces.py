"""Workspaces and their keys. Kept until deleted by hand; sharded, if ever, by `_id`."""

from datetime import datetime

from waybill.crypto import Keyring, Vault
from waybill.models.sync import Workspace
from waybill.store.mongo import Database, Table


class Workspaces(Table[Workspace]):
    name = "workspaces"
    model = Workspace

    def __init__(self, database: Database, keyring: Keyring | None) -> None:
        super().__init__(database)
        self._keyring = keyring
        self._vaults: dict[str, Vault] = {}  # a workspace's key never changes

    async def create(self, name: str, now: datetime) -> bool:
        return await self.add(Workspace(id=name, key=self._keys.new_workspace_key(), created_at=now))

    async def vault(self, name: str) -> Vault:
        if name not in self._vaults:
            workspace = await self.get(name)
            if workspace is None:
                raise LookupError(f"there is no workspace {name}")
            self._vaults[name] = self._keys.open(workspace.key)
        return self._vaults[name]

    @property
    def _keys(self) -> Keyring:
        if self._keyring is None:
            raise RuntimeError("this service was started without the encryption keys")
        return self._keyring
