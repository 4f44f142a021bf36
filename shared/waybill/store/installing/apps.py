"""The platform's apps, with their settings encrypted. Kept until removed."""

from collections.abc import Sequence

from waybill.models.install import App, AppKeys
from waybill.registry import decoder, encode
from waybill.store.encryption.platform_key import PlatformKey
from waybill.store.mongo import BY_ID, Database, Table, index

_decode = decoder(list[AppKeys])


class Apps(Table[App]):
    name = "apps"
    model = App
    indexes = [index("identity", unique=True)]

    def __init__(self, database: Database, platform_key: PlatformKey) -> None:
        super().__init__(database)
        self._platform_key = platform_key

    async def page(self, after: str | None, limit: int) -> list[App]:
        return await self._find({"_id": {"$gt": after or ""}}, sort=BY_ID, limit=limit)

    async def known_as(self, identity: str) -> App | None:
        return await self._first({"identity": identity})

    async def save_if_unchanged(self, app: App) -> bool:
        """Stores the next revision, unless someone else did first."""
        return await self._set({"_id": app.id, "revision": app.revision - 1}, app.model_dump(exclude={"id"}))

    async def seal(self, name: str, keys: Sequence[AppKeys]) -> bytes:
        return (await self._platform_key.vault()).seal(encode(keys), f"app {name}")

    async def keys(self, app: App) -> list[AppKeys]:
        """Newest first."""
        keys: list[AppKeys] = _decode((await self._platform_key.vault()).unseal(app.sealed, f"app {app.id}"))
        return keys
