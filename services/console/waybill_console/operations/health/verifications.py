"""Verifying a sync, reading what that found, and deciding on the contacts that a restore left in question."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from waybill import clock
from waybill.actions.verifying import give_up, go_on, state_of
from waybill.models.base import Name, scoped
from waybill.models.sync import Sync, SyncState
from waybill.models.verification import Cause, Purpose, Verification
from waybill_connectors import Verifiable
from waybill_console.errors import Code, Refusal
from waybill_console.files.syncfile import installed
from waybill_console.operations.base import Operations
from waybill_console.requests.health import DecideRequest, DifferenceQuery, VerifyRequest
from waybill_console.roles import Caller, Role, needs
from waybill_console.views.base import Done
from waybill_console.views.runs import RunView
from waybill_console.views.syncs import wrong_state
from waybill_console.views.verifications import DifferenceView, Verifications, VerificationView
from waybill_console.wording import some


class VerificationOperations(Operations):
    @needs(Role.OPERATOR)
    async def verify_sync(self, caller: Caller, name: Name, request: VerifyRequest) -> Verifications:
        """Opens a verification of an active sync. It begins once the sync is idle."""
        sync = await self._active(caller, name)
        if not await self._verifiable(sync):
            raise Refusal(
                Code.CONFLICT, f"The destination of {name} cannot be read, so it cannot be verified."
            )
        assert sync.publication is not None
        asked = Verification(
            digest=sync.publication.digest,
            purpose=Purpose.REPAIR if request.repair else Purpose.LOOK,
            by=caller.id,
            allow_removal=request.allow_removal,
            asked_at=clock.now(),
        )
        detail = ", ".join([asked.id, *(option for option, on in request if on)])
        async with self._recording(caller, "sync.verify", name, detail) as line:
            line.changed = await self._open(sync, asked)
        await go_on(self._store, self._broker, await self._store.verifications.of(sync.id))
        return await self._view(sync)

    @needs(Role.VIEWER)
    async def show_verification(self, caller: Caller, name: Name) -> Verifications:
        """A sync's last verification, and the one that is open."""
        return await self._view(await self._sync(caller, name))

    @needs(Role.OPERATOR)
    async def cancel_verification(self, caller: Caller, name: Name) -> Done:
        """Gives up the open verification. What it has mended stays so."""
        state = await self._store.verifications.of((await self._sync(caller, name)).id)
        if state.open is None:
            return Done(changed=False, message=f"No verification of {name} is open.")
        async with self._recording(caller, "sync.cancel_verification", name, state.open.id):
            await give_up(self._store, state, f"{caller.id} cancelled it.")
        return Done(message=f"Cancelled the verification of {name}.")

    @needs(Role.VIEWER)
    async def list_differences(
        self, caller: Caller, name: Name, request: DifferenceQuery
    ) -> list[DifferenceView]:
        """What the last verification found, the unconsented first."""
        found: list[DifferenceView] = []
        sync = await self._sync(caller, name)
        async with aclosing(self._differences(sync, request.after or "", request.cause)) as differences:
            while len(found) < request.limit and (one := await anext(differences, None)):
                found.append(one)
        return found

    @needs(Role.VIEWER)
    async def all_differences(self, caller: Caller, name: Name) -> AsyncGenerator[DifferenceView]:
        return self._differences(await self._sync(caller, name), "", None)

    @needs(Role.OPERATOR)
    async def decide_contacts(self, caller: Caller, name: Name, request: DecideRequest) -> Done:
        """After a restore: withdraws contacts that may be Waybill's own, or keeps the rest of them."""
        sync, verifications = await self._active(caller, name), self._store.verifications
        restore = (await verifications.of(sync.id)).restore
        if restore is None or restore.decided:
            raise Refusal(Code.CONFLICT, f"No contact of {name} waits for a decision.")
        unknown = set(request.withdraw)
        async for one in self._differences(sync, "", Cause.SINCE_BACKUP):
            unknown.discard(one.destination_id or "")
        if unknown or not (request.withdraw or request.keep_rest):
            raise Refusal(
                Code.CONFLICT,
                f"The restore left no contact {some(sorted(unknown))} in question. Check the differences."
                if unknown
                else "Choose contacts to withdraw, or keep the rest.",
                command=f"waybill sync differences {name}",
            )
        said = [f"Withdrawing {some(request.withdraw)}."] * bool(request.withdraw)
        message = " ".join(said + ["The rest stay as they are."] * request.keep_rest)
        async with self._recording(caller, "sync.decide", name, message):
            await verifications.decide(sync.id, request.withdraw, keep_rest=request.keep_rest)
        return Done(message=message)

    async def _active(self, caller: Caller, name: str) -> Sync:
        sync = await self._sync(caller, name)
        if sync.state is not SyncState.ACTIVE:
            raise wrong_state(sync, f"{name} is not active.")
        return sync

    async def _open(self, sync: Sync, asked: Verification) -> bool:
        """False if the same is open already. One that nobody asked for makes way, and is due again."""
        store = self._store
        while True:
            state = await store.verifications.of(sync.id)
            if (other := state.open) and other.by and other.digest == asked.digest:
                if (other.purpose, other.allow_removal) == (asked.purpose, asked.allow_removal):
                    return False
                raise Refusal(
                    Code.ALREADY_RUNNING,
                    f"{other.by} is verifying {sync.name} with other options. Wait, or cancel that.",
                    command=f"waybill sync verify {sync.name} --cancel",
                )
            if other and not other.by:
                await store.syncs.move_verification_if_unchanged(sync.id, sync.verify_at, asked.asked_at)
            if await store.verifications.open_if_unchanged(state, asked):
                if state.run_id:
                    await store.runs.cancel(state.run_id, clock.now())
                return True

    async def _differences(
        self, sync: Sync, after: str, cause: Cause | None
    ) -> AsyncGenerator[DifferenceView]:
        state = await state_of(self._store, sync)
        if state.last is None or (cause and cause not in state.last.place.found):
            return
        vault, withdrawn = await self._store.workspaces.vault(sync.workspace), set(state.withdrawn)
        just_before = after.partition(".")[0][:-1]
        async for pack in self._store.verifications.packs.packs(vault, sync.id, state.last.id, just_before):
            for number, one in enumerate(pack.differences):
                if (id := f"{pack.name}.{number:05}") > after and cause in (None, one.cause):
                    yield DifferenceView.of(id, one, withdrawn)

    async def _view(self, sync: Sync) -> Verifications:
        state, verifiable = await state_of(self._store, sync), await self._verifiable(sync)
        rule = sync.publication.rule if sync.publication else sync.rule
        source, destination = [
            await self._type(sync, end.connection) for end in (rule.source, rule.destination)
        ]
        words = destination.capitalize(), "the shop" if source == "shopify" else "the source"
        run = await self._store.runs.get(state.run_id) if state.run_id else None

        may_start = verifiable and sync.state is SyncState.ACTIVE

        def view(one: Verification | None) -> VerificationView | None:
            return VerificationView.of(one, *words, rule.destination.stream) if one else None

        return Verifications(
            sync=sync.name,
            verifiable=verifiable,
            may_start=may_start,
            open=view(state.open),
            last=view(state.last),
            unfinished=view(state.unfinished),
            run=RunView.of(run, clock.now()) if run else None,
            next_at=sync.verify_at if may_start else None,
            undecided=state.undecided,
            withdrawing=state.chosen,
        )

    async def _verifiable(self, sync: Sync) -> bool:
        if sync.publication is None:
            return False
        end = sync.publication.rule.destination
        kind = installed(type_) if (type_ := await self._type(sync, end.connection)) else None
        return kind is not None and issubclass(kind.destinations.get(end.stream, object), Verifiable)

    async def _type(self, sync: Sync, connection: str) -> str:
        found = await self._store.connections.get(scoped(sync.workspace, connection))
        return found.type if found else ""
