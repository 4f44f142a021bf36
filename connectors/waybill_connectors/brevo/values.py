"""Values in the types that Brevo keeps, since it drops any other in silence. Nothing ambiguous is guessed.

Each function raises ValueError with what it expected, and gives the same result for a decimal or a time
as for the string that it becomes in storage.
"""

import re
from contextlib import suppress
from datetime import UTC, date, datetime
from decimal import Decimal

_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def blank(value: object) -> bool:
    return value in (None, [], ()) or (isinstance(value, str) and not value.strip())


def text(value: object) -> str:
    match value:
        case bool():
            return str(value).lower()
        case datetime() if value.tzinfo:
            return value.astimezone(UTC).isoformat().replace("+00:00", "Z")
        case date():
            return value.isoformat()
        case str() | int() | float() | Decimal():
            return str(value)
        case list() | tuple():
            return ", ".join(text(item) for item in value if item is not None)
    raise ValueError("not text")


def number(value: object) -> Decimal:
    written = str(value).strip()
    if not re.fullmatch(r"[+-]?(0|[1-9][0-9]{0,29})(\.[0-9]{1,30})?([eE][+-]?[0-9]{1,2})?", written):
        raise ValueError("not a number such as 1234.5")
    return Decimal(written)


def boolean(value: object) -> bool:
    if (truth := _TRUTH.get(str(value).strip().lower())) is None:
        raise ValueError("neither true nor false")
    return truth


def day(value: object) -> str:
    written = text(value).strip()
    if re.match(r"\d{4}-\d\d-\d\d", written):
        with suppress(ValueError):
            return datetime.fromisoformat(written).date().isoformat()
    raise ValueError("not a date such as 2026-12-31")


def instant(value: object) -> datetime:
    """In UTC, to the second."""
    with suppress(ValueError, OverflowError):
        if (parsed := datetime.fromisoformat(text(value))).tzinfo:
            return parsed.astimezone(UTC).replace(microsecond=0)
    raise ValueError("not a time with a zone")


def phone(value: object) -> str:
    """Bare digits are refused: Brevo would read a national number's area code as a country."""
    found = re.fullmatch(r"(?:\+|00)([1-9][0-9]{5,14})", re.sub(r"[\s().-]", "", str(value)))
    if not found or "(0)" in str(value):
        raise ValueError("not a phone number with a country code")
    return f"+{found[1]}"
