"""One monitor's turn at a deletion. A stage returns how long to wait, or None once it is through.

The name will be free again. So whatever is found under it is deleted only after the turn has been proved, and
a monitor that wakes late cannot harm the next workspace of that name.
"""

import asyncio
from collections.abc import Awaitable, Callable
from datetime import timedelta

import structlog

from waybill import clock
from waybill.actions import installs
from waybill.clock import MINUTE, SECOND
from waybill.crypto import WrongKeyError
from waybill.leases import Leases
from waybill.models.deletion import Deletion, Stage
from waybill.models.run import Status
from waybill.models.sync import Connection, Sync
from waybill.store import Store
from waybill.store.privacy.belongings import Belongings, Found
from waybill.store.privacy.deletions import KEPT
from waybill.store.workspaces import KEY_HELD_SECONDS
from waybill_monitor.chores import TurnLostError, each
from waybill_monitor.offboarding.vendors import Vendors

log = structlog.get_logger()

TURN = 15 * SECOND
_LONG_TURN = MINUTE
_SOON = SECOND / 2
_RUNS_STOP_WITHIN = 2 * MINUTE
_LONGEST_WAIT = 5 * MINUTE
_REFUSALS_MAX = 2
_AT_ONCE = 200
_PAGES_A_TURN = 50
_STARTING_WORK = (
    "channels",
    "inquiries",
    "invites",
    "outbox",
    "privacy_requests",
    "subscriptions",
    "verifications",
)
"""These go first, since they would start more work, or tell the merchant that all is well again."""


class Stages:
    def __init__(
        self,
        store: Store,
        leases: Leases,
        vendors: Vendors,
        announce: Callable[[], Awaitable[object]],
        deletion: Deletion,
    ) -> None:
        self._store, self._leases, self._vendors, self._announce = store, leases, vendors, announce
        self._deletion, self._name = deletion, deletion.name

    async def go_on(self) -> None:
        work = {
            Stage.STOPPING: self._stop,
            Stage.UNSUBSCRIBING: self._unsubscribe,
            Stage.FINDING_PEOPLE: self._find_people,
            Stage.DESTROYING_KEY: self._destroy_key,
            Stage.REMOVING: self._remove,
        }
        stages = list(Stage)
        while (stage := self._deletion.stage) in work:
            if wait := await work[stage]():
                return await self._save(due_at=clock.now() + wait)
            await self._save(
                stage=stages[stages.index(stage) + 1], stage_at=clock.now(), detail="", failures=0
            )
        await self._store.workspaces.delete_if_same(self._name, self._deletion.created_at)
        now = clock.now()
        await self._save(stage=Stage.DONE, due_at=None, ended_at=now, expires_at=now + KEPT)
        log.info("workspace deleted", workspace=self._name, subscriptions_left=len(self._deletion.abandoned))
        return None

    async def _stop(self) -> timedelta | None:
        store, belongings = self._store, Belongings(self._store.database, self._name)
        await store.workspaces.mark_deleting(self._name, self._deletion.created_at)
        while found := await belongings.some_in(_STARTING_WORK):
            await self._delete(belongings, found)
        while syncs := await store.syncs.page(self._name, None, _AT_ONCE, None):
            await self._save(stage_at=clock.now())
            await each(map(self._delete_sync, syncs))
        # Past this time its runner is frozen, and the registry will let it send nothing more.
        in_time = clock.now() - self._deletion.stage_at < _RUNS_STOP_WITHIN
        if in_time and await store.runs.count_open(Status.RUNNING, self._name):
            await self._save(detail="A run is finishing its calls.")
            return _SOON
        return None

    async def _delete_sync(self, sync: Sync) -> None:
        store, now = self._store, clock.now()
        await store.retired.retire(sync, now)  # or nothing would lead to its receipts
        if run := await store.runs.open_of(sync.id):
            await store.runs.cancel(run.id, now)
        await store.syncs.delete_if_unchanged(sync)

    async def _unsubscribe(self) -> timedelta | None:
        await self._save(due_at=clock.now() + _LONG_TURN)
        deletion = self._deletion
        obstacles = await self._vendors.unsubscribe(self._name, deletion.subscribed)
        patient, failures = clock.now() < deletion.give_up_at, deletion.failures + 1
        again = {
            name: one
            for name, one in obstacles.items()
            if patient and (one.may_pass or failures < _REFUSALS_MAX)
        }
        abandoned = [
            f"The webhooks of {name} could not be ended, so remove them at its vendor. {one.why}"
            for name, one in obstacles.items()
            if name not in again
        ]
        await self._save(
            subscribed=list(again),
            abandoned=deletion.abandoned + abandoned,
            failures=failures,
            detail=" ".join(
                f"The webhooks of {name} are not ended yet. {one.why}" for name, one in again.items()
            ),
        )
        return min(_SOON * (1 << min(failures, 10)), _LONGEST_WAIT) if again else None

    async def _find_people(self) -> timedelta | None:
        try:
            vault = await self._store.workspaces.vault(self._name)
        except WrongKeyError:
            return None
        for _ in range(_PAGES_A_TURN):
            last = await self._store.people.mark_unmarked(vault, self._deletion.last_person)
            await self._save(key_mark=vault.mark, last_person=last or b"")
            if last is None:
                return None
        return _SOON

    async def _destroy_key(self) -> None:
        store = self._store
        while connections := await store.connections.page(self._name, None, _AT_ONCE):
            await self._save()
            await each(map(self._delete_connection, connections))
        await store.workspaces.destroy_key(self._name, self._deletion.created_at)
        # The platform team's all-clears are written from the alerts, so before those go.
        await self._save(due_at=clock.now() + _LONG_TURN)
        await store.alerts.close_all_of(self._name, clock.now())
        await self._announce()
        await self._save()
        await asyncio.sleep(KEY_HELD_SECONDS + 1)  # after this no service can seal anything more

    async def _delete_connection(self, connection: Connection) -> None:
        await self._store.connections.delete(connection.id)
        await installs.release(self._store, connection)

    async def _remove(self) -> timedelta | None:
        belongings = Belongings(self._store.database, self._name, self._deletion.key_mark)
        for _ in range(_PAGES_A_TURN):
            if not (found := await belongings.some()):
                await self._save()
                await self._leases.forget(self._name)
                return None
            await self._delete(belongings, found)
        return _SOON

    async def _delete(self, belongings: Belongings, found: Found) -> None:
        await self._save()
        await belongings.delete(found)

    async def _save(self, **changes: object) -> None:
        """It also proves the turn, and lengthens it."""
        changes = {"due_at": clock.now() + TURN, **changes}
        if not await self._store.deletions.set_if_turn(self._deletion, **changes):
            raise TurnLostError
        self._deletion = self._deletion.model_copy(update=changes)
