"""Which workspaces a rollout is about, and the version that each is to get."""

import asyncio

from waybill.models.base import scoped
from waybill.models.rollout import Member, Rollout, Stage
from waybill.models.template import Use
from waybill.store import Store
from waybill_console.rolling.changes import is_switched_off


async def store_members(store: Store, rollout: Rollout) -> dict[str, int]:
    """Returns the rollout's `size` and `already`. It is safe to repeat."""
    already = 0
    if rollout.undoes:
        async for page in store.members.all_of(rollout.undoes):
            moved = (one for one in page if one.syncs or one.stage is Stage.UNCHANGED)
            await asyncio.gather(*(store.members.add(_going_back(rollout, one)) for one in moved))
    else:
        template = await store.templates.version(rollout.template, rollout.version)
        assert template is not None
        async for uses in store.uses.all_of(rollout.template):
            live = await asyncio.gather(
                *(_is_live_on(store, use, rollout, [*template.syncs]) for use in uses)
            )
            behind = [use for use, is_live in zip(uses, live, strict=True) if not is_live]
            await asyncio.gather(
                *(
                    store.members.add(_member(rollout, use.workspace, use.version, rollout.version))
                    for use in behind
                )
            )
            already += sum(live)
    return {"size": (await store.members.tally(rollout.id)).total(), "already": already}


async def _is_live_on(store: Store, use: Use, rollout: Rollout, names: list[str]) -> bool:
    if use.version != rollout.version or use.offered:
        return False
    syncs = await asyncio.gather(*(store.syncs.get(scoped(use.workspace, name)) for name in names))
    return all([sync.published and not await is_switched_off(store, sync) for sync in syncs if sync])


def _going_back(rollout: Rollout, moved: Member) -> Member:
    member = _member(rollout, moved.workspace, moved.after, moved.before)
    return member.model_copy(update={"first_live": moved.first_live})


def _member(rollout: Rollout, workspace: str, before: int, after: int) -> Member:
    return Member(
        id=f"{rollout.id}/{workspace}",
        rollout=rollout.id,
        workspace=workspace,
        before=before,
        after=after,
        expires_at=rollout.expires_at,
    )
