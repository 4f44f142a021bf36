"""Turns alerts into messages: one for each cause and recipient, and an all-clear when it is over."""

import secrets
from collections import defaultdict
from datetime import datetime

from waybill import clock
from waybill.clock import HOUR, MINUTE
from waybill.failures import CATALOGUE, Failure
from waybill.models.alert import Alert, AlertKind, Channel
from waybill.policy.breaker import LONGEST_PROBE_WAIT
from waybill.settings import Settings
from waybill.store import Store
from waybill.store.alerts import Extent, Recipient
from waybill_monitor.chores import each
from waybill_monitor.notify.bulletin import ALERTS_SHOWN, Bulletin, bulletin
from waybill_monitor.notify.incidents import IN, Incident, Incidents
from waybill_monitor.notify.outbox import Delivery, Outbox

_RECIPIENTS: tuple[Recipient, ...] = ("platform", "workspace")
_AT_ONCE = 500
_GATHERS_AT_MOST = 6 * HOUR  # or a steady trickle would never be told of again
_OUTAGE = "outage"
_NEW_FOR = MINUTE / 6
"""Another replica may still be passing over alerts, unaware of the channel. So catching up is repeated."""
_SETTLES_IN = LONGEST_PROBE_WAIT + 15 * MINUTE  # by then every paused sync has been tried again
_OWN_TO_A_SYNC = (Failure.NODE_FAILED, Failure.DESTINATION_REJECTED, AlertKind.REMOVAL_HELD)
_SHARED_BY_A_FLEET = (
    AlertKind.NO_PROGRESS,
    AlertKind.WEBHOOKS_SILENT,
    AlertKind.WITHDRAWALS_LATE,
    AlertKind.API_VERSION,
    AlertKind.RESTORE_UNDECIDED,
    AlertKind.DEAD_LETTERS,
    AlertKind.ERASURE_WAITING,
)
"""Without a failure that says otherwise, these have their cause outside any one workspace."""


def cause_of(alert: Alert, recipient: Recipient) -> str:
    if alert.outage:
        return _OUTAGE
    if alert.kind in (AlertKind.SYNC_STALE, AlertKind.WORKSPACE_STALE):
        return "silence"
    if alert.rollout_id:
        return f"{alert.kind} {alert.rollout_id}"
    if alert.request_id and recipient == "workspace":  # each is a duty of its own
        return f"{alert.kind} {alert.request_id}"
    # A dead key is one fault, whether a run or the daily check meets it first.
    kind = AlertKind.RUN_FAILED if alert.kind is AlertKind.ACCESS_REFUSED else alert.kind
    shop = alert.connection if kind is AlertKind.INSTALL_LOST else None  # each has a link of its own
    cause = " ".join(filter(None, [kind, alert.failure, shop]))
    if recipient == "platform":  # mending one merchant's key does nothing for the next one's
        return f"{cause}{IN}{alert.workspace}" if alert.workspace and _is_the_owners(alert) else cause
    # An owner has to mend each of these by itself, so hears of each.
    apart = alert.sync and (alert.failure in _OWN_TO_A_SYNC or alert.kind in _OWN_TO_A_SYNC)
    return f"{cause} {alert.sync}" if apart else cause


def _is_the_owners(alert: Alert) -> bool:
    if alert.failure:
        return CATALOGUE[alert.failure].fixed_by == "owner"
    return alert.kind not in _SHARED_BY_A_FLEET


def has_passed(outage: Extent, now: datetime) -> bool:
    """Whether most syncs are back and the rest have stopped following, so have a trouble of their own."""
    settled = outage.closed_at is not None and now - outage.closed_at >= _SETTLES_IN
    return settled and 0 < outage.syncs_open < outage.syncs / 2


