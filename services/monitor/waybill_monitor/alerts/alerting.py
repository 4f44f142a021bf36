"""Opens an alert once, and closes it when what is stored shows that the trouble is over.

The same question is asked before an alert opens, so a review that comes late raises nothing that has passed.
"""

from collections.abc import Callable
from functools import partial

import structlog

from waybill import clock
from waybill.actions.installs import lost_since
from waybill.actions.verifying import state_of
from waybill.models.alert import Alert, AlertKind
from waybill.models.base import scoped
from waybill.models.progress import CursorName
from waybill.models.run import WHOLE_JOB
from waybill.models.sync import Connection, Sync
from waybill.models.verification import Verified
from waybill.policy.access import verdict
from waybill.store import Store
from waybill_monitor.chores import each
from waybill_monitor.connections.subscriptions import last_heard

log = structlog.get_logger()

UNPROVEN_MAX = 10
_GAPS = (AlertKind.SOURCE_UNREADABLE, AlertKind.SOURCE_INCOMPLETE)
_OF_VERIFICATIONS = (
    AlertKind.DESTINATION_DIFFERS,
    AlertKind.VERIFICATION_FAILED,
    AlertKind.RESTORE_UNDECIDED,
)
_CLEARED_BY_FINISHING = (AlertKind.API_VERSION, AlertKind.WITHDRAWALS_WAITING)


