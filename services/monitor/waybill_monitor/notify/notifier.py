"""Sends each stored message until its channel takes it. A crash just after a send repeats that one."""

import asyncio
from collections.abc import Coroutine
from datetime import timedelta

import structlog
from prometheus_client import Counter

from waybill import clock
from waybill.clock import MINUTE, SECOND
from waybill.crypto import digest
from waybill.models.alert import Channel
from waybill.store import Store
from waybill_monitor.notify.bulletin import Bulletin
from waybill_monitor.notify.outbox import Delivery, Outbox
from waybill_monitor.notify.senders import PartlyDeliveredError, Senders, UndeliveredError

log = structlog.get_logger()

_AT_ONCE = 100
_LONGEST_WAIT = 10 * MINUTE
_SENDS = Counter("waybill_notifications", "Attempts to send a message to a channel.", ["type", "outcome"])


class Notifier:
    def __init__(self, store: Store, outbox: Outbox, senders: Senders, timeout: timedelta) -> None:
        self._channels, self._outbox, self._senders = store.channels, outbox, senders
        self._claim = 2 * timeout
        self._sending: dict[str, asyncio.Task[None]] = {}

    async def send_due(self) -> None:
        """Starts what is due and waits for none of it, so a channel that hangs holds up no other."""
        now = clock.now()
        for channel in await self._channels.tests_due(now, _AT_ONCE):
            self._start(channel.id, self._test(channel))
        for delivery in await self._outbox.due(now, _AT_ONCE):
            self._start(delivery.id, self._deliver(delivery))

    async def drain(self) -> None:
        """Waits for the sends in flight, so that a stop repeats none."""
        if self._sending:
            await asyncio.wait(self._sending.values())

    def _start(self, name: str, work: Coroutine[None, None, None]) -> None:
        if name in self._sending or len(self._sending) >= _AT_ONCE:
            work.close()
        else:
            self._sending[name] = asyncio.create_task(self._finish(name, work))

    async def _finish(self, name: str, work: Coroutine[None, None, None]) -> None:
        try:
            await work
        except Exception:
            log.exception("send interrupted")  # its claim runs out, and it is tried again
        finally:
            del self._sending[name]

    async def _deliver(self, delivery: Delivery) -> None:
        channel = await self._channels.get(delivery.channel)
        if channel is None:
            await self._outbox.delete(delivery.id)
        elif await self._outbox.claim_if_unchanged(delivery, clock.now() + self._claim):
            error = await self._send(channel, delivery.bulletins[delivery.sent])
            if error and not isinstance(error, PartlyDeliveredError):
                wait = min(SECOND * (1 << min(delivery.attempts, 10)), _LONGEST_WAIT)
                await self._outbox.postpone(delivery, clock.now() + wait)
            else:
                await self._outbox.mark_sent(delivery, clock.now())

    async def _test(self, channel: Channel) -> None:
        assert channel.test is not None
        now = clock.now()
        claimed = channel.test.model_copy(update={"due_at": now + self._claim})
        if await self._channels.change_test_if_unchanged(channel.id, channel.test, claimed):
            bulletin = Bulletin(type="alert.test", timestamp=now, incident=claimed.id, title="Test alert")
            error = str(await self._send(channel, bulletin) or "")
            ended = claimed.model_copy(update={"status": "failed" if error else "delivered", "error": error})
            await self._channels.change_test_if_unchanged(channel.id, claimed, ended)

    async def _send(self, channel: Channel, bulletin: Bulletin) -> UndeliveredError | None:
        """Returns why the channel did not take it, or nothing if it did."""
        id, error = f"msg_{digest([bulletin.incident, bulletin.type, channel.id])}", None
        try:
            await self._senders.send(await self._channels.settings(channel), id, bulletin)
        except UndeliveredError as undelivered:
            error = undelivered
        _SENDS.labels(channel.type, "failed" if error else "delivered").inc()
        if (why := str(error or "")) != channel.error:
            about = {"workspace": channel.workspace, "channel": channel.name, "why": why}
            log.warning("channel failing" if error else "channel recovered", **about)
            await self._channels.set_error(channel.id, why)
        return error
