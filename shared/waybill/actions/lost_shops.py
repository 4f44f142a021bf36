"""Which syncs a lost install cuts off. They have no alert of their own: one speaks for them all."""

import asyncio
from collections.abc import Iterable

from waybill.actions.installs import lost_since
from waybill.models.alert import Alert, AlertKind
from waybill.models.base import scoped
from waybill.models.sync import Sync
from waybill.store import Store


async def is_cut_off(store: Store, sync: Sync, alerts: Iterable[Alert]) -> bool:
    """`alerts` are those that are open in its workspace."""
    if not (named := {_named_by(alert) for alert in alerts if alert.kind is AlertKind.INSTALL_LOST}):
        return False
    return any(named & ids for ids in await asyncio.gather(*(_lost_with(store, id) for id in _ends(sync))))


async def all_cut_off(store: Store, workspace: str | None) -> dict[str, Alert]:
    """By sync id, the alert that tells why it cannot run. No workspace means all of them."""
    alerts = await store.alerts.open_of_kind(workspace, AlertKind.INSTALL_LOST)
    behind = await asyncio.gather(*(_lost_with(store, _named_by(alert)) for alert in alerts))
    lost = {id: alert for alert, ids in zip(alerts, behind, strict=True) for id in ids}
    found = await asyncio.gather(*map(store.syncs.by_name, {id.partition("/")[0] for id in lost}))
    return {
        sync.id: lost[id] for syncs in found for sync in syncs.values() for id in _ends(sync) if id in lost
    }


async def _lost_with(store: Store, connection_id: str) -> set[str]:
    """The ids of all connections of its workspace that share its install, if that is lost.

    An alert names only one of them, and may be older than a new install.
    """
    own = await store.connections.get(connection_id)
    if not (own and own.install and await lost_since(store, own)):
        return set()
    return {
        one.id for one in await store.connections.of_install(own.install) if one.workspace == own.workspace
    }


def _named_by(alert: Alert) -> str:
    return scoped(alert.workspace or "", alert.connection or "")


def _ends(sync: Sync) -> list[str]:
    """The ids of the connections that it was last published with."""
    if (last := sync.publication) is None:
        return []
    return [scoped(sync.workspace, end.connection) for end in (last.rule.source, last.rule.destination)]
