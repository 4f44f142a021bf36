"""The audit log: who did what. A line is never changed, and expires after 400 days."""

import secrets
import time
from datetime import datetime

from waybill import clock
from waybill.models.base import Document
from waybill.store.mongo import Doc, Table, expiry_index, index

_KEPT = 400 * clock.DAY


class Line(Document):
    """Its id sorts by time."""

    at: datetime
    workspace: str | None
    by: str
    action: str
    subject: str
    detail: str
    expires_at: datetime


class Audit(Table[Line]):
    name = "audit"
    model = Line
    indexes = [index("workspace", "_id"), index("subject", "workspace", "_id"), expiry_index()]

    async def record(self, workspace: str | None, by: str, action: str, subject: str, detail: str) -> None:
        now = clock.now()
        line = Line(
            id=f"{time.time_ns():016x}{secrets.token_hex(4)}",
            at=now,
            workspace=workspace,
            by=by,
            action=action,
            subject=subject,
            detail=detail,
            expires_at=now + _KEPT,
        )
        await self.add(line)

    async def page(
        self, workspace: str | None, subject: str | None, after: str | None, limit: int
    ) -> list[Line]:
        """Newest first."""
        conditions: Doc = {"workspace": workspace, "subject": subject, "_id": after and {"$lt": after}}
        query = {key: value for key, value in conditions.items() if value}
        return await self._find(query, sort=[("_id", -1)], limit=limit)
