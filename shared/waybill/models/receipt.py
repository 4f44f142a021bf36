"""What the registry knows of one record and one address. These exist by the million, hence msgspec."""

from datetime import datetime
from enum import StrEnum, auto

from msgspec import Struct

Channels = frozenset[str]
EMAIL: Channels = frozenset({"email"})
SMS: Channels = frozenset({"sms"})
NO_CHANNEL: Channels = frozenset()

Version = tuple[datetime, float]
"""A record's `updated_at`, then the time it was read: at equal `updated_at` the later read wins."""


class Outcome(StrEnum):
    WRITTEN = auto()
    WITHDRAWN = auto()
    DELETED = auto()
    REFUSED = auto()
    SKIPPED = auto()
    PARKED = auto()
    IN_DOUBT = auto()
    WITHDRAWAL_FAILED = auto()


class Receipt(Struct, array_like=True, gc=False):
    """Stored by position: add fields only at the end, with a default."""

    id: str
    outcome: Outcome
    version: Version
    fingerprint: bytes
    """A keyed hash of the record as it is written, with the consent decision."""
    revision: int
    run: str
    at: float
    """When the outcome was reached, in seconds since 1970."""
    epoch: int
    sent: bool = False
    """Whether the destination has, or may have, heard of this record."""
    granted: Channels = NO_CHANNEL
    """Every channel for which we have, or may have, passed on consent."""
    addresses: tuple[str, ...] = ()
    """Where the destination knows this record, the present address first."""
    consents: bool = False
    """Whether it holds its present address with consent."""
    note: str = ""
    entry: str | None = None
    """The DLQ entry that lists it, from a refusal until a write is confirmed."""
    doubt: tuple[int, float] | None = None
    """Of the writes in doubt that could still land: the oldest revision, and the latest time."""
    recheck_at: float | None = None
    misses: int = 0
    """Bulk jobs in a row that ended without this write showing."""


class Hold(Struct, frozen=True):
    """One record's reason to keep an address blocked."""

    channels: Channels
    version: Version
    inherited: Channels = NO_CHANNEL
    """Opt-outs that its owner made at the destination under an earlier address. Nothing lifts them."""


class Block(Struct, frozen=True):
    """Why an address is blocked in one destination account. All its syncs share this."""

    holds: dict[str, Hold] = {}
    """By holder: a record's origin and id."""
    ours: Channels = NO_CHANNEL
    """Channels that were open, or absent, just before we blocked them."""
    revision: int = 0

    @property
    def held(self) -> Channels:
        return NO_CHANNEL.union(*(hold.channels | hold.inherited for hold in self.holds.values()))


class Holder(Struct, frozen=True):
    """A record that holds an address with consent."""

    ledger: str
    id: str


def holder_name(ledger: str, record_id: str) -> str:
    """The same for one source record in every sync that reads it."""
    return f"{ledger.partition('.')[0]}:{record_id}"
