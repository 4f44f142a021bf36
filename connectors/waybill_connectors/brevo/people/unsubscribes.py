"""Tells a person's own opt-out from any other block. That takes calls for each contact, so Redis keeps it."""

from contextlib import suppress
from datetime import datetime
from hashlib import blake2b
from typing import TypeVar

from msgspec import Struct, msgpack
from redis.exceptions import RedisError

from waybill_connectors import OptOut
from waybill_connectors.brevo.answers import Rejected
from waybill_connectors.brevo.api import Api
from waybill_connectors.brevo.people.contact_format import Contact, Statistics
from waybill_connectors.brevo.people.directory import older_statistics
from waybill_connectors.toolbox import DAY, HOUR, MINUTE
from waybill_connectors.values import in_utc

T = TypeVar("T")

_SETTLED = HOUR
"""Statistics may lag behind the block, so those read this soon after a change are read again."""
_TRUSTED = 7 * DAY
"""An unsubscribe by someone who is blocked already may change nothing that a listing shows."""
_KEPT = 60 * DAY
_CAMPAIGNS_TRUSTED = 5 * MINUTE
"""Listing them draws on the hourly pool."""
_CAMPAIGNS_AT_ONCE = 1000


class _History(Struct, array_like=True):
    read_at: datetime
    complained_at: datetime | None = None
    unsubscribed_at: dict[int, datetime] = {}
    """By campaign."""

    def add(self, statistics: Statistics) -> None:
        self.complained_at = _latest([self.complained_at, *statistics.complaint_times])
        for campaign, at in statistics.own_unsubscribes:
            self.unsubscribed_at[campaign] = max(at, self.unsubscribed_at.get(campaign, at))


class _SmsCampaigns(Struct, array_like=True):
    read_at: datetime
    ids: set[int]


class _Campaign(Struct):
    id: int


class Unsubscribes:
    def __init__(self, api: Api, secret: bytes) -> None:
        self._api, self._secret, self._key = api, secret, api.key("unsubscribes")

    async def opt_out_of(self, contact: Contact, unchanged_since: datetime | None) -> OptOut:
        """Without `unchanged_since`, Brevo is asked whatever is known."""
        if not contact.blocked:
            return OptOut()
        history = await self._history(contact, unchanged_since)
        times = history.unsubscribed_at
        # An unsubscribe names its campaign, and not its channel.
        by_sms = await self._sms_campaigns(max(times.values())) if times and contact.sms_blacklisted else ()
        email_at = _latest([history.complained_at, *(at for id, at in times.items() if id not in by_sms)])
        sms_at = _latest([at for id, at in times.items() if id in by_sms])
        email = contact.email if email_at and contact.email_blacklisted else None
        phone = contact.phones.get("SMS") if sms_at else None
        return OptOut(email, email_at if email else None, phone, sms_at if phone else None)

    async def _history(self, contact: Contact, unchanged_since: datetime | None) -> _History:
        # With the address in its name, an opt-out does not follow a contact that is renamed.
        name = blake2b(
            f"{contact.id} {contact.address}".encode(), key=self._secret, digest_size=12
        ).hexdigest()
        known, now = await self._load(name, _History), self._api.clock.now()
        if known and unchanged_since and known.read_at > max(unchanged_since + _SETTLED, now - _TRUSTED):
            return known
        history = known or _History(in_utc(contact.created_at))
        recent = await self._api.get(f"/contacts/{contact.id}/campaignStats", Statistics)
        history.add(recent)
        # An unsubscribe from SMS could hide an older one from email, so then all of them are read.
        if contact.sms_blacklisted or not (recent.own_unsubscribes or recent.complaint_times):
            async for older in older_statistics(self._api, contact.id, history.read_at):
                history.add(older)
                if not contact.sms_blacklisted and (older.own_unsubscribes or older.complaint_times):
                    break
        history.read_at = now
        await self._save(name, history)
        return history

    async def _sms_campaigns(self, as_of: datetime) -> set[int]:
        known, now = await self._load("campaigns", _SmsCampaigns), self._api.clock.now()
        if known and known.read_at > min(as_of, now - _CAMPAIGNS_TRUSTED):
            return known.ids
        ids: set[int] = set()
        with suppress(Rejected):  # as an empty listing may be answered
            while True:
                offset = len(ids)
                params = {"limit": _CAMPAIGNS_AT_ONCE, "offset": offset}
                page = await self._api.page("/smsCampaigns", list[_Campaign], params, name="campaigns")
                ids.update(campaign.id for campaign in page.rows)
                if len(ids) < offset + _CAMPAIGNS_AT_ONCE:
                    break
        await self._save("campaigns", _SmsCampaigns(now, ids))
        return ids

    async def _load(self, name: str, shape: type[T]) -> T | None:
        with suppress(RedisError):
            if isinstance(stored := await self._api.context.redis.hget(self._key, name), bytes):
                return msgpack.decode(stored, type=shape)
        return None

    async def _save(self, name: str, value: Struct) -> None:
        with suppress(RedisError):
            pipeline = self._api.context.redis.pipeline(transaction=False)
            pipeline.hset(self._key, name, msgpack.encode(value))
            pipeline.expire(self._key, _KEPT)
            await pipeline.execute()


def _latest(times: list[datetime | None]) -> datetime | None:
    return max(filter(None, times), default=None)
