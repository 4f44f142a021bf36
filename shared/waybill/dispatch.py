"""How a run begins: it is stored first and published second, so a lost message costs only time."""

import asyncio
import time
from contextlib import suppress

from waybill import clock
from waybill.broker import Broker, BrokerUnavailableError, Message, Queue
from waybill.failures import RunError
from waybill.models.run import Mode, Run, Status
from waybill.policy.attestation import attest
from waybill.store import Store

_GIVE_WAY_SECONDS = 5


async def enqueue(store: Store, broker: Broker, run: Run) -> bool:
    """False if the sync already has a queued or running run, or this run exists."""
    if not await store.runs.add(run.model_copy(update={"sent_at": run.created_at})):
        return False
    with suppress(BrokerUnavailableError):  # the scheduler publishes it again
        await broker.publish(Queue.RUNS, Message.about(run))
    return True


async def start(store: Store, broker: Broker, run: Run) -> bool:
    """Enqueues a run outside the schedule, and makes it the sync's last.

    It waits a moment for a run that is bound to stop, and a withdrawals-only run gives way to a person's.
    """
    deadline = time.monotonic() + _GIVE_WAY_SECONDS
    while not await enqueue(store, broker, run):
        other = await store.runs.open_of(run.sync_id)
        if other and other.mode is Mode.WITHDRAWALS and run.by:
            await store.runs.cancel(other.id, clock.now())
        elif other and not await drop_if_outdated(store, other):
            return False
        if time.monotonic() > deadline or await store.runs.get(run.id):
            return False
        await asyncio.sleep(0.05)
    await store.syncs.set_last_run(run.sync_id, run.id)
    return True


async def drop_if_outdated(store: Store, run: Run) -> bool:
    """Whether an open run has lost its publication. If it is only waiting, it need not hold the sync."""
    try:
        attest(run, await store.syncs.get(run.sync_id))
    except RunError:
        if run.status is Status.QUEUED:
            await store.runs.end_if_unchanged(run, Status.CANCELLED, clock.now())
        return True
    return False
