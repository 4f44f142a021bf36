"""Time as Waybill reads, writes and shows it."""

import re
from datetime import UTC, datetime, timedelta
from typing import Annotated
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, PlainSerializer, PlainValidator, WithJsonSchema

SECOND = timedelta(seconds=1)
MINUTE = timedelta(minutes=1)
HOUR = timedelta(hours=1)
DAY = timedelta(days=1)

_LONGEST = 3650 * DAY
_SPELLINGS = {
    timedelta(milliseconds=1): "ms",
    SECOND: "s sec secs second seconds",
    MINUTE: "m min mins minute minutes",
    HOUR: "h hr hrs hour hours",
    DAY: "d day days",
}
_UNITS = {word: unit for unit, words in _SPELLINGS.items() for word in words.split()}
_TERM = r"(\d{1,12}(?:\.\d{1,3})?) ?([a-z]+) ?"


def now() -> datetime:
    """The present, in the whole milliseconds that MongoDB gives back."""
    instant = datetime.now(UTC)
    return instant.replace(microsecond=instant.microsecond // 1000 * 1000)


def parse_duration(value: object) -> timedelta:
    """Reads `90s`, `15 min` or `1h30m`. A bare number is refused, since its unit would be a guess."""
    if isinstance(value, timedelta):
        return value
    text = str(value).strip().lower()
    terms = re.findall(_TERM, text) if re.fullmatch(f"(?:{_TERM}){{1,5}}", text) else []
    if not terms or any(unit not in _UNITS for _, unit in terms):
        raise ValueError(
            f"{value!r} is not a duration; write a number and a unit, such as 30s, 15m, 6h or 1d"
        )
    seconds = sum(float(amount) * _UNITS[unit].total_seconds() for amount, unit in terms)
    if not 0.001 <= seconds <= _LONGEST.total_seconds():
        raise ValueError(f"{value!r} is out of range; a duration is above zero and at most ten years")
    return timedelta(milliseconds=round(seconds * 1000))


def format_duration(duration: timedelta) -> str:
    """The duration in the largest unit that holds it exactly."""
    for unit, words in reversed(_SPELLINGS.items()):
        if not duration % unit:
            return f"{duration // unit}{words.split()[0]}"
    return f"{duration.total_seconds():.3f}s"


Duration = Annotated[
    timedelta,
    PlainValidator(parse_duration),
    PlainSerializer(format_duration, return_type=str),
    WithJsonSchema({"type": "string", "examples": ["30s", "15m", "24h"]}),
]


def _known_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError(f"{name!r} is not a time zone; write one such as Europe/Paris or UTC") from None
    return name


TimeZone = Annotated[str, AfterValidator(_known_zone)]
