"""How a run begins: it is stored first and published second, so a lost message costs only time."""

from contextlib import suppress

from waybill.broker import Broker, BrokerUnavailableError, Message, Queue
from waybill.models.run import Run
from waybill.store import Store


async def enqueue(store: Store, broker: Broker, run: Run) -> bool:
    """False if the sync already has a queued or running run, or this run exists."""
    if not await store.runs.add(run.model_copy(update={"sent_at": run.created_at})):
        return False
    with suppress(BrokerUnavailableError):  # the scheduler publishes it again
        await broker.publish(Queue.RUNS, Message.about(run))
    return True


async def start(store: Store, broker: Broker, run: Run) -> bool:
    """Enqueues a run outside the schedule, and makes it the sync's last."""
    if started := await enqueue(store, broker, run):
        await store.syncs.set_last_run(run.sync_id, run.id)
    return started
