"""A contact as it reads back, and what it shows of blocks and objections."""

from datetime import datetime
from typing import Any

from msgspec import Struct

from waybill_connectors import EMAIL, NO_CHANNEL, SMS, Channels
from waybill_connectors.brevo.people.attributes import PHONES
from waybill_connectors.toolbox import canonical_address
from waybill_connectors.values import in_utc

_BY_ADMIN = "adminUnsubscription"
"""A block by the account's staff, and maybe one through the API. The person did not ask for either."""


class _Event(Struct, rename="camel"):
    event_time: datetime | None = None
    campaign_id: int | None = None


class Statistics(Struct, rename="camel"):
    hard_bounces: list[Any] | None = None
    complaints: list[_Event] | None = None
    unsubscriptions: dict[str, list[_Event] | None] | None = None
    message: None = None
    """Only an error has one. Every other field may be missing, so this is what makes an error unreadable."""

    @property
    def objected(self) -> bool:
        own = (events for kind, events in (self.unsubscriptions or {}).items() if kind != _BY_ADMIN)
        return any([self.hard_bounces, self.complaints, *own])

    @property
    def own_unsubscribes(self) -> list[tuple[int, datetime]]:
        """Each with its campaign, or 0."""
        events = (self.unsubscriptions or {}).get("userUnsubscription") or ()
        return [(event.campaign_id or 0, in_utc(event.event_time)) for event in events if event.event_time]

    @property
    def complaint_times(self) -> list[datetime]:
        return [in_utc(event.event_time) for event in self.complaints or () if event.event_time]

    @property
    def block_times(self) -> list[datetime]:
        """By Brevo's clock."""
        times = (event.event_time for event in (self.unsubscriptions or {}).get(_BY_ADMIN) or ())
        return [in_utc(time) for time in times if time]


class _ConsentGroup(Struct):
    status: str


class Contact(Struct, rename="camel", gc=False):
    id: int
    created_at: datetime
    email_blacklisted: bool
    sms_blacklisted: bool | None = None
    email: str | None = None
    attributes: dict[str, Any] | None = None
    list_ids: list[int] | None = None
    list_unsubscribed: list[int] | None = None
    consent_groups: list[_ConsentGroup] | None = None
    statistics: Statistics | None = None
    modified_at: datetime | None = None

    @property
    def address(self) -> str:
        return canonical_address(self.email or "")

    @property
    def blocked(self) -> Channels:
        return (EMAIL if self.email_blacklisted else NO_CHANNEL) | (
            SMS if self.sms_blacklisted else NO_CHANNEL
        )

    @property
    def objected(self) -> bool:
        """Whether the person turned email down, as far as the last 90 days of statistics show."""
        left_group = any(group.status != "subscribed" for group in self.consent_groups or ())
        return bool(self.list_unsubscribed or left_group or (self.statistics and self.statistics.objected))

    @property
    def phones(self) -> dict[str, str]:
        """By attribute, in E.164."""
        held = self.attributes or {}
        return {name: f"+{str(held[name]).lstrip('+')}" for name in PHONES if held.get(name)}

    def is_on(self, list_id: int) -> bool:
        return list_id in (self.list_ids or ())

    def may_join(self, list_id: int) -> bool:
        """Joining starts the list's automations, which mail a blocklisted contact like any other."""
        return not self.email_blacklisted and list_id not in (self.list_unsubscribed or ())

    def is_settled_on(self, list_id: int) -> bool:
        """Whether a write has nothing more to do about the list."""
        return self.is_on(list_id) or not self.may_join(list_id)
