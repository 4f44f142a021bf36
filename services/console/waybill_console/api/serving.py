"""Serves the route table. Whatever goes wrong, the answer is the same JSON error."""

from collections.abc import Callable
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client import Counter, Histogram

from waybill.models.base import Strict
from waybill_console.api.openapi import openapi
from waybill_console.api.routes import PREFIX, ROUTES, Route
from waybill_console.errors import STATUS, Code, ErrorBody, Refusal
from waybill_console.files.schema import sync_file_schema
from waybill_console.inputs.intake import admit, read_body
from waybill_console.inputs.problems import parse
from waybill_console.operations import Console
from waybill_console.refusing import as_refusal
from waybill_console.sign_on.naming import RECOGNIZED

_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
_ERRORS = Counter("waybill_api_errors", "API requests that were answered with an error.", ["code"])
_LATENCY = Histogram(
    "waybill_api_request_seconds", "API requests.", ["operation"], buckets=(0.025, 0.2, 1, 10, 120)
)


class _Nothing(Strict):
    pass


def mount(app: web.Application, console: Console) -> None:
    app.middlewares.append(_answer_errors)
    for route in ROUTES:
        app.router.add_route(route.method, PREFIX + route.path, _handler(console, route))
    app.router.add_get(f"{PREFIX}/openapi.json", _public(openapi))
    app.router.add_get(f"{PREFIX}/sync-file.schema.json", _public(sync_file_schema))


def _handler(console: Console, route: Route) -> Handler:
    area = route.area_in(console)

    async def handle(request: web.Request) -> web.Response:
        query, place = dict(request.query), dict(request.match_info)
        admit(query | place)
        scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
        shown = secret.strip() if scheme.lower() == "bearer" else ""
        caller = await console.access.authenticate(shown, query.pop("workspace", None) or None)
        request[RECOGNIZED] = True
        caller.require(route.role)  # the operation does too; here it spares reading the body
        arguments = dict(parse(route.place, place))
        given: Any = query
        if route.has_body:
            parse(_Nothing, query)  # a `dry_run` in the wrong place must not be ignored
            admit(given := await read_body(request))
        parsed = parse(route.request or _Nothing, given)
        if route.request:
            arguments["request"] = parsed
        with _LATENCY.labels(route.operation.__name__).time():
            reply = await route.operation(area, caller, **arguments)
        return _json(route.reply.dump_json(reply))

    return handle


def _public(document: Callable[[], dict[str, Any]]) -> Handler:
    async def handle(_: web.Request) -> web.Response:
        return web.json_response(document())

    return handle


@web.middleware
async def _answer_errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    if not request.path.startswith("/api/"):
        return await handler(request)
    try:
        return await handler(request)
    except Exception as cause:
        error = _refusal(cause).error
        _ERRORS.labels(error.code).inc()
        response = _json(ErrorBody(error=error).model_dump_json().encode(), STATUS[error.code])
        if error.code is Code.UNAUTHENTICATED:
            response.headers["WWW-Authenticate"] = "Bearer"
        if isinstance(cause, web.HTTPMethodNotAllowed):
            response.headers["Allow"] = cause.headers["Allow"]
        return response


def _refusal(error: Exception) -> Refusal:
    listed = f"The routes are listed at {PREFIX}/openapi.json."
    match error:
        case web.HTTPNotFound():
            return Refusal(Code.NOT_FOUND, f"There is no such route. {listed}")
        case web.HTTPMethodNotAllowed():
            return Refusal(Code.METHOD_NOT_ALLOWED, f"This route takes another method. {listed}")
    return as_refusal(error)


def _json(body: bytes, status: int = 200) -> web.Response:
    return web.Response(body=body, status=status, content_type="application/json", headers=_HEADERS)
