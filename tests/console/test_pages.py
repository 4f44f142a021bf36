"""The first tests walk every page and form, so a new one is covered as soon as it is in the table."""

import asyncio
import re
from dataclasses import replace

import pytest

from tests.console.harness import CRM_SECRET, SHOP_SECRET, sync_file
from tests.console.test_routes import SLACK, everything
from tests.console.visitor import Visitor
from waybill import clock
from waybill.failures import Failure
from waybill.models.progress import Cursor, Gap, Progress
from waybill.models.run import Moment
from waybill.models.sync import Pause
from waybill_console.pages.table import PAGES
from waybill_console.roles import Role

MARKUP = '"><img src=x onerror=alert(1)>'
GUARDED = [page for page in PAGES if not page.path.startswith("/sign-")]


def least_role(page):
    """Stated here apart from the product, so that a wrong role there is caught."""
    words = set(page.path.split("/"))
    if "template" in words or ("rollouts" in words and page.method == "POST"):
        return Role.PLATFORM_ADMIN
    for role, marks in [
        (Role.PLATFORM_ADMIN, {"workspaces", "keys", "apps", "app"}),
        (Role.ADMIN, {"delete", "erase", "audit", "tokens", "channels", "channel"}),
        (Role.APPROVER, {"approve", "decline"}),
        (Role.OPERATOR, {"new", "edit", "previews"}),
    ]:
        if words & marks:
            return role
    return Role.VIEWER if page.method == "GET" or words & {"trace", "show", "compare"} else Role.OPERATOR


@pytest.fixture
async def victim(live):
    """A workspace with markup wherever text can go, and a call to each page that aims at it."""
    await live.apply(sync_file(mapping={"A": {"value": MARKUP}}, filter={"tags": MARKUP}))
    await live.publish()
    run = await live.ended_run(failure=Failure.NODE_FAILED, detail=MARKUP)
    await live.alert("run_failed")
    await live.member("viewer", "reader")
    await live.add_app()
    await live.post("/channels", SLACK)
    names = {"syncs": "newsletter", "connections": "crm", "tokens": "reader", "channels": "team"}
    names |= {"apps": live.app_name, "invites": "invited"}
    form = {"record_id": MARKUP, "digest": await live.previewed(), "sync.1": "newsletter", "confirmed": "yes"}
    form |= {"fields": "LASTNAME", "text": MARKUP, "1.kind": "list", "1.name": "News"}
    form |= {"secrets.api_key": "another-key", "name": "more", "role": "viewer", "requires_approval": "true"}

    await live.template(mapping={"A": {"value": MARKUP}})
    rollout = await live.rollout()

    def calls(workspace):
        for page in GUARDED:
            name = next((names[word] for word in page.path.split("/") if word in names), live.name)
            id = (
                live.preview_id if "previews" in page.path else rollout if "rollouts" in page.path else run.id
            )
            yield page, page.path.format(workspace=workspace, name=name, id=id), form

    live.calls, live.run = calls, run
    return live


async def test_no_role_exceeds_its_rights_or_is_offered_more(victim):
    roles = list(Role)
    visitors = {role: await Visitor.signed_in(await victim.member(role)) for role in roles[:-1]}
    before, calls = await everything(victim), list(victim.calls(victim.name))
    role_of = {path: page.role for page, path, _ in reversed(calls)}
    for page, path, form in calls:
        assert page.role is least_role(page), path
        assert (await Visitor(victim).send(page.method, path, form)).location.startswith("/sign-in"), path
        for role in roles[: roles.index(page.role)]:
            assert (await visitors[role].send(page.method, path, form)).status == 403, path
        if page.method == "GET" and page.role in visitors and path != "/" and "/rollouts/" not in path:
            reply = await visitors[page.role].send("GET", path, form)
            offered = [*reply.forms, *(attributes.get("href") for _, attributes in reply.tags)]
            assert reply.status == 200, path
            assert [one for one in offered if not page.role.covers(role_of.get(one, Role.VIEWER))] == []
    assert await everything(victim) == before


