"""Brings one workspace to a version: previews all syncs that change, publishes them, and runs them."""

import asyncio
from typing import Any, Protocol

from waybill.models.base import scoped
from waybill.models.rollout import Member, Rollout, Stage, note_of
from waybill.models.sync import Sync
from waybill.policy.rollout import why_too_many
from waybill.store.mongo import StoreError
from waybill_console.errors import Code, Refusal
from waybill_console.operations import Console
from waybill_console.operations.syncs.swapping import Trial
from waybill_console.refusing import as_refusal
from waybill_console.requests.syncs import PauseRequest
from waybill_console.roles import Caller, Role
from waybill_console.rolling.changes import Change, LeftOutError, plan
from waybill_console.rolling.proof import follow, start_run
from waybill_console.wording import some

_TIMEOUTS_MAX = 3
_RETRY_SECONDS = 2
_WHY_MAX = 500


class OvertakenError(Exception):
    """What is stored is no longer what this console took it for."""


class Record(Protocol):
    """Where a move keeps what it has done."""

    rollout: Rollout

    async def save(self, old: Member, **changes: Any) -> Member: ...

    async def may_publish(self) -> bool: ...


class Move:
    def __init__(self, console: Console, record: Record, member: Member) -> None:
        self._console, self._store, self._settings = console, console.shared.store, console.shared.settings
        self._record, self._member, self._rollout = record, member, record.rollout
        self._caller = Caller(self._rollout.by, Role.PLATFORM_ADMIN, member.workspace, self._rollout.by)
        self._use_id = scoped(member.workspace, self._rollout.template)
        self._notes = [member.why] if member.stage is Stage.RUNNING else []

    async def make(self) -> Member:
        """Goes on from the member's stage. Returns it at its last, or waiting again after a halt."""
        try:
            if self._member.stage is not Stage.RUNNING:
                await self._bring()
            if self._member.stage is Stage.RUNNING:
                await self._finish(*await follow(self._store, self._member.runs))
        except LeftOutError as error:
            await self._leave_out(error.stage, str(error))
        except (StoreError, OvertakenError):
            raise
        except Exception as error:  # one workspace must not hold up the others for good
            await self._leave_out(Stage.PREVIEW_FAILED, str(as_refusal(error)))
        return self._member

    async def _bring(self) -> None:
        store, rollout, member = self._store, self._rollout, self._member
        if member.workspace in rollout.skip:
            raise LeftOutError(Stage.SKIPPED, f"{rollout.by} asked to skip it.")
        if (use := await store.uses.get(self._use_id)) is None:
            raise LeftOutError(Stage.SKIPPED, f"It no longer uses {rollout.template}.")
        if rollout.undoes and use.version in (member.before, member.after):
            await self._stop_what_began(rollout.undoes)
        planned = await plan(store, rollout, member, use)
        if planned.changes:
            await self._require_approver()
        trials = await asyncio.gather(*map(self._try, planned.changes))
        if missing_in := {one.name: one.missing_in for one in trials if one.flaw and one.missing_in}:
            await self._save(missing_in=missing_in)
        for change, trial in zip(planned.changes, trials, strict=True):
            await self._judge(change, trial)

        if member.stage is Stage.PREVIEWING:
            if not await self._record.may_publish():
                return await self._save(stage=Stage.WAITING, wave=0, why="")
            syncs = [one.name for one in planned.changes]
            new = [one.name for one in planned.changes if not (one.sync and one.sync.publication)]
            begun = {} if rollout.undoes else {"before": planned.before, "first_live": new}
            await self._save(stage=Stage.PUBLISHING, why="", syncs=syncs, **begun)
        if trials:
            # First, so that after a crash, or an approval, the new rules are known for the template's.
            await store.uses.offer_unless_overtaken(use, member.after)
            await self._publish(planned.changes, trials)
        await store.uses.move_unless_overtaken(use, member.after)
        if dropped := [name for name in planned.dropped if name not in member.first_live]:
            self._notes.append(f"No longer in the template, and left as it is: {some(dropped)}.")
        return await self._run()

    async def _stop_what_began(self, undone: str) -> None:
        """A sync that the rollout switched on has no way back but a pause, which still carries opt-outs."""
        moved = await self._store.members.get(f"{undone}/{self._member.workspace}")
        for name in moved.syncs if moved else ():
            await self._console.swapping.withdraw(self._caller, name, note_of(undone))
            if name in self._member.first_live and (sync := await self._sync(name)) and sync.publication:
                if not sync.paused_by_person:
                    await self._console.pausing.pause_sync(self._caller, name, PauseRequest())
                self._notes.append(f"{name} is paused, since it did not run before the rollout.")

    async def _require_approver(self) -> None:
        try:
            await self._console.publishing.must_ask(self._caller)
        except Refusal as refusal:
            raise LeftOutError(Stage.SKIPPED, str(refusal)) from None

    async def _try(self, change: Change) -> Trial:
        """A preview that no runner answered says nothing of the workspace."""
        timeouts = 0
        while True:
            try:
                return await self._console.swapping.try_rule(self._caller, change.name, change.rule)
            except Refusal as refusal:
                code = refusal.error.code
                timeouts += code is Code.PREVIEW_TIMEOUT
                if code not in (Code.NO_RUNNER, Code.PREVIEW_TIMEOUT) or timeouts == _TIMEOUTS_MAX:
                    raise
                if self._member.stage is Stage.PREVIEWING and self._member.why != str(refusal):
                    await self._save(why=str(refusal))
            await asyncio.sleep(_RETRY_SECONDS)

    async def _judge(self, change: Change, trial: Trial) -> None:
        rollout, name = self._rollout, change.name
        if trial.report.held and change.sync:
            progress = await self._store.progress.get(change.sync.id)
            if progress and progress.removals.held:
                raise LeftOutError(Stage.SKIPPED, f"A large removal of {name} already waits for its owner.")
        last = change.sync.publication if change.sync else None
        allowed = rollout.allow_removal or rollout.undoes
        if not allowed and (why := why_too_many(trial.report, last, self._settings)):
            raise LeftOutError(Stage.REMOVES_MANY, f"{name}: {why}.")
        if trial.flaw:
            raise LeftOutError(Stage.PREVIEW_FAILED, f"{name}: {trial.flaw}")

    async def _publish(self, changes: list[Change], trials: list[Trial]) -> None:
        swaps = await asyncio.gather(*map(self._swap, changes, trials))
        if left := next(filter(None, swaps), None):
            raise LeftOutError(*left)

    async def _swap(self, change: Change, trial: Trial) -> tuple[Stage, str] | None:
        """Says why, unless the rule is published."""
        objection: tuple[Stage, str] | None = None

        def guard(sync: Sync) -> str:
            nonlocal objection
            objection = change.objection(sync, going_back=bool(self._rollout.undoes))
            return objection[1] if objection else ""

        note = note_of(self._rollout.id)
        swapped = await self._console.swapping.swap_in(self._caller, trial, note=note, unless=guard)
        if swapped.outcome in ("published", "unchanged"):
            return None
        if swapped.outcome == "awaiting_approval":
            return Stage.AWAITING_APPROVAL, "It gets the version once that is approved."
        return objection or (Stage.SKIPPED, swapped.message)

    async def _run(self) -> None:
        syncs = self._member.syncs
        if not syncs:
            return await self._finish(Stage.UPDATED if self._member.first_live else Stage.UNCHANGED, "")
        ids = [scoped(self._member.workspace, name) for name in syncs]
        runs = await asyncio.gather(*(start_run(self._console.shared, self._rollout, id) for id in ids))
        if idle := [name for name, run in zip(syncs, runs, strict=True) if run is None]:
            self._notes.append(f"Not run, being paused or a manual sync of orders or events: {some(idle)}.")
        return await self._save(stage=Stage.RUNNING, runs=list(filter(None, runs)), why=" ".join(self._notes))

    async def _sync(self, name: str) -> Sync | None:
        return await self._store.syncs.get(scoped(self._member.workspace, name))

    async def _leave_out(self, stage: Stage, why: str) -> None:
        """Syncs are published one by one, so a cause that arises just then finds some of them changed."""
        syncs = filter(None, await asyncio.gather(*map(self._sync, self._member.syncs)))
        notes = {one.name: one.publication.note for one in syncs if one.publication}
        if published := [name for name, note in notes.items() if note == note_of(self._rollout.id)]:
            self._notes.append(f"Published before that was known: {some(published)}.")
        await self._finish(stage, why)

    async def _finish(self, stage: Stage, why: str) -> None:
        await self._save(stage=stage, why=" ".join(filter(None, [why[:_WHY_MAX], *self._notes])))

    async def _save(self, **changes: Any) -> None:
        self._member = await self._record.save(self._member, **changes)
