"""What the engine relies on in a destination. Every check reads the other system back."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from hashlib import sha256

from more_itertools import chunked
from msgspec.structs import replace

from waybill.crypto import digest
from waybill.models.receipt import NO_CHANNEL
from waybill_connectors.contracts.composite import Composite
from waybill_connectors.contracts.writes import Kind, Refused, Write
from waybill_connectors.kit.cases import (
    ConformanceError,
    DestinationCase,
    require,
    resolved,
    the_connection_is_sound,
)
from waybill_connectors.kit.faults import Fault, Wire

Check = Callable[[DestinationCase], Awaitable[None]]


async def send(case: DestinationCase, writes: Sequence[Write], wire: Wire | None = None) -> None:
    async with case.open(wire) as destination:
        notes = await destination.write(writes)
    require(set(notes) <= {write.id for write in writes}, "write must return its notes by record id")


def again(writes: Sequence[Write]) -> list[Write]:
    return [replace(write, again=True) for write in writes]


async def full_batches_land_side_by_side(case: DestinationCase) -> None:
    async with case.open() as destination:
        size = destination.batch_size
        writes = await case.writes(range(1, size * destination.lanes + 1))
        await case.require_marks(writes, [], "the case must start empty")
        await asyncio.gather(*map(destination.write, chunked(writes, size)))
        await case.require_marks(writes, [1], "a confirmed write must be in place")


async def a_repeated_batch_makes_no_second_copy(case: DestinationCase) -> None:
    writes = await case.writes(_batch(case))
    for batch in (writes, again(writes), again(writes[-1:])):
        await send(case, batch)
        await case.require_marks(writes, [1], "a repeat must leave one copy")


async def a_newer_version_replaces_the_older_and_so_does_a_change_back(case: DestinationCase) -> None:
    first, second, third = [await case.writes(_batch(case), revision) for revision in (1, 2, 3)]
    back = [replace(write, data=old.data) for write, old in zip(third, first, strict=True)]
    for writes, mark in ((first, 1), (second, 2), (back, 1)):
        await send(case, writes)
        await case.require_marks(writes, [mark], "the version written last must be in place")


async def holds_tells_only_of_what_is_in_place(case: DestinationCase) -> None:
    (old,), (new,) = await case.writes([1]), await case.writes([1], 2)
    async with case.open() as destination:
        await destination.check()
        await case.require_marks([old], [], "check() must write nothing")
        await destination.rehearse(old)
        await case.require_marks([old], [], "rehearse must write nothing")
        require(not await destination.holds(old), "holds is true of a write that was never sent")
        await destination.write([old])
        require(not await destination.holds(new), "holds is true although an older version is in place")


async def a_refusal_takes_nothing_and_the_rest_then_lands(case: DestinationCase) -> None:
    *good, bad = writes = await case.writes(_batch(case))
    await resolved(case.spoil(bad))
    for batch in (writes, again([bad])):
        try:
            await send(case, batch)
        except Refused as refusal:
            require(str(refusal), "a refusal needs a reason")
        except Exception as error:
            raise ConformanceError(f"a record's own fault must raise Refused, not {error!r}") from error
        else:
            raise ConformanceError("a batch with a refused record must raise Refused")
        await case.require_marks(writes, [], "a refused batch must leave nothing")
    for write in again(good):
        await send(case, [write])
    await case.require_marks(good, [1], "the rest of a refused batch must land")


async def a_withdrawal_or_a_removal_leaves_nobody_live(case: DestinationCase) -> None:
    """With an audience these never reach `write`, and AUDIENCE_CHECKS apply."""
    async with case.open() as destination:
        kinds = [Kind.WITHDRAWAL] if destination.channels else []
        kinds += [Kind.DELETION, Kind.EXCLUSION] if destination.takes_removals else []
        if destination.audience:
            return
    for number, kind in enumerate(kinds, 1):
        known, unknown = await case.writes([number, number + 100])
        await send(case, [known])
        hashed = sha256(str(unknown.address).encode()).hexdigest()
        for write in (known, replace(unknown, address=None, address_sha256=hashed), known):
            key = digest([write.id, kind])
            gone = tuple(destination.parts(write).items()) if isinstance(destination, Composite) else ()
            removal = replace(write, key=key, revision=2, kind=kind, data={}, channels=NO_CHANNEL, gone=gone)
            await send(case, [removal])
            await case.require_marks([known, unknown], [], f"after its {kind} a record must not be live")


async def a_fault_is_named_and_never_passes_for_a_confirmation(case: DestinationCase) -> None:
    await send(case, await case.writes(_batch(case)), sound := Wire())
    unsent = await case.writes(_batch(case, 1))
    await case.require_outage_is_named(sound, lambda: send(case, unsent))
    for number, trial in enumerate(sound.trials(), 2):
        writes = await case.writes(_batch(case, number))
        try:
            await send(case, writes, wire := Wire(*trial))
        except ConformanceError:
            raise
        except Exception as error:
            case.require_named(error, wire)
            require(str(writes[0].address) not in str(error), f"the error after {wire} shows an address")
        else:
            require(not (wire.struck and wire.fault is Fault.LEASE_LOST), f"write must raise on {wire}")
            await case.require_marks(writes, [1], f"write returned in spite of {wire}")
        if trial == (Fault.LEASE_LOST, 0):
            await case.require_marks(writes, [], "nothing may be written without the lease")
        await send(case, again(writes))
        await case.require_marks(writes, [1], f"sending again after {wire} must leave one copy")


def _batch(case: DestinationCase, number: int = 0) -> range:
    """The ids of a small batch that shares none with a batch of another number."""
    size = min(case.connector_class.destinations[case.stream].batch_size, 3)
    return range(number * size + 1, (number + 1) * size + 1)


DESTINATION_CHECKS: tuple[Check, ...] = (
    the_connection_is_sound,
    full_batches_land_side_by_side,
    a_repeated_batch_makes_no_second_copy,
    a_newer_version_replaces_the_older_and_so_does_a_change_back,
    holds_tells_only_of_what_is_in_place,
    a_refusal_takes_nothing_and_the_rest_then_lands,
    a_withdrawal_or_a_removal_leaves_nobody_live,
    a_fault_is_named_and_never_passes_for_a_confirmation,
)
OPT_OUT_CHECKS = tuple(
    check
    for check in DESTINATION_CHECKS
    if check is not a_newer_version_replaces_the_older_and_so_does_a_change_back
)
"""For a destination of `opt_outs`, where a write has no other version."""
