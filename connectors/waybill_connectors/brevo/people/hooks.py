"""Brevo's marketing webhooks. Nothing is signed, so each carries a token that only the API key gives."""

import hmac
from collections.abc import Iterator, Sequence

import msgspec
from msgspec import Struct

from waybill_connectors import Delivery, Hint, Hooks
from waybill_connectors.brevo.api import BrevoSettings

_NAME_MAX = 320


class _Update(Struct, rename="camel"):
    email: str | None = None
    email_blacklist: bool | None = None
    sms_blacklist: bool | None = None


class _Event(Struct):
    event: str | None = None
    email: str | list[str] | None = None
    content: list[_Update] | None = None
    msg_status: str | None = None
    to: str | int | None = None


def token(settings: BrevoSettings) -> str:
    return settings.secret("webhooks").hex()


class BrevoHooks(Hooks[BrevoSettings]):
    try_again = 429  # Brevo drops an event for good on any other status

    def is_authentic(self, delivery: Delivery) -> bool:
        given = delivery.headers.get("Authorization", "").encode(errors="replace")
        return hmac.compare_digest(given, f"Bearer {token(self.settings)}".encode())

    def read(self, delivery: Delivery) -> Sequence[Hint]:
        try:
            body = msgspec.json.decode(delivery.body)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            return []
        names = (name for event in (body if isinstance(body, list) else [body]) for name in _names(event))
        return [Hint("opt_outs", name) for name in dict.fromkeys(names) if len(name) <= _NAME_MAX]


def _names(body: object) -> Iterator[str]:
    """Addresses and numbers. A body's `id` is the webhook's own."""
    try:
        event = msgspec.convert(body, _Event)
    except msgspec.ValidationError:
        return
    if event.event in ("unsubscribe", "unsubscribed", "spam"):
        yield from [event.email] if isinstance(event.email, str) else event.email or ()
    elif event.event == "contact_updated":
        # Every write of the forward sync comes back as an update, and reading those would halve its speed.
        blocks = (one for one in event.content or () if one.email_blacklist or one.sms_blacklist)
        yield from (one.email for one in blocks if one.email)
    elif event.msg_status and event.to:
        yield f"+{str(event.to).lstrip('+')}"
