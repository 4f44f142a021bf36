"""Starts the replays that were asked for in bulk, at one pace over all monitors."""

import random
from contextlib import suppress

import structlog
from redis.asyncio import Redis

from waybill.actions.dlq import Dlq, ReplayRefusedError, SyncBusyError, SyncInactiveError
from waybill.crypto import digest
from waybill.models.dlq import DeadLetter, Entry, ReplayRequest
from waybill.store import Store
from waybill_monitor.chores import each

log = structlog.get_logger()

REPLAYS_PER_SECOND = 3
_CANDIDATES = 20


class Replays:
    def __init__(self, store: Store, dlq: Dlq, redis: Redis, namespace: str) -> None:
        self._store, self._dlq, self._redis, self._turn = store, dlq, redis, f"{namespace}:replay-turn"
        self._undrawn: list[str] = []

    async def start_some(self) -> None:
        requests = await self._draw()
        letters = await self._store.dead_letters.replays_requested(1 if requests else REPLAYS_PER_SECOND)
        # One replica has each second's turn.
        if not (requests or letters) or not await self._redis.set(self._turn, 1, nx=True, ex=1):
            return
        await each(map(self._publish, letters))
        allowed = REPLAYS_PER_SECOND - len(letters)
        while requests and allowed:
            allowed -= await self._start(requests.pop())

    async def _draw(self) -> list[ReplayRequest]:
        """From syncs drawn at random, so that busy ones hold up no other. One listing serves many draws."""
        runs = self._store.runs
        if len(self._undrawn) < _CANDIDATES:
            self._undrawn = await runs.syncs_with_replays_requested()
            random.shuffle(self._undrawn)
        drawn, self._undrawn = self._undrawn[:_CANDIDATES], self._undrawn[_CANDIDATES:]
        requests = await runs.replays_requested(drawn) if drawn else []
        if not requests:  # the listing is out of date, and newer requests must not wait behind it
            self._undrawn = []
        return requests

    async def _start(self, request: ReplayRequest) -> bool:
        runs = self._store.runs
        # Named after the request, so that a crash before the request is ended starts no second run.
        run_id = digest([request.entry, request.at.timestamp()])[:20]
        entry = await self._dlq.get(request.entry, None)
        if entry and not await runs.get(run_id):
            try:
                await self._dlq.replay(entry, request.by, run_id=run_id)
            except (SyncBusyError, SyncInactiveError):
                return False
            except ReplayRefusedError as refusal:
                log.warning("replay refused", workspace=entry.workspace, sync=entry.sync, why=str(refusal))
            else:
                return True
        await runs.end_replay_request(request.entry)
        return False

    async def _publish(self, letter: DeadLetter) -> None:
        with suppress(ReplayRefusedError):
            await self._dlq.replay(Entry.of_letter(letter), "")
            return
        await self._store.dead_letters.move_if_listed(letter.id, "listed")
