"""The registry, as a runner calls it. A call rides out a short outage, since each is safe to repeat."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from types import SimpleNamespace
from typing import Any, cast

import aiohttp
import structlog

from waybill import tracing
from waybill.failures import RunError
from waybill.link import STALE_STATUS, Link, NotAuthenticError
from waybill.registry import REFUSAL_STATUS, Failed, Registry, Signature, decoder, encode, signatures

log = structlog.get_logger()

KEEP_ALIVE_SECONDS = 3
"""Connections are used in turn, so a longer time would hold all those of the largest burst."""
_PATIENCE_SECONDS = 45
_REFUSED = "The registry has another WAYBILL_REGISTRY_TOKEN than this runner, or is of release 0.1.0."
_decode_refusal = decoder(Failed)
_decode_time = decoder(float)


class RegistryUnavailableError(Exception):
    """Nothing can be recorded, so the run is left for a takeover."""


class RegistryFaultError(Exception):
    """The registry is there, and could not serve this one call. Its log says why."""


class RegistryClient:
    def __init__(self, url: str, token: str) -> None:
        self._url, self._link = url.rstrip("/"), Link(token)
        self._clock_behind = 0.0
        self._refused = False
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=KEEP_ALIVE_SECONDS),
            timeout=aiohttp.ClientTimeout(total=90, sock_connect=5),
            cookie_jar=aiohttp.DummyCookieJar(),
        )
        calls = {name: self._caller(name, signature) for name, signature in signatures().items()}
        self.registry = cast(Registry, SimpleNamespace(**calls))

    async def ping(self) -> None:
        """Passes only if the registry takes our token and reaches MongoDB."""
        await self.registry.open_preview("")

    async def close(self) -> None:
        await self._session.close()

    def _caller(self, name: str, signature: Signature) -> Callable[..., Awaitable[Any]]:
        async def call(*arguments: object) -> Any:
            return signature.result(await self._post(name, encode(arguments)))

        return call

    async def _post(self, name: str, body: bytes) -> bytes:
        deadline, pause = time.monotonic() + _PATIENCE_SECONDS, 0.05
        while True:
            status, reply = await self._exchange(name, body)
            if status == 200:
                return reply
            if status == REFUSAL_STATUS:
                refusal: Failed = _decode_refusal(reply)
                raise RunError(refusal.failure, refusal.detail)
            if status == 401:
                raise RegistryUnavailableError(_REFUSED)
            if status == STALE_STATUS:
                self._clock_behind = _decode_time(reply) - time.time()
            elif status <= 500:
                raise RegistryFaultError(f"the registry answered {name} with {status}")
            if time.monotonic() > deadline:
                raise RegistryUnavailableError(status)
            await asyncio.sleep(pause)
            pause = min(2 * pause, 1)

    async def _exchange(self, name: str, body: bytes) -> tuple[int, bytes]:
        """An answer that was not sealed for this very call counts as none."""
        call = self._link.begin(name, time.time() + self._clock_behind)
        try:
            with tracing.span(f"registry {name}", "client") as span:
                async with self._session.post(
                    f"{self._url}/v1/{name}",
                    data=call.seal_request(body),
                    headers={"Authorization": call.authorization, **span.headers},
                    allow_redirects=False,
                ) as response:
                    status, reply = response.status, await response.read()
                span.answered(status)
            if status == 401 and not self._refused:
                log.error("refused by the registry", why=_REFUSED)
            self._refused = status == 401
            sealed = status in (200, REFUSAL_STATUS, STALE_STATUS)
            return status, call.open_reply(status, reply) if sealed else b""
        except (aiohttp.ClientError, TimeoutError, NotAuthenticError):
            return 503, b""
