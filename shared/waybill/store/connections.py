"""Connections, with their settings encrypted. Kept until deleted; sharded by `_id`."""

from typing import Any

import msgspec

from waybill.crypto import Vault
from waybill.models.sync import Connection
from waybill.store.mongo import Table


class Connections(Table[Connection]):
    name = "connections"
    model = Connection

    async def set_account_if_unchanged(self, id: str, revision: int, account: str) -> None:
        await self._set({"_id": id, "revision": revision}, {"account": account})


def seal_settings(vault: Vault, connection_id: str, settings: dict[str, Any]) -> bytes:
    return vault.seal(msgspec.json.encode(settings), connection_id)


def open_settings(vault: Vault, connection: Connection) -> dict[str, Any]:
    return msgspec.json.decode(vault.unseal(connection.sealed, connection.id), type=dict[str, Any])
