"""Why addresses are blocked, by a keyed hash of the account and the address.

Only addresses that we blocked, or must keep blocked, have a document. It is kept for good, since a person
may opt in again years later. Sharded by `_id`.
"""

from collections.abc import Sequence

import msgspec

from waybill.crypto import Vault
from waybill.models.receipt import Block
from waybill.store.mongo import Database
from waybill.store.receipts import address_hash


class Blocks:
    def __init__(self, database: Database) -> None:
        self._documents = database.collection("blocks")

    async def lookup(self, vault: Vault, account: str, addresses: Sequence[str]) -> dict[str, Block]:
        by_hash = {address_hash(vault, account, address): address for address in addresses}
        found = await self._documents.find({"_id": {"$in": list(by_hash)}})
        return {
            by_hash[one["_id"]]: msgspec.msgpack.decode(
                vault.unseal(one["sealed"], one["_id"].hex()), type=Block
            )
            for one in found
        }

    async def save_if_next(self, vault: Vault, account: str, address: str, block: Block) -> bool:
        """False unless the stored revision is the one before `block`'s."""
        id = address_hash(vault, account, address)
        fields = {"revision": block.revision, "sealed": vault.seal(msgspec.msgpack.encode(block), id.hex())}
        return await self._documents.update(
            {"_id": id, "revision": block.revision - 1}, {"$set": fields}, upsert=True
        )