async def test_no_workspace_reads_or_touches_another(console, victim):
    stranger, before = await Visitor.signed_in(await console.workspace()), await everything(victim)
    for workspace in (victim.name, "*", stranger.client.name):
        for page, path, form in victim.calls(workspace):
            if "{workspace}" not in page.path:
                continue
            reply = await stranger.send(page.method, path, form)
            if workspace != stranger.client.name or page.role is Role.PLATFORM_ADMIN:
                assert reply.status == 403, path
            elif "/templates" in path:  # every workspace may read them, and one has the victim's name
                continue
            elif "{id}" in page.path or "{name}" in page.path:
                assert reply.status == 404, path
            assert (reply.status < 500, victim.name in reply.text) == (True, False), path
    assert await everything(victim) == before


async def test_what_is_typed_into_a_lookup_goes_in_no_url(victim):
    admin = await Visitor.signed_in(victim)
    path = f"{admin.home}/syncs/newsletter"
    page = await admin.get(path)
    for _ in range(2):  # from the sync's page, then from the answer
        (form,) = (one for tag, one in page.tags if tag == "form" and one["action"] == f"{path}/trace")
        assert form["method"] == "post"
        page = await admin.post(form["action"], page.forms[form["action"]] | {"record_id": "43"})
        assert "never read" in page.text


async def test_no_form_works_without_its_own_browsers_csrf_token(console, victim):
    admin, other = await Visitor.signed_in(console), await Visitor.signed_in(console)
    before = await everything(victim)
    for page, path, form in victim.calls(victim.name):
        for csrf in ("", "é", other.csrf) if page.method == "POST" else ():
            assert (await admin.post(path, form | {"csrf": csrf})).status == 403, path
    assert (await admin.post("/sign-out", {"csrf": other.csrf})).status == 403
    assert await everything(victim) == before


async def test_markup_stays_text_and_no_page_shows_a_secret_or_runs_inline_code(console, victim):
    sync, now = await victim.stored(), clock.now()
    pause = Pause(at=now, failure=Failure.NODE_FAILED, detail=MARKUP)
    await victim.store.syncs.save_if_unchanged(sync.changed(now, pause=pause))
    admin, home = await Visitor.signed_in(console), f"/w/{victim.name}"
    calls = [call for scope in (victim.name, "*") for call in victim.calls(scope) if call[0].method == "GET"]
    replies = await asyncio.gather(*(admin.send("GET", path, form) for _, path, form in calls))
    own, fleet = [
        one for one in replies if one.headers.get("Content-Type", "").startswith("application/yaml")
    ]
    for export in (own, fleet):
        assert export.headers["Content-Disposition"].startswith("attachment")
        assert [secret for secret in (SHOP_SECRET, CRM_SECRET) if secret in export.text] == []
        replies.remove(export)
    named = [
        await admin.get(f"{home}/syncs/{MARKUP}"),
        await admin.get(f"{home}/syncs?search={MARKUP}"),
        await admin.post(f"{home}/tokens", {"name": MARKUP}),
        await admin.post(
            f"{home}/new/connection", {"type": "brevo", "name": MARKUP, "settings.api_key": CRM_SECRET}
        ),
    ]
    assert all("&lt;img" in reply.text for reply in named)
    assert sum("&lt;img" in reply.text for reply in replies) >= 6
    for reply in [*replies, *named]:
        assert reply.status < 500
        assert [
            text for text in ("<img src=x", SHOP_SECRET, CRM_SECRET, "<style") if text in reply.text
        ] == []
        assert [key for _, found in reply.tags for key in found if key == "style" or key[:2] == "on"] == []
        policy = reply.headers["Content-Security-Policy"]
        assert ("default-src 'none'" in policy, "unsafe" in policy) == (True, False)


@pytest.mark.long
async def test_no_input_gets_a_server_error(victim):
    admin = await Visitor.signed_in(victim)
    keys = "after state search within since type name source destination schedule next digest mapping.0.field"
    for value in ("$ne", "a\x00", "é/..", "3650d", "x" * 70):
        sent = [
            admin.send(page.method, path, dict.fromkeys(keys.split(), value))
            for page, path, _ in victim.calls(victim.name)
            if not path.endswith(("/preview", "/test", "/delete"))
        ]
        assert [reply.text for reply in await asyncio.gather(*sent) if reply.status >= 500] == []
    assert (await admin.post(f"{admin.home}/tokens", {"name": "x" * 2**20})).status == 413
    assert (await admin.get("/nothing")).status == 404


