"""The writer for events, which cannot be taken back. It holds back each that it is not sure of."""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

from more_itertools import chunked
from msgspec.structs import replace

from waybill.clock import format_duration
from waybill.failures import Failure, RunError
from waybill.models.person import People, Person
from waybill.models.receipt import Outcome, Receipt
from waybill.policy.erasure import is_before_erasure
from waybill.registry import Claim, Registry
from waybill.settings import Settings
from waybill_connectors import EventDestination, Refused, Standing, Throttled, Write
from waybill_connectors.contracts.events import without_secrets
from waybill_runner.audience.decision import wish_of
from waybill_runner.changes import Change
from waybill_runner.deliver.recorder import Recorder
from waybill_runner.deliver.writers import DirectWriter, Ready

T = TypeVar("T")
U = TypeVar("U")

_PROMPT_SECONDS = 300
"""For this long, every run asks again whether the contact has come."""
_CANNOT_TELL = "The event may have arrived, and the destination could not tell. A replay asks it again."
_NOT_SHOWN = (
    "The event may have arrived, though the destination does not show it. "
    "A replay sends it if that is still so {} after the doubt arose."
)


class EventWriter(DirectWriter):
    def __init__(
        self,
        destination: EventDestination[Any, Any],
        registry: Registry,
        claim: Claim,
        recorder: Recorder,
        settings: Settings,
    ) -> None:
        super().__init__(destination)
        self._events, self._registry, self._recorder = destination, registry, recorder
        self._fence, self._entry = claim.fence, claim.run.entry
        self._lag, self._doubt_life = settings.event_lag, settings.doubt_life

    async def prepare(self, changes: Sequence[Change]) -> Ready:
        """All reading is done here, before the reservation, so that a crash in it leaves no doubt."""
        if not self._events.drops_repeats:
            changes = [one for one in changes if not one.receipt.doubt or await self._is_missing(one)]
        if not changes:
            return Ready([])
        addresses = list({_write(one).address or "" for one in changes})
        people = await self._registry.people(self._fence, addresses)
        others = await self._sent_by_others([one.receipt.id for one in changes])
        standings = await self._standings(addresses)
        held = {
            one.receipt.id: receipt
            for one in changes
            if (receipt := _held_back(one, others, people, standings, time.time()))
        }
        counts = Counter(
            "refused" if one.outcome is Outcome.NO_CONSENT else "skipped" for one in held.values()
        )
        await self._recorder.keep(list(held.values()), counts)
        return Ready([_without_doubt(one) for one in changes if one.receipt.id not in held])

    async def write(self, changes: Sequence[Change]) -> Mapping[str, str]:
        try:
            return await super().write(changes)
        except Refused as refusal:
            raise Refused(without_secrets(str(refusal))) from None

    def leaves_doubt(self, error: Exception) -> bool:
        if self._events.drops_repeats:
            return True
        if isinstance(error, RunError):
            return error.failure is Failure.PROVIDER_UNAVAILABLE
        return super().leaves_doubt(error)

    async def _is_missing(self, change: Change) -> bool:
        """Whether an event in doubt is to be sent. If not, it is confirmed or parked.

        No destination promises how soon it shows an event, so only a person's replay repeats one.
        """
        receipt, write, now = change.receipt, _write(change), time.time()
        assert receipt.doubt is not None
        arrived, shown_by = await self._has_arrived(write), receipt.doubt[1] + self._lag.total_seconds()
        if arrived:
            await self._recorder.confirm([_without_doubt(change)], {receipt.id: ""})
            return False
        if arrived is False and write.again and now >= shown_by:
            return True
        age, again_at = now - receipt.doubt[1], shown_by if now < shown_by else None
        if arrived is None and age < self._doubt_life.total_seconds():
            again_at = max(shown_by, now + age)
        note = _CANNOT_TELL if arrived is None else _NOT_SHOWN.format(format_duration(self._lag))
        entry = receipt.entry or self._entry
        parked = replace(receipt, outcome=Outcome.PARKED, note=note, entry=entry, at=now, recheck_at=again_at)
        is_news = write.again or receipt.entry is None
        await self._recorder.keep([parked], {"failed": 1, "unconfirmed": 1} if is_news else {})
        return False

    async def _has_arrived(self, write: Write) -> bool | None:
        """A look that fails must not hold up the events behind it."""
        try:
            return await self._events.has_arrived(write)
        except Throttled:
            return None
        except RunError as error:
            if error.failure in (Failure.LEASE_LOST, Failure.LEASE_UNAVAILABLE):
                raise
            return None

    async def _sent_by_others(self, ids: list[str]) -> dict[bytes, bool]:
        """By key, the events of other syncs, deleted ones too: True if confirmed, False if in doubt."""
        events = await self._registry.events_elsewhere(self._fence, ids)
        doubted = {one.fingerprint: False for one in events if one.doubt}
        return doubted | {one.fingerprint: True for one in events if one.outcome is Outcome.WRITTEN}

    async def _standings(self, addresses: list[str]) -> dict[str, Standing | None]:
        audience = self._events.audience
        known = dict(await audience.survey(addresses)) if len(addresses) > self.lanes else {}
        unknown = [one for one in addresses if one not in known]
        for group in chunked(unknown, self.lanes):
            known |= await _each(audience.look, group)
        return known


def _held_back(
    change: Change,
    others: Mapping[bytes, bool],
    people: People,
    standings: Mapping[str, Standing | None],
    now: float,
) -> Receipt | None:
    """The receipt of an event that may not go. A contact can still come, or be opened, so that one waits."""
    write, receipt = (
        _write(change),
        replace(change.receipt, sent=change.receipt.doubt is not None, entry=None),
    )
    person, standing = people.found.get(write.address or "", Person()), standings[write.address or ""]
    if others.get(receipt.fingerprint):
        # It is settled here too, since the other sync may be deleted and its receipts with it.
        return replace(receipt, sent=True, doubt=None, note="another sync sent it")
    if receipt.fingerprint in others:
        return replace(receipt, outcome=Outcome.SKIPPED, note="another sync may have sent this event")
    if is_before_erasure(person, write.updated_at):
        return replace(receipt, outcome=Outcome.SKIPPED, note="it happened before the person was erased")
    waited = now - receipt.at
    waiting = replace(receipt, recheck_at=now if waited < _PROMPT_SECONDS else now + waited / 2)
    if "email" in wish_of(person, people.followed).block:
        return replace(waiting, outcome=Outcome.NO_CONSENT, note="another record blocks this address")
    if standing is None:
        return replace(waiting, outcome=Outcome.SKIPPED, note="the destination has no such contact yet")
    if "email" in standing.blocked | standing.objected:
        return replace(
            waiting, outcome=Outcome.NO_CONSENT, note="the contact is blocked, or has opted out there"
        )
    return None


def _write(change: Change) -> Write:
    assert change.write is not None
    return change.write


def _without_doubt(change: Change) -> Change:
    return replace(change, receipt=replace(change.receipt, doubt=None))


async def _each(call: Callable[[T], Awaitable[U]], items: Iterable[T]) -> dict[T, U]:
    """Side by side. After an error the other calls end, and then it is raised."""
    tasks = {item: asyncio.ensure_future(call(item)) for item in items}
    await asyncio.gather(*tasks.values(), return_exceptions=True)
    return {item: task.result() for item, task in tasks.items()}
