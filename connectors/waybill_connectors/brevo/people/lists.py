"""Puts many contacts on a list, or takes them off. Neither creates a contact."""

from collections.abc import Sequence
from typing import Any, Literal

from more_itertools import chunked
from msgspec import Struct

from waybill_connectors.brevo.answers import Rejected
from waybill_connectors.brevo.api import Api

_AT_ONCE = 150


class _Changed(Struct):
    contacts: dict[str, Any]


async def change(
    api: Api, list_id: int, action: Literal["add", "remove"], addresses: Sequence[str]
) -> list[str]:
    """Returns the addresses of the calls that Brevo refused, which may be the fault of any one of them."""
    refused: list[str] = []
    for group in chunked(addresses, _AT_ONCE):
        try:
            await api.post(f"/contacts/lists/{list_id}/contacts/{action}", {"emails": group}, 201, _Changed)
        except Rejected as rejection:
            # Brevo also refuses a call that changes nothing, and one for a list that is gone.
            if not (rejection.status == 404 or rejection.mentions("already")):
                refused += group
    return refused