async def test_a_bulk_replay_touches_only_what_its_dry_run_showed(victim):
    admin, path = await Visitor.signed_in(victim), f"/w/{victim.name}/bulk/replay"
    dry = await admin.post(path)
    assert "Would replay 1 entry." in dry.text
    assert [entry["state"] for entry in await victim.get("/dlq")] == ["listed"]
    await victim.ended_run(failure=Failure.NODE_FAILED)

    await admin.post(path, dry.forms[path])

    assert [entry["state"] for entry in await victim.get("/dlq")] == ["listed", "replay_requested"]


async def test_the_dlq_page_counts_all_that_match(live):
    admin, run = await Visitor.signed_in(live), await live.ended_run(failure=Failure.NODE_FAILED)
    more = [run.model_copy(update={"id": f"{run.id}{n}", "failure": Failure.LEASE_LOST}) for n in range(120)]
    await asyncio.gather(*map(live.store.runs.add, more))
    page = (await admin.get(f"{admin.home}/dlq")).text
    assert ("121 entries" in page, ">99+<" in page) == (True, True)
    assert "1 entry" in (await admin.get(f"{admin.home}/dlq?failure=node_failed")).text


async def test_ticked_syncs_are_paused_and_the_next_page_says_so_once(live):
    admin = await Visitor.signed_in(live)
    back = (await admin.post(f"{admin.home}/bulk/pause", {"sync.1": "newsletter"})).location
    assert await live.state() == "paused"
    assert ["Paused 1 of 1." in (await admin.get(back)).text for _ in range(2)] == [True, False]


async def test_a_sync_that_the_breaker_still_holds_is_not_counted_as_resumed(live):
    admin, sync, now = await Visitor.signed_in(live), await live.stored(), clock.now()
    pause = Pause(at=now, by="owner", failure=Failure.NODE_FAILED)
    await live.store.syncs.save_if_unchanged(sync.changed(now, pause=pause))
    back = (await admin.post(f"{admin.home}/bulk/resume", {"sync.1": "newsletter"})).location
    page = (await admin.get(back)).text
    assert ("Resumed 0 of 1." in page, "The breaker has paused it" in page) == (True, True)


async def test_a_sync_page_offers_the_remedy_for_each_trouble(live):
    admin, sync, now = await Visitor.signed_in(live), await live.stored(), clock.now()
    path, gap = (
        f"{admin.home}/syncs/newsletter",
        Gap(generation=1, expected=40, seen=31, until=now, found_at=now),
    )
    cursors = {"scheduled": Cursor(ledger=sync.ledger, gap=gap)}
    await live.store.progress.add(Progress(id=sync.id, cursors=cursors))

    async def press(action, **button):
        form = (await admin.get(path)).forms[action] | button
        return (await admin.get((await admin.post(action, form)).location)).text

    assert "counts 40 records and gave 31. The gap is accepted" in await press(f"{path}/accept-gap")
    assert "Opt-outs are waiting" in await press(f"{path}/pause", everything="true")
    assert "Ended the pause" in await press(f"{path}/resume")
    assert "Queued by" in await press(f"{path}/run")
    [run] = await live.get("/syncs/newsletter/runs")
    assert "has ended: cancelled" in await press(f"{admin.home}/runs/{run['id']}/cancel")
    assert "No syncs yet" in await press(f"{path}/delete")


async def test_a_sync_that_an_outage_paused_asks_for_no_fix_and_admits_that_opt_outs_wait(live):
    admin, sync, now = await Visitor.signed_in(live), await live.stored(), clock.now()
    pause = Pause(at=now, failure=Failure.PROVIDER_UNAVAILABLE, probe_at=now + clock.HOUR)
    await live.store.syncs.save_if_unchanged(sync.changed(now, pause=pause))
    step, opt_outs = (await live.get("/syncs/newsletter"))["notes"]
    assert ("resumes by itself" in step, "Fix" in step, "still carried" in opt_outs) == (True, False, True)

    await live.alert("withdrawals_waiting")
    await live.alert("run_failed", failure="node_failed", what_happened="Another trouble.")
    page = (await admin.get(f"{admin.home}/syncs/newsletter")).text
    assert [text in page for text in ("still carried", "Opt-outs are waiting", "Another trouble.")] == [
        False,
        True,
        True,
    ]


