"""How long another system asks us to stay away."""

import re
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime

from waybill import clock
from waybill.network import Reply
from waybill.policy.retry import LONGEST_WAIT


def asked_wait(reply: Reply) -> timedelta | None:
    return retry_after(reply.headers.get("Retry-After", ""), now=clock.now())


def retry_after(header: str, *, now: datetime) -> timedelta | None:
    """From seconds or an HTTP date, and at least a second; None if it is neither."""
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", header.strip()):
        seconds = float(header)
    else:
        try:
            moment = parsedate_to_datetime(header)
        except (ValueError, OverflowError):
            return None
        seconds = (moment.replace(tzinfo=moment.tzinfo or UTC) - now).total_seconds()
    return timedelta(seconds=min(max(seconds, 1), LONGEST_WAIT.total_seconds()))
