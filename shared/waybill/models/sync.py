"""Workspaces, connections and syncs as they are stored, and what a publication binds."""

from datetime import datetime
from enum import StrEnum, auto
from typing import Any

from waybill.crypto import digest
from waybill.failures import Failure
from waybill.models.base import Document, Model
from waybill.models.rule import Rule


class Workspace(Document):
    """One tenant; its id is its name."""

    key: bytes
    """The workspace's own key, wrapped in the installation's."""
    requires_approval: bool = False
    created_at: datetime


class Connection(Document):
    workspace: str
    name: str
    type: str
    sealed: bytes
    """All settings, encrypted."""
    target: str
    """Where it points: a digest of the type and the settings that are neither secret nor default."""
    revision: int = 1
    """Rises with every change, a new secret included."""
    account: str | None = None
    """Whose account the secret opens. Unknown after a change, until a runner has asked."""
    changed_at: datetime


class Identity(Model):
    """What a publication binds of a connection. A renewed secret for the same account leaves it alone."""

    target: str
    account: str


class Binding(Model):
    """A rule with the identity of its connections: what is previewed, then published."""

    rule: Rule
    source: Identity
    destination: Identity

    @property
    def digest(self) -> str:
        return digest([self.rule.model_dump(mode="json"), *self._identities()])

    @property
    def shape(self) -> str:
        """Changes whenever records would be written differently; a schedule or a limit does not count."""
        parts = self.rule.model_dump(mode="json", include={"source", "destination", "mapping", "filter"})
        return digest([parts, *self._identities()])

    def ledger(self, sync_nonce: str) -> str:
        """Names this sync's receipts. Its first half names the origin, which syncs of one source share."""
        origin = digest([self.source.account, self.rule.source.stream])[:10]
        target = digest([sync_nonce, self.destination.account, self.rule.destination.stream])[:10]
        return f"{origin}.{target}"

    def _identities(self) -> list[dict[str, Any]]:
        return [self.source.model_dump(), self.destination.model_dump()]


class Publication(Binding):
    generation: int
    """Rises when `shape` changes, which sends every cursor back through the whole source."""
    carries_consent: bool
    often_empty: bool
    first_at: datetime
    """When the sync was first published with this source and destination."""
    reshaped_at: datetime | None = None
    """When `shape` last changed since."""
    scheduled_at: datetime | None = None
    """Since when it has had a schedule, with this source and destination."""
    at: datetime
    by: str


class Approval(Model):
    """A request to publish that waits for a second person."""

    digest: str
    by: str
    at: datetime


class Pause(Model):
    at: datetime
    by: str | None = None
    """The person, or None for the breaker."""
    failure: Failure | None = None
    detail: str = ""
    probe_at: datetime | None = None
    """When to try again by itself; set only when outages alone caused the pause."""
    probes: int = 0


class SyncState(StrEnum):
    DRAFT = auto()
    AWAITING_APPROVAL = auto()
    ACTIVE = auto()
    PAUSED = auto()


class Sync(Document):
    workspace: str
    name: str
    nonce: str
    """Tells this sync from a deleted one of the same name."""
    revision: int = 1
    """Rises with every change below, up to `next_run_at`; a writer names the one it read."""
    state: SyncState = SyncState.DRAFT
    rule: Rule
    published: bool = False
    """Whether `publication` is of the present rule and connections."""
    publication: Publication | None = None
    """The last one. It outlives an edit, because withdrawals go on under it."""
    approval: Approval | None = None
    pause: Pause | None = None
    gap_accepted_at: datetime | None = None
    changed_at: datetime
    """When it was last edited, published or resumed."""
    next_run_at: datetime | None = None
    last_run_id: str | None = None

    @property
    def ledger(self) -> str | None:
        return self.publication.ledger(self.nonce) if self.publication else None

    @property
    def paused_by_person(self) -> bool:
        return self.pause is not None and self.pause.by is not None

    def changed(self, now: datetime, **changes: Any) -> "Sync":
        """The next revision, with its state and next slot derived from `changes`."""
        sync = self.model_copy(update=changes)
        derived = {"revision": self.revision + 1, "state": sync._state(), "next_run_at": sync.slot_after(now)}
        return sync.model_copy(update=derived)

    def slot_after(self, instant: datetime) -> datetime | None:
        """A sync that may not run keeps its slots for withdrawals, unless a person paused it."""
        if self.publication is None or self.paused_by_person:
            return None
        timetable = self.publication.rule.timetable
        if timetable is None or not (self._state() is SyncState.ACTIVE or self.publication.carries_consent):
            return None
        return timetable.slot_after(instant, self.id)

    def _state(self) -> SyncState:
        if self.approval:
            return SyncState.AWAITING_APPROVAL
        if not self.published:
            return SyncState.DRAFT
        return SyncState.PAUSED if self.pause else SyncState.ACTIVE
