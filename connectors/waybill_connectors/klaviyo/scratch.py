"""The records that a live check makes in Klaviyo, and how each is removed."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from datetime import datetime
from functools import partial

from msgspec import Struct

from waybill_connectors import Broken, Failure, Marked, NotTried, RunError, Scratch, Trial, masked
from waybill_connectors.klaviyo import consent, fields, routes
from waybill_connectors.klaviyo.answers import Many, One, Rejected, parse
from waybill_connectors.klaviyo.api import Handed
from waybill_connectors.klaviyo.connection import Connection
from waybill_connectors.klaviyo.directory import Directory
from waybill_connectors.klaviyo.fields import Values
from waybill_connectors.klaviyo.lists import ListFacts
from waybill_connectors.klaviyo.pacing import APPLIED_WITHIN, NotAppliedError
from waybill_connectors.klaviyo.profile_format import Profile
from waybill_connectors.toolbox import HOUR, MINUTE, clock

KlaviyoTrial = Trial[Connection]

DOMAIN = "klaviyo-demo.com"
"""The one in Klaviyo's own examples. It drops events for addresses at example.com."""
_SHOWN = ("first_name", "last_name", "organization", "locale", "title", "location", "properties")
_DELETED_WITHIN = 10 * MINUTE
_LOST_AFTER = HOUR


class _List(Struct):
    id: str
    attributes: ListFacts


async def _await_write(trial: KlaviyoTrial, write: Marked) -> None:
    """Most have no job to ask after."""
    await trial.pause(write.at + APPLIED_WITHIN - clock.now())


async def _outlast_write(_: KlaviyoTrial, write: Marked) -> None:
    if clock.now() < write.at + _LOST_AFTER:
        raise RunError(Failure.PROVIDER_UNAVAILABLE, "Klaviyo may yet apply it. Check again in an hour")


async def _remove_profile(trial: KlaviyoTrial, marked: Marked) -> None:
    async def is_gone() -> bool:
        return await find(trial, marked.name) is None

    if profile := await find(trial, marked.name):
        await _ask_for_deletion(trial, profile.email)
        if not await trial.until(is_gone, _DELETED_WITHIN):
            raise RunError(
                Failure.PROVIDER_UNAVAILABLE, "Klaviyo accepted its deletion, and has yet to apply it"
            )


async def _remove_list(trial: KlaviyoTrial, marked: Marked) -> None:
    for one in await _lists_named(trial, marked.name):
        await trial.connector.api.call(routes.DELETE_LIST, None, id=one.id)


WRITE = Scratch(
    "write",
    30,
    "upserts, imports, events, quiet subscriptions and unsubscribes, all of its own profiles",
    _await_write,
    queued=True,
)
OVERDUE = Scratch(
    "overdue write",
    WRITE.most,
    "of those may land after the check, if Klaviyo is slow. The report then names the profiles",
    _outlast_write,
    queued=True,
)
PROFILE = Scratch("profile", 15, f"profiles waybill-certify-…@{DOMAIN}", _remove_profile)
LIST = Scratch("list", 2, "lists waybill-certify-…", _remove_list)
SCRATCHES = WRITE, OVERDUE, PROFILE, LIST


async def new_address(trial: KlaviyoTrial, spell: Callable[[str], str] = str) -> str:
    await trial.once(_may_clean_up)
    return await trial.new(PROFILE, lambda word: f"{spell(word)}@{DOMAIN}")


async def new_list(trial: KlaviyoTrial) -> str:
    await _lists_named(trial, trial.mark)  # a key that may not read lists could not remove one
    attributes = {"name": await trial.new(LIST), "opt_in_process": "single_opt_in"}
    try:
        reply = await trial.connector.api.call(routes.CREATE_LIST, {"type": "list", "attributes": attributes})
    except Rejected as rejection:
        raise NotTried(f"No list could be made. {masked(rejection.faults[0].reason)}") from None
    return parse(reply, One[_List]).data.id


async def find(trial: KlaviyoTrial, address: str, list_id: str | None = None) -> Profile | None:
    directory = Directory(trial.connector.api, attributes=_SHOWN)
    found = await directory.having("email", {address, address.lower()}, list_id)
    return next((one for one in found if one.email.lower() == address.lower()), None)


async def shown(
    trial: KlaviyoTrial, address: str, shows: Callable[[Profile], object], list_id: str | None = None
) -> Profile | None:
    """Waits for the profile to show something."""

    async def look() -> Profile | None:
        profile = await find(trial, address, list_id)
        return profile if profile and shows(profile) else None

    return await trial.until(look, APPLIED_WITHIN)


@asynccontextmanager
async def awaited(trial: KlaviyoTrial) -> AsyncIterator[None]:
    """Goes round a write and the wait for it. One that has not shown can still make its profile anew."""
    async with trial.queued(WRITE):
        try:
            yield
        except NotAppliedError:
            await trial.new(OVERDUE)
            raise


async def landed(
    trial: KlaviyoTrial,
    what: str,
    send: Callable[[], Awaitable[object]],
    address: str,
    shows: Callable[[Profile], object],
    list_id: str | None = None,
) -> Profile:
    async with awaited(trial):
        if isinstance(handed := await send(), Handed) and handed.refused:
            raise Broken(f"The {what} was refused. {masked(handed.refused[address].reason)}")
        if (profile := await shown(trial, address, shows, list_id)) is None:
            raise NotAppliedError(f"the {what}")
    return profile


async def upserted(trial: KlaviyoTrial, address: str, sent: Values) -> Profile:
    """A new title tells that this very write has landed."""
    title = f"{trial.mark} {trial.connector.context.calls}"
    resource = fields.resource({**sent, "title": title}, email=address)
    send = partial(trial.connector.api.call, routes.UPSERT, resource)
    return await landed(trial, "upsert", send, address, lambda one: one.attributes.title == title)


async def subscribed(trial: KlaviyoTrial, address: str, at: datetime, list_id: str | None) -> Profile:
    send = partial(consent.subscribe, trial.connector.api, {address: at}, list_id)
    return await landed(
        trial, "subscription", send, address, lambda one: one.marketing.consent == "SUBSCRIBED", list_id
    )


async def unsubscribed(trial: KlaviyoTrial, address: str) -> Profile:
    send = partial(consent.unsubscribe, trial.connector.api, [address])
    return await landed(trial, "unsubscribe", send, address, lambda one: one.marketing.suppression)


async def _may_clean_up(trial: KlaviyoTrial) -> None:
    """A key's scopes cannot be listed. So this asks to delete a marked address that no profile will have."""
    await find(trial, address := f"{trial.mark}-0@{DOMAIN}")
    with suppress(Rejected):
        await _ask_for_deletion(trial, address)


async def _ask_for_deletion(trial: KlaviyoTrial, email: str) -> None:
    profile = {"data": {"type": "profile", "attributes": {"email": email}}}
    job = {"type": "data-privacy-deletion-job", "attributes": {"profile": profile}}
    await trial.connector.api.call(routes.DELETE, job)


async def _lists_named(trial: KlaviyoTrial, name: str) -> list[_List]:
    found = await trial.connector.api.get(routes.LISTS, Many[_List], {"filter": f'equals(name,"{name}")'})
    # Should the filter ever be ignored, no other list may be taken for the check's own.
    return [one for one in found.data if one.attributes.name == name]
