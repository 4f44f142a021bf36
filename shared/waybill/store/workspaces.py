"""Workspaces and their keys. Kept until a person deletes one."""

import asyncio
import re
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable
from datetime import datetime
from operator import attrgetter, itemgetter
from typing import TypeVar

from waybill.batching import Batcher
from waybill.crypto import Keyring, Vault, WrongKeyError
from waybill.models.base import Document
from waybill.models.sync import Workspace
from waybill.store.encryption.keys_in_use import KeysInUse
from waybill.store.mongo import BY_ID, Database, Doc, Table, index, prefixed

D = TypeVar("D", bound=Document)

_NAMES_IN_A_PATTERN = 200
_HAS_KEY: Doc = {"key": {"$ne": None}}

KEY_HELD_SECONDS = 2
"""How long a process may go on using a key that it has read. A deleted name stays taken for longer."""


class NoWorkspaceError(LookupError):
    """It was deleted meanwhile, or its key has been destroyed."""


class Workspaces(Table[Workspace]):
    name = "workspaces"
    model = Workspace
    indexes = [index("folded", "_id"), index("folded", where={"folded": {"$type": "string"}}, unique=True)]

    def __init__(self, database: Database, keyring: Keyring) -> None:
        super().__init__(database)
        self._keyring, self._keys_in_use = keyring, KeysInUse(database, keyring)
        self._add_wrapped: Batcher[Workspace, bool] = Batcher(self._add_all_wrapped)
        self.named_like: Batcher[str, Workspace | None] = Batcher(self._named_like, _NAMES_IN_A_PATTERN)
        """One whose name differs at most in letter case."""
        self._vaults: dict[str, Vault] = {}
        self._vaults_since = time.monotonic()

    async def create(self, name: str, now: datetime, *, requires_approval: bool = False) -> bool:
        """False if the name is taken, in any letter case."""
        if await self.named_like(name):  # or each start of a console would count as a use of its first key
            return False
        key = self._keyring.new_workspace_key()
        return await self._add_wrapped(
            Workspace(
                id=name, key=key, folded=name.lower(), requires_approval=requires_approval, created_at=now
            )
        )

    async def page(self, after: str | None, limit: int) -> list[Workspace]:
        return await self._find({"_id": {"$gt": after or ""}}, sort=BY_ID, limit=limit)

    async def set_requires_approval(self, name: str, required: bool) -> bool:
        """False if it was so already."""
        return await self._set(
            {"_id": name, "requires_approval": not required}, {"requires_approval": required}
        )

    async def mark_deleting(self, name: str, created_at: datetime) -> None:
        await self._set({"_id": name, "created_at": created_at}, {"deleting": True})

    async def destroy_key(self, name: str, created_at: datetime) -> None:
        await self._set({"_id": name, "created_at": created_at}, {"key": None})

    async def delete_if_same(self, name: str, created_at: datetime) -> None:
        await self._documents.delete({"_id": name, "created_at": created_at})

    async def wrapped_keys(self) -> dict[str, bytes]:
        """By workspace, oldest first."""
        found = await self._documents.find(_HAS_KEY, fields=["key", "created_at"])
        return {one["_id"]: one["key"] for one in sorted(found, key=itemgetter("created_at"))}

    async def rewrap_keys(self) -> tuple[int, list[str]]:
        """Wraps each key in the installation's first. Says how many, and whose it cannot open."""
        count, unreadable = 0, []
        async for page in self._pages(_HAS_KEY):
            writes = []
            for one in page:
                try:
                    key = self._keyring.rewrap(one.key or b"", one.id)
                except WrongKeyError:
                    unreadable.append(one.id)
                else:  # a key that was destroyed meanwhile must not come back
                    writes.append(
                        self._set({"_id": one.id, "created_at": one.created_at, **_HAS_KEY}, {"key": key})
                    )
            count += sum(await asyncio.gather(*writes))
        return count, unreadable

    async def vault(self, name: str) -> Vault:
        if time.monotonic() - self._vaults_since > KEY_HELD_SECONDS:
            self._vaults, self._vaults_since = {}, time.monotonic()
        vaults = self._vaults  # what a slow read brings must not outlive the time in which it began
        if name not in vaults:
            workspace = await self.get(name)
            if workspace is None or workspace.key is None:
                raise NoWorkspaceError(f"there is no workspace {name}")
            vaults[name] = self._keyring.open(workspace.key, f"workspace {name}")
        return vaults[name]

    async def _add_all_wrapped(self, workspaces: list[Workspace]) -> list[bool]:
        async with self._keys_in_use.wrapping():
            return await asyncio.gather(*map(self.add, workspaces))

    async def _named_like(self, names: list[str]) -> list[Workspace | None]:
        folded, pattern = [name.lower() for name in names], "|".join(map(re.escape, names))
        unfolded = {"folded": None, "_id": {"$regex": f"^({pattern})$", "$options": "i"}}
        found = {
            one.id.lower(): one for one in await self._find({"$or": [{"folded": {"$in": folded}}, unfolded]})
        }
        return [found.get(name) for name in folded]


def by_workspace(find: Callable[[Doc], Awaitable[list[D]]]) -> Batcher[str, dict[str, D]]:
    """Lists all that a workspace has in a collection, by name. Concurrent calls share a query."""

    async def work(workspaces: list[str]) -> list[dict[str, D]]:
        found: dict[str, dict[str, D]] = defaultdict(dict)
        for one in sorted(await find({"workspace": {"$in": workspaces}}), key=attrgetter("id")):
            workspace, _, name = one.id.partition("/")
            found[workspace][name] = one
        return [found[workspace] for workspace in workspaces]

    return Batcher(work)


def ids_in(workspace: str | None, after: str | None = None) -> Doc:
    """The condition on the scoped ids of one workspace, or of all, that sort after the id `after`."""
    return (prefixed(f"{workspace}/") if workspace else {}) | {"$gt": after or ""}
