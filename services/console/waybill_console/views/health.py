"""The DLQ, alerts, their channels, and the overview."""

from datetime import datetime

from waybill.models.run import Counts
from waybill.models.sync import SyncState
from waybill_console.views.base import Done, View
from waybill_console.views.runs import FailureView, ParkedRecord, RunView
from waybill_console.views.syncs import SyncView


class DlqEntry(View):
    id: str
    kind: str
    """`run`, or `message` for one that RabbitMQ dead-lettered."""
    workspace: str | None
    sync: str | None
    run_id: str | None
    at: datetime
    summary: str
    failure: FailureView | None
    counts: Counts | None
    replay_requested: bool


class DlqDetail(DlqEntry):
    parked: list[ParkedRecord]
    """The first 100."""
    parked_count: int


class Replayed(Done):
    run: RunView | None
    """The retry. Null for a dead-lettered message, which is only published again."""


class DlqBulkResult(Done):
    dry_run: bool
    count: int
    entries: list[DlqEntry]
    """The first 100."""


class AlertView(View):
    id: str
    kind: str
    workspace: str | None
    sync: str | None
    run_id: str | None
    what_happened: str
    what_to_do: str
    opened_at: datetime
    resolved_at: datetime | None


class ChannelView(View):
    id: str
    workspace: str | None
    """Null for the platform team's."""
    name: str
    type: str
    created_at: datetime


class Overview(View):
    """Each list holds its first 20."""

    syncs: dict[SyncState, int]
    paused: list[SyncView]
    failing: list[SyncView]
    stale: list[SyncView]
    alerts: list[AlertView]
    open_alerts: int
    queued: int
    """Runs that are due and that no runner has taken."""
    oldest_wait_seconds: float | None
    runners: int | None
    """Null when Redis does not answer."""
