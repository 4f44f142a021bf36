"""A console that wakes late cannot set a workspace back from a later rollout's version."""

import pytest

from waybill import clock
from waybill.models.template import Use
from waybill.store.fleet.uses import Uses
from waybill.store.mongo import Database


@pytest.mark.parametrize(
    ("steps", "version", "offered"),
    [
        ([("offer", 2)], 1, [2]),
        ([("offer", 2), ("move", 3)], 3, []),
        ([("move", 3), ("offer", 2)], 3, []),
        ([("move", 3), ("move", 2)], 3, []),
    ],
)
async def test_an_offer_or_a_move_holds_unless_another_version_has_come(
    servers, namespace, steps, version, offered
):
    database = Database(servers.mongo_url, f"{namespace}_uses")
    uses = Uses(database)
    await database.prepare()
    seen = Use(
        id=f"acme/{steps}", workspace="acme", template="t", values={}, changed_at=clock.now(), version=1
    )
    await uses.add(seen)

    for step, to in steps:
        await getattr(uses, f"{step}_unless_overtaken")(seen, to)

    stored = await uses.get(seen.id)
    database.close()
    assert (stored.version, stored.offered) == (version, offered)
