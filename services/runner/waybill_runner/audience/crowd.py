"""Aligns many contacts in a few calls: one survey, blocks in bulk, a survey to read them back, then lists.

It only saves calls. Whoever it does not finish, for whatever reason, goes through `Contacts.align`, which
meets the same trouble and reports it.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import Collection, Mapping
from contextlib import suppress
from datetime import UTC, datetime

from more_itertools import chunked
from msgspec.structs import replace

from waybill import clock
from waybill.clock import MINUTE, SECOND
from waybill.failures import RunError
from waybill.models.person import Followed, Person
from waybill.models.receipt import NO_CHANNEL, Channels
from waybill_connectors import BulkBlocks, Refused, Standing, Throttled
from waybill_runner.audience.contacts import Contacts, PersonAndSyncs
from waybill_runner.audience.decision import Steps, decide, needs_look, wish_of, with_block
from waybill_runner.control import Control

_WORTH_A_BATCH = 10
_JOB_SIZE = 5000
_PATIENCE_EACH, _PATIENCE_MAX = SECOND / 10, 2 * MINUTE
"""Opt-outs wait for a job only for a part of the time that single calls would take."""

_Lists = Mapping[str, Collection[str]]
"""The lists in question, by address."""


class Crowd:
    def __init__(self, contacts: Contacts, control: Control) -> None:
        self._contacts, self._audience, self._control = contacts, contacts.audience, control

    async def align(
        self, lists: _Lists, known: Mapping[str, PersonAndSyncs], moved: Collection[str] = ()
    ) -> set[str]:
        """Returns the addresses that are in line. Those of them in `moved` have no opt-out to pass on."""
        unsure = {one for one in lists if one in moved or needs_look(*known[one], lists[one])}
        leaving = {one: lists[one] for one in lists.keys() - unsure if lists[one]}
        aligned = lists.keys() - unsure - leaving.keys()
        if len(unsure) + len(leaving) >= _WORTH_A_BATCH:
            with suppress(RunError, Throttled, Refused):
                shown = await self._block(unsure, known, moved)
                present = {address: standing for address, standing in shown.items() if standing}
                shown |= await self._contacts.with_lists(present, lists)
                for address, standing in shown.items():
                    steps = decide(*known[address], standing, lists[address]) if standing else Steps()
                    if not (steps.block or steps.join):
                        leaving[address] = steps.leave
                aligned |= await self._leave(leaving, known)
        return aligned

    async def close_jobs(self, known: Mapping[str, PersonAndSyncs]) -> dict[str, PersonAndSyncs]:
        """Asks after the jobs that nobody saw to their end. Returns the people whom that has changed."""
        blocks = self._audience.bulk_blocks
        queued = {address: person.queued_at for address, (person, _) in known.items() if person.queued_at}
        with suppress(RunError, Throttled):
            if blocks and queued:
                began = datetime.fromtimestamp(max(queued.values()), UTC)
                if await blocks.pending(None, began) is None:
                    return await self._note_ended(queued)
        return {}

    async def _block(
        self, addresses: set[str], known: Mapping[str, PersonAndSyncs], moved: Collection[str]
    ) -> dict[str, Standing | None]:
        """Returns the standings afterwards, of those contacts whose case a survey is enough to judge."""
        shown, due = {}, defaultdict(list)
        for address, standing in (await self._audience.survey(addresses) if addresses else {}).items():
            if standing is None or _is_simple(*known[address], standing, moved=address in moved):
                shown[address] = standing
                if standing and self._audience.list_id in standing.lists:
                    due[decide(*known[address], standing, ()).block].append(address)
        due.pop(NO_CHANNEL, None)

        sent = []
        if (blocks := self._audience.bulk_blocks) and not self._contacts.in_job:
            for channels, group in due.items():
                for part in chunked(group, _JOB_SIZE):
                    if len(part) >= blocks.minimum:
                        sent += await self._run_job(blocks, {one: known[one][0] for one in part}, channels)
        after = dict(await self._audience.survey(sent) if sent else {})
        await asyncio.gather(
            *(self._contacts.note_stamp(one, its.stamp) for one, its in after.items() if its)
        )
        return shown | after

    async def _run_job(self, blocks: BulkBlocks, seen: Mapping[str, Person], channels: Channels) -> list[str]:
        """Returns the addresses that were handed over. They stay noted as queued unless it ends in time."""
        if not (queued := await self._note_queued(seen, channels)):
            return []
        try:
            ticket = await blocks.start(queued.keys(), channels)
        except (Throttled, Refused):
            await self._note_ended(queued)
            return []
        began, patience = clock.now(), min(len(queued) * _PATIENCE_EACH, _PATIENCE_MAX)
        while pending := await blocks.pending(ticket, began):
            if clock.now() + pending.wait > began + patience:
                return list(queued)
            await self._control.sleep(pending.wait)
        await self._note_ended(queued)
        return list(queued)

    async def _note_queued(self, seen: Mapping[str, Person], channels: Channels) -> dict[str, float]:
        """Passes over anyone whom another sync has touched since the survey, or who is in a job already."""
        now = time.time()

        async def note(address: str) -> bool:
            def noted(person: Person, _: Followed) -> Person:
                free = person == seen[address] and not (person.queued_at or person.unconfirmed)
                return replace(with_block(person, channels, +1, now), queued_at=now) if free else person

            person, _ = await self._contacts.update(address, noted)
            return person.queued_at == now

        taken = await asyncio.gather(*map(note, seen))
        return {address: now for address, is_taken in zip(seen, taken, strict=True) if is_taken}

    async def _note_ended(self, queued: Mapping[str, float]) -> dict[str, PersonAndSyncs]:
        async def note(address: str) -> PersonAndSyncs:
            def noted(person: Person, _: Followed) -> Person:
                same_job = person.queued_at == queued[address]
                return replace(with_block(person, NO_CHANNEL, -1, now), queued_at=0) if same_job else person

            return await self._contacts.update(address, noted)

        now = time.time()
        return dict(zip(queued, await asyncio.gather(*map(note, queued)), strict=True))

    async def _leave(self, lists: _Lists, known: Mapping[str, PersonAndSyncs]) -> set[str]:
        """Returns the addresses that are done, which leaves out any whose wish another sync has changed."""
        by_list, people = defaultdict(list), await self._with_same_wish(lists, known)
        for address, person in people.items():
            if not self._contacts.awaits_job(address, person):
                for list_id in lists[address]:
                    by_list[list_id].append(address)
        for list_id, addresses in by_list.items():
            await self._audience.leave(list_id, addresses)
        return set(await self._with_same_wish(people, known) if by_list else people)

    async def _with_same_wish(
        self, addresses: Collection[str], known: Mapping[str, PersonAndSyncs]
    ) -> dict[str, Person]:
        latest = await self._contacts.stored(addresses)
        return {one: now[0] for one, now in latest.items() if wish_of(*now) == wish_of(*known[one])}


def _is_simple(person: Person, syncs: Followed, standing: Standing, *, moved: bool) -> bool:
    """Whether a survey shows enough. It does not for lifting a block, or for telling who set one."""
    wish = wish_of(person, syncs)
    if moved:
        return not (person.ours or standing.blocked or standing.objected)
    return not (wish.open & person.ours or (wish.block - standing.blocked) & standing.objected)
