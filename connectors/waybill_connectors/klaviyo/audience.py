"""Blocks by unsubscribing, which applies at once. A suppression job takes hours, and a list blocks nobody."""

import asyncio
from collections.abc import Collection, Sequence
from datetime import datetime
from functools import cache, partial

from more_itertools import chunked

from waybill_connectors import (
    NO_GROUNDS,
    Audience,
    BulkBlocks,
    Channels,
    Grounds,
    Pending,
    Refused,
    Standing,
    Throttled,
)
from waybill_connectors.klaviyo import consent, lists, pacing, routes
from waybill_connectors.klaviyo.answers import Denied, Rejected
from waybill_connectors.klaviyo.api import Api
from waybill_connectors.klaviyo.directory import PAGE, Directory
from waybill_connectors.klaviyo.pacing import NotAppliedError, applied, each, patiently
from waybill_connectors.klaviyo.profile_format import Entry, Profile
from waybill_connectors.klaviyo.subscriber import Subscriber
from waybill_connectors.toolbox import SECOND, Batcher, clock

_SETTLED = 2 * SECOND
_DELETION_SHARE = 1 / 8
"""An erasure waits so much of the usual time, and then asks again later."""


class Unsubscribes(BulkBlocks):
    minimum = 50

    def __init__(self, api: Api, directory: Directory) -> None:
        self._api, self._directory = api, directory

    async def start(self, addresses: Collection[str], channels: Channels) -> str:
        taken = list[str]()

        async def block(part: Sequence[str]) -> None:
            # Read again, since the call would create a profile, or hide a new unsubscribe under our time.
            found = await self._directory.find(part)
            emails = [one.email for each in found.values() for one in each if not one.marketing.blocked]
            for group in chunked(emails, consent.UNSUBSCRIBED_AT_ONCE):
                taken.extend((await consent.unsubscribe(self._api, group)).taken)

        try:
            await each(lambda part: patiently(partial(block, part)), chunked(addresses, PAGE))
        except Throttled:
            if not taken:
                raise
        return "accepted"

    async def pending(self, ticket: str | None, began: datetime) -> Pending | None:
        """There is no job to ask after. The engine reads each back, and blocks the rest singly."""
        left = began + (_SETTLED if ticket else pacing.APPLIED_WITHIN) - clock.now()
        return Pending(left) if left.total_seconds() > 0 else None


