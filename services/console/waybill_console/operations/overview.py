"""The first screen: is anything stuck?"""

import asyncio
from collections.abc import Sequence

from waybill import clock
from waybill.models.alert import Alert, AlertKind
from waybill.models.run import Status
from waybill.models.sync import SyncState
from waybill_console.operations.syncs import SyncOperations
from waybill_console.roles import Caller, Role, needs
from waybill_console.views.health import AlertView, Overview
from waybill_console.views.syncs import SyncView

_SHOWN = 20
_ALERTS_READ = 1000
_FAILING = {
    AlertKind.RUN_FAILED,
    AlertKind.SOURCE_UNREADABLE,
    AlertKind.SOURCE_INCOMPLETE,
    AlertKind.WITHDRAWAL_FAILED,
    AlertKind.REMOVAL_HELD,
}
_STALE = {AlertKind.SYNC_STALE, AlertKind.NO_PROGRESS}


class OverviewOperations(SyncOperations):
    @needs(Role.VIEWER)
    async def overview(self, caller: Caller) -> Overview:
        """Paused, failing and stale syncs, open alerts, the oldest wait in the queue, and live runners."""
        store, scope, now = self._store, caller.scope, clock.now()
        # Counting a large fleet takes longest, so all the rest is read meanwhile.
        counts, (paused, failing, stale, alerts), open_alerts, queued, oldest, runners = await asyncio.gather(
            asyncio.gather(*(store.syncs.count_in_state(state, scope) for state in SyncState)),
            self._troubles(scope),
            store.alerts.count_open(scope),
            store.runs.count_open(Status.QUEUED, scope),
            store.runs.oldest_due(now, scope),
            self._runners(),
        )
        return Overview(
            syncs=dict(zip(SyncState, counts, strict=True)),
            paused=paused,
            failing=failing,
            stale=stale,
            alerts=[AlertView.of(alert) for alert in alerts[:_SHOWN]],
            open_alerts=open_alerts,
            queued=queued,
            oldest_wait_seconds=(now - oldest.due_at).total_seconds() if oldest else None,
            runners=runners,
        )

    async def _troubles(
        self, scope: str | None
    ) -> tuple[list[SyncView], list[SyncView], list[SyncView], list[Alert]]:
        """Paused, failing and stale syncs, and the open alerts."""
        paused, alerts = await asyncio.gather(
            self._store.syncs.page(scope, None, _SHOWN, SyncState.PAUSED),
            self._store.alerts.page(scope, limit=_ALERTS_READ),
        )
        views, failing, stale = await asyncio.gather(
            asyncio.gather(*map(self._view, paused)),
            self._alerted(alerts.items, _FAILING),
            self._alerted(alerts.items, _STALE),
        )
        return views, failing, stale, alerts.items

    async def _alerted(self, alerts: Sequence[Alert], kinds: set[AlertKind]) -> list[SyncView]:
        ids = dict.fromkeys(alert.sync_id for alert in alerts if alert.sync_id and alert.kind in kinds)
        syncs = await asyncio.gather(*map(self._store.syncs.get, list(ids)[:_SHOWN]))
        return await asyncio.gather(*(self._view(sync) for sync in syncs if sync))
