"""Sends each category once. One that Brevo will not take holds up no product, and no other category.

Redis remembers what became of each, and forgetting costs only calls.
"""

from collections.abc import Collection, Mapping
from contextlib import suppress

from more_itertools import chunked
from msgspec import Struct

from waybill_connectors import Throttled
from waybill_connectors.brevo.answers import Rejected
from waybill_connectors.brevo.api import Api
from waybill_connectors.brevo.commerce.catalogue_calls import BATCH, post, take
from waybill_connectors.toolbox import DAY, digest

_TRUSTED = 7 * DAY
_SEARCH_CALLS = 15
"""Enough to find one that sinks a full batch."""

Names = Mapping[str, str]
"""By id."""


class _Stored(Struct):
    id: str
    name: str | None = None


class Categories:
    def __init__(self, api: Api) -> None:
        self._api, self._redis = api, api.context.redis
        self._tried: set[str] = set()
        """In this slice."""

    async def save(self, names: Names) -> set[str]:
        """Returns the ids of those that Brevo lacks."""
        states = await self._states(names)
        new = {id: names[id] for id in names if id not in states}
        again = {id: names[id] for id in states if not states[id] and id not in self._tried}
        for batch in _batches(new):
            await take(self._api, 1, for_new_categories=True)
            await self._send(batch)
        with suppress(Throttled):  # what has failed before is worth no wait
            for batch in _batches(again):
                await take(self._api, 1)
                await self._send(batch)
        states = await self._states(names) if new or again else states
        return {id for id in names if not states.get(id)}

    async def forget(self, ids: Collection[str]) -> None:
        if ids:
            await self._redis.hdel(self._api.key("categories"), *ids)

    async def _send(self, names: Names) -> None:
        """Its first call has been taken from the share. A refused batch is halved, while the share lasts."""
        taken = await self._post(names)
        await self._remember(names, taken or ())
        suspects = _halves(names) if taken is None else []
        with suppress(Throttled):
            for _ in range(_SEARCH_CALLS):
                if not suspects:
                    break
                await take(self._api, 1, for_new_categories=True)
                if (taken := await self._post(half := suspects.pop())) is None:
                    suspects += _halves(half)
                else:
                    await self._remember(half, taken)

    async def _post(self, names: Names) -> Collection[str] | None:
        """The ids of those that are in place, or None if Brevo refuses the batch."""
        rows = [{"id": id, "name": name, "isDeleted": False} for id, name in names.items()]
        try:
            if await post(self._api, "categories", rows):
                return names.keys()
        except Rejected as rejection:
            if rejection.status == 404:
                raise
            return None
        # A batch does not say which it dropped, and may not count one that was in place already.
        with suppress(Rejected):  # as an empty listing may be answered
            stored = await self._api.having("categories", list[_Stored], names)
            return {one.id for one in stored if names.get(one.id) == one.name}
        return ()

    async def _states(self, names: Names) -> dict[str, bool]:
        """For those that were sent under these names, whether Brevo took them."""
        stored = await self._redis.hmget(self._api.key("categories"), list(names)) if names else []
        return {
            id: taken
            for id, state in zip(names, stored, strict=True)
            for taken in (True, False)
            if state == _state(names[id], taken=taken).encode()
        }

    async def _remember(self, names: Names, taken: Collection[str]) -> None:
        self._tried.update(names)
        key = self._api.key("categories")
        await self._redis.hset(key, mapping={id: _state(names[id], taken=id in taken) for id in names})
        await self._redis.expire(key, _TRUSTED, nx=True)


def _state(name: str, *, taken: bool) -> str:
    return f"{'+' if taken else '-'}{digest(name)}"


def _batches(names: Names, size: int = BATCH) -> list[Names]:
    return [dict(pairs) for pairs in chunked(names.items(), size)]


def _halves(names: Names) -> list[Names]:
    return _batches(names, (len(names) + 1) // 2) if len(names) > 1 else []
