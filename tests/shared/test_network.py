"""The guarded client, against servers that the tests start on loopback."""

import asyncio
import gzip
from contextlib import aclosing, asynccontextmanager
from datetime import timedelta
from ipaddress import ip_network

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from waybill.failures import RunError
from waybill.network import REPLY_BYTES_MAX, VALUES_MAX, ForbiddenAddressError, Guard, Http

LOOPBACK = [ip_network("127.0.0.0/8")]


@asynccontextmanager
async def serving(answer, allowed=LOOPBACK, timeout=10):
    requests = []

    async def handle(request):
        requests.append(request)
        return await answer()

    http = Http(Guard(allowed), timedelta(seconds=timeout))
    http.aclose = http.close
    async with RawTestServer(handle) as server, aclosing(http):
        yield http, server.port, requests


def answering(**response):
    async def answer():
        return web.Response(**response)

    return answer


@pytest.mark.parametrize(
    "address",
    [
        "127.0.0.1",
        "10.1.2.3",
        "169.254.0.9",
        "100.64.0.1",
        "0.0.0.0",
        "::1",
        "fd00::1",
        "::ffff:10.0.0.1",
        "64:ff9b::a00:1",
    ],
)
def test_an_address_that_is_not_public_needs_listing(address):
    with pytest.raises(ForbiddenAddressError):
        Guard([]).check(address)
    Guard([ip_network("0.0.0.0/0"), ip_network("::/0")]).check(address)


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
async def test_the_resolved_address_is_checked_before_anything_is_sent(host):
    async with serving(answering(), allowed=[]) as (http, port, requests):
        with pytest.raises(ForbiddenAddressError, match="WAYBILL_ALLOWED_NETWORKS"):
            await http.request("GET", f"http://{host}:{port}/")
    assert requests == []


async def test_neither_a_redirect_nor_a_cookie_is_followed():
    headers = {"Location": "/elsewhere", "Set-Cookie": "tenant=one"}
    async with serving(answering(status=307, headers=headers)) as (http, port, requests):
        for _ in range(2):
            assert (await http.request("POST", f"http://localhost:{port}/", json={})).status == 307
    assert [(request.path, dict(request.cookies)) for request in requests] == [("/", {})] * 2


async def test_a_reply_is_capped_after_decompression():
    bomb = answering(body=gzip.compress(bytes(REPLY_BYTES_MAX + 1), 1), headers={"Content-Encoding": "gzip"})
    async with serving(bomb) as (http, port, _):
        with pytest.raises(RunError, match="32 MiB"):
            await http.request("GET", f"http://127.0.0.1:{port}/")


async def endless(chunk, pause):
    while True:
        yield chunk
        await asyncio.sleep(pause)


@pytest.mark.parametrize(
    ("response", "cause"),
    [
        (lambda: {"body": endless(b" " * 2**16, 0)}, "over 32 MiB"),
        (lambda: {"body": b"[" + b"{}," * (VALUES_MAX // 2)}, "over 1,000,000 values"),
        (lambda: {"body": b"plain", "headers": {"Content-Encoding": "gzip"}}, "wrongly compressed"),
        (lambda: {"headers": {"Padding": "x" * 10**5}}, "headers that are too long"),
    ],
)
async def test_a_reply_that_cannot_be_taken_is_refused_with_its_cause(response, cause):
    async with serving(answering(**response())) as (http, port, _):
        with pytest.raises(RunError, match=cause):
            await http.request("GET", f"http://127.0.0.1:{port}/")


async def test_a_body_that_drips_for_ever_runs_out_of_time():
    async with serving(answering(body=endless(b" ", 0.01)), timeout=0.2) as (http, port, _):
        with pytest.raises(RunError, match="in time"):
            await http.request("GET", f"http://127.0.0.1:{port}/")


async def test_a_timeout_does_not_quote_the_url():
    async with serving(lambda: asyncio.sleep(0.5, web.Response()), timeout=0.05) as (http, port, _):
        with pytest.raises(RunError, match="in time") as raised:
            await http.request("GET", f"http://127.0.0.1:{port}/contacts/someone@example.com")
    assert "someone" not in str(raised.value)
