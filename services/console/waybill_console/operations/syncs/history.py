"""Every publication is kept, so a sync can go back to the rule of any."""

from itertools import zip_longest

from waybill import clock
from waybill.models.base import Name
from waybill.models.sync import Publication, Sync
from waybill_console.errors import Code, Refusal
from waybill_console.operations.base import Operations, Shared
from waybill_console.operations.syncs.changing import Step, SyncOperations
from waybill_console.operations.syncs.drafts import DraftOperations
from waybill_console.operations.syncs.swapping import SwapOperations
from waybill_console.requests.syncs import DiscardDraftRequest, HistoryQuery, RollbackRequest
from waybill_console.roles import Caller, Role, needs
from waybill_console.rules.difference import difference
from waybill_console.rules.drafts import connections_of, drafting, rule_id
from waybill_console.rules.edits import rule_edits
from waybill_console.views.syncs import HistoryEntry, SyncChanged


class HistoryOperations(Operations):
    def __init__(
        self, shared: Shared, syncs: SyncOperations, drafts: DraftOperations, swapping: SwapOperations
    ) -> None:
        super().__init__(shared)
        self._syncs, self._drafts, self._swapping = syncs, drafts, swapping

    @needs(Role.VIEWER)
    async def list_publications(
        self, caller: Caller, name: Name, request: HistoryQuery
    ) -> list[HistoryEntry]:
        """A sync's publications, newest first, each with who made and approved it and what it changed."""
        sync = await self._sync(caller, name)
        found = await self._store.publications.of(sync, request.after, request.limit + 1)
        return [_entry(sync, one, before) for one, before in zip_longest(found, found[1:])][: request.limit]

    @needs(Role.OPERATOR)
    async def roll_back(self, caller: Caller, name: Name, request: RollbackRequest) -> SyncChanged:
        """Makes an earlier publication's rule the draft, or with `publish` swaps it in."""
        sync = await self._sync(caller, name)
        past = await self._target(sync, request.to)
        assert sync.publication is not None
        if rule_id(past.rule) == rule_id(sync.publication.rule):
            return await self._drafts.discard_draft(caller, name, DiscardDraftRequest())
        for connection in connections_of(past.rule):
            await self._connection(caller, connection)
        note = f"back to publication {past.number}"
        if request.publish:
            swapped = await self._swapping.swap(caller, name, past.rule, note=note)
            if swapped.outcome in ("failed", "refused"):
                raise Refusal(Code.CONFLICT, f"{name} did not go {note}. {swapped.message}")
            done = f"{swapped.message} That is the rule of publication {past.number}."
            message = " ".join([done, *(one.message for one in swapped.findings)])
            detail = await self._syncs.show_sync(caller, name)
            return SyncChanged(
                **dict(detail),
                changed=detail.approval != sync.approval or swapped.outcome == "published",
                message=message,
            )

        async def decide(sync: Sync) -> Step:
            if rule_id(sync.rule) == rule_id(past.rule):
                return Step(f"{name} already has the rule of publication {past.number}.")
            message = (
                f"The rule of publication {past.number} is now the draft of {name}, "
                "which stops until it is published."
            )
            return Step(
                message,
                drafting(past.rule, clock.now()),
                "sync.roll_back",
                note,
                rule_edits(sync.rule, past.rule),
            )

        return await self._syncs.command(caller, name, decide)

    async def _target(self, sync: Sync, number: int | None) -> Publication:
        publications, history = self._store.publications, f"waybill sync history {sync.name}"
        if number is not None:
            if past := await publications.numbered(sync, number):
                return past
            raise Refusal(Code.NOT_FOUND, f"{sync.name} has no publication {number}.", command=history)
        # Publishing the same rule again, as after the breaker's pause, is no step to go back over.
        last = sync.publication
        while last and (page := await publications.of(sync, number or last.number)):
            for past in page:
                if rule_id(past.rule) != rule_id(last.rule):
                    return past
            number = page[-1].number
        if sync.unpublished:
            message = (
                f"{sync.name} has had no other rule than its published one. "
                "To go back to that, discard the draft."
            )
            raise Refusal(Code.CONFLICT, message, command=f"waybill sync discard-draft {sync.name}")
        raise Refusal(Code.CONFLICT, f"{sync.name} has no earlier rule to go back to.", command=history)


def _entry(sync: Sync, one: Publication, before: Publication | None) -> HistoryEntry:
    derived = {
        "id": str(one.number),
        "digest": one.digest,
        "current": sync.published and one is sync.publication,
        "difference": before
        and list(difference(before.model_dump(mode="json"), one.model_dump(mode="json"))),
    }
    return HistoryEntry.model_validate(dict(one) | derived)
