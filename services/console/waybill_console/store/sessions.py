"""Browsers' sessions, and the links that start one. Each expires at its `expires_at`.

Neither a session's secret nor its token can be learnt from what is stored.
"""

from datetime import datetime
from typing import Literal

from waybill.clock import HOUR
from waybill.models.base import Document
from waybill.store.mongo import Table, expiry_index, index
from waybill_console.store.tokens import token_hash

Kind = Literal["session", "link"]

SESSION_LIFE = 12 * HOUR
ENDED = "Your session has ended. Sign in again."


def session_id(secret: str) -> str:
    return token_hash(secret).hex()


class Session(Document):
    """Its id is the hash of its secret."""

    kind: Kind
    token: str
    """The id of the token that it stands for."""
    proof: bytes
    """The token's hash, keyed with the secret, so that a changed WAYBILL_ADMIN_TOKEN ends its sessions."""
    expires_at: datetime


class Sessions(Table[Session]):
    name = "sessions"
    model = Session
    indexes = [index("token"), expiry_index()]