class Grouping:
    def __init__(self, store: Store, incidents: Incidents, outbox: Outbox, settings: Settings) -> None:
        self._store, self._incidents, self._outbox = store, incidents, outbox
        self._settings = settings

    async def gather(self) -> None:
        await each(map(self._catch_up, await self._store.channels.new()))
        for recipient in _RECIPIENTS:
            while alerts := await self._store.alerts.untold(recipient, _AT_ONCE):
                await self._gather(recipient, alerts)

    async def announce(self) -> int:
        """Writes the message of each incident that has waited, and the all-clear of each that is over."""
        seen = 0
        async for incidents in self._incidents.all():
            still_open: set[str] = set()
            for recipient in _RECIPIENTS:
                if ids := [incident.id for incident in incidents if incident.recipient == recipient]:
                    still_open |= await self._store.alerts.still_open(recipient, ids)
            await each(self._advance(incident, incident.id in still_open) for incident in incidents)
            seen += len(incidents)
        return seen

    async def end_passed_outages(self) -> None:
        """Keeps a few syncs that stay down from holding back the all-clear of all the others."""
        async for incidents in self._incidents.all():
            now = clock.now()
            quiet = [
                one
                for one in incidents
                if (one.cause, one.state) == (_OUTAGE, "announced") and now - one.joined_at >= _SETTLES_IN
            ]
            for recipient in _RECIPIENTS:
                if ours := {one.id: one for one in quiet if one.recipient == recipient}:
                    extents = await self._store.alerts.extents(recipient, list(ours))
                    await each(
                        self._incidents.end_unless_joined(ours[id], extent.syncs_open)
                        for id, extent in extents.items()
                        if has_passed(extent, now)
                    )

    async def _catch_up(self, channel: Channel) -> None:
        """Tells a new channel of the alerts that are already open."""
        now = clock.now()
        await self._store.alerts.mark_untold_if_unheard(channel.workspace)
        for incident in await self._incidents.announced(channel.workspace):
            message = await self._bulletin(incident, now, resolved=False)
            if message and await self._outbox.add(delivery := _delivery(incident, channel, message)):
                latest = await self._incidents.get(incident.id)
                if latest is None or latest.state == "over":  # its all-clear may have passed this one by
                    await self._outbox.delete(delivery.id)
        if now - channel.created_at >= _NEW_FOR:
            await self._store.channels.mark_told_if_unchanged(channel)

    async def _gather(self, recipient: Recipient, alerts: list[Alert]) -> None:
        store = self._store
        owners = {alert.id: alert.workspace if recipient == "workspace" else None for alert in alerts}
        listening = await store.channels.listening(set(owners.values()))
        outages = [alert for alert in alerts if alert.outage and alert.sync_id]
        # A pause can come hours after the first failed run, and is still the same outage.
        earlier = await store.alerts.outage_incidents(recipient, outages) if outages else {}
        groups: dict[tuple[str | None, str, str | None], list[Alert]] = defaultdict(list)
        for alert in alerts:
            if owners[alert.id] in listening:
                known = earlier.get(alert.sync_id or "") if alert.outage else None
                groups[owners[alert.id], cause_of(alert, recipient), known].append(alert)
        unheard = [alert for alert in alerts if owners[alert.id] not in listening]
        await each(store.alerts.mark_told_if_attached(alert.id, recipient, None) for alert in unheard)
        await each(self._join(recipient, members, *group) for group, members in groups.items())

    async def _join(
        self, recipient: Recipient, members: list[Alert], workspace: str | None, cause: str, known: str | None
    ) -> None:
        alerts = self._store.alerts
        while True:
            id = known or await self._gathering(workspace, cause, clock.now())
            # Attached first and counted second, while an incident is read first and its alerts second.
            # So an incident that is ending either sees these alerts, or turns them away.
            await each(alerts.attach_if_untold(alert.id, recipient, id) for alert in members)
            if await self._incidents.join_unless_over(id, clock.now()):
                await each(alerts.mark_told_if_attached(alert.id, recipient, id) for alert in members)
                return
            known = None

    async def _gathering(self, workspace: str | None, cause: str, now: datetime) -> str:
        while True:
            if incident := await self._incidents.gathering(workspace, cause):
                recent = now - incident.joined_at <= self._settings.alert_window
                if recent and now - incident.created_at <= _GATHERS_AT_MOST:
                    return incident.id
                await self._incidents.stop_gathering(incident.id)
            new = Incident(
                id=secrets.token_hex(10), workspace=workspace, cause=cause, created_at=now, joined_at=now
            )
            if await self._incidents.add(new):
                return new.id

    async def _advance(self, incident: Incident, still_open: bool) -> None:
        now = clock.now()
        if incident.state == "new":
            if now - incident.created_at < self._settings.alert_delay:
                return
            message = await self._bulletin(incident, now, resolved=False)
            if message:
                await self._address(incident, message)
                await self._incidents.mark_announced(incident.id)
            elif await self._incidents.end_unless_joined(incident):  # its founder died, or lost a race
                await self._incidents.delete(incident.id)
        elif incident.state == "over" or (
            not still_open and await self._incidents.end_unless_joined(incident)
        ):
            if incident.stragglers:
                await self._store.alerts.detach_open(incident.recipient, incident.id)
            if message := await self._bulletin(incident, now, resolved=True):
                await self._outbox.add_all_clear(message)
            await self._incidents.delete(incident.id)

    async def _address(self, incident: Incident, message: Bulletin) -> None:
        channels = await self._store.channels.of(incident.workspace)
        await each(self._outbox.add(_delivery(incident, channel, message)) for channel in channels)

    async def _bulletin(self, incident: Incident, now: datetime, *, resolved: bool) -> Bulletin | None:
        alerts, recipient, id = self._store.alerts, incident.recipient, incident.id
        first = await alerts.of_incident(recipient, id, ALERTS_SHOWN)
        if not first or not (extent := (await alerts.extents(recipient, [id])).get(id)):
            return None
        return bulletin(incident, first, extent, resolved=resolved, url=self._settings.url, now=now)


def _delivery(incident: Incident, channel: Channel, message: Bulletin) -> Delivery:
    id = f"{incident.id} {channel.id}"
    return Delivery(
        id=id, incident=incident.id, channel=channel.id, bulletins=[message], due_at=message.timestamp
    )
