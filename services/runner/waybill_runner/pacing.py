"""How much a walk reads at once. A backfill goes as fast as the budget, memory and other runs allow."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import timedelta

from waybill.clock import MINUTE, SECOND
from waybill.registry import Wait
from waybill_connectors import Bulk
from waybill_runner.control import Control, Stop
from waybill_runner.mapping import Fields
from waybill_runner.room import RETRY_SECONDS, Room

LARGE_FROM = 2000
"""Records still to come that make a walk a backfill."""
_SMALL_BATCH = 1000
_LARGE_BATCH = 4000
_READERS = 8
_REST_MAX = SECOND


@dataclass(frozen=True)
class Pace:
    size: int = _SMALL_BATCH
    """Records in a batch."""
    fill: timedelta = timedelta()
    """How long to wait for a batch to fill once it has a page."""
    readers: int = 1
    pages_ahead: int = 2
    patient: bool = False
    rests: bool = False
    """Whether it leaves the registry to other runs after each batch."""
    trim: Callable[[Fields], Fields] | None = None
    """Applied to each record as it comes."""


@dataclass
class Pacer:
    room: Room
    control: Control
    bulk: Bulk | None
    trim: Callable[[Fields], Fields]

    def pace(self, *, large: bool, little_due: bool = False) -> Pace:
        if little_due:  # so there is nothing to gather
            return Pace()
        bulk, limits = self.bulk, self.control.limits
        fill = min(MINUTE, (limits.max_duration or 4 * MINUTE) / 4) if bulk else timedelta()
        if limits.max_api_calls:
            # Reading ahead would spend the budget before anything was written.
            return Pace(min(_SMALL_BATCH, limits.max_api_calls * 25), fill, pages_ahead=1)
        if large and self.room.enter(self.control):
            return self._backfill(Pace(_LARGE_BATCH, fill, _READERS, 2 * _READERS, patient=True))
        if large and bulk:
            raise Stop(Wait(RETRY_SECONDS * SECOND, "waiting for a runner with room for a backfill"))
        return Pace(LARGE_FROM if bulk else _SMALL_BATCH, fill)

    async def rest(self, pace: Pace, worked: timedelta) -> None:
        if pace.rests:
            await self.control.sleep(min(worked, _REST_MAX))

    def _backfill(self, fastest: Pace) -> Pace:
        if self.bulk:
            # A vendor takes few jobs, so a batch fills one. Whole records would be most of its memory.
            return replace(fastest, size=max(self.bulk.maximum, _SMALL_BATCH), trim=self.trim)
        if self.room.crowded(time.monotonic()):
            return replace(fastest, size=_SMALL_BATCH, rests=True)
        return fastest
