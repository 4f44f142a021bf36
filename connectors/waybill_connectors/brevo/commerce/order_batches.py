"""Orders in batches that start no automations. An order counts only once it reads back right.

Brevo reports nothing on a batch, and each page read back spends the hourly pool. So the search keeps its
place in Redis after every page, and goes on from there however often the pool runs dry.
"""

from collections.abc import Callable, Sequence
from datetime import datetime
from hashlib import sha256

import msgspec
from msgspec import Struct

from waybill_connectors import Bulk, Pending, Refused, Verdict, Write, values
from waybill_connectors.brevo.answers import Rejected
from waybill_connectors.brevo.api import Api, spelt
from waybill_connectors.brevo.commerce.order_format import Order, StoredOrder, build
from waybill_connectors.brevo.people.directory import spelling_for_write
from waybill_connectors.brevo.people.processes import FIRST_WAIT, next_wait
from waybill_connectors.toolbox import DAY, MINUTE, SECOND, clock
from waybill_connectors.values import encode

_BODY_BYTES = 4_900_000
_PAGE = 100
_CAPACITY = "orders:capacity"
_FAIR_WAIT = 15 * MINUTE
_SETTLING = MINUTE
"""The wait for stragglers, once most of a batch has shown up."""
_VANISHED = "Brevo accepted the order in a batch, but it never appeared there."
_REJECTED = "rejected"
"""The ticket of a batch that Brevo refused."""


class _Accepted(Struct):
    count: int | None = None


class _Pass(Struct):
    """One look at every place where the missing orders should be."""

    began: datetime
    modified_since: datetime
    created_since: datetime
    offset: int = 0
    sort: str = "asc"


class _Search(Struct):
    found: set[int] = set()
    """Positions in the job."""
    last_find: datetime | None = None
    under_way: _Pass | None = None


async def read_orders(api: Api, created_since: datetime, **params: str | int) -> list[StoredOrder]:
    params = {"createdSince": spelt(created_since), "limit": _PAGE, **params}
    return (await api.page("/orders", list[StoredOrder], params)).rows


