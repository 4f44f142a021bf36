"""The safe way to change a live sync: its next rule is previewed beside it, and published only if clean.

The sync is no draft at any moment, so it never stops. Approval and a person's pause hold as they always do.
"""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime

from prometheus_client import Counter

from waybill.models.base import scoped
from waybill.models.finding import Finding
from waybill.models.preview import Report
from waybill.models.rule import Rule
from waybill.models.sync import Sync
from waybill.policy.rollout import why_too_many
from waybill.settings import Settings
from waybill_console.errors import Code, Refusal
from waybill_console.operations.base import Operations, Shared
from waybill_console.operations.syncs.changing import Step, SyncOperations
from waybill_console.operations.syncs.previews import PreviewOperations
from waybill_console.operations.syncs.publishing import PublishOperations
from waybill_console.roles import Caller
from waybill_console.rules.drafts import new_sync, rule_id
from waybill_console.rules.edits import rule_edits
from waybill_console.views.syncs import Outcome, Swapped

Guard = Callable[[Sync], str]
"""Gives a reason to leave a sync alone, or nothing."""

_AT_ONCE = 16
"""So that a fleet's previews neither time out in the queue, nor keep a person's from a runner."""
_SAYS_NOTHING = (Code.NO_RUNNER, Code.PREVIEW_TIMEOUT)
_SWAPS = Counter("waybill_swaps", "Rules that were tried beside a sync, by outcome.", ["outcome"])


@dataclass(frozen=True)
class Trial:
    name: str
    rule: Rule
    report: Report
    before: Sync | None
    """The sync as it was when the preview began."""
    preview_id: str

    @property
    def missing_in(self) -> str | None:
        return self.preview_id if self.report.missing else None

    @property
    def flaw(self) -> str:
        """Why the rule is not to be published unseen. Empty if its preview is clean."""
        report, counts = self.report, self.report.counts
        if report.binding is None:
            return " ".join(one.message for one in report.findings if one.level == "error")
        if report.held:
            return f"Unusually many would be withdrawn without having opted out: {report.held:,}."
        if counts.rejected and not (counts.written or counts.unchanged):
            return "The destination would refuse every record."
        return ""


class SwapOperations(Operations):
    def __init__(
        self,
        shared: Shared,
        syncs: SyncOperations,
        previews: PreviewOperations,
        publishing: PublishOperations,
    ) -> None:
        super().__init__(shared)
        self._syncs, self._previews, self._publishing = syncs, previews, publishing
        self._turns = asyncio.Semaphore(_AT_ONCE)

    async def swap(self, caller: Caller, name: str, rule: Rule, *, note: str = "") -> Swapped:
        """Tries the rule and swaps it in. Like `try_rule`, it raises a Refusal if no runner answers."""
        sync = await self._present(caller, name)
        if sync and (already := _so_already(sync, rule)):
            return _swapped(caller, name, sync, *already)
        try:
            await self._publishing.must_ask(caller)
            trial = await self.try_rule(caller, name, rule)
        except Refusal as refusal:
            if refusal.error.code in _SAYS_NOTHING:
                raise
            return _swapped(caller, name, sync, "refused", str(refusal))
        return await self.swap_in(caller, with_leavers(trial, self._settings), note=note)

    async def try_rule(self, caller: Caller, name: str, rule: Rule) -> Trial:
        """Changes nothing. There need be no such sync yet."""
        async with self._turns:
            before = await self._present(caller, name)
            preview, report = await self._previews.preview_rule(caller, name, rule)
        return Trial(name, rule, report, before, preview.id)

    async def swap_in(
        self, caller: Caller, trial: Trial, *, note: str = "", unless: Guard | None = None
    ) -> Swapped:
        """Publishes a clean trial, or asks for approval. It is safe to repeat."""
        name, rule, binding = trial.name, trial.rule, trial.report.binding
        if binding is None or trial.flaw:
            kept = " Its present rule stays in force." if trial.before and trial.before.published else ""
            if await self._drop_replaced_request(caller, trial, note):
                kept += " The request to publish another rule is dropped."
            failed = _swapped(caller, name, trial.before, "failed", f"{trial.flaw}{kept}", trial.report)
            return failed.model_copy(update={"missing_in": trial.missing_in})

        async def decide(sync: Sync) -> Step:
            if already := _so_already(sync, rule):
                return Step(already[1])
            if trial.before and unless and (why := unless(sync)):
                raise Refusal(Code.CONFLICT, why)
            if not _is_as_tried(sync, trial):
                raise Refusal(Code.CONFLICT, f"Someone changed {name} during its preview. Try again.")
            await self._publishing.require_current(sync, rule, binding)
            return await self._publishing.release(caller, sync, trial.report, note)

        try:
            if trial.before is None and await self._present(caller, name) is None:
                await self._publishing.must_ask(caller)
                async with self._recording(caller, "sync.create", name, edits=rule_edits(None, rule)) as line:
                    line.changed = await self._store.syncs.add(new_sync(caller.workspace, name, rule))
            sync, step = await self._syncs.change(caller, name, decide)
        except Refusal as refusal:
            return _swapped(
                caller, name, await self._present(caller, name), "refused", str(refusal), trial.report
            )
        waits = sync.approval and sync.approval.digest == binding.digest
        outcome: Outcome = "awaiting_approval" if waits else "published" if step.changes else "unchanged"
        return _swapped(caller, name, sync, outcome, step.message, trial.report)

    async def withdraw(self, caller: Caller, name: str, note: str, at: datetime | None = None) -> bool:
        """Drops the request that waits, if it has that note and, where one is given, that time."""

        async def decide(sync: Sync) -> Step:
            ours = sync.approval and sync.approval.note == note and at in (None, sync.approval.at)
            return Step("", {"approval": None} if ours else {}, "sync.drop_request", note)

        if await self._present(caller, name) is None:
            return False
        _, step = await self._syncs.change(caller, name, decide)
        return bool(step.changes)

    async def _drop_replaced_request(self, caller: Caller, trial: Trial, note: str) -> bool:
        """A newer rule from the same origin ends the older one's request, however its own preview went."""
        request = trial.before.approval if trial.before else None
        if request is None or request.rule is None:
            return False
        return await self.withdraw(caller, trial.name, note, request.at)

    async def _present(self, caller: Caller, name: str) -> Sync | None:
        return await self._store.syncs.get(scoped(caller.workspace, name))


