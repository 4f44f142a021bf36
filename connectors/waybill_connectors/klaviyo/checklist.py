"""What Waybill assumes of Klaviyo, where its documentation does not say."""

from functools import partial
from typing import Any

from waybill_connectors import Broken, Checklist, Options, Scan, expect, masked
from waybill_connectors.klaviyo import consent, fields, routes, scratch
from waybill_connectors.klaviyo.answers import Many
from waybill_connectors.klaviyo.directory import PAGE, Directory
from waybill_connectors.klaviyo.events import Events, KlaviyoEventOptions
from waybill_connectors.klaviyo.opt_outs import OptOuts
from waybill_connectors.klaviyo.pacing import APPLIED_WITHIN, NotAppliedError
from waybill_connectors.klaviyo.profile_format import UNSUBSCRIBE, Profile
from waybill_connectors.klaviyo.scratch import KlaviyoTrial, new_address, subscribed, unsubscribed, upserted
from waybill_connectors.klaviyo.wiped import Wiped
from waybill_connectors.toolbox import DAY, MINUTE, SECOND, clock

_METRIC = "Waybill certify"
_FIELDS = {
    "first_name": "Zoë",
    "last_name": "van der Berg",
    "organization": "Waybill",
    "locale": "de-DE",
    "location.city": "München",
    "location.country": "Germany",
    "location.zip": "80331",
    "waybill_certify_number": 1234.5,
    "waybill_certify_flag": True,
    "waybill_certify_tags": ["a", "b"],
    "waybill_certify_time": "2020-02-29T12:00:00Z",
}

CHECKLIST = Checklist(
    f"Klaviyo API revision {routes.REVISION}",
    scratch.SCRATCHES,
    also=[
        "It first asks Klaviyo to delete a marked address that has no profile, to learn whether the key may.",
        "It reads the newest suppressions and events, and keeps nothing of them.",
    ],
    lasting=[
        f"The metric {_METRIC}, the names of the properties waybill_certify_… and Klaviyo's record of "
        "deleted profiles may stay."
    ],
)
check = CHECKLIST.check


@check
async def opt_out_stands(trial: KlaviyoTrial) -> str:
    """A historical subscription that is older than the profile's unsubscribe does not lift it."""
    await unsubscribed(trial, address := await new_address(trial))
    async with trial.queued(scratch.WRITE):
        handed = await consent.subscribe(trial.connector.api, {address: clock.now() - DAY}, None)
        if fault := handed.refused.get(address):
            expect(fault.about_consent_time, f"It was refused in other words. {masked(fault.reason)}")
            return "It was refused as backdated."
        lifted = await scratch.shown(trial, address, lambda one: not one.marketing.blocked)
        expect(not lifted, "The profile became mailable.")
    return "It was accepted, and changed nothing in 2 minutes."


@check
async def unsubscribe_is_logged(trial: KlaviyoTrial) -> str:
    """An unsubscribe through the API is logged once, under `Unsubscribed from Email Marketing`."""
    log, since = Wiped(trial.connector.api), trial.connector.api.clock.now() - MINUTE
    await log.require_access()
    profile, began = await unsubscribed(trial, await new_address(trial)), clock.now()

    async def reasons() -> list[str]:
        return [one.reason for one in (await log.logged(since)).get(profile.id, ())]

    expect(await trial.until(reasons, APPLIED_WITHIN), "It was not logged within 2 minutes.")
    seconds = (clock.now() - began) // SECOND + 1
    await trial.pause(5 * SECOND)  # for a second event
    expect((logged := await reasons()) == [UNSUBSCRIBE], f"It was logged as {' and '.join(logged)}.")
    return f"It was logged once, within {seconds} s of showing on the profile."


@check
async def upsert_keeps_suppression(trial: KlaviyoTrial) -> str:
    """An upsert leaves a profile suppressed."""
    await unsubscribed(trial, address := await new_address(trial))
    expect((await upserted(trial, address, {})).marketing.suppression, "The profile became mailable.")
    return "The profile stayed suppressed."


@check
async def own_consent_time_joins_list(trial: KlaviyoTrial) -> str:
    """A historical subscription with the profile's own time of consent is accepted, and joins the list."""
    address, list_id = await new_address(trial), await trial.once(scratch.new_list)
    profile = await subscribed(trial, address, clock.now() - DAY, None)
    try:
        await subscribed(trial, address, consent.consent_time(profile, 0, clock.now()), list_id)
    except NotAppliedError:
        raise Broken("It was accepted, and the profile did not join within 2 minutes.") from None
    return "The profile joined the list."


@check
async def list_shows_suppressed(trial: KlaviyoTrial) -> str:
    """A list's profiles include the suppressed ones."""
    address, list_id = await new_address(trial), await trial.once(scratch.new_list)
    await subscribed(trial, address, clock.now() - DAY, list_id)
    await unsubscribed(trial, address)
    await trial.pause(10 * SECOND)  # the list may lag
    expect(await scratch.find(trial, address, list_id), "The profile left the list with its unsubscribe.")
    return "The profile stayed among them."


