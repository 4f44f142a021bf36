"""What is known of an account's people, for work that is no run into that account."""

from collections.abc import Mapping

from waybill.models.person import Person
from waybill.models.question import Access
from waybill.registry import Fence, Registry
from waybill_connectors import Standing
from waybill_runner.audience.decision import own_opt_outs


def fence_of(access: Access, account: str) -> Fence:
    """Outside a run, the calls about people need no epoch."""
    return Fence(access.id.partition("/")[0], "", "", -1, "", account)


async def blocked_there(registry: Registry, fence: Fence, standings: Mapping[str, Standing]) -> set[str]:
    """Those whose block on email is not ours."""
    people = (await registry.people(fence, list(standings))).found if standings else {}
    return {one for one, its in standings.items() if "email" in own_opt_outs(people.get(one, Person()), its)}
