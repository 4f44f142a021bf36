"""The count check: a walk is believed only if it gave as many records as the source counts for its window."""

from collections.abc import Awaitable, Callable
from datetime import datetime, timedelta
from typing import Any

from waybill import clock
from waybill.models.progress import Gap, Walk
from waybill_connectors import Probe, Scan, Source
from waybill_runner.silence import read_again


async def counted_walk(
    source: Source[Any, Any],
    probe: Probe,
    since: datetime | None,
    *,
    index_lag: timedelta,
    generation: int,
    by_id: bool,
) -> Walk:
    began = probe.now.replace(microsecond=0)
    checked_until = (began - index_lag).replace(microsecond=0)
    return Walk(
        generation=generation,
        since=since,
        began=began,
        checked_until=checked_until,
        expected=await _count(source, since, checked_until),
        by_id=by_id or since is None,
        positions=[(None, None)],
    )


async def read_checked(
    source: Source[Any, Any], walk: Walk, read: Callable[[Walk], Awaitable[Walk]]
) -> tuple[Walk, Gap | None]:
    """Reads a short window again, then by id. Returns the last reading, and the gap if one remains."""
    while True:
        walk = await read(walk)
        if walk.seen >= walk.expected:
            return walk, None
        counted = await _count(source, walk.since, walk.checked_until)
        if walk.seen >= counted:
            return walk, None
        if (again := read_again(walk, counted)) is None:
            window = {"until": walk.checked_until, "generation": walk.generation}
            return walk, Gap(expected=counted, seen=walk.seen, found_at=clock.now(), **window)
        walk = again


async def _count(source: Source[Any, Any], since: datetime | None, until: datetime) -> int:
    return 0 if since and since >= until else await source.count(Scan(since, until))
