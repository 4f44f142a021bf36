"""Requests to export or erase what is held of people, and the marks that an erasure leaves."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from waybill.models.base import Work
from waybill.models.person import Statement
from waybill.models.rule import Endpoint

RequestKind = Literal["export", "erase", "erase_all"]
RequestState = Literal["waiting", "checking", "ready", "done", "ignored"]
Result = Literal["blocked", "deleted", "kept", "absent", "told", "untouched", "unreachable"]
"""What an erasure did at one destination. A contact is `kept`, and blocked, if it cannot be deleted."""


class PrivacyRequest(Work):
    """Only `sealed` says whom it is about, and that goes once the work is over."""

    workspace: str
    kind: RequestKind
    by: str
    connection: str | None = None
    """The one whose vendor asked. None if a person did."""
    account: str | None = None
    """That connection's, if it was known."""
    at_destination: bool = False
    created_at: datetime
    state: RequestState = "waiting"
    detail: str = "It is stored, and has yet to be worked off."
    sealed: bytes | None = None
    """A Case."""
    failures: int = 0
    """Turns in a row in which a vendor or a runner gave no answer."""
    ended_at: datetime | None = None


class Removal(Struct, frozen=True):
    """The last word on a record, for a destination that keeps records by their id."""

    key: str
    revision: int
    address: str | None


class Target(Struct):
    """What an erasure has to do at one destination account."""

    account: str
    ends: list[Endpoint]
    """The ways to reach it, those in use first."""
    contacts: dict[str, Statement] = {}
    """By address, what is left of the person there."""
    lists: set[str] = set()
    removals: dict[str, Removal] = {}
    """By the record's id."""
    due: bool = True
    result: Result | None = None
    late_writes_unblock: bool = False

    @property
    def exposed(self) -> bool:
        """Whether a late write would undo the result, by creating the contact or by lifting its block."""
        return self.result in ("deleted", "absent") or self.late_writes_unblock


class Case(Struct):
    """Whom a request is about, and how far its work has come."""

    addresses: set[str] = set()
    named: dict[str, list[str]] = {}
    """The ids that the vendor gave, by stream."""
    records: dict[str, set[str]] | None = None
    """The ids of the person's records, by origin. None until the sources have been asked."""
    at: float = 0
    """Only a consent after this is a newer one."""
    removed: int = 0
    targets: dict[str, Target] = {}
    """By account."""
    awaited: dict[str, int] | None = None
    """By sync, the epoch that was running after the last removal, and so may store the person again."""
    doubt_at: float = 0
    """Of the latest write in doubt."""
    account: str | None = None
    """For `erase_all`: the account, once it is sure that no connection opens it."""
    verifications: dict[str, str] = {}
    """By sync, the verification that was open once the person was marked, and so may have read them."""
    told_at: float = 0
    """When a destination was last seen to."""


class Mark(Struct, frozen=True):
    """What is kept of an erased address or record, under a keyed hash."""

    at: float
    open: bool = False
    """Whether the erasure is still under way."""
    at_destination: bool = False
    declined: bool = False
    """Whether the record has been read without consent since."""
    renewed: bool = False
    """Whether a newer consent has ended it."""


class Sighting(Struct, array_like=True, frozen=True, gc=False):
    """As much of a record as tells whether it stays erased. Times are seconds since 1970, or 0."""

    id: str
    address: str | None = None
    consents: bool | None = None
    """None if that could not be read."""
    consent_at: float = 0
    created_at: float = 0
    updated_at: float = 0