class Alerting:
    def __init__(self, store: Store, changed: Callable[[], None] = lambda: None) -> None:
        """`changed` is called when an alert has opened or closed."""
        self._store, self._changed = store, changed

    async def open(self, alert: Alert) -> None:
        alerts = self._store.alerts
        for known in await alerts.open_about((alert.workspace, alert.sync)):
            # An alert of a trouble that is over must not stand in for the next one.
            if known.key == alert.key and not await self._close_if_over(known):
                return
        if not await self._is_over(alert) and await alerts.add(alert):
            log.warning("alert opened", **_named(alert))
            self._changed()

    async def settle(self, workspace: str, sync: str) -> None:
        """Closes what is over for one sync and its workspace. With no alert open, this is one shared read."""

        async def settle_one(alert: Alert) -> None:
            if alert.kind is AlertKind.WORKSPACE_STALE:
                # Asking every sync of the workspace after each run would cost the square of their number.
                success = await self._store.runs.last_success(scoped(workspace, sync))
                if success is None or success < alert.since:
                    return
            await self._close_if_over(alert)

        await each(map(settle_one, await self._store.alerts.open_about((workspace, sync))))

    async def settle_all(self) -> int:
        seen = 0
        async for alerts in self._store.alerts.all_open():
            await each(map(self._close_if_over, alerts))
            seen += len(alerts)
        return seen

    async def unproven_runs(self, sync: Sync) -> int:
        """Empty runs in a row that the source did not bear out, where that is suspicious."""
        publication, progress = sync.publication, await self._store.progress.get(sync.id)
        if publication is None or publication.events or progress is None:
            return 0
        name = CursorName.SCHEDULED if publication.rule.timetable else CursorName.MANUAL
        cursor = progress.cursors_of(publication.ledger).get(name)
        return cursor.unproven if cursor and cursor.had_records else 0

    async def _close_if_over(self, alert: Alert) -> bool:
        over = await self._is_over(alert)
        if over and await self._store.alerts.close(alert.id, clock.now()):
            log.info("alert closed", **_named(alert))
            self._changed()
        return over

    async def _is_over(self, alert: Alert) -> bool:
        store = self._store
        if alert.sync_id:
            sync = await store.syncs.get(alert.sync_id)
            # One that was first published later has only the name of the sync that was deleted.
            if sync is None or sync.publication is None or sync.publication.first_at > alert.opened_at:
                return True
            if alert.kind in _OF_VERIFICATIONS:
                return _over_by_verification(await state_of(store, sync), alert)
            return await self._is_over_for(sync, alert)
        if alert.rollout_id:
            rollout = await store.rollouts.get(alert.rollout_id)
            return not (rollout and rollout.needs_person)
        if alert.request_id:
            request = await store.privacy_requests.get(alert.request_id)
            return request is None or request.state not in ("waiting", "ready")
        if alert.workspace and alert.connection:
            connection = await store.connections.get(scoped(alert.workspace, alert.connection))
            return connection is None or await self._is_over_at(connection, alert)
        if alert.kind is AlertKind.WORKSPACE_STALE and alert.workspace:
            succeeded = await store.runs.workspace_succeeded_since(alert.workspace, alert.since)
            return succeeded or not await store.alerts.any_open(alert.workspace, AlertKind.SYNC_STALE)
        return not await store.dead_letters.any_listed(alert.workspace)

    async def _is_over_at(self, connection: Connection, alert: Alert) -> bool:
        if alert.kind is AlertKind.INSTALL_LOST:
            return await lost_since(self._store, connection) != alert.since
        return connection.type != alert.vendor or verdict(connection.tested) == "accepted"

    async def _is_over_for(self, sync: Sync, alert: Alert) -> bool:
        runs, kind = self._store.runs, alert.kind
        if (over := _over_by_state(sync, alert)) is not None:
            return over
        if kind is AlertKind.REMOVAL_HELD:
            progress = await self._store.progress.get(sync.id)
            if progress and progress.removals.held:
                return False
            return not alert.needs_reconciliation or await runs.finished_since(
                sync.id, alert.since, reconciled=True
            )
        if kind is AlertKind.WEBHOOKS_SILENT:
            heard = await last_heard(self._store, sync)
            return heard is None or heard > alert.since
        if kind is AlertKind.UNPROVEN_QUIET:
            return await self.unproven_runs(sync) < UNPROVEN_MAX
        finished = partial(runs.finished_since, sync.id, alert.since, manual=alert.needs_manual_run)
        if alert.needs_reconciliation or kind is AlertKind.RECONCILIATION_INCOMPLETE:
            return await finished(without=kind, reconciled=True)
        if kind in _CLEARED_BY_FINISHING:
            return await finished(without=kind)
        if alert.needs_manual_run or kind is AlertKind.WITHDRAWAL_FAILED:
            # A withdrawals-only run does not try again the block that a change of address called for.
            return await finished(without=kind, modes=WHOLE_JOB)
        if kind is AlertKind.NO_PROGRESS:
            return await finished() or await runs.progressed_since(sync.id, alert.since, alert.opened_at)
        if kind in _GAPS and await self._has_gap(sync):
            return False  # a success on the sync's other cursor does not close it
        success = await runs.last_success(sync.id)
        return success is not None and success > alert.since

    async def _has_gap(self, sync: Sync) -> bool:
        progress = await self._store.progress.get(sync.id)
        if progress is None or sync.ledger is None:
            return False
        cursors = progress.cursors_of(sync.ledger).values()
        return any(cursor.gap and not cursor.gap.accepted_by(sync.gap_accepted_at) for cursor in cursors)


def _over_by_state(sync: Sync, alert: Alert) -> bool | None:
    """None for an alert that the sync alone does not answer for."""
    match alert.kind:
        case AlertKind.SYNC_PAUSED:
            return sync.pause is None or (sync.pause.by is None and sync.pause.at > alert.since)
        case AlertKind.CONNECTION_CHANGED:
            return sync.published
        case AlertKind.SYNC_UNPUBLISHED:
            return sync.published or sync.paused_by_person
        case AlertKind.WITHDRAWALS_LATE:
            return sync.backlog.count == 0
        case AlertKind.WITHDRAWALS_WAITING if alert.run_id is None:
            return not sync.stopped
    return None


def _over_by_verification(state: Verified, alert: Alert) -> bool:
    last = state.last
    if alert.kind is AlertKind.RESTORE_UNDECIDED:
        return not state.undecided
    if alert.kind is AlertKind.DESTINATION_DIFFERS:
        return last is None or not last.place.remaining
    return last is not None and last.ended_at is not None and last.ended_at > alert.since


def _named(alert: Alert) -> dict[str, str | None]:
    return {"kind": alert.kind, "workspace": alert.workspace, "sync": alert.sync, "run": alert.run_id}
