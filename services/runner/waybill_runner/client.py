"""The registry, as a runner calls it. A call rides out a short outage, since each is safe to repeat."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from types import SimpleNamespace
from typing import Any, cast

import aiohttp

from waybill.failures import RunError
from waybill.registry import REFUSAL_STATUS, Failed, Registry, Signature, decoder, encode, signatures

_PATIENCE_SECONDS = 45
_decode_refusal = decoder(Failed)


class RegistryUnavailableError(Exception):
    """Nothing can be recorded, so the run is left for a takeover."""


class RegistryClient:
    def __init__(self, url: str, token: str) -> None:
        self._url = url.rstrip("/")
        self._session = aiohttp.ClientSession(
            # Connections are used in turn, so a longer keep-alive would hold all those of the largest burst.
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=3),
            headers={"Authorization": f"Bearer {token}"},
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
            try:
                async with self._session.post(f"{self._url}/v1/{name}", data=body) as response:
                    status, reply = response.status, await response.read()
            except (aiohttp.ClientError, TimeoutError):
                status, reply = 503, b""
            if status == 200:
                return reply
            if status == REFUSAL_STATUS:
                refusal: Failed = _decode_refusal(reply)
                raise RunError(refusal.failure, refusal.detail)
            if status <= 500 and status != 401:
                raise RuntimeError(f"the registry answered {name} with {status}")
            if status == 401 or time.monotonic() > deadline:
                raise RegistryUnavailableError(status)
            await asyncio.sleep(pause)
            pause = min(2 * pause, 1)
