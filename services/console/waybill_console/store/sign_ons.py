"""The sessions of people who signed on. Each expires at its `expires_at`.

What the provider said is sealed with the session's secret, so only that browser's request opens it.
"""

from datetime import datetime

from waybill.models.base import Document
from waybill.store.mongo import Table, expiry_index


class SignOn(Document):
    """Its id is the hash of its secret."""

    user: str
    person: str
    identity: bytes
    created_at: datetime
    checked_at: datetime
    """When the provider was last asked, with success."""
    turn_until: datetime
    """One request at a time asks the provider, which may take a refresh token only once."""
    expires_at: datetime


class SignOns(Table[SignOn]):
    name = "sign_ons"
    model = SignOn
    indexes = [expiry_index()]

    async def take_turn_if_free(self, seen: SignOn, now: datetime, until: datetime) -> bool:
        free = {"_id": seen.id, "checked_at": seen.checked_at, "turn_until": {"$lte": now}}
        return await self._set(free, {"turn_until": until})

    async def end_turn_if_own(self, id: str, until: datetime, now: datetime, **changes: object) -> None:
        await self._set({"_id": id, "turn_until": until}, {"turn_until": now, **changes})
