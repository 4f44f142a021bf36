"""Applies the decision to the destination's contacts.

Several syncs may work on one address at once, and there is no lock. Instead, a sync stores its statement
before it reads the contact, and reads the statements again after it has changed the contact. So at least
one of two syncs sees the other's statement, and corrects the contact.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Collection, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager

from more_itertools import chunked
from msgspec.structs import replace

from waybill.batching import Batcher
from waybill.models.person import Followed, Person, Statement
from waybill.models.receipt import NO_CHANNEL, Channels, Receipt
from waybill.registry import Fence, Registry
from waybill_connectors import Audience, Refused, Standing, Throttled
from waybill_runner.audience.decision import (
    decide,
    grounds_to_lift,
    needs_look,
    own_opt_outs,
    wish_of,
    with_block,
    with_lift,
    with_stamp,
    with_statements,
)

PersonAndSyncs = tuple[Person, Followed]
"""A person as the registry has them, with the account's syncs at the time of that read."""
_NOBODY = Person()
_AT_ONCE = 500


class BlockRejected(Refused):
    """The destination would not block a contact."""


class Contacts:
    def __init__(self, registry: Registry, fence: Fence, audience: Audience, doubt_life: float) -> None:
        self._registry, self._fence, self.audience, self._doubt_life = registry, fence, audience, doubt_life
        self.known: Batcher[str, PersonAndSyncs] = Batcher(self._read_all, _AT_ONCE)
        self._save: Batcher[tuple[str, Person], bool] = Batcher(self._save_all, _AT_ONCE)
        self.in_job: Collection[str] = ()
        """The addresses in this sync's open bulk job."""
        self.awaited: dict[str, float] = {}
        """Addresses for which a job or a write may yet land, with its time. They are aligned again later."""

    async def stored(self, addresses: Iterable[str]) -> dict[str, PersonAndSyncs]:
        """Those of the addresses that have needed more than a plain write."""
        if not (wanted := list(addresses)):
            return {}
        people = await self._registry.people(self._fence, wanted)
        return {address: (person, people.followed) for address, person in people.found.items()}

    async def update(self, address: str, change: Callable[[Person, Followed], Person]) -> PersonAndSyncs:
        while True:
            person, syncs = await self.known(address)
            if (changed := change(person, syncs)) == person:
                return person, syncs
            changed = replace(changed, revision=person.revision + 1)
            if await self._save((address, changed)):
                return changed, syncs

    async def declare(self, statements: Mapping[str, Sequence[Statement]]) -> dict[str, PersonAndSyncs]:
        """Stores statements by address. Then it adds one for each receipt that consents there."""
        known: dict[str, PersonAndSyncs] = {}
        for part in chunked(list(statements), _AT_ONCE):
            await asyncio.gather(*(self._state(address, statements[address]) for address in part))
            consents = await self.consents(part)
            updated = await asyncio.gather(*(self._state(address, consents[address]) for address in part))
            known.update(zip(part, updated, strict=True))
        return known

    async def consents(self, addresses: list[str]) -> Mapping[str, list[Statement]]:
        found = defaultdict(list)
        for ledger, receipt in await self._registry.receipts_at(self._fence, addresses):
            if receipt.address and receipt.consent:
                found[receipt.address].append(Statement.of(ledger, receipt, receipt.address))
        return found

    async def redeliver(self, statements: Iterable[Statement]) -> None:
        """Has the records that want this contact sent again, if the destination lacks their fields."""
        for one in statements:
            if one.wanted:
                await self._registry.recheck(self._fence, one.ledger, [one.id])

    async def align(self, address: str, lists: Collection[str] = (), *, to_write: bool = False) -> None:
        """Brings one contact in line.

        `to_write` says that an upsert follows. A missing contact that must be blocked is then created
        blocked. The sync's own list is left for the upsert to join, since a welcome email needs its fields.
        """
        person, syncs = await self.known(address)
        while lists or needs_look(person, syncs):
            wish, standing = wish_of(person, syncs), await self.audience.look(address)
            if standing is None and to_write and wish.block:
                standing = await self.create_blocked(address, wish.block)
            if standing is not None:
                (standing,) = (
                    await self.with_lists({address: standing}, {address: {*lists, *wish.lists}})
                ).values()
                if "email" in wish.open & person.ours:  # our block may have kept it off some lists
                    missed = wish.lists - {self.audience.list_id} if to_write else wish.lists
                    lists = {*lists, *(missed - standing.lists)}
                await self._apply(address, person, syncs, standing, lists)
            person, syncs = await self.known(address)
            if wish_of(person, syncs) == wish:
                return

    async def with_lists(
        self, standings: Mapping[str, Standing], lists: Mapping[str, Collection[str]]
    ) -> dict[str, Standing]:
        """The standings, now sure of the lists that are in question for each."""
        unsure, completed = defaultdict(list), dict(standings)
        for address, standing in standings.items():
            for list_id in set(lists[address]) - standing.lists - {self.audience.list_id}:
                unsure[list_id].append(address)
        for list_id, addresses in unsure.items():
            for address in await self.audience.members(list_id, addresses):
                completed[address] = replace(completed[address], lists=completed[address].lists | {list_id})
        return completed

    async def note_stamp(self, address: str, stamp: float) -> None:
        if stamp:
            await self.update(address, lambda person, _: with_stamp(person, stamp))

    async def await_doubts(self, known: Mapping[str, PersonAndSyncs], planned: Collection[Receipt]) -> None:
        """Notes in `awaited` each contact whose block a write in doubt may yet lift, whichever sync's it is.

        The `planned` receipts stand in for their stored ones, which are in doubt only until they are done.
        """
        blocked = {address: block for address, one in known.items() if (block := self._liftable(*one))}
        if not blocked:
            return
        receipts = {
            (ledger, one.id): one for ledger, one in await self._registry.receipts_at(self._fence, [*blocked])
        }
        receipts.update(((self._fence.ledger, one.id), one) for one in planned)
        for one in receipts.values():
            if one.address in blocked and one.consent & blocked[one.address] and one.doubt:
                self.awaited[one.address] = max(one.doubt[1], self.awaited.get(one.address, 0))

    def awaits_job(self, address: str, person: Person) -> bool:
        """Whether an open bulk job names the contact. If so, it is noted in `awaited`.

        Such a contact must leave no list. The job would put it back, and so start the list's automations.
        """
        now = time.time()
        since = now if address in self.in_job else person.queued_at
        if awaits := now - since < self._doubt_life:
            self.awaited[address] = since
        return awaits

    async def opted_out_there(self, address: str) -> Channels:
        """The person's own opt-outs at the destination, which follow them to a new address."""
        before, _ = await self.known(address)
        if (standing := await self.audience.look(address)) is None:
            return NO_CHANNEL
        after, _ = await self.known(address)
        person = replace(after, ours=before.ours | after.ours)  # another sync may just have lifted a block
        own = own_opt_outs(person, standing)
        # Our own block can hide an objection that is too old for `look` to show.
        return own | await self.audience.objections(address) if person.ours - own else own

    async def create_blocked(self, address: str, channels: Channels) -> Standing | None:
        """Returns the contact's standing if someone else created it first."""
        async with self._blocking(address, channels):
            created = await self.audience.create_blocked(address, channels)
        if created:
            await self.note_stamp(address, await self.audience.stamp(address))
            return None
        before, _ = await self.known(address)
        standing = await self.audience.look(address)
        await self._disown(address, before, channels - standing.blocked if standing else channels)
        return standing

    def _liftable(self, person: Person, syncs: Followed) -> Channels:
        """The blocks that a late write may lift. Where no upsert does, our own lift for a consent can."""
        block = wish_of(person, syncs).block
        if self.audience.late_writes_unblock:
            return block
        return block & NO_CHANNEL.union(*(one.consent for one in person.statements))

    async def _apply(
        self, address: str, person: Person, syncs: Followed, standing: Standing, lists: Collection[str]
    ) -> None:
        steps = decide(person, syncs, standing, lists)
        if steps.block or steps.leave:
            try:
                async with self._blocking(address, steps.block - standing.objected) as noted:
                    leave = () if self.awaits_job(address, noted or person) else steps.leave
                    await self.audience.block(address, steps.block, leave=leave)
            except Refused as refusal:
                raise BlockRejected(*refusal.args) from None
            if noted:
                await self.note_stamp(address, await self.audience.stamp(address))
        kept = steps.lift and steps.lift & await self.audience.objections(address)
        if lift := steps.lift - kept:
            await self.update(address, lambda latest, syncs: with_lift(latest, syncs, lift))
            await self.audience.unblock(address, lift, grounds_to_lift(person, syncs, standing))
        if steps.join and "email" not in kept:
            await self.audience.join(address, steps.join)
        # This comes last, so that after a crash the block still reads as ours and the lists are joined.
        if no_longer_ours := wish_of(person, syncs).open & person.ours:
            await self._disown(address, person, no_longer_ours)

    @asynccontextmanager
    async def _blocking(self, address: str, channels: Channels) -> AsyncIterator[Person | None]:
        """The block is noted as ours first. After a crash it would otherwise look like the person's own."""

        async def note(step: int) -> Person | None:
            if not channels:
                return None
            person, _ = await self.update(
                address, lambda one, _: with_block(one, channels, step, time.time())
            )
            return person

        noted = await note(+1)
        try:
            yield noted
        except (Refused, Throttled):  # both mean that nothing was done
            await note(-1)
            raise
        await note(-1)

    async def _disown(self, address: str, seen: Person, channels: Channels) -> None:
        """Notes that the blocks are no longer ours, unless one may still land or began after `seen`."""

        def disowned(person: Person, _: Followed) -> Person:
            may_land = person.unconfirmed and time.time() - person.blocked_at < self._doubt_life
            if may_land or person.blocked_at != seen.blocked_at:
                return person
            return replace(person, ours=person.ours - channels, unconfirmed=0, queued_at=0)

        await self.update(address, disowned)

    async def _state(self, address: str, statements: Sequence[Statement]) -> PersonAndSyncs:
        return await self.update(address, lambda person, syncs: with_statements(person, syncs, statements))

    async def _read_all(self, addresses: list[str]) -> list[PersonAndSyncs]:
        people = await self._registry.people(self._fence, addresses)
        return [(people.found.get(address, _NOBODY), people.followed) for address in addresses]

    async def _save_all(self, items: list[tuple[str, Person]]) -> list[bool]:
        people = dict(items)  # of two changes to one person, only the last is tried
        lost = set(await self._registry.save_people(self._fence, people))
        return [people[address] is person and address not in lost for address, person in items]
