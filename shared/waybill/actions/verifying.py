"""Gets a run to a verification whenever its sync has nothing else to do.

That run gives way to every other, so no slot and no opt-out waits for a verification, however long it takes.
"""

from datetime import datetime

from waybill import clock
from waybill.actions.dispatch import enqueue
from waybill.broker import Broker
from waybill.clock import MINUTE, SECOND, format_duration
from waybill.crypto import digest
from waybill.failures import Failure
from waybill.models.run import Mode, Run, Status, Trigger
from waybill.models.sync import Sync, SyncState
from waybill.models.verification import LONGEST, Verified
from waybill.store import Store

_AFTER_A_FAILURE = 5 * MINUTE
_HINTS_GO_FIRST = 5 * SECOND
"""A busy shop's hint run may never end by itself."""
_HANDED_ON = {"attempt", "setbacks", "crashes", "throttles"}


async def go_on(store: Store, broker: Broker, state: Verified) -> None:
    """It is safe to repeat, also from several replicas at once."""
    last = await store.runs.get(state.run_id) if state.run_id else None
    sync, now, verifications = await store.syncs.get(state.id), clock.now(), store.verifications
    if sync is None:
        await verifications.delete_of(state.id)
    elif state.open and last and last.status is Status.FAILED and last.failure is not Failure.LEASE_CONFLICT:
        await verifications.give_up_if_open(state, now, last.detail, last.failure)
    elif why := _why_it_ends(state, sync, now):
        await give_up(store, state, why)
    elif _may_start(sync, last, now):
        if (other := await store.runs.open_of(sync.id)) is None:
            run = _next_run(state, sync, last, now)
            if await enqueue(store, broker, run) or await store.runs.get(run.id):
                await verifications.set_run_if_unchanged(state, run.id)
        elif other.hinted and now - other.created_at > _HINTS_GO_FIRST:  # the next run carries them too
            await store.runs.cancel(other.id, now)


async def state_of(store: Store, sync: Sync) -> Verified:
    """A verification from before the sync was pointed elsewhere says nothing of it."""
    state, publication = await store.verifications.of(sync.id), sync.publication
    outdated = state.last and publication and state.last.asked_at < publication.first_at
    return state.model_copy(update={"last": None}) if outdated else state


async def give_up(store: Store, state: Verified, why: str) -> None:
    await store.verifications.give_up_if_open(state, clock.now(), why)
    if state.run_id:
        await store.runs.cancel(state.run_id, clock.now())


def _why_it_ends(state: Verified, sync: Sync, now: datetime) -> str:
    if state.open is None:
        return ""
    if sync.pause:
        return "The sync was paused."
    if not (sync.published and sync.publication and sync.publication.digest == state.open.digest):
        return "The sync was changed."
    return f"It took more than {format_duration(LONGEST)}." if now - state.open.asked_at > LONGEST else ""


def _may_start(sync: Sync, last: Run | None, now: datetime) -> bool:
    """A run that gave way while it waited, as for a rate limit, hands that wait on."""
    if sync.state is not SyncState.ACTIVE or (sync.next_run_at and sync.next_run_at <= now):
        return False
    if last and last.status is Status.FAILED and last.ended_at:
        return now >= last.ended_at + _AFTER_A_FAILURE
    return last is None or (not last.open and last.due_at <= now)


def _next_run(state: Verified, sync: Sync, last: Run | None, now: datetime) -> Run:
    asked = state.open
    fields = last.model_dump(include=_HANDED_ON) if last and last.status is Status.CANCELLED else {}
    return Run.of(
        sync,
        Trigger.MANUAL if asked and asked.by else Trigger.SCHEDULE,
        now,
        id=digest([sync.nonce, asked and asked.id, state.run_id])[:20],
        mode=Mode.VERIFY,
        scheduled=True,  # so that a replay of what it parks is no backfill
        by=asked and asked.by,
        allow_removal=bool(asked and asked.allow_removal),
        **fields,
    )
