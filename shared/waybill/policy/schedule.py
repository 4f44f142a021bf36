"""When a sync's slots fall. Each sync has a fixed offset, so that a fleet does not start in one second."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from hashlib import blake2b
from itertools import islice, pairwise
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from waybill.clock import MINUTE, SECOND, format_duration, parse_duration

_EPOCH = datetime(2000, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
_NICKNAMES = {"hourly": "0 * * * *", "daily": "0 0 * * *", "weekly": "0 0 * * 0", "monthly": "0 0 1 * *"}


def offset(sync_id: str, span: timedelta) -> timedelta:
    """A point in `span` that is always the same for one sync, and evenly spread over many."""
    draw = int.from_bytes(blake2b(sync_id.encode(), digest_size=8).digest())
    return draw % (span // _MILLISECOND) * _MILLISECOND


@dataclass(frozen=True)
class Interval:
    """Follows elapsed time, whatever the clocks on the wall do."""

    interval: timedelta

    def slot_after(self, instant: datetime, sync_id: str) -> datetime:
        first = _EPOCH + offset(sync_id, self.interval)
        return first + ((instant - first) // self.interval + 1) * self.interval


@dataclass(frozen=True)
class Cron:
    """Follows local time. A daily time that repeats or does not exist still has one slot."""

    line: str
    zone: ZoneInfo

    def slot_after(self, instant: datetime, sync_id: str) -> datetime:
        delay = offset(sync_id, MINUTE)
        slots = (slot.astimezone(UTC) + delay for slot in self._times(instant - delay))
        # Started inside a repeated hour, the library first offers that hour's earlier pass.
        return next(slot for slot in slots if slot > instant)

    @property
    def interval(self) -> timedelta:
        """The usual longest wait between two slots."""
        return max(later - earlier for earlier, later in pairwise(islice(self._times(_EPOCH), 8)))

    def _times(self, after: datetime) -> CronSim:
        return CronSim(self.line, after.astimezone(self.zone))


Schedule = Interval | Cron


def normalize_schedule(value: object) -> str:
    """The one spelling of a schedule, so that retyping it is no edit. Raises ValueError with the fix."""
    text = " ".join(str(value).lower().split())
    text = _NICKNAMES.get(text.removeprefix("@"), text)
    if text == "manual":
        return text
    if len(text.split()) == 5 and len(text) <= 200:
        try:
            next(CronSim(text, _EPOCH))
        except (CronSimError, StopIteration) as error:
            reason = str(error).lower() or "it never occurs"
            raise ValueError(
                f"{value!r} is not a cron line ({reason}); write one such as '0 6 * * *'"
            ) from None
        return text
    try:
        interval = parse_duration(text.removeprefix("every "))
    except ValueError:
        raise ValueError(
            f"{value!r} is not a schedule; write an interval such as 15m, "
            "a cron line of five fields such as '0 6 * * *', or manual"
        ) from None
    if interval < SECOND:
        raise ValueError(f"{value!r} is too short; the shortest interval is 1s")
    return format_duration(interval)


@lru_cache(maxsize=1024)
def parse_schedule(normalized: str, timezone: str) -> Schedule | None:
    if normalized == "manual":
        return None
    return Cron(normalized, ZoneInfo(timezone)) if " " in normalized else Interval(parse_duration(normalized))
