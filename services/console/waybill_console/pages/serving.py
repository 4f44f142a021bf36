"""Serves the table of pages. Before one runs, its session, workspace, role and CSRF token are checked."""

import re
from contextlib import suppress
from pathlib import Path
from urllib.parse import parse_qsl, urlencode

from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler

from waybill.store.mongo import StoreError
from waybill_console.errors import STATUS, Code, Refusal
from waybill_console.inputs.intake import admit
from waybill_console.operations import Console
from waybill_console.pages import signing
from waybill_console.pages.cookies import Cookies
from waybill_console.pages.table import PAGES, Page
from waybill_console.pages.visit import DLQ_COUNTED, Visit
from waybill_console.refusing import as_refusal
from waybill_console.sign_on.naming import RECOGNIZED

_FORM_BYTES_MAX = 2**20
_FIELDS_MAX = 3000
_WORKSPACE = re.compile(r"^/w/([\w.*-]{1,63})(?:/|$)", re.ASCII)
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def mount(app: web.Application, console: Console, public_url: str) -> None:
    @web.middleware
    async def no_such_page(request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.match_info.http_exception is None or request.path.startswith("/api/"):
            return await handler(request)
        visit = Visit(request, console, Cookies(request, public_url))
        return _finished(visit, await _refused(visit, Refusal(Code.NOT_FOUND, "There is no such page.")))

    def serving(page: Page) -> Handler:
        async def handle(request: web.Request) -> web.Response:
            visit = Visit(request, console, Cookies(request, public_url))
            try:
                return _finished(visit, await _serve(page, visit))
            except Exception as cause:
                return _finished(visit, await _refused(visit, as_refusal(cause)))

        return handle

    app.middlewares.append(no_such_page)
    app.router.add_static("/static", Path(__file__).with_name("static"))
    for page in PAGES:
        app.router.add_route(page.method, page.path, serving(page))


async def _serve(page: Page, visit: Visit) -> web.Response:
    request, place = visit.request, dict(visit.request.match_info)
    admit(place)
    workspace = place.pop("workspace", None)
    if page.role:
        await _recognize(visit, workspace)
        visit.caller.require(page.role)
    admit(given := await _own_form(visit) if page.method == "POST" else dict(request.query))
    visit.given = given
    return await page.handler(visit, **place)


async def _own_form(visit: Visit) -> dict[str, str]:
    """What this browser sent from one of our pages: now, or before it had to sign in."""
    form = await _read_form(visit.request)
    if signing.WAITING in form and visit.request.path != "/sign-in":
        form = visit.cookies.unseal(form[signing.WAITING])
    if not visit.cookies.vouches_for(form.get("csrf", "")):
        raise Refusal(
            Code.FORBIDDEN,
            "Nothing was changed: this browser did not load this form. Load its page again, "
            "and allow cookies, which need HTTPS on any address but this machine's own.",
        )
    return form


async def _recognize(visit: Visit, workspace: str | None) -> None:
    visit.signed_in = await visit.console.sessions.authenticate_session(visit.cookies.secret, workspace)
    visit.request[RECOGNIZED] = True
    visit.dlq_count = await visit.console.dlq.count_entries_up_to(visit.caller, DLQ_COUNTED)


async def _read_form(request: web.Request) -> dict[str, str]:
    try:
        body = await request.clone(client_max_size=_FORM_BYTES_MAX).read()
        pairs = parse_qsl(body.decode(), keep_blank_values=True, errors="strict", max_num_fields=_FIELDS_MAX)
    except web.HTTPRequestEntityTooLarge:
        raise Refusal(Code.TOO_LARGE, "A form is limited to 1 MiB. A sync file can hold more.") from None
    except (ValueError, HttpProcessingError, web.RequestPayloadError, ConnectionError):
        raise Refusal(Code.MALFORMED, f"Send a form in UTF-8 with at most {_FIELDS_MAX:,} fields.") from None
    return {key: text.replace("\r\n", "\n") for key, text in pairs}


async def _refused(visit: Visit, refusal: Refusal) -> web.Response:
    code, request = refusal.error.code, visit.request
    if code is Code.UNAUTHENTICATED:
        return await _to_sign_in(visit, refusal)
    if STATUS[code] == STATUS[Code.CONFLICT] and request.method == "POST" and visit.back:
        return visit.redirect(visit.back, str(refusal), "bad")
    if code in (Code.NOT_FOUND, Code.FORBIDDEN) and visit.cookies.secret:
        # For the menu: that of the workspace in the address if it may be seen, or else the person's own.
        for workspace in (*_WORKSPACE.findall(request.path), None):
            if not visit.signed_in:
                with suppress(Refusal, StoreError):
                    await _recognize(visit, workspace)
    return visit.render("error", refusal)


async def _to_sign_in(visit: Visit, refusal: Refusal) -> web.Response:
    if visit.request.method == "GET":
        return visit.redirect(f"/sign-in?{urlencode({'next': visit.request.raw_path})}")
    try:
        return await signing.interrupt(visit, await _own_form(visit), refusal)
    except Refusal:
        return visit.redirect("/sign-in")


def _finished(visit: Visit, response: web.Response) -> web.Response:
    response.headers.update(_HEADERS)
    visit.cookies.write(response)
    return response
