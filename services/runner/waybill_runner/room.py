"""How a runner makes room for large batches: few at once, for its memory, and behind the small runs."""

import gc
import time
from collections import deque

RETRY_SECONDS = 5
_SLOW_CLAIM_SECONDS = 0.1
_SLOW_CLAIMS = 3
_CROWDED_SECONDS = 30  # long, since each return to full speed makes some runs late


class Room:
    def __init__(self, places: int) -> None:
        self._places = places
        self._holders: set[object] = set()
        self._turned_away_at = float("-inf")
        self._slow_claims_at = deque([float("-inf")], _SLOW_CLAIMS)

    def enter(self, who: object) -> bool:
        if who in self._holders:
            return True
        if len(self._holders) >= self._places:
            self._turned_away_at = time.monotonic()
            return False
        # A slice ends in an exception. Any task or object that kept it holds the batch in a cycle, and
        # the collector comes by too seldom to free that before the next batch is read.
        gc.collect()
        self._holders.add(who)
        return True

    def leave(self, who: object) -> None:
        self._holders.discard(who)

    def awaited(self, who: object) -> bool:
        """Whether `who` should stay away for a while after its slice, so that another gets a turn."""
        return who in self._holders and time.monotonic() - self._turned_away_at < 2 * RETRY_SECONDS

    def note_claim(self, began: float, ended: float) -> None:
        """A claim is the same small work every time, so its duration shows the load on the registry."""
        if ended - began > _SLOW_CLAIM_SECONDS:
            self._slow_claims_at.append(ended)

    def crowded(self, now: float) -> bool:
        """Whether runs are slow to start. One backfill claims once a slice, too seldom to make it so."""
        return now - self._slow_claims_at[0] < _CROWDED_SECONDS
