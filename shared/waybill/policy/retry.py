"""What follows an attempt that did not end well."""

from datetime import datetime, timedelta

from waybill.clock import HOUR, MINUTE
from waybill.failures import CATALOGUE, RunError
from waybill.models.rule import Limits
from waybill.models.run import Run

_LONGEST_WAIT = 6 * HOUR
_PROMPT_TAKEOVERS = 2


def retry_at(error: RunError, run: Run, limits: Limits, *, now: datetime, roll: float) -> datetime | None:
    """When to try again, or None to give up. `roll` is a random draw in [0, 1).

    `run.setbacks` counts the earlier failed attempts since the run last made progress.
    """
    attempts = 1 if run.single_attempt else limits.attempts
    if not CATALOGUE[error.failure].retried or run.setbacks + 1 >= attempts:
        return None
    wait: timedelta = max(limits.retry_wait * 2**run.setbacks, error.retry_after or timedelta())
    return now + min(wait, _LONGEST_WAIT) * (1 + roll / 10)


def takeover_at(crashes: int, crashes_max: int, *, now: datetime, roll: float) -> datetime | None:
    """When to hand on a run after its latest crash without progress, or None to give it up.

    Repeated crashes are spread out, which parts a run that kills runners from those that merely shared one.
    """
    if crashes >= crashes_max:
        return None
    return now if crashes <= _PROMPT_TAKEOVERS else now + MINUTE * roll
