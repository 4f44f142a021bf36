"""Connections as people see them: without their secrets."""

from datetime import datetime
from typing import Any

from waybill.models.preview import Finding
from waybill_console.views.base import View
from waybill_console.views.syncs import Applied


class ConnectionView(View):
    id: str
    workspace: str
    name: str
    type: str
    settings: dict[str, Any]
    """Those that are not secret."""
    secrets: list[str]
    """The names of the others."""
    account: str | None
    revision: int
    changed_at: datetime


class ConnectionDetail(ConnectionView):
    used_by: list[str]
    """Up to 100 syncs."""


class ConnectionChanged(Applied):
    drafted: list[str]
    """Syncs that became drafts because the connection now points elsewhere."""


class ConnectionTest(View):
    ok: bool
    sync: str
    """The sync that was previewed to find out."""
    findings: list[Finding]
