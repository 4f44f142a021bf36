"""Puts back an opt-out that a subscription wiped. The profile then shows nothing of it.

Two traces are left: what a read showed while the subscription was queued, and the event that Klaviyo logs
for each opt-out. Our own blocks leave both too. The engine sets those again, so that they stay ours.
"""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from functools import partial

from more_itertools import chunked
from msgspec import Struct

from waybill_connectors import values
from waybill_connectors.klaviyo import consent, journal, routes
from waybill_connectors.klaviyo.answers import Many, One
from waybill_connectors.klaviyo.api import Api
from waybill_connectors.klaviyo.directory import Directory
from waybill_connectors.klaviyo.pacing import applied, patiently
from waybill_connectors.klaviyo.profile_format import COMPLAINT, STAFF, UNSUBSCRIBE, Profile, Suppression
from waybill_connectors.toolbox import SECOND
from waybill_connectors.values import in_utc

_REASONS = {
    "Unsubscribed from Email Marketing": UNSUBSCRIBE,
    "Marked Email as Spam": COMPLAINT,
    "Manually Suppressed from Email Marketing": STAFF,
}
"""By the name of Klaviyo's own metric."""
_OURS_FROM, _OURS_UNTIL = -2 * SECOND, 30 * SECOND
"""How long after our call its unsubscribe may be dated."""


class _Name(Struct):
    name: str | None = None


class _Metric(Struct):
    id: str
    attributes: _Name


class _Id(Struct):
    id: str


class _Time(Struct):
    timestamp: int


class _Relationships(Struct):
    profile: One[_Id | None]


class _Event(Struct):
    attributes: _Time
    relationships: _Relationships


def their_last_opt_out(
    logged: Iterable[Suppression], seen: Iterable[Suppression], our_calls: Sequence[datetime]
) -> datetime | None:
    """Each of our calls accounts for one logged unsubscribe, and for any that a read showed just after it."""

    def call_behind(one: Suppression, calls: Iterable[datetime]) -> datetime | None:
        near = (at for at in calls if _OURS_FROM <= in_utc(one.timestamp) - at <= _OURS_UNTIL)
        return min(near, default=None) if one.reason == UNSUBSCRIBE else None

    theirs, unused = [one for one in seen if not call_behind(one, our_calls)], list(our_calls)
    for one in sorted(logged, key=lambda one: one.timestamp):
        if call := call_behind(one, unused):
            unused.remove(call)
        else:
            theirs.append(one)
    return max((in_utc(one.timestamp) for one in theirs), default=None)


class Wiped:
    def __init__(self, api: Api) -> None:
        self._api, self._directory = api, Directory(api)
        self._seen = defaultdict[str, dict[datetime, Suppression]](dict)
        """By profile."""
        self._reasons: dict[str, str] = {}
        """By metric."""
        self._may_look, self._asking = False, asyncio.Lock()

    async def require_access(self) -> None:
        """Raises unless the key may read what `restore` needs. A key's scopes cannot be listed."""
        async with self._asking:
            if not self._may_look:
                await self._read_metrics()
                await self._api.get(routes.EVENTS, Many[_Id], {"page[size]": 1})
                self._may_look = True

    def see(self, profiles: Iterable[Profile]) -> None:
        """Takes note of profiles whose subscription may still be queued."""
        for profile in profiles:
            for one in profile.marketing.suppression or ():
                self._seen[profile.id][one.timestamp] = one

    async def restore(self, since: Mapping[str, datetime]) -> None:
        """For addresses whose subscription has landed, each with when it was last seen without an opt-out."""
        if not since:
            return
        earliest = min(since.values()) - _OURS_UNTIL
        logged = await patiently(partial(self.logged, earliest))
        suspects = await patiently(partial(self._directory.having, "id", logged.keys() | self._seen.keys()))
        mailable = [one for one in suspects if one.address in since and not one.marketing.blocked]
        if not mailable:
            return
        ours, wiped = await journal.unsubscribes(self._api, (one.email for one in mailable), earliest), []
        for one in mailable:
            at = their_last_opt_out(
                logged.get(one.id, ()), self._seen.get(one.id, {}).values(), ours[one.email]
            )
            if at and at >= since[one.address] and not one.marketing.signed_up_after(at):
                wiped.append(one.email)
        for part in chunked(wiped, consent.UNSUBSCRIBED_AT_ONCE):
            handed = await patiently(partial(consent.unsubscribe, self._api, part))
            await applied(partial(self._are_blocked, handed.taken), "an unsubscribe")

    async def _are_blocked(self, emails: Sequence[str]) -> bool:
        return all(one.marketing.blocked for one in await self._directory.having("email", emails))

    async def logged(self, since: datetime) -> dict[str, list[Suppression]]:
        """The whole account's opt-outs, by profile."""
        if len(self._reasons) < len(_REASONS):  # a metric may exist only from its first event on
            await self._read_metrics()
        found = defaultdict(list)
        for metric, reason in self._reasons.items():
            terms = f'equals(metric_id,"{metric}"),greater-or-equal(datetime,{values.text(since)})'
            for event in await self._api.every(routes.EVENTS, Many[_Event], {"filter": terms}):
                if profile := event.relationships.profile.data:
                    at = datetime.fromtimestamp(event.attributes.timestamp, UTC)
                    found[profile.id].append(Suppression(reason, at))
        return found

    async def _read_metrics(self) -> None:
        own = {"filter": 'equals(integration.name,"Klaviyo")'}
        metrics = await self._api.every(routes.METRICS, Many[_Metric], own)
        self._reasons = {one.id: why for one in metrics if (why := _REASONS.get(one.attributes.name or ""))}
