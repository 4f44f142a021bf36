"""What an erasure leaves of a person, and what lets their records through again."""

import re
from collections.abc import Collection, Iterable
from datetime import UTC, datetime

from msgspec.structs import replace

from waybill.models.person import Person, Statement
from waybill.models.privacy import Mark, Sighting
from waybill.models.receipt import NO_CHANNEL, Receipt

NOBODY = Statement("", "", (datetime.fromtimestamp(0, UTC), 0), present=False)
"""A statement that names no record. Its opt-out lasts until any newer consent."""


def judged(seen: Sighting, of_address: Mark | None, of_record: Mark | None, *, events: bool) -> Mark | None:
    """The record's mark after this reading. It stays erased unless that is None or `renewed`."""
    marks = [one for one in (of_record, of_address) if one]
    if not marks:
        return None
    mark = max(marks, key=lambda one: one.at)
    if under_way := next((one for one in marks if one.open), None):
        return under_way
    if mark is not of_record:
        mark = Mark(mark.at)
    # A consent from before the erasure never comes back on the strength of another record's.
    follows = of_address is not None and of_address.renewed and (events or not seen.consents)
    if mark.renewed or follows or is_newer_consent(seen, mark, events=events):
        return replace(mark, renewed=True)
    return replace(mark, declined=mark.declined or seen.consents is False)


def is_newer_consent(seen: Sighting, mark: Mark, *, events: bool) -> bool:
    """Where the source does not date a consent, the record must be new, or have gone from no to yes."""
    if not seen.consents:
        return False
    if seen.consent_at:
        return seen.consent_at > mark.at
    return not events and (seen.created_at > mark.at or (mark.declined and seen.updated_at > mark.at))


def without(person: Person, gone: Iterable[Statement], left: Statement = NOBODY) -> Person:
    """Puts one statement that names no record in place of some. It keeps all that blocks the contact."""
    merged = [left, *gone, *(one for one in person.statements if not one.id)]
    remnant = replace(
        NOBODY,
        opted_out=NO_CHANNEL.union(*(one.opted_out for one in merged)),
        opted_out_at=max(one.opted_out_at for one in merged),
        granted=NO_CHANNEL.union(*(one.granted - one.consent for one in merged)),
        inherited=NO_CHANNEL.union(*(one.inherited for one in merged)),
    )
    kept = tuple(one for one in person.statements if one not in merged)
    return replace(person, statements=kept if remnant == NOBODY else (*kept, remnant))


def is_before_erasure(person: Person, at: datetime) -> bool:
    """An erasure takes the receipts, which alone knew what of that time was sent."""
    return any(not one.id and one.opted_out_at >= at.timestamp() for one in person.statements)


def addresses_of(receipt: Receipt) -> set[str]:
    return set(filter(None, (receipt.address, *receipt.addresses, *receipt.former)))


def is_about(receipt: Receipt, addresses: Collection[str]) -> bool:
    """Whether the record has one of the addresses, had one last, or goes by one as its id."""
    own = [receipt.address] if receipt.address else addresses_of(receipt)
    return any(one in addresses for one in (*own, receipt.id.lower()))


def scrubbed(receipt: Receipt, addresses: Collection[str]) -> Receipt:
    """The receipt of a record that stays, without any mention of the addresses."""
    return replace(
        receipt,
        address=None if receipt.address in addresses else receipt.address,
        addresses=tuple(one for one in receipt.addresses if one not in addresses),
        former=tuple(one for one in receipt.former if one not in addresses),
        note=blanked(receipt.note, addresses),
    )


def blanked(text: str, addresses: Iterable[str]) -> str:
    """Leaves alone a longer address that contains one of them."""
    for address in addresses:
        text = re.sub(rf"(?<![\w.+-]){re.escape(address)}(?!\.?[\w-])", "(erased)", text, flags=re.IGNORECASE)
    return text
