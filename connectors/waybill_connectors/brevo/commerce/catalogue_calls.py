"""Sends rows and categories on the catalogue's share of the hourly pool.

Within that share, many rows go in a batch. Beyond it they go singly, on the products' own pool.
"""

from collections.abc import Sequence

from more_itertools import chunked
from msgspec import Struct

from waybill_connectors import Throttled
from waybill_connectors.brevo import shares
from waybill_connectors.brevo.api import Api
from waybill_connectors.brevo.commerce.product_format import Row

BATCH = 100
_PRODUCT_CALLS = 30
_CATEGORY_CALLS = 45
"""In any hour, with those for products. New categories have no other way to go, so they get more."""
_WORTH_A_CALL = 10
_SINGLY_MAX = 500
"""More would take longer than a run may go without progress."""


class _Counts(Struct, rename="camel"):
    created_count: int | None = None
    updated_count: int | None = None


async def take(api: Api, calls: int, *, for_new_categories: bool = False) -> None:
    await shares.take(api, "catalogue", calls, most=_CATEGORY_CALLS if for_new_categories else _PRODUCT_CALLS)


async def post(api: Api, name: str, rows: Sequence[Row]) -> bool:
    """Whether Brevo counted every row. After `answers.Rejected`, some of them may have landed."""
    counts = await api.post(f"/{name}/batch", {name: rows, "updateEnabled": True}, 201, _Counts)
    return (counts.created_count or 0) + (counts.updated_count or 0) >= len(rows)


async def save_rows(api: Api, rows: Sequence[Row]) -> None:
    batches = list(chunked(rows, BATCH))
    if len(rows) >= _WORTH_A_CALL:
        try:
            await take(api, len(batches))  # together, so that no large product is left half way
            for batch in list(batches):
                if await post(api, "products", batch):
                    batches.remove(batch)
        except Throttled:
            if sum(map(len, batches)) > _SINGLY_MAX:
                raise
    # A batch does not say which row it dropped. A single call does.
    for batch in batches:
        for row in batch:
            await api.save("POST", "/products", {**row, "updateEnabled": True})
