"""The records that a live check makes in Brevo, and how each is removed."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from waybill_connectors import (
    Broken,
    Failure,
    Marked,
    Missing,
    NotTried,
    RunError,
    Scratch,
    Throttled,
    Trial,
    fictional_number,
    masked,
)
from waybill_connectors.brevo.answers import Rejected
from waybill_connectors.brevo.connection import Connection
from waybill_connectors.brevo.people import subscriptions
from waybill_connectors.brevo.people.attributes import Attribute
from waybill_connectors.brevo.people.audience import BrevoAudience
from waybill_connectors.brevo.people.contact_format import Contact
from waybill_connectors.brevo.people.creation import create_attribute, create_list, list_named
from waybill_connectors.brevo.people.directory import find, find_all
from waybill_connectors.brevo.people.processes import ImportTurn
from waybill_connectors.toolbox import HOUR, MINUTE, SECOND, clock

BrevoTrial = Trial[Connection]

SHOWN_WITHIN = MINUTE
_HOURLY_SHARE = 50
_IMPORTED_WITHIN = 15 * MINUTE
_TRIES_FOR_A_NUMBER = 5


async def _await_imports(trial: BrevoTrial, _: Marked) -> None:
    async def none_is_open() -> bool:
        return await ImportTurn(trial.connector.api).worth_waiting_for() is None

    if not await trial.until(none_is_open, _IMPORTED_WITHIN, longest_pause=5 * MINUTE):
        raise RunError(Failure.PROVIDER_UNAVAILABLE, "an import is still open")


async def _remove_contact(trial: BrevoTrial, contact: Marked) -> None:
    for address in {contact.name, contact.name.lower()}:
        if not await BrevoAudience(trial.connector.api, None).delete(address):
            raise RunError(Failure.NODE_FAILED, "Brevo refused to delete it")


async def _remove_list(trial: BrevoTrial, marked: Marked) -> None:
    if found := await list_named(trial.connector.api, marked.name):
        await trial.connector.api.delete(f"/contacts/lists/{found.id}", {})


async def _remove_attribute(trial: BrevoTrial, marked: Marked) -> None:
    for one in await attributes(trial):
        if one.name.upper() == marked.name:
            await trial.connector.api.delete(f"/contacts/attributes/{one.category}/{one.name}", {})


async def _remove_webhooks(trial: BrevoTrial, url: Marked) -> None:
    for finding in await subscriptions.unsubscribe(trial.connector.api, url.name):
        if finding.level == "error":
            raise RunError(Failure.NODE_FAILED, finding.message)


IMPORT = Scratch("import", 3, "imports of its own contacts into its own list", _await_imports, queued=True)
CONTACT = Scratch(
    "contact",
    30,
    "contacts waybill-certify-…@example.com or a subdomain of it, some with a fictional number "
    "(+1 202 555 01xx)",
    _remove_contact,
)
LIST = Scratch("list", 3, "lists waybill-certify-…, in the first folder", _remove_list)
ATTRIBUTE = Scratch("attribute", 10, "contact attributes WAYBILL_CERTIFY_…", _remove_attribute)
WEBHOOKS = Scratch(
    "webhooks",
    2,
    "pairs of marketing webhooks, to an address in .invalid that leads nowhere",
    _remove_webhooks,
)
SCRATCHES = IMPORT, WEBHOOKS, CONTACT, LIST, ATTRIBUTE


async def spend_hourly(trial: BrevoTrial, calls: int = 1) -> None:
    """Checks keep to half of the hourly pool, since bulk blocks and opt-outs from SMS draw on it too."""
    redis, key = trial.connector.context.redis, trial.connector.api.key("certify")
    pipeline = redis.pipeline()
    pipeline.incrby(key, calls)
    pipeline.expire(key, HOUR, nx=True)
    pipeline.ttl(key)
    used, _, left = await pipeline.execute()
    if used > _HOURLY_SHARE:
        raise Throttled(left * SECOND, by_vendor=False)


async def new_address(trial: BrevoTrial, spell: Callable[[str], str] = "{}@example.com".format) -> str:
    return await trial.new(CONTACT, spell)


async def create(trial: BrevoTrial, address: str, **fields: object) -> None:
    """It is blocked unless `fields` say otherwise. Without `updateEnabled` this changes no other contact."""
    body = {"email": address, "emailBlacklisted": True, "smsBlacklisted": True, **fields}
    await trial.connector.api.save("POST", "/contacts", body)


async def read(trial: BrevoTrial, address: str, shows: Callable[[Contact], object] = bool) -> Contact:
    """A read may lag, so this waits for the contact to show a change. It returns it either way."""
    found = None

    async def look() -> object:
        nonlocal found
        return (found := await find(trial.connector.api, address)) and shows(found)

    await trial.until(look, SHOWN_WITHIN)
    if found is None:
        raise Broken("A contact that the check had made could not be read.")
    return found


async def new_contact(trial: BrevoTrial, **fields: object) -> Contact:
    await create(trial, address := await new_address(trial), **fields)
    return await read(trial, address)


async def new_contact_with_number(trial: BrevoTrial, held: Mapping[str, Any] = {}) -> Contact:
    """Brevo refuses a number that another contact has, so this one's is surely its own."""
    address, why = await new_address(trial), ""
    for _ in range(_TRIES_FOR_A_NUMBER):
        try:
            await create(trial, address, attributes={**held, "SMS": fictional_number()})
            return await read(trial, address)
        except Rejected as rejection:
            why = rejection.message
    raise NotTried(f"Brevo took no contact with a fictional number: {masked(why)}")


