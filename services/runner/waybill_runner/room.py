"""Only a few runs in a runner may hold large batches, which is what bounds its memory."""

import time

RETRY_SECONDS = 5


class Room:
    def __init__(self, places: int) -> None:
        self._places = places
        self._holders: set[object] = set()
        self._turned_away_at = float("-inf")

    def enter(self, who: object) -> bool:
        if who not in self._holders and len(self._holders) >= self._places:
            self._turned_away_at = time.monotonic()
            return False
        self._holders.add(who)
        return True

    def leave(self, who: object) -> None:
        self._holders.discard(who)

    def awaited(self, who: object) -> bool:
        """Whether `who` should stay away for a while after its slice, so that another gets a turn."""
        return who in self._holders and time.monotonic() - self._turned_away_at < 2 * RETRY_SECONDS