async def test_an_open_run_shows_its_silence_and_its_next_try(live):
    admin, runs, began = await Visitor.signed_in(live), live.store.runs, clock.now()
    run = await runs.get((await live.post("/syncs/newsletter/run"))["id"])
    run = await runs.start_if_unchanged(run, began)
    paths = [f"{admin.home}/syncs/newsletter", f"{admin.home}/runs/{run.id}"]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(clock, "now", lambda: began + 3 * clock.MINUTE)
        assert all(["Waiting for an update" in (await admin.get(path)).text for path in paths])

    cause = {"failure": Failure.PROVIDER_UNAVAILABLE}
    moment = Moment(at=began, what="attempt_failed", attempt=1, **cause)
    await runs.requeue_if_unchanged(run, began + 2.5 * clock.HOUR, moment, **cause)
    assert all([">in 2 h<" in (await admin.get(path)).text for path in paths])


async def test_a_request_can_be_declined_and_a_token_is_shown_once(console, live):
    admin = await Visitor.signed_in(console)
    await admin.post(f"/workspaces/{live.name}", {"requires_approval": "true"})
    await live.apply(sync_file(schedule="1h"))
    await live.publish()
    path = f"/w/{live.name}/syncs/newsletter"
    review = await admin.get((await admin.post(f"{path}/decline")).location)  # it named no request
    await admin.post(f"{path}/decline", review.forms[f"{path}/decline"] | {"reason": MARKUP})
    assert await live.state() == "draft"
    for page in (path, f"/w/{live.name}", f"/w/{live.name}/audit"):
        assert "&lt;img" in (await admin.get(page)).text

    path = f"/w/{live.name}/tokens"
    [token] = re.findall(r"wb_[\w-]{43}", (await admin.post(path, {"name": "a", "role": "viewer"})).text)
    listing, holder = await admin.get(path), replace(live, token=token)
    assert (token in listing.text, (await holder.get("/me"))["role"]) == (False, "viewer")
    await admin.post(f"{path}/a/revoke", listing.forms[f"{path}/a/revoke"])
    await holder.refused(401, "GET", "/me")


async def test_a_channel_form_takes_a_list_keeps_no_secret_and_replaces_nothing(console, shop):
    admin, path = await Visitor.signed_in(console), f"/w/{shop.name}/new/channel"
    typed = {"host": "mail.example", "from": "a@example.com", "username": "u", "password": "hunter2"}
    form = {f"settings.{key}": text for key, text in typed.items()} | {"type": "email", "name": shop.name}

    wrong = await admin.post(path, form | {"settings.to": "b@example.com, c"})
    assert [found["name"] for _, found in wrong.tags if "aria-invalid" in found] == ["settings.to"]
    assert (wrong.forms[path]["settings.host"], "hunter2" in wrong.text) == ("mail.example", False)

    form["settings.to"] = "b@example.com, c@example.com"
    assert [(await admin.post(path, form)).status for _ in range(2)] == [303, 422]
    stored = await shop.store.channels.named(shop.name, shop.name)
    assert (await shop.store.channels.settings(stored)).to == ["b@example.com", "c@example.com"]

    await admin.post("/w/*/new/channel", form)
    await console.call("DELETE", f"/channels/{shop.name}", platform="true")


async def test_editing_a_connection_sends_no_stored_secret_elsewhere_and_drops_none_unasked(shop):
    settings = {"type": "postgres", "host": "db.example", "database": "d", "user": "u", "password": "hunter2"}
    await shop.apply({"connections": {"db": settings}})
    admin, path = await Visitor.signed_in(shop), f"/w/{shop.name}/connections/db/edit"
    form = (await admin.get(path)).forms[path] | {"settings.host": "other.example"}

    back = await admin.post(path, form)

    assert (back.status, back.forms[path]["settings.host"]) == (422, "other.example")
    assert (await shop.get("/connections/db"))["settings"]["host"] == "db.example"
