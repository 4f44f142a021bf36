"""A workspace as a sync file, or the fleet as many: see, edit or paste, compare, and apply.

A page has no variables, so `${NAME}` in a connection or a channel keeps the stored value.
"""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from aiohttp import web

from waybill.models.base import scoped
from waybill.syncfile.reader import unset_secrets
from waybill.syncfile.writer import written
from waybill_console.errors import Problem, Refusal, invalid
from waybill_console.inputs.intake import admit
from waybill_console.inputs.problems import parse
from waybill_console.pages import typed_files
from waybill_console.pages.visit import Visit
from waybill_console.requests.base import Page
from waybill_console.requests.files import SWAPS_MAX, BulkApply, BulkPrune, BulkSwap, ExportQuery, SyncFiles
from waybill_console.views.files import ApplyResult
from waybill_console.views.syncs import Swapped

_Files = list[dict[str, Any]]


async def show(visit: Visit) -> web.Response:
    return visit.render("file", text=await _as_it_starts(visit))


async def download(visit: Visit) -> web.Response:
    scope = visit.caller.scope
    text = await (_exported(visit) if scope else _all_exported(visit))
    attachment = {"Content-Disposition": f'attachment; filename="{scope or "workspaces"}.yaml"'}
    return web.Response(text=text, content_type="application/yaml", headers=attachment)


async def compare(visit: Visit) -> web.Response:
    async def work(files: _Files) -> dict[str, Any]:
        return {
            "diff": await visit.console.diffs.diff_files(visit.caller, parse(SyncFiles, {"files": files}))
        }

    return await _with_files(visit, work)


async def apply(visit: Visit) -> web.Response:
    console, caller = visit.console, visit.caller

    async def work(files: _Files) -> dict[str, Any]:
        request = parse(
            BulkApply, {"files": files, "keep_live": "publish" in visit.given, "keep_secrets": True}
        )
        applied = await console.applying.apply_files(caller, request)
        first = parse(BulkSwap, {"syncs": [dict(one) for one in applied.to_publish[:SWAPS_MAX]]})
        swapped = await console.trying.swap_rules(caller, first)
        diff = await console.diffs.diff_files(caller, request)
        # The form comes back afresh, so that no secret that was typed stays on the page.
        text, stopped = await _as_it_starts(visit), _still_stopped(applied, swapped, caller.scope)
        return {"applied": applied, "swapped": swapped, "stopped": stopped, "diff": diff, "text": text}

    return await _with_files(visit, work)


async def prune(visit: Visit) -> web.Response:
    ticked = (value.split(" ") for key, value in visit.given.items() if key.startswith("unnamed."))
    unnamed = [dict(zip(("kind", "workspace", "name"), words, strict=False)) for words in ticked]
    results = await visit.console.pruning.prune(visit.caller, parse(BulkPrune, {"unnamed": unnamed}))
    kept = [one.message for one in results if one.error]
    message = " ".join([f"Deleted {len(results) - len(kept)} of {len(results)}.", *kept[:3]])
    return visit.redirect(f"{visit.home}/file", message, "warn" if kept or not results else "good")


def _still_stopped(applied: ApplyResult, swapped: list[Swapped], scope: str | None) -> list[str]:
    in_force = (one for one in swapped if one.outcome in ("published", "unchanged"))
    live = {one.name if scope else scoped(one.workspace, one.name) for one in in_force}
    return [name for name in (*applied.stopped, *applied.drafted) if name not in live]


async def _as_it_starts(visit: Visit) -> str:
    """The whole fleet's export would not fit a form."""
    return await _exported(visit) if visit.caller.scope else ""


async def _exported(visit: Visit) -> str:
    file = await visit.console.exports.export_file(visit.caller, ExportQuery())
    return await asyncio.to_thread(written, file)


async def _all_exported(visit: Visit) -> str:
    """With `---` between the files, as the form takes them."""
    texts, after = list[str](), None
    while page := await visit.console.exports.export_files(visit.caller, Page(after=after)):
        texts += await asyncio.to_thread(lambda: [written(one.file) for one in page if one.file])
        after = page[-1].id
    return "---\n".join(texts)


async def _with_files(visit: Visit, work: Callable[[_Files], Awaitable[dict[str, Any]]]) -> web.Response:
    text = visit.given.get("text", "")
    try:
        files = await typed_files.read(text, unset_secrets({}))
        with typed_files.placed(files):
            admit({"files": (contents := [file.content for file in files])})
            _require_own(contents, visit.caller.scope)
            found = await work(contents)
    except Refusal as refusal:
        return visit.render("file", refusal, text=text)
    return visit.render("file", None, **{"text": text} | found)


def _require_own(files: _Files, workspace: str | None) -> None:
    for number, file in enumerate(files):
        if workspace and file.get("workspace") not in (None, workspace):
            message = f"this page is of workspace {workspace}; change this line"
            raise invalid([Problem(path=("files", number, "workspace"), message=message)])
