"""What a version changes in one workspace, and why a rollout must leave that workspace alone."""

from dataclasses import dataclass

from waybill.crypto import canonical
from waybill.models.base import scoped
from waybill.models.rollout import Member, Rollout, Stage, by_a_rollout, rollout_of
from waybill.models.rule import Rule
from waybill.models.sync import Sync, SyncState
from waybill.models.template import Use
from waybill.store import Store
from waybill_console.errors import Refusal
from waybill_console.fleet.standing import Standing, as_rule, filled
from waybill_console.rules.drafts import rule_id


class LeftOutError(Exception):
    def __init__(self, stage: Stage, why: str) -> None:
        super().__init__(why)
        self.stage = stage


@dataclass(frozen=True)
class Change:
    name: str
    rule: Rule
    sync: Sync | None
    """As it was when the change was planned."""

    def objection(self, now: Sync, *, going_back: bool) -> tuple[Stage, str] | None:
        """A sync may go back while it is paused, so that resuming it does not run the bad version."""
        name = self.name
        if now.pause and not going_back:
            who = now.pause.by or "the breaker"
            return Stage.PAUSED, f"{name} is paused by {who}."
        if now.approval and not by_a_rollout(now.approval.note):
            return Stage.EDITED, f"A request of {now.approval.by} to publish {name} awaits approval."
        if now.unpublished:
            return _left_a_draft(name)
        known = [self.rule, *([self.sync.rule] if self.sync else [])]
        if rule_id(now.rule) not in map(rule_id, known):
            return Stage.EDITED, f"{name} was edited during the rollout."
        return None


@dataclass(frozen=True)
class Plan:
    before: int
    changes: list[Change]
    dropped: list[str]
    """Syncs that the workspace has from the template, and that the version lacks."""


async def plan(store: Store, rollout: Rollout, member: Member, use: Use) -> Plan:
    """Raises LeftOutError, since a workspace gets a version whole or not at all."""
    standing, going_back = await Standing.of(store, use), bool(rollout.undoes)
    if going_back and standing.version not in (member.before, member.after):
        raise LeftOutError(Stage.SKIPPED, f"It has moved on to version {standing.version}.")
    had, types, changes = standing.entries, standing.types, []
    try:
        wanted = await filled(store, use, member.after)
        for name, written in wanted.items():
            sync = standing.syncs.get(name) or await store.syncs.get(scoped(use.workspace, name))
            alike = name in had and canonical(had[name]) == canonical(written)
            if sync is None:
                changes += [] if name in had else [Change(name, as_rule(name, written, types), None)]
            elif standing.version == member.after and not going_back and await is_switched_off(store, sync):
                raise LeftOutError(Stage.PAUSED, f"{name} is paused, since its first rollout was undone.")
            elif member.before == member.after and not going_back and sync.unpublished:
                raise LeftOutError(*_left_a_draft(name))  # as when the template took over a live sync
            elif name not in had and not going_back and await _is_left_over(store, rollout, sync):
                _require_running_as(sync, as_rule(name, written, types))
            elif not (alike and (sync.publication or name not in standing.at)):
                changes += _change(sync, as_rule(name, written, types), standing, going_back)
    except Refusal as refusal:
        problem = refusal.error.problems[0]
        where = ".".join(map(str, problem.path))
        why = f"Version {member.after} does not fit its values or connections. {where}: {problem.message}."
        raise LeftOutError(Stage.PREVIEW_FAILED, why) from None
    return Plan(standing.version, changes, sorted(standing.at.keys() - wanted.keys()))


async def is_switched_off(store: Store, sync: Sync) -> bool:
    """Whether a rollout took it live, and it is paused after that rollout's undo."""
    id = rollout_of(sync.publication.note) if sync.publication and sync.paused_by_person else None
    if id is None:
        return False
    rollout, member = await store.rollouts.get(id), await store.members.get(f"{id}/{sync.workspace}")
    if not (rollout and member and sync.name in member.first_live):
        return False
    return bool(rollout.undoes or await store.rollouts.last_undo_of(id))


async def _is_left_over(store: Store, rollout: Rollout, sync: Sync) -> bool:
    """Whether a rollout of this template published it, before an undo or a later version dropped it."""
    id = rollout_of(sync.publication.note) if sync.publication else None
    earlier = await store.rollouts.get(id) if id else None
    return earlier is not None and earlier.template == rollout.template


def _left_a_draft(name: str) -> tuple[Stage, str]:
    return Stage.EDITED, f"{name} has a draft that is neither published nor discarded."


def _require_running_as(sync: Sync, rule: Rule) -> None:
    """No version gives the rule that it has now, so an undo could not take a change to it back."""
    if sync.state is not SyncState.ACTIVE or rule_id(sync.rule) != rule_id(rule):
        raise LeftOutError(
            Stage.SKIPPED,
            f"{sync.name} is left over from an earlier rollout. "
            "Remove it with `waybill apply --prune`, and start another rollout.",
        )


def _change(sync: Sync, rule: Rule, standing: Standing, going_back: bool) -> list[Change]:
    same, change = rule_id(sync.rule) == rule_id(rule), Change(sync.name, rule, sync)
    if (same and sync.publication) or (going_back and not sync.publication):  # an undo takes no draft live
        return []
    if not same and sync.name not in standing.at:
        why = f"{sync.name} was edited in the workspace: it is not what version {standing.version} gives."
        if sync.name not in standing.entries:
            why = f"The workspace has a sync {sync.name} of its own."
        raise LeftOutError(Stage.EDITED, why)
    if objection := change.objection(sync, going_back=going_back):
        raise LeftOutError(*objection)
    return [change]
