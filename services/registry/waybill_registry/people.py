"""Calls that reach beyond one sync: the people of a destination account, and retired ledgers."""

import asyncio

from waybill import clock
from waybill.failures import Failure, RunError
from waybill.models.person import People, Person
from waybill.models.receipt import Receipt
from waybill.policy.inheritance import inherited
from waybill.registry import Fence
from waybill.store.ledger.retired import selection
from waybill_registry.ownership import Ownership

_INHERITED_AT_ONCE = 2000


class PeopleCalls(Ownership):
    async def people(self, fence: Fence, addresses: list[str]) -> People:
        found, publications = await asyncio.gather(
            self._store.people.lookup(await self._vault(fence), fence.account, addresses),
            self._store.syncs.marketing_into(fence.workspace, fence.account),
        )
        return People(found, {one.ledger: one.origin for one in publications})

    async def save_people(self, fence: Fence, people: dict[str, Person]) -> list[str]:
        # Not `_prove`: a run that has just been paused must still note how its blocks ended.
        progress = await self._store.progress.get(fence.sync_id) if fence.sync_id else None
        if progress and progress.epoch > fence.epoch:
            raise RunError(Failure.LEASE_LOST)
        return await self._store.people.save_if_next(await self._vault(fence), fence.account, people)

    async def receipts_at(self, fence: Fence, addresses: list[str]) -> list[tuple[str, Receipt]]:
        return await self._store.receipts.at(await self._vault(fence), fence.account, addresses)

    async def events_elsewhere(self, fence: Fence, ids: list[str]) -> list[Receipt]:
        store, vault = self._store, await self._vault(fence)
        # A ledger is retired before its sync lets go of it, so in this order none is missed.
        ledgers = await store.syncs.ledgers_of_events(fence.workspace, fence.account)
        ledgers |= await store.retired.ledgers_of_events(fence.workspace, fence.account)
        found = await asyncio.gather(
            *(store.receipts.lookup(vault, one, ids) for one in ledgers - {fence.ledger})
        )
        return [one for receipts in found for one in receipts if one.event]

    async def inherit(self, fence: Fence) -> bool:
        store, vault = self._store, await self._vault(fence)
        _, sync = await self._prove(fence)
        heir = sync.publication
        if not (heir and (owed := await store.retired.owed_to(fence.workspace, heir))):
            return False
        retired = owed[0]
        old = await store.receipts.page(vault, retired.id, retired.position(fence.ledger), _INHERITED_AT_ONCE)
        own = {one.id: one for one in await store.receipts.lookup(vault, fence.ledger, [r.id for r in old])}
        with_lists = retired.selection == selection(heir)
        merged = (inherited(own.get(one.id), one, with_lists=with_lists, epoch=fence.epoch) for one in old)
        await store.receipts.amend(vault, fence.ledger, fence.account, list(filter(None, merged)))
        await store.retired.note_inherited(retired.id, fence.ledger, old[-1].id if old else None, clock.now())
        return True