class OrderBatches(Bulk):
    minimum = 1
    maximum = 1000

    def __init__(
        self, api: Api, require_mapping: Callable[[], None], goes_live: Callable[[Write], bool]
    ) -> None:
        self._api, self._require_mapping, self._goes_live = api, require_mapping, goes_live

    async def capacity(self) -> int:
        """Batches shrink until an order that sinks them is alone. The pool may run dry between two."""
        return int(await self._api.context.redis.get(self._api.key(_CAPACITY)) or self.maximum)

    def takes(self, write: Write) -> bool:
        return not self._goes_live(write)

    async def start(self, writes: Sequence[Write]) -> str:
        """The ticket tells how many of the well-formed orders fitted into the batch."""
        self._require_mapping()
        await self._api.context.redis.delete(self._key(writes))
        orders, batch, size = _build_all(writes)[0].values(), [], 0
        buyers = {order.buyer for order in orders}
        spelling = {buyer: await spelling_for_write(self._api, buyer) for buyer in buyers}
        for order in orders:
            size += len(encoded := encode(order.addressed_to(spelling[order.buyer]))) + 1
            if size > _BODY_BYTES:
                break
            batch.append(msgspec.Raw(encoded))
        if not batch:
            return "0"
        try:
            await self._api.post(
                "/orders/status/batch", {"orders": batch, "historical": True}, 202, _Accepted
            )
        except Rejected as rejection:
            if rejection.status == 404:
                raise
            if len(writes) == 1:
                raise Refused(rejection.reason) from None
            await self._resize(len(batch) // 2)
            return _REJECTED
        await self._resize(2 * await self.capacity())
        return str(len(batch))

    async def finish(self, ticket: str | None, writes: Sequence[Write], began: datetime) -> Verdict | Pending:
        orders, refused = _build_all(writes)
        if ticket and ticket != _REJECTED:
            orders = dict(list(orders.items())[: int(ticket)])
        if orders and (age := clock.now() - began) < FIRST_WAIT:
            return Pending(FIRST_WAIT - age)
        if ticket == _REJECTED:
            return Verdict({}, refused)

        search, looked = await self._search(self._key(writes), orders)
        missing = [writes[position] for position in orders if position not in search.found]
        deadline = began + (_FAIR_WAIT if ticket else _SETTLING)
        if search.last_find and len(search.found) >= len(missing):
            deadline = min(deadline, search.last_find + _SETTLING)
        if missing and looked < deadline:
            return Pending(max(min(next_wait(clock.now() - began), deadline - clock.now()), SECOND))
        if ticket:
            # A whole batch that is lost says nothing of its orders, so each gets a second try.
            at_fault = [write for write in missing if search.found or write.again or len(orders) == 1]
            refused |= {write.id: _VANISHED for write in at_fault}
        return Verdict({writes[position].id: "" for position in search.found}, refused)

    async def _search(self, key: str, orders: dict[int, Order]) -> tuple[_Search, datetime]:
        """Ends the pass under way, or makes a new one. Also returns when that pass began."""
        redis = self._api.context.redis
        search = msgspec.json.decode(await redis.get(key) or "{}", type=_Search)
        missing = {position: order for position, order in orders.items() if position not in search.found}
        if not missing:
            return search, clock.now()
        look = search.under_way or _Pass(
            clock.now(),
            modified_since=min(order.updated_at for order in missing.values()) - SECOND,
            created_since=min(order.created_at for order in missing.values()) - SECOND,
        )
        while True:
            since = spelt(look.modified_since)
            page = await read_orders(
                self._api, look.created_since, modifiedSince=since, sort=look.sort, offset=look.offset
            )
            if found := _found(page, missing):
                search.found |= found
                search.last_find = clock.now()
                missing = {position: order for position, order in missing.items() if position not in found}
            search.under_way = look if missing and _turn_page(look, page, missing, bool(found)) else None
            await redis.set(key, msgspec.json.encode(search), ex=DAY)
            if search.under_way is None:
                return search, look.began

    async def _resize(self, orders: int) -> None:
        await self._api.context.redis.set(self._api.key(_CAPACITY), max(1, min(orders, self.maximum)), ex=DAY)

    def _key(self, writes: Sequence[Write]) -> str:
        return self._api.key(f"orders:{sha256(encode([write.key for write in writes])).hexdigest()}")


def _build_all(writes: Sequence[Write]) -> tuple[dict[int, Order], dict[str, str]]:
    """The well-formed orders by position, and the reasons of the others by id."""
    orders, refused = {}, {}
    for position, write in enumerate(writes):
        try:
            order = build(write)
            if len(encode(order)) >= _BODY_BYTES:
                raise Refused("The order is larger than a batch may be.")
            orders[position] = order
        except Refused as refusal:
            refused[write.id] = str(refusal)
    return orders, refused


def _found(page: list[StoredOrder], missing: dict[int, Order]) -> set[int]:
    by_id = {str(stored.id): stored for stored in page}
    return {
        position
        for position, order in missing.items()
        if (stored := by_id.get(order.id))
        and stored.shows(order)
        and values.instant(stored.updated_at) >= order.updated_at
    }


def _turn_page(look: _Pass, page: list[StoredOrder], missing: dict[int, Order], fruitful: bool) -> bool:
    """Moves to the next page that could hold a missing order; False when there is none.

    The pass goes up by order date, leaping over stretches without one. Brevo may sort by arrival instead,
    so it ends with the newest pages, for as long as they bring finds.
    """
    full = len(page) >= _PAGE
    if look.sort == "desc":
        look.offset += _PAGE
        return full and fruitful
    earliest = min(order.created_at for order in missing.values()) - SECOND
    reached = values.instant(page[-1].created_at) if full else None
    ahead = [
        order.created_at - SECOND for order in missing.values() if reached and order.created_at >= reached
    ]
    if not ahead:
        saw_all = not full and not look.offset and look.created_since <= earliest
        look.created_since, look.offset, look.sort = earliest, 0, "desc"
        return not saw_all
    if min(ahead) > look.created_since:
        look.created_since, look.offset = min(ahead), 0
    else:
        look.offset += _PAGE
    return True