def with_leavers(trial: Trial, settings: Settings) -> Trial:
    """No run holds back those whom a rule no longer lets through, and nobody has read this preview.

    A narrower rule may be meant. One that leaves nobody needs a person, since going back would start the
    list's automations for everyone again.
    """
    report, last = trial.report, trial.before.publication if trial.before else None
    if trial.flaw or not (why := why_too_many(report, last, settings)):
        return trial
    if report.counts.written or report.counts.unchanged:
        finding, binding = Finding(level="warning", message=f"Under this rule, {why}."), report.binding
    else:
        message = (
            f"The rule lets through nobody that the preview read, so {why}. "
            "If that is meant, preview it as the draft, and publish it by its digest."
        )
        finding, binding = Finding(level="error", message=message), None
    changes = {"findings": [*report.findings, finding], "binding": binding}
    return replace(trial, report=report.model_copy(update=changes))


def _so_already(sync: Sync, rule: Rule) -> tuple[Outcome, str] | None:
    if sync.published and rule_id(sync.rule) == rule_id(rule):
        return "unchanged", f"{sync.name} is already published."
    if sync.approval and rule_id(sync.next_rule) == rule_id(rule):
        return "awaiting_approval", f"{sync.name} is already awaiting approval."
    return None


def _is_as_tried(sync: Sync, trial: Trial) -> bool:
    """Whether nobody has edited or published it since. A new one has been made with the tried rule."""
    if (before := trial.before) is None:
        return sync.publication is None and rule_id(sync.rule) == rule_id(trial.rule)
    now, then = (
        (one.nonce, rule_id(one.rule), one.publication and one.publication.number) for one in (sync, before)
    )
    return now == then


def _swapped(
    caller: Caller, name: str, sync: Sync | None, outcome: Outcome, message: str, report: Report | None = None
) -> Swapped:
    _SWAPS.labels(outcome).inc()
    last = sync.publication.number if sync and sync.publication else 0
    return Swapped(
        workspace=caller.workspace,
        name=name,
        outcome=outcome,
        message=message,
        state=sync.state if sync else None,
        digest=report.binding.digest if report and report.binding else None,
        findings=[one for one in report.findings if one.level != "ok"] if report else [],
        replaced={"published": last - 1, "awaiting_approval": last}.get(outcome) or None,
    )
