"""One run for each slot, whatever the number of schedulers, and no pile-up after downtime."""

import asyncio
from datetime import datetime

from prometheus_client import Counter

from waybill import clock
from waybill.broker import Broker
from waybill.crypto import digest
from waybill.dispatch import drop_if_outdated, enqueue
from waybill.models.run import Mode, Run, Trigger
from waybill.models.sync import Sync, SyncState
from waybill.store import Store

_AT_ONCE = 500
_SLOTS = Counter(
    "waybill_schedule_slots", "Schedule slots: started, or skipped because a run was open.", ["outcome"]
)


def slot_run(sync: Sync, slot: datetime, now: datetime) -> Run:
    """Its id follows from the slot, so a second scheduler's copy is a duplicate."""
    mode = Mode.CHANGES if sync.state is SyncState.ACTIVE else Mode.WITHDRAWALS
    id = digest([sync.nonce, slot.timestamp()])[:20]
    return Run.of(sync, Trigger.SCHEDULE, now, id=id, mode=mode, scheduled=True, due_at=slot)


class Slots:
    def __init__(self, store: Store, broker: Broker) -> None:
        self._store, self._broker = store, broker

    async def start_due(self) -> None:
        while due := await self._store.syncs.due(clock.now(), _AT_ONCE):
            await asyncio.gather(*map(self._start, due))
            if len(due) < _AT_ONCE:
                return

    async def _start(self, sync: Sync) -> None:
        assert sync.next_run_at is not None
        now = clock.now()
        run = slot_run(sync, sync.next_run_at, now)
        started = await enqueue(self._store, self._broker, run)
        other = None if started else await self._store.runs.open_of(sync.id)
        if other and await drop_if_outdated(self._store, other):
            started = await enqueue(self._store, self._broker, run)
        _SLOTS.labels("started" if started else "skipped").inc()
        # Another scheduler may have stored this slot's run, and may lose the race for the write below.
        stored = started or await self._store.runs.get(run.id) is not None
        last_run_id = run.id if stored and run.mode is not Mode.WITHDRAWALS else None
        # Counted from now, so all slots that were missed come to this one run.
        await self._store.syncs.pass_slot_if_unchanged(sync, sync.slot_after(now), last_run_id)
