"""Deletes the receipts of ledgers that were retired a week ago, a little at a time."""

from waybill import clock
from waybill.store import Store

_LEDGERS_AT_ONCE = 10
_RECEIPTS_AT_ONCE = 2000


async def purge_retired(store: Store) -> None:
    for ledger in await store.retired.due(clock.now(), _LEDGERS_AT_ONCE):
        # Read again just before, since a sync may have gone back to it.
        if await store.retired.get(ledger.id) != ledger:
            continue
        if not await store.receipts.purge(ledger.id, _RECEIPTS_AT_ONCE):
            await store.retired.forget_if_unchanged(ledger)