@check
async def filter_takes_100_addresses(trial: KlaviyoTrial) -> str:
    """The filter `any` takes 100 addresses, and finds in lower case a profile that was made with capitals."""
    await upserted(trial, address := await new_address(trial, str.upper), {})
    absent = [f"{trial.mark[-8:]}-{number}@{scratch.DOMAIN}" for number in range(PAGE - 1)]
    found = await Directory(trial.connector.api).find([*absent, address.lower()])
    expect(address.lower() in found, "The profile was not found, so an opt-out would miss it.")
    return "The profile was found."


@check
async def fields_read_back(trial: KlaviyoTrial) -> str:
    """Fields read back as they were sent.

    One that Klaviyo rewrites makes a profile go three times, and shows as different in a verification.
    """
    profile = await upserted(trial, await new_address(trial), _FIELDS)
    found = fields.held(profile.attributes, _FIELDS)
    differing = fields.differing(_FIELDS, found)
    pairs = (f"{name} was sent {_FIELDS[name]!r}, and read {found[name]!r}." for name in differing)
    expect(not differing, " ".join(pairs))
    return f"All {len(_FIELDS)} read back."


@check
async def upsert_keeps_location(trial: KlaviyoTrial) -> str:
    """An upsert keeps the parts of a location that it does not name."""
    await upserted(trial, address := await new_address(trial), {"location.city": "Bonn"})
    profile = await upserted(trial, address, {"location.zip": "53111"})
    expect((profile.attributes.location or {}).get("city"), "A new post code removed the city.")
    return "A new post code left the city."


@check
async def import_removes_property(trial: KlaviyoTrial) -> str:
    """An import can remove a property."""
    address, name = await new_address(trial), "waybill_certify_flag"
    await upserted(trial, address, {name: True})
    rows = [fields.resource({name: None, "title": "Imported"}, email=address)]
    job = {"type": "profile-bulk-import-job", "attributes": {"profiles": {"data": rows}}}
    send = partial(trial.connector.api.call, routes.IMPORT, job)
    profile = await scratch.landed(
        trial, "import", send, address, lambda one: one.attributes.title == "Imported"
    )
    expect(name not in (profile.attributes.properties or {}), "The import landed, and the property stayed.")
    return "The property was removed."


@check
async def newest_suppression_sorts_first(trial: KlaviyoTrial) -> str:
    """Sorting by the time of suppression puts the newest first."""
    at = (await trial.once(_later_of_two_unsubscribed)).marketing.suppressed_at()

    async def is_first() -> bool:
        newest = (await OptOuts(trial.connector, Options()).probe()).newest
        return bool(at and newest and newest.updated_at >= at)

    expect(await trial.until(is_first, APPLIED_WITHIN), "An older one, or none, came first.")
    return "The newest came first."


@check
async def suppressions_filter_by_time(trial: KlaviyoTrial) -> str:
    """The filter by the time of suppression lists a new unsubscribe."""
    profile = await trial.once(_later_of_two_unsubscribed)
    scan = Scan(profile.marketing.suppressed_at())

    async def is_listed() -> bool:
        page = await OptOuts(trial.connector, Options()).read(scan, None)
        return profile.id in [one.id for one in page.records]

    expect(await trial.until(is_listed, APPLIED_WITHIN), "It was not listed within 2 minutes.")
    return "It was listed."


@check
async def event_reads_back(trial: KlaviyoTrial) -> str:
    """An event reads back with its unique id in `$event_id`, or else with the properties that were sent."""
    await trial.connector.api.get(routes.EVENTS, Many[Any], {"page[size]": 1})  # or `write` would not read
    await unsubscribed(trial, address := await new_address(trial))
    write = trial.upsert(address, {"total": 1})
    try:
        async with scratch.awaited(trial):
            await Events(trial.connector, KlaviyoEventOptions(name=_METRIC), None).write([write])
    except NotAppliedError:
        raise Broken("No event that Waybill knows for its own showed within 2 minutes.") from None
    return "It read back."


CHECKLIST.out_of_reach(
    "unsubscribe_moves_suppression",
    "A person's unsubscribe moves the time of a suppression that is there already.",
    "It takes a real message, and a person who unsubscribes from it.",
)
CHECKLIST.out_of_reach(
    "opt_outs_are_logged",
    "A person's unsubscribe is logged like the API's within seconds, a complaint under "
    "`Marked Email as Spam`, and a block by staff under `Manually Suppressed from Email Marketing`.",
    "It takes a real message, or a person in Klaviyo's pages.",
)
CHECKLIST.out_of_reach(
    "history_starts_no_flow",
    "A historical subscription and an event with `backfill` start no flow.",
    "It takes a flow, which would mail someone if this were wrong.",
)
CHECKLIST.out_of_reach(
    "event_creates_no_profile",
    "An event that names a deleted profile by its id alone does not bring its address back.",
    "A dropped event looks like a late one, which could leave a mailable profile after the cleaning.",
)


async def _later_of_two_unsubscribed(trial: KlaviyoTrial) -> Profile:
    await unsubscribed(trial, await new_address(trial))
    await trial.pause(2 * SECOND)
    return await unsubscribed(trial, await new_address(trial))
