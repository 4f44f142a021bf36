"""Goes on with the runs that a pause or an edit cut short, once their syncs are active again."""

import asyncio

from more_itertools import chunked

from waybill.actions import dispatch
from waybill.broker import Broker
from waybill.store import Store
from waybill_monitor.chores import each

_AT_ONCE = 500


async def continue_cut_runs(store: Store, broker: Broker) -> int:
    """The console does so as it resumes a sync. This finds those that ended later, or met another run."""
    ids = await store.runs.syncs_with_unfinished()
    for part in chunked(ids, _AT_ONCE):
        syncs = await asyncio.gather(*map(store.syncs.get, part))
        await each(dispatch.continue_cut_runs(store, broker, sync) for sync in syncs if sync)
    return len(ids)
