"""Calls about records: receipts, reservations and cursors."""

import asyncio
import time

from waybill import clock
from waybill.failures import Failure, RunError
from waybill.models.progress import Cursor, CursorName, Removals
from waybill.models.receipt import Held, Outcome, Receipt
from waybill.registry import Fence, Job, Tally
from waybill.store.ledger.reservations import Reservation
from waybill_registry.erasures import ErasureCalls
from waybill_registry.ownership import figures

_AT_ONCE = 1000
_COMPARED_AT_ONCE = 8000


class LedgerCalls(ErasureCalls):
    async def lookup(self, fence: Fence, ids: list[str]) -> list[Receipt]:
        return await self._store.receipts.lookup(await self._vault(fence), fence.ledger, ids)

    async def lookup_to_plan(self, fence: Fence, ids: list[str]) -> tuple[list[Receipt], bool]:
        return await asyncio.gather(self.lookup(fence, ids), self._store.erased.any(fence.workspace))

    async def reserve(self, fence: Fence, id: str, receipts: bytes) -> None:
        await self._reserve(fence, id, receipts, bulk=False)

    async def save_job(self, fence: Fence, job: Job) -> None:
        await self._reserve(fence, job.id, job.payload, bulk=True)

    async def save_ticket(self, fence: Fence, id: str, ticket: str) -> None:
        await self._store.reservations.set_ticket(id, ticket)

    async def complete(self, fence: Fence, receipts: list[Receipt], order: int, tally: Tally) -> None:
        store, vault = self._store, await self._vault(fence)
        report = {**figures(tally), "seen_at": clock.now()}
        _, is_owner = await asyncio.gather(
            store.receipts.save(vault, fence.ledger, fence.account, receipts, order),
            store.runs.report_if_owner(fence.sync_id, fence.run_id, fence.epoch, tally.counts, report),
        )
        if not is_owner:
            await self._erase_again(fence, receipts)
            # These writes may just have landed on top of the new owner's. One that was under way at the
            # takeover has left a doubt. Without that it had landed before, or took no call at all.
            revisions = {
                one.id: one.revision for one in receipts if one.sent or one.outcome is Outcome.WITHDRAWN
            }
            stored = await store.receipts.lookup(vault, fence.ledger, list(revisions))
            overtaken = [one.id for one in stored if one.doubt and one.revision > revisions[one.id]]
            await self.recheck(fence, fence.ledger, overtaken)

    async def release(self, fence: Fence, id: str) -> None:
        await self._store.reservations.delete(id)

    async def advance(self, fence: Fence, name: CursorName, cursor: Cursor) -> None:
        await self._vault(fence)  # in a new workspace of the same name, epochs start again
        if await self._store.progress.advance_if_owner(fence.sync_id, fence.epoch, name, cursor):
            return
        progress = await self._store.progress.get(fence.sync_id)
        if progress and progress.epoch == fence.epoch:
            raise RunError(Failure.UNCLASSIFIED_EXCEPTION, f"the {name} cursor would have moved back")
        raise RunError(Failure.LEASE_LOST)

    async def note_listed(self, fence: Fence, listing: str, ids: list[str]) -> None:
        await self._store.receipts.listed.add(await self._vault(fence), fence.ledger, listing, ids)

    async def forget_listings(self, fence: Fence, prefix: str) -> None:
        await self._store.receipts.listed.forget(fence.ledger, prefix)

    async def unlisted(self, fence: Fence, listing: str, after: str | None) -> tuple[list[str], str | None]:
        receipts, vault = self._store.receipts, await self._vault(fence)
        page = await receipts.page(vault, fence.ledger, after, _COMPARED_AT_ONCE if listing else _AT_ONCE)
        ids = [receipt.id for receipt in page if receipt.outcome is not Outcome.DELETED]
        if listing:
            ids = await receipts.listed.lacking(vault, fence.ledger, listing, ids)
        return (
            (ids[:_AT_ONCE], ids[_AT_ONCE - 1])
            if len(ids) > _AT_ONCE
            else (ids, page[-1].id if page else None)
        )

    async def parked(self, fence: Fence, entry: str, after: str | None, limit: int) -> list[Receipt]:
        return await self._store.receipts.parked(await self._vault(fence), entry, limit, fence.ledger, after)

    async def due(self, fence: Fence, now: float, after: str | None, limit: int) -> list[Receipt]:
        return await self._store.receipts.due(await self._vault(fence), fence.ledger, now, after, limit)

    async def held(self, fence: Fence, kinds: list[Held], after: str | None, limit: int) -> list[Receipt]:
        return await self._store.receipts.held(await self._vault(fence), fence.ledger, kinds, after, limit)

    async def count_held(self, fence: Fence) -> dict[Held, int]:
        return await self._store.receipts.count_held(fence.ledger)

    async def count_people(self, fence: Fence, delivered: bool, enough: int) -> int:
        vault = await self._vault(fence)
        return await self._store.receipts.count(
            vault, fence.ledger, lambda one: one.is_person(delivered), enough
        )

    async def save_removals(self, fence: Fence, removals: Removals) -> None:
        await self._vault(fence)
        if not await self._store.progress.set_removals_if_owner(fence.sync_id, fence.epoch, removals):
            raise RunError(Failure.LEASE_LOST)

    async def recheck(self, fence: Fence, ledger: str, ids: list[str]) -> None:
        await self._store.receipts.recheck(await self._vault(fence), ledger, fence.account, ids, time.time())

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
