"""Lists the account's orders, on at most half of the hourly pool. Imports and batches need the rest."""

from collections.abc import Mapping
from typing import Any

import msgspec

from waybill_connectors import Copies, Copy
from waybill_connectors.brevo import shares
from waybill_connectors.brevo.answers import require_whole
from waybill_connectors.brevo.api import Api
from waybill_connectors.brevo.commerce.order_format import Order, StoredOrder
from waybill_connectors.values import as_sent

_PAGE = 100
_PAGES_AN_HOUR = 50


async def order_copies(api: Api, position: str | None) -> Copies:
    """Brevo deletes no order, so none can move onto a page that was already read."""
    await shares.take(api, "verify", 1, most=_PAGES_AN_HOUR)
    offset = int(position or 0)
    page = await api.page("/orders", list[StoredOrder], {"sort": "asc", "limit": _PAGE, "offset": offset})
    end = offset + len(page.rows)
    if last := len(page.rows) < _PAGE or (page.count is not None and end >= page.count):
        require_whole(end, page.count)
    copies = [
        Copy(
            str(one.id),
            str(one.id),
            as_sent(one),
            None,
            one.created_at.timestamp(),
            one.updated_at.timestamp(),
        )
        for one in page.rows
    ]
    return Copies(copies, None if last else str(end), page.count or 0)


def differing(rehearsed: Mapping[str, Any], found: Mapping[str, Any]) -> list[str]:
    return msgspec.convert(found, StoredOrder).differing(msgspec.convert(rehearsed, Order))
