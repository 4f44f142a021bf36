"""The first screen: is anything stuck?"""

import asyncio
from collections.abc import Sequence
from typing import NamedTuple

from waybill import clock
from waybill.models.alert import AlertKind
from waybill.models.run import Status
from waybill.models.sync import SyncState
from waybill_console.operations.syncs import SyncOperations
from waybill_console.roles import Caller, Role, needs
from waybill_console.views.health import AlertedSync, AlertView, Overview
from waybill_console.views.syncs import SyncView

_SHOWN = 20
_FAILING = (
    AlertKind.WITHDRAWAL_FAILED,
    AlertKind.RUN_FAILED,
    AlertKind.SOURCE_UNREADABLE,
    AlertKind.SOURCE_INCOMPLETE,
    AlertKind.REMOVAL_HELD,
)
_STALE = (AlertKind.NO_PROGRESS, AlertKind.SYNC_STALE)


class _Alerted(NamedTuple):
    first: list[AlertedSync]
    total: int


class OverviewOperations(SyncOperations):
    @needs(Role.VIEWER)
    async def overview(self, caller: Caller) -> Overview:
        """Paused, failing and stale syncs, open alerts, the oldest wait in the queue, and live runners."""
        store, scope, now = self._store, caller.scope, clock.now()
        # Counting a large fleet takes longest, so all the rest is read meanwhile.
        (
            counts,
            (paused, (failing, stale)),
            (alerts, causes, open_alerts),
            queued,
            oldest,
            runners,
        ) = await asyncio.gather(
            asyncio.gather(*(store.syncs.count_in_state(state, scope) for state in SyncState)),
            asyncio.gather(self._paused(scope), self._failing_and_stale(scope)),
            asyncio.gather(
                store.alerts.page(scope, limit=_SHOWN),
                store.alerts.causes(scope),
                store.alerts.count_open(scope),
            ),
            store.runs.count_open(Status.QUEUED, scope),
            store.runs.oldest_due(now, scope),
            self._runners(),
        )
        return Overview(
            syncs=dict(zip(SyncState, counts, strict=True)),
            paused=paused,
            failing=failing.first,
            failing_count=failing.total,
            stale=stale.first,
            stale_count=stale.total,
            causes=causes,
            alerts=[AlertView.of(alert) for alert in alerts.items],
            open_alerts=open_alerts,
            queued=queued,
            oldest_wait_seconds=(now - oldest.due_at).total_seconds() if oldest else None,
            runners=runners,
        )

    async def _paused(self, scope: str | None) -> list[SyncView]:
        paused = await self._store.syncs.page(scope, None, _SHOWN, SyncState.PAUSED)
        return await asyncio.gather(*map(self._view, paused))

    async def _failing_and_stale(self, scope: str | None) -> tuple[_Alerted, _Alerted]:
        worst = await self._store.alerts.worst(scope, (AlertKind.SYNC_PAUSED, *_FAILING, *_STALE), _SHOWN)

        async def under(kinds: Sequence[AlertKind]) -> _Alerted:
            groups = [worst[kind] for kind in kinds if kind in worst]
            ids = [id for _, ids in groups for id in ids][:_SHOWN]
            first = await asyncio.gather(*map(self._alerted, ids))
            return _Alerted(list(filter(None, first)), sum(count for count, _ in groups))

        return await asyncio.gather(under(_FAILING), under(_STALE))

    async def _alerted(self, alert_id: str) -> AlertedSync | None:
        alert = await self._store.alerts.get(alert_id)
        if alert and alert.sync_id and (sync := await self._store.syncs.get(alert.sync_id)):
            return AlertedSync(**dict(await self._view(sync)), alert=AlertView.of(alert))
        return None
