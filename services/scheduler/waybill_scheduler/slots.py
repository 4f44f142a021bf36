"""One run for each slot, whatever the number of schedulers, and no pile-up after downtime."""

import asyncio
from datetime import datetime, timedelta

from prometheus_client import Counter

from waybill import clock
from waybill.actions.dispatch import drop_if_outdated, enqueue
from waybill.broker import Broker
from waybill.clock import HOUR, SECOND
from waybill.crypto import digest
from waybill.models.run import Mode, Run, Status, Trigger
from waybill.models.sync import Sync, SyncState
from waybill.store import Store

_AT_ONCE = 500
_LONGEST_SLEEP = 0.75 * SECOND
_SLOTS = Counter(
    "waybill_schedule_slots", "Schedule slots: started, or skipped because a run was open.", ["outcome"]
)


def slot_run(sync: Sync, slot: datetime, now: datetime) -> Run:
    """Its id follows from the slot, so a second scheduler's copy is a duplicate."""
    mode = Mode.CHANGES if sync.state is SyncState.ACTIVE else Mode.WITHDRAWALS
    id = digest([sync.nonce, slot.timestamp()])[:20]
    return Run.of(sync, Trigger.SCHEDULE, now, id=id, mode=mode, scheduled=True, due_at=slot)


class Slots:
    def __init__(self, store: Store, broker: Broker, withdraw_every: timedelta = HOUR) -> None:
        self._store, self._broker, self._withdraw_every = store, broker, withdraw_every

    async def start_when_due(self) -> None:
        """Sleeps a moment at most, since any sync may be given an earlier slot meanwhile."""
        slot = await self._store.syncs.next_slot()
        wait = min(slot - clock.now(), _LONGEST_SLEEP) if slot else _LONGEST_SLEEP
        await asyncio.sleep(max(0, wait.total_seconds()))
        if slot and slot <= clock.now():
            await self.start_due()

    async def start_due(self) -> None:
        while due := await self._store.syncs.due(clock.now(), _AT_ONCE):
            await asyncio.gather(*map(self._start, due))
            if len(due) < _AT_ONCE:
                return

    async def start_withdrawals(self) -> None:
        """Opt-outs do not wait for a slot that is far off, or for a sync that has no schedule."""
        while due := await self._store.syncs.due_for_withdrawals(
            clock.now() - self._withdraw_every, _AT_ONCE
        ):
            await asyncio.gather(*map(self._start_withdrawals, due))
            if len(due) < _AT_ONCE:
                return

    async def _start(self, sync: Sync) -> None:
        assert sync.next_run_at is not None
        now = clock.now()
        run = slot_run(sync, sync.next_run_at, now)
        other = await self._enqueue(run)
        if other and (other.aside or (other.mode is Mode.WITHDRAWALS and run.mode is not Mode.WITHDRAWALS)):
            # The next slot may be a month away, so this one stays due until the other run has stopped.
            await self._store.runs.cancel(other.id, now)
            return
        _SLOTS.labels("skipped" if other else "started").inc()
        # Counted from now, so all slots that were missed come to this one run.
        changes: dict[str, object] = {"next_run_at": sync.slot_after(now)}
        if other is None and run.mode is not Mode.WITHDRAWALS:
            changes["last_run_id"] = run.id
        if other is None and sync.carries_withdrawals:
            changes["withdrawals_at"] = now
        await self._store.syncs.pass_slot_if_unchanged(sync, **changes)

    async def _start_withdrawals(self, sync: Sync) -> None:
        assert sync.publication is not None
        assert sync.withdrawals_at is not None
        store, now = self._store, clock.now()
        id = digest([sync.nonce, "withdrawals", sync.withdrawals_at.timestamp()])[:20]
        run = Run.of(sync, Trigger.SCHEDULE, now, id=id, mode=Mode.WITHDRAWALS, scheduled=True)
        has_people = (
            await store.receipts.any(sync.publication.ledger)
            or await store.retired.owed_to(sync.workspace, sync.publication)
            or await store.reservations.of(sync.id)  # a first bulk job delivers before any receipt is stored
        )
        if has_people and (other := await self._enqueue(run)):
            if other.aside:  # it stays due
                await store.runs.cancel(other.id, now)
                return
            now -= self._withdraw_every * 0.75  # the open run looks for them, but it may end soon
        await store.syncs.pass_slot_if_unchanged(sync, withdrawals_at=now)

    async def _enqueue(self, run: Run) -> Run | None:
        """Returns the other run that kept this one out, if any. Another scheduler's copy is none."""
        store = self._store
        while not (await enqueue(store, self._broker, run) or await store.runs.get(run.id)):
            other = await store.runs.open_of(run.sync_id)
            if other and not (await drop_if_outdated(store, other) and other.status is Status.QUEUED):
                return other
        return None
