"""The key for secrets that belong to no workspace. One document, made on first use and kept for good."""

from waybill.crypto import Keyring, Vault
from waybill.store.mongo import Database

_ID = {"_id": "platform"}


class PlatformKey:
    def __init__(self, database: Database, keyring: Keyring) -> None:
        self._documents, self._keyring = database.collection("platform_key"), keyring
        self._vault: Vault | None = None

    async def vault(self) -> Vault:
        while self._vault is None:
            if stored := await self._documents.get(_ID["_id"]):
                self._vault = self._keyring.open(stored["key"])
            else:
                await self._documents.insert({**_ID, "key": self._keyring.new_workspace_key()})
        return self._vault

    async def rewrap(self) -> None:
        """Wraps it in the installation's first key, as a rotation does with each workspace's."""
        if stored := await self._documents.get(_ID["_id"]):
            await self._documents.update(_ID, {"$set": {"key": self._keyring.rewrap(stored["key"])}})
