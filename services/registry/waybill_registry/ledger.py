"""Calls about records: receipts, reservations, blocks and cursors."""

import asyncio
import time

from waybill import clock
from waybill.crypto import Vault
from waybill.failures import Failure, RunError
from waybill.models.progress import Cursor, CursorName
from waybill.models.receipt import Block, Holder, Receipt
from waybill.registry import Fence, Job, Tally, encode
from waybill.store.reservations import Reservation
from waybill_registry.ownership import Ownership, figures


class LedgerCalls(Ownership):
    async def lookup(self, fence: Fence, ids: list[str]) -> list[Receipt]:
        return await self._store.receipts.lookup(await self._vault(fence), fence.ledger, ids)

    async def reserve(self, fence: Fence, id: str, receipts: list[Receipt]) -> None:
        await self._reserve(fence, id, encode(receipts), bulk=False)

    async def save_job(self, fence: Fence, job: Job) -> None:
        await self._reserve(fence, job.id, job.payload, bulk=True)

    async def save_ticket(self, fence: Fence, id: str, ticket: str) -> None:
        await self._store.reservations.set_ticket(id, ticket)

    async def complete(self, fence: Fence, new: list[Receipt], known: list[Receipt], tally: Tally) -> None:
        store, vault = self._store, await self._vault(fence)
        report = {**figures(tally), "seen_at": clock.now()}
        late, _ = await asyncio.gather(
            store.receipts.save_unless_newer(vault, fence.ledger, fence.account, new, known),
            store.runs.report_if_owner(fence.sync_id, fence.run_id, fence.epoch, tally.counts, report),
        )
        if revisions := {receipt.id: receipt.revision for receipt in late if receipt.sent}:
            # These writes may just have landed on top of newer ones.
            stored = await store.receipts.lookup(vault, fence.ledger, list(revisions))
            overwritten = [receipt.id for receipt in stored if receipt.revision > revisions[receipt.id]]
            await store.receipts.recheck(fence.ledger, overwritten, time.time())

    async def release(self, fence: Fence, id: str) -> None:
        await self._store.reservations.delete(id)

    async def advance(self, fence: Fence, name: CursorName, cursor: Cursor) -> None:
        if await self._store.progress.advance_if_owner(fence.sync_id, fence.epoch, name, cursor):
            return
        progress = await self._store.progress.get(fence.sync_id)
        if progress and progress.epoch == fence.epoch:
            raise RunError(Failure.UNCLASSIFIED_EXCEPTION, f"the {name} cursor would have moved back")
        raise RunError(Failure.LEASE_LOST)

    async def receipts(self, fence: Fence, after: str | None, limit: int) -> list[Receipt]:
        return await self._store.receipts.page(await self._vault(fence), fence.ledger, after, limit)

    async def parked(self, fence: Fence, entry: str, after: str | None, limit: int) -> list[Receipt]:
        return await self._store.receipts.parked(await self._vault(fence), entry, limit, fence.ledger, after)

    async def due(self, fence: Fence, now: float, after: str | None, limit: int) -> list[Receipt]:
        return await self._store.receipts.due(await self._vault(fence), fence.ledger, now, after, limit)

    async def recheck(self, fence: Fence, holders: list[Holder], at: float) -> None:
        for holder in holders:
            await self._store.receipts.recheck(holder.ledger, [holder.id], at)

    async def holders(self, fence: Fence, address: str) -> list[Holder]:
        return await self._store.receipts.holders(await self._vault(fence), fence.account, address)

    async def blocks(self, fence: Fence, addresses: list[str]) -> dict[str, Block]:
        return await self._store.blocks.lookup(await self._vault(fence), fence.account, addresses)

    async def save_block(self, fence: Fence, address: str, block: Block) -> bool:
        return await self._store.blocks.save_if_next(await self._vault(fence), fence.account, address, block)

    async def _reserve(self, fence: Fence, id: str, payload: bytes, *, bulk: bool) -> None:
        reservation = Reservation(
            id=id,
            sync_id=fence.sync_id,
            ledger=fence.ledger,
            account=fence.account,
            epoch=fence.epoch,
            sealed=(await self._vault(fence)).seal(payload, id),
            bulk=bulk,
            at=clock.now(),
        )
        # Written first and proved second, while a claim raises the epoch first and reads reservations
        # second. However the two interleave, one of them sees the other.
        await self._store.reservations.add(reservation)
        try:
            await self._prove(fence)
        except RunError:
            await self._store.reservations.delete(id)
            raise

    async def _vault(self, fence: Fence) -> Vault:
        return await self._store.workspaces.vault(fence.workspace)
