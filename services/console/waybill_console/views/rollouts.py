"""Rollouts as people see them."""

from datetime import datetime
from typing import Literal, Self

from waybill.models.rollout import LEFT_OUT, UNDER_WAY, Member, Rollout, RolloutState, Stage
from waybill.policy.rollout import AFTER_A_HALT, Tally, count, openings, wave_sizes
from waybill_console.views.base import Done, View

_REMEDIES = {
    Stage.RUN_FAILED: "It is on the new version. Mend the cause and run it, or undo the rollout.",
    Stage.PREVIEW_FAILED: "Mend that, and start another rollout.",
    Stage.REMOVES_MANY: "If that is meant, start another rollout that allows the removal.",
    Stage.AWAITING_APPROVAL: "An approver of the workspace reviews each of its syncs.",
    Stage.PAUSED: "Once it runs again, start another rollout.",
    Stage.EDITED: "Apply and publish the workspace's file to drop the edit, and start another rollout.",
}


class RolloutView(View):
    id: str
    template: str
    version: int
    """The one that it brings, or that it takes back."""
    undoes: str | None
    allow_removal: bool
    skip: list[str]
    """Workspaces that it was asked to leave out."""
    state: RolloutState
    why: str
    """Why it halted."""
    by: str
    created_at: datetime
    ended_at: datetime | None
    size: int | None
    """How many workspaces it is about. Null for a moment after the start."""
    already: int
    """Workspaces that were live on the version before it began. They are not among those."""

    @classmethod
    def of(cls, rollout: Rollout, **more: object) -> Self:
        return cls.model_validate(dict(rollout) | more)


class Figures(View):
    """Workspaces."""

    updated: int
    """Those that have the version, and whose runs have not failed."""
    failed: int
    left_out: int
    under_way: int

    @classmethod
    def of(cls, tally: Tally, wave: int | None = None) -> Self:
        return cls(
            updated=count(tally, [Stage.UPDATED, Stage.UNPROVEN, Stage.UNCHANGED], wave),
            failed=count(tally, [Stage.RUN_FAILED], wave),
            left_out=count(tally, LEFT_OUT, wave),
            under_way=count(tally, UNDER_WAY, wave),
        )


class Wave(Figures):
    number: int
    size: int
    """How many it is to update. The next workspace takes the place of one that is left out."""
    state: Literal["waiting", "running", "done", "halted", "not_reached", "not_needed"]


class RolloutDetail(RolloutView):
    counts: Figures
    waiting: int
    """Workspaces whose turn has not come."""
    waves: list[Wave]
    what_to_do: str
    """Empty unless it has halted, and no later rollout has answered that."""
    undone_by: str | None
    """The last rollout that took this one back."""

    @classmethod
    def around(cls, rollout: Rollout, tally: Tally, undo: Rollout | None, **more: object) -> Self:
        # A wave that has just had its last workspace still stands for the rollout.
        begun = max((wave for (wave, _), number in tally.items() if number), default=0)
        present = openings(rollout, tally)[0] if rollout.state is RolloutState.RUNNING else max(begun, 1)
        later = {"running": "waiting", "halted": "not_reached", "done": "not_needed"}[rollout.state]
        waves = [
            dict(Figures.of(tally, number))
            | {"number": number, "size": size}
            | {"state": "done" if number < present else rollout.state.value if number == present else later}
            for number, size in enumerate(wave_sizes(rollout), 1)
        ]
        return cls.of(
            rollout,
            counts=Figures.of(tally),
            waiting=count(tally, [Stage.WAITING]),
            waves=waves,
            what_to_do=AFTER_A_HALT if rollout.needs_person and not undo else "",
            undone_by=undo and undo.id,
            **more,
        )


class RolloutChanged(RolloutDetail, Done):
    pass


class MemberView(View):
    id: str
    workspace: str
    wave: int | None
    """Null until its turn comes."""
    stage: Stage
    left_out: bool
    """Whether it stays on the version that it had."""
    before: int
    after: int
    why: str
    what_to_do: str
    syncs: list[str]
    """Those that the rollout published, or asked approval for."""
    runs: list[str]
    missing_in: dict[str, str]
    """By sync, the id of a preview that found something missing, which `create-missing` can create."""

    @classmethod
    def of(cls, member: Member, rollout: Rollout) -> Self:
        remedy = _REMEDIES.get(member.stage, "")
        if rollout.undoes and member.stage is not Stage.AWAITING_APPROVAL:
            remedy = remedy and f"Mend that, and {'undo again' if member.stage in LEFT_OUT else 'run it'}."
        derived = {"wave": member.wave or None, "left_out": member.stage in LEFT_OUT, "what_to_do": remedy}
        return cls.model_validate(dict(member) | derived)