async def exists(trial: BrevoTrial, address: str) -> bool:
    return bool(await find_all(trial.connector.api, address))


async def new_list(trial: BrevoTrial) -> int:
    api = trial.connector.api
    if not (await api.page("/contacts/folders", list[dict[str, Any]], {"limit": 1, "offset": 0})).rows:
        raise NotTried("The account has no folder to put a list in.")
    made = await create_list(api, await trial.new(LIST))
    if made.finding.level == "error":
        raise NotTried(masked(made.finding.message))
    return int(made.options["list_id"])


async def new_attribute_name(trial: BrevoTrial, length: int = 0) -> str:
    return await trial.new(ATTRIBUTE, lambda word: word.upper().replace("-", "_").ljust(length, "X"))


async def attributes(trial: BrevoTrial) -> list[Attribute]:
    return (await trial.connector.api.page("/contacts/attributes", list[Attribute])).rows


async def typed_attributes(trial: BrevoTrial) -> dict[str, str]:
    """The name of a new attribute, by its type."""
    names = {}
    for kind in ("text", "number", "date", "boolean"):
        wanted = Missing(kind="attribute", name=await new_attribute_name(trial), type=kind)
        if (finding := (await create_attribute(trial.connector.api, wanted)).finding).level == "error":
            raise NotTried(finding.message)
        names[kind] = wanted.name
    return names


async def run_import(trial: BrevoTrial, rows: Sequence[object], flags: Mapping[str, bool]) -> int:
    """Returns the seconds that it took at most. A row for a new contact proves that it was applied."""
    turn, list_id = ImportTurn(trial.connector.api), await trial.once(new_list)
    witness = await new_address(trial)

    async def has_ended() -> bool:
        await spend_hourly(trial)
        found = await turn.process(process)
        return found is not None and not found.open

    await spend_hourly(trial)
    await turn.take(trial.mark)
    async with trial.queued(IMPORT):
        began, process = (
            clock.now(),
            await turn.start(trial.mark, list_id, [*rows, {"email": witness}], flags),
        )
        try:
            if not await trial.until(has_ended, _IMPORTED_WITHIN, longest_pause=5 * MINUTE):
                raise RunError(Failure.PROVIDER_UNAVAILABLE, "the import did not end within 15 minutes")
        finally:
            await turn.release(trial.mark, process)
    seconds = (clock.now() - began) // SECOND + 1
    with suppress(Broken):
        await read(trial, witness)
        return seconds
    raise RunError(Failure.PROVIDER_UNAVAILABLE, "the import ended without creating its new contact")
