"""One marketing webhook for each channel. Brevo may take the same one twice, so they are listed first."""

from contextlib import suppress

from msgspec import Struct

from waybill_connectors import Finding
from waybill_connectors.brevo.answers import Rejected
from waybill_connectors.brevo.api import Api

_EVENTS = {"email": ["unsubscribed", "spam", "contactUpdated"], "sms": ["unsubscribed"]}
_REFUSED = (
    "Brevo refused the webhook. WAYBILL_PUBLIC_URL must be reachable from the internet, "
    "and an account holds at most 40 webhooks."
)
_NO_SMS = "Brevo refused the webhook for SMS, so those opt-outs wait for the schedule."


class _Webhook(Struct):
    id: int
    url: str
    description: str | None = None
    events: list[str] | None = None
    auth: dict[str, object] | None = None


async def subscribe(api: Api, url: str, token: str) -> list[Finding]:
    present = await _listed(api, url)
    if not await _keep(api, present, "email", url, token):
        return [Finding(level="error", message=_REFUSED)]
    if not await _keep(api, present, "sms", url, token):
        return [
            Finding(level="ok", message="Brevo sends unsubscribes and complaints about email."),
            Finding(level="warning", message=_NO_SMS),
        ]
    return [Finding(level="ok", message="Brevo sends unsubscribes and complaints, for email and SMS.")]


async def unsubscribe(api: Api, url: str) -> list[Finding]:
    for webhook in await _listed(api, url):
        with suppress(Rejected):  # the next listing tells
            await api.save("DELETE", f"/webhooks/{webhook.id}", None)
    if await _listed(api, url):
        return [Finding(level="error", message="Brevo did not delete every webhook.")]
    return [Finding(level="ok", message="Brevo has no webhook for this address any more.")]


async def _keep(api: Api, present: list[_Webhook], channel: str, url: str, token: str) -> bool:
    """Makes the channel's webhook, or mends it, as after a new API key. False if Brevo refuses."""
    description, events = f"Waybill: opt-outs ({channel})", _EVENTS[channel]
    auth = {"type": "bearer", "token": token}
    body = {"url": url, "description": description, "events": events, "auth": auth, "batched": False}
    found = next((one for one in present if one.description == description), None)
    try:
        if found is None:
            await api.save("POST", "/webhooks", body | {"type": "marketing", "channel": channel})
        elif found.auth != auth or not set(events) <= set(found.events or ()):
            await api.save("PUT", f"/webhooks/{found.id}", body)
    except Rejected:
        return False
    return True


async def _listed(api: Api, url: str) -> list[_Webhook]:
    try:
        page = await api.page("/webhooks", list[_Webhook], {"type": "marketing"})
    except Rejected as rejection:
        if rejection.code == "document_not_found":
            return []
        raise
    return [webhook for webhook in page.rows if webhook.url == url]
