"""Serves the registry's calls to runners that show its token."""

import hmac
from collections.abc import Awaitable, Callable
from typing import Any

import msgspec
import structlog
from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client import Histogram

from waybill.failures import RunError
from waybill.registry import REFUSAL_STATUS, Failed, Registry, Signature, encode, signatures
from waybill.service import Service
from waybill.store import Store
from waybill.store.mongo import StoreError
from waybill_registry.ledger import LedgerCalls
from waybill_registry.lifecycle import RunCalls

log = structlog.get_logger()

_REQUEST_BYTES_MAX = 64 * 2**20
_LATENCY = Histogram(
    "waybill_registry_call_seconds",
    "Calls that runners make to the registry.",
    ["call"],
    buckets=(0.005, 0.025, 0.1, 0.5, 2.5, 10),
)


class Calls(RunCalls, LedgerCalls):
    pass


def setup(service: Service) -> None:
    settings = service.settings
    authorization = f"Bearer {settings.required('registry_token')}".encode()
    calls: Registry = Calls(Store.of(service, settings.keyring()), settings)
    for name, signature in signatures().items():
        service.app.router.add_post(
            f"/v1/{name}", _handler(name, getattr(calls, name), signature, authorization)
        )


def _handler(
    name: str, call: Callable[..., Awaitable[Any]], signature: Signature, authorization: bytes
) -> Handler:
    async def handle(request: web.Request) -> web.Response:
        shown = request.headers.get("Authorization", "").encode(errors="replace")
        if not hmac.compare_digest(shown, authorization):
            raise web.HTTPUnauthorized
        try:
            arguments = signature.arguments(await request.clone(client_max_size=_REQUEST_BYTES_MAX).read())
        except msgspec.DecodeError:
            raise web.HTTPBadRequest from None
        try:
            with _LATENCY.labels(name).time():
                return web.Response(body=encode(await call(*arguments)))
        except RunError as error:
            return web.Response(status=REFUSAL_STATUS, body=encode(Failed(error.failure, error.detail)))
        except StoreError as error:
            log.warning("MongoDB did not answer", call=name, error=type(error).__name__)
            raise web.HTTPServiceUnavailable from None

    return handle
