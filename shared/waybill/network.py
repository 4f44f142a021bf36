"""The one way out to addresses that users choose: guarded, bounded in time and size, and never redirected."""

import asyncio
import socket
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from ipaddress import IPv4Network, IPv6Address, IPv6Network, ip_address
from typing import Any

import aiohttp
import msgspec
from multidict import CIMultiDictProxy
from yarl import URL

from waybill.failures import Failure, RunError

REPLY_BYTES_MAX = 32 * 2**20
VALUES_MAX = 1_000_000
"""In a reply or a request. Decoded, 32 MiB of tiny JSON values would take over a gigabyte."""
_NAT64 = IPv6Network("64:ff9b::/96")


class ForbiddenAddressError(RunError):
    def __init__(self, address: str) -> None:
        detail = (
            f"connect: {address} is not a public address; to allow it, list it in WAYBILL_ALLOWED_NETWORKS"
        )
        super().__init__(Failure.NODE_FAILED, detail)


class Guard:
    """Admits public addresses, and others only where the installation lists them."""

    def __init__(self, allowed: Sequence[IPv4Network | IPv6Network]) -> None:
        self._allowed = allowed

    def check(self, text: str) -> None:
        address = ip_address(text)
        if isinstance(address, IPv6Address):
            inner = ip_address(address.packed[-4:]) if address in _NAT64 else address.ipv4_mapped
            address = inner or address.sixtofour or address
        public = address.is_global and not address.is_multicast
        if not public and not any(address in network for network in self._allowed):
            raise ForbiddenAddressError(text)

    async def resolve(self, host: str, port: int) -> str:
        """An admitted address of `host`, for protocols other than HTTP. Connect to it, not to the name."""
        try:
            found = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
        except (OSError, UnicodeError) as error:
            raise RunError(Failure.PROVIDER_UNAVAILABLE, f"{host} could not be resolved") from error
        refusals = []
        for *_, (address, *_) in found:
            try:
                self.check(str(address))
            except ForbiddenAddressError as refusal:
                refusals.append(refusal)
            else:
                return str(address)
        raise refusals[0]


class _RefusedSocketError(OSError):
    """An OSError, so that a name's other addresses are still tried."""


@dataclass(frozen=True)
class Reply:
    status: int
    headers: CIMultiDictProxy[str]
    body: bytes


class Http:
    def __init__(self, guard: Guard, timeout: timedelta) -> None:
        self.guard = guard
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, socket_factory=self._socket),
            timeout=aiohttp.ClientTimeout(total=timeout.total_seconds()),
            cookie_jar=aiohttp.DummyCookieJar(),  # one session serves every workspace
            headers={"User-Agent": "Waybill"},
        )

    async def request(
        self,
        method: str,
        url: str | URL,
        *,
        headers: Mapping[str, str] | None = None,
        params: Mapping[str, str | int] | None = None,
        json: object = None,
        body: bytes | Mapping[str, str] | None = None,
    ) -> Reply:
        """Returns any status. Raises RunError when no whole reply came; the request may still have landed."""
        if json is not None:
            body, headers = msgspec.json.encode(json), {"Content-Type": "application/json", **(headers or {})}
        try:
            async with self._session.request(
                method, url, headers=headers, params=params, data=body, allow_redirects=False
            ) as response:
                return Reply(response.status, response.headers, await _read(response))
        except (aiohttp.ClientError, TimeoutError) as error:
            if isinstance(refusal := error.__cause__, _RefusedSocketError):
                raise ForbiddenAddressError(str(refusal)) from None
            # The library's own message can quote the URL, which can hold a person's address.
            detail = f"{URL(url).host} {_what_happened(error)} ({type(error).__name__})"
            raise RunError(Failure.PROVIDER_UNAVAILABLE, detail) from None

    async def close(self) -> None:
        await self._session.close()

    def _socket(self, info: tuple[Any, ...]) -> socket.socket:
        # Checked here, on the very address that is dialled, so that no DNS answer can slip between.
        family, kind, protocol, _, (address, *_) = info
        try:
            self.guard.check(address)
        except ForbiddenAddressError:
            raise _RefusedSocketError(address) from None
        return socket.socket(family, kind, protocol)


def _what_happened(error: Exception) -> str:
    match error:
        case TimeoutError():
            return "did not answer in time"
        case aiohttp.ClientPayloadError():
            return "sent a body that is cut short or wrongly compressed"
        case aiohttp.ClientResponseError():
            return "sent headers that are too long or cannot be used"
    return "gave no answer"


def values_in(json: bytes) -> int:
    """At most so many, judged by commas and opening brackets."""
    return len(json) - len(json.translate(None, b",[{"))


async def _read(response: aiohttp.ClientResponse) -> bytes:
    chunks, size, values = [], 0, 0
    async for chunk in response.content.iter_any():
        chunks.append(chunk)
        size += len(chunk)
        values += values_in(chunk)
        if size > REPLY_BYTES_MAX or values > VALUES_MAX:
            most = f"{REPLY_BYTES_MAX >> 20} MiB" if size > REPLY_BYTES_MAX else f"{VALUES_MAX:,} values"
            raise RunError(Failure.PROVIDER_UNAVAILABLE, f"{response.url.host} sent a reply of over {most}")
    return b"".join(chunks)
