"""A person's pause. It lies on top of the breaker's, so ending it never ends that one."""

from functools import partial

from waybill import clock
from waybill.models.base import Name
from waybill.models.sync import ON_HOLD, Pause, Sync, SyncState
from waybill_console.operations.base import Operations, Shared
from waybill_console.operations.syncs.changing import Step, SyncOperations
from waybill_console.requests.syncs import BulkNames, BulkPause, PauseRequest
from waybill_console.roles import Caller, Role, needs
from waybill_console.views.syncs import BulkItem, SyncChanged, next_step, wrong_state


class PauseOperations(Operations):
    def __init__(self, shared: Shared, syncs: SyncOperations) -> None:
        super().__init__(shared)
        self._syncs = syncs

    @needs(Role.OPERATOR)
    async def pause_sync(self, caller: Caller, name: Name, request: PauseRequest) -> SyncChanged:
        """Stops a sync at its next batch. Opt-outs are still carried, unless `everything` is set."""
        return await self._syncs.command(caller, name, partial(_pause, caller, request.everything))

    @needs(Role.OPERATOR)
    async def resume_sync(self, caller: Caller, name: Name) -> SyncChanged:
        """Ends a pause that a person made. It publishes nothing."""
        return await self._syncs.command(caller, name, _resume)

    @needs(Role.OPERATOR)
    async def pause_syncs(self, caller: Caller, request: BulkPause) -> list[BulkItem]:
        """Pauses each of the syncs, with a result for each."""
        return await self._syncs.bulk(
            caller,
            [(name, partial(_pause, caller, request.everything)) for name in request.names],
            request.dry_run,
        )

    @needs(Role.OPERATOR)
    async def resume_syncs(self, caller: Caller, request: BulkNames) -> list[BulkItem]:
        """Resumes each of the syncs, with a result for each."""
        return await self._syncs.bulk(caller, [(name, _resume) for name in request.names], request.dry_run)


async def _pause(caller: Caller, everything: bool, sync: Sync) -> Step:
    if sync.paused_by_person and sync.stopped == everything:
        return Step(f"{sync.name} is already paused. {next_step(sync)}")
    if sync.publication is None:
        raise wrong_state(sync, f"{sync.name} was never published, so nothing runs.")
    # The breaker's time stays too: the monitor knows its alert by it.
    pause = sync.pause or Pause(at=clock.now())
    changes = {"by": caller.id, "everything": everything, "probe_at": pause.probe_at and ON_HOLD}
    message = f"Paused {sync.name}."
    if sync.publication.carries_consent:
        message += " Opt-outs wait until it is resumed." if everything else " Opt-outs are still carried."
    else:
        message += " It carries nothing until it is resumed."
    detail = "everything" if everything else ""
    return Step(message, {"pause": pause.model_copy(update=changes)}, "sync.pause", detail)


async def _resume(sync: Sync) -> Step:
    pause, now = sync.pause, clock.now()
    if pause is None and sync.state is SyncState.ACTIVE:
        return Step(f"{sync.name} is already active.")
    if pause is None or pause.by is None:
        raise wrong_state(sync, f"No person has paused {sync.name}.")
    changes: dict[str, object] = {"pause": None, "changed_at": now}
    if pause.failure:
        of_breaker = {"by": None, "everything": False, "probe_at": pause.probe_at and now}
        changes = {"pause": pause.model_copy(update=of_breaker)}
    rest = next_step(sync.changed(now, **changes))
    return Step(f"Ended the pause that {pause.by} put on {sync.name}. {rest}".strip(), changes, "sync.resume")
