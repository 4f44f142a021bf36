"""What a list is like, and taking profiles off one."""

from collections.abc import Collection

from more_itertools import chunked
from msgspec import Struct

from waybill_connectors import Failure, RunError
from waybill_connectors.klaviyo import routes
from waybill_connectors.klaviyo.answers import One, Rejected
from waybill_connectors.klaviyo.api import Api

_AT_ONCE = 1000


class ListFacts(Struct):
    name: str | None = None
    opt_in_process: str | None = None
    profile_count: int | None = None


class _List(Struct):
    attributes: ListFacts


async def describe(api: Api, list_id: str, *, counted: bool = False) -> ListFacts | None:
    """None if there is no such list. Counting has a far lower rate limit."""
    route = routes.LIST_WITH_COUNT if counted else routes.LIST
    params = {"additional-fields[list]": "profile_count"} if counted else None
    try:
        return (await api.get(route, One[_List], params, list_id)).data.attributes
    except Rejected:
        return None


async def leave(api: Api, list_id: str, profile_ids: Collection[str]) -> None:
    """A list or a profile that has gone is no error."""
    for part in chunked(profile_ids, _AT_ONCE):
        rows = {id: {"type": "profile", "id": id} for id in part}
        try:
            handed = await api.hand_over(routes.LEAVE, rows, list, list_id)
        except Rejected:
            if await describe(api, list_id):
                raise
            return
        if len(handed.taken) + len(handed.refused) < len(rows):
            raise RunError(Failure.PROVIDER_UNAVAILABLE, "Klaviyo refused to take many profiles off a list")