class KlaviyoAudience(Audience):
    late_writes_unblock = True

    def __init__(self, api: Api, list_id: str | None) -> None:
        self._api, self.list_id, self._directory = api, list_id, Directory(api, list_id)
        self.bulk_blocks = Unsubscribes(api, self._directory)
        self._subscriber = cache(partial(Subscriber, api))
        # Leaving a list allows few calls, so lanes share them.
        self._leaving = cache(lambda list_id: Batcher(partial(self._leave_together, list_id)))

    async def look(self, address: str) -> Standing | None:
        return self._standing(await self._directory.entry(address))

    async def survey(self, addresses: Collection[str]) -> dict[str, Standing | None]:
        entries = await self._directory.entries(addresses)
        return {address: self._standing(entries.get(address)) for address in addresses}

    async def members(self, list_id: str, addresses: Collection[str]) -> Collection[str]:
        return await self._directory.members(list_id, addresses)

    async def stamp(self, address: str) -> float:
        return self._stamp(await self._directory.profiles(address))

    async def block(self, address: str, channels: Channels, *, leave: Collection[str] = ()) -> None:
        profiles = await self._directory.profiles(address)
        if "email" in channels and (emails := [one.email for one in profiles if not one.marketing.blocked]):
            await self._unsubscribe(emails)
            await applied(partial(self._is_blocked, address, if_absent=True), "an unsubscribe")
        for list_id in leave if profiles else ():
            await self._leaving(list_id)(profiles)

    async def create_blocked(self, address: str, channels: Channels) -> bool:
        if await self._directory.profiles(address):
            return False
        await self._unsubscribe([address])  # in one step, so that the profile is never mailable
        await applied(partial(self._is_blocked, address, if_absent=False), "an unsubscribe")
        return True

    async def unblock(self, address: str, channels: Channels, grounds: Grounds = NO_GROUNDS) -> None:
        seen_at, profiles = self._api.clock.now(), await self._directory.profiles(address)
        stamp, blocked = self._stamp(profiles), [one for one in profiles if one.marketing.blocked]
        as_seen = grounds.stamp in (0, stamp) and all(one.marketing.liftable for one in profiles)
        if not ("email" in channels and blocked and as_seen):
            return
        at = await self._time_after(blocked, grounds.consent_at)
        handed = await self._subscriber(None).subscribe({one.email: at for one in blocked})
        try:
            if handed.refused:
                raise Refused(next(iter(handed.refused.values())).reason)
            await self._subscriber(None).await_landing(address, max(seen_at, at))
        except (Refused, NotAppliedError):
            if await self.stamp(address) == stamp:
                raise

    async def join(self, address: str, lists: Collection[str]) -> None:
        """By a quiet subscription, since adding a profile to a list would start the list's flows."""
        await each(partial(self._join, address), lists)

    async def leave(self, list_id: str, addresses: Collection[str]) -> None:
        async def ids(part: Sequence[str]) -> list[str]:
            found = await patiently(partial(self._directory.members, list_id, part))
            return [one.id for profiles in found.values() for one in profiles]

        found = await each(ids, chunked(addresses, PAGE))
        await patiently(partial(lists.leave, self._api, list_id, [id for part in found for id in part]))

    async def delete(self, address: str) -> bool:
        async def is_gone() -> bool:
            return not await self._directory.profiles(address)

        try:
            for one in await self._directory.profiles(address):
                profile = {"data": {"type": "profile", "attributes": {"email": one.email}}}
                job = {"type": "data-privacy-deletion-job", "attributes": {"profile": profile}}
                await self._api.call(routes.DELETE, job)
        except (Denied, Rejected):
            return False
        await applied(is_gone, "the deletion", _DELETION_SHARE)
        return True

    def _standing(self, entry: Entry | None) -> Standing | None:
        return entry.standing(self._api.clock, self.list_id) if entry else None

    def _stamp(self, profiles: Sequence[Profile]) -> float:
        standing = self._standing(Entry(profiles))
        return standing.stamp if standing else 0

    async def _unsubscribe(self, emails: Sequence[str]) -> None:
        for fault in (await consent.unsubscribe(self._api, emails)).refused.values():
            raise Refused(fault.reason)

    async def _is_blocked(self, address: str, *, if_absent: bool) -> bool:
        profiles = await self._directory.profiles(address)
        return all(one.marketing.blocked for one in profiles) if profiles else if_absent

    async def _is_open(self, address: str) -> bool:
        return not any(one.marketing.blocked for one in await self._directory.profiles(address))

    async def _time_after(self, blocked: Sequence[Profile], consent_at: float) -> datetime:
        """Klaviyo dates our block to its call, which may have come after the consent that ends it."""
        at = consent.consent_time(None, consent_at, self._api.clock.now())
        if times := list(filter(None, (one.marketing.suppressed_at() for one in blocked))):
            at = max(at, max(times) + SECOND)
            # It must also lie in Klaviyo's past.
            await asyncio.sleep(min((at + SECOND - self._api.clock.now()), 5 * SECOND).total_seconds())
        return at

    async def _join(self, address: str, list_id: str) -> None:
        if not await lists.describe(self._api, list_id):
            return
        seen_at, profiles = self._api.clock.now(), await self._directory.profiles(address)
        if not profiles or Entry(profiles).suppressed:
            return
        times = {profiles[0].email: consent.consent_time(profiles[0], 0, seen_at)}
        if (await self._subscriber(list_id).subscribe(times)).taken:  # or they have just unsubscribed
            try:
                await self._subscriber(list_id).await_landing(address, seen_at)
            except NotAppliedError:
                if await self._is_open(address):  # or it landed, and a block followed
                    raise

    async def _leave_together(self, list_id: str, people: list[Sequence[Profile]]) -> list[None]:
        await lists.leave(self._api, list_id, {one.id for profiles in people for one in profiles})
        return [None] * len(people)
