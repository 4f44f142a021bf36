"""Stands between the runners and the registry, so that a fault can strike at an exact step of a run."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import aiohttp
from aiohttp import web

from waybill import tracing
from waybill.link import STALE_STATUS
from waybill.registry import REFUSAL_STATUS, signatures
from waybill_runner.client import KEEP_ALIVE_SECONDS

SIGNATURES = signatures()


@dataclass
class Step:
    """One call of a runner to the registry."""

    runner: str
    name: str
    arguments: tuple
    status: int | None = None
    """The answer. A trap that sets it before the call keeps the call from the registry."""
    reply: bytes = b""

    @property
    def sync_id(self):
        return getattr(self.arguments[0], "sync_id", None)

    @property
    def result(self):
        return SIGNATURES[self.name].result(self.reply)


@dataclass(eq=False)
class Trap:
    point: str
    """Such as `after reserve` or `before advance`."""
    sync_id: str
    act: Callable[[Step], Awaitable[Any]]
    """The call, or its answer, waits for this."""
    only_if: Callable[[Step], bool] = lambda step: True
    sprung: asyncio.Event = field(default_factory=asyncio.Event)


class Proxy:
    """Each runner calls under its own name: `/runner-1/v1/reserve`.

    It holds the token, so it can read each call, and seal it anew however long a trap has held it.
    """

    def __init__(self, witness):
        self.registry_url = self.link = None
        self._witness, self._traps = witness, []

    async def __aenter__(self):
        app = web.Application(client_max_size=64 * 2**20)
        app.router.add_post("/{runner}/v1/{name}", self._handle)
        self._server = web.AppRunner(app, access_log=None, shutdown_timeout=1)
        await self._server.setup()
        await web.TCPSite(self._server, "127.0.0.1", 0).start()
        # As a runner does, since the soak counts the registry's open files.
        connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=KEEP_ALIVE_SECONDS)
        self._session = aiohttp.ClientSession(connector=connector)
        self.url = f"http://127.0.0.1:{self._server.addresses[0][1]}"
        return self

    async def __aexit__(self, *_):
        await self._server.cleanup()
        await self._session.close()

    @contextmanager
    def trap(self, *arguments, **options):
        """Acts once, on the first call that matches while the block lasts."""
        self._traps.append(trap := Trap(*arguments, **options))
        try:
            yield trap
        finally:
            self._traps.remove(trap)

    async def _handle(self, request):
        try:
            body = await request.read()
        except ConnectionError:  # the runner was killed in mid-sentence
            return web.Response(status=503)
        name = request.match_info["name"]
        call = self.link.accept(name, request.headers["Authorization"])
        body = call.open_request(body)
        step = Step(request.match_info["runner"], name, SIGNATURES[name].arguments(body))
        await self._spring(f"before {name}", step)
        if step.status is None:
            with self._witness.watching(step):
                step.status, step.reply = await self._forward(name, body, request.headers)
        if step.status == 200:
            await self._spring(f"after {name}", step)
        return web.Response(status=step.status, body=call.seal_reply(step.status, step.reply))

    async def _forward(self, name, body, headers):
        call = self.link.begin(name, time.time())
        trace = {tracing.HEADER: headers[tracing.HEADER]} if tracing.HEADER in headers else {}
        try:
            async with self._session.post(
                f"{self.registry_url}/v1/{name}",
                data=call.seal_request(body),
                headers={"Authorization": call.authorization, **trace},
            ) as response:
                status, reply = response.status, await response.read()
            if status == STALE_STATUS:  # the registry was frozen meanwhile
                return 503, b""
            return status, call.open_reply(status, reply) if status in (200, REFUSAL_STATUS) else b""
        except (aiohttp.ClientError, TimeoutError):
            return 503, b""

    async def _spring(self, point, step):
        for trap in self._traps:
            aimed = (trap.point, trap.sync_id) == (point, step.sync_id)
            if aimed and not trap.sprung.is_set() and trap.only_if(step):
                trap.sprung.set()
                return await trap.act(step)
        return None
