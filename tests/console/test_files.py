"""Files as the truth: applying many, comparing, exporting, pruning, swapping in and going back."""

import asyncio
import secrets
from dataclasses import replace
from itertools import count

import pytest

from tests.console.harness import ADMIN_TOKEN, CRM_SECRET, RULE, SHOP_SECRET, sync_file
from tests.console.test_audit import Writes
from tests.console.test_taps import FILES, file_with
from tests.console.visitor import Visitor
from waybill import clock
from waybill.models import finding
from waybill.models.finding import Finding
from waybill.models.missing import Missing
from waybill.models.preview import Report
from waybill.models.question import Checked, Created
from waybill.models.rule import Rule
from waybill.store.connections import seal_settings
from waybill.store.mongo import StoreError
from waybill.store.previews import Previews
from waybill.syncfile.reader import SyncFile, unset_secrets
from waybill.syncfile.writer import written
from waybill_console.operations.asking import Asking
from waybill_console.operations.connections.checks import Checks
from waybill_console.rules.drafts import drafted, rule_id

SYNC = "/syncs/newsletter"
HOURLY = RULE | {"schedule": "1h"}
BROKEN = RULE | {"mapping": {"ABSENT": "first_name"}}
SLACK = {"type": "slack", "url": "https://hooks.example.com/very-secret"}


@pytest.fixture(autouse=True)
def meanwhile(console, monkeypatch):
    """Answers each preview as a runner would. What is put in the list happens during the next one."""
    add, happenings = Previews.add, []

    async def add_and_report(previews, preview):
        await add(previews, preview)
        while happenings:
            await happenings.pop()()
        there = replace(console, name=preview.workspace)
        if "ABSENT" in preview.rule.mapping:
            report = Report(
                findings=[Finding(level="error", message="There is no attribute ABSENT.")],
                missing=[Missing(kind="attribute", name="ABSENT")],
            )
            await previews.set_report_if_none(await there.vault(), preview.id, report)
        else:
            await there.report(preview)

    monkeypatch.setattr(Previews, "add", add_and_report)
    return happenings


async def swap(client, rule, name="newsletter"):
    [result] = await client.post("/bulk/swap", {"syncs": [{"name": name, "rule": rule}]})
    return result


def without_secrets(file):
    file["connections"]["shop"]["access_token"], file["connections"]["crm"]["api_key"] = "${A}", "${B}"
    return file


def results(applied):
    kinds = ("workspaces", "channels", "connections", "syncs")
    return {one["result"] for kind in kinds for one in applied[kind]}


async def test_files_set_up_workspaces_whole_or_change_nothing(console):
    first, second = (f"m{secrets.token_hex(4)}" for _ in range(2))
    files = [
        {"workspace": first, "connections": sync_file()["connections"], "requires_approval": True},
        {"workspace": first, "channels": {"team": SLACK}, **sync_file()},
        {"workspace": second, **sync_file()},
    ]
    wrong = [{"workspace": first, "syncs": {"newsletter": HOURLY}}, {"workspace": second.upper()}, {}]
    error = await console.refused(422, "POST", "/bulk/apply", {"files": files + wrong})
    assert [one["path"][1:] for one in error["problems"]] == [
        [1, "syncs", "newsletter"],
        [3, "syncs", "newsletter"],
        [4, "workspace"],
        [5, "workspace"],
    ]
    assert results(await console.post("/bulk/apply", {"files": files, "dry_run": True})) == {"created"}
    await console.refused(404, "GET", f"/workspaces/{first}")

    assert results(await console.post("/bulk/apply", {"files": files})) == {"created"}
    assert results(await console.post("/bulk/apply", {"files": files})) == {"unchanged"}
    again = await console.post("/workspaces", {"name": first})
    assert (again["changed"], again["requires_approval"]) == (False, True)
    await console.refused(409, "POST", "/workspaces", {"name": second, "requires_approval": True})
    assert [one["name"] for one in await console.get("/channels", workspace=first)] == ["team"]

    operator, own = await replace(console, name=first).member("operator"), files[1]
    assert results(await operator.apply(own)) == {"unchanged"}
    for more in ({"requires_approval": False}, {"channels": {"other": SLACK}}, {"workspace": second}):
        await operator.refused(403, "POST", "/apply", own | {"syncs": {"more": RULE}} | more)
    assert len(await operator.get("/syncs")) == 1


async def test_a_viewer_of_the_fleet_sees_all_drift_without_secrets_and_changes_nothing(console, live):
    await live.apply({"syncs": {"extra": RULE}, "connections": {"spare": sync_file()["connections"]["crm"]}})
    await live.refused(403, "POST", "/tokens", {"name": "x", "role": "viewer", "platform": True})
    await console.refused(422, "POST", "/tokens", {"name": "x", "role": "operator", "platform": True})
    made = await console.post("/tokens", {"name": live.name, "role": "viewer", "platform": True})
    viewer, file = replace(console, token=made["token"]), without_secrets(sync_file(schedule="1h"))
    file["workspace"], file["connections"]["crm"]["api_key"] = live.name, "a-guess"

    found = await viewer.post("/diff", {"files": [file, without_secrets(sync_file()) | {"workspace": "new"}]})

    changes = {(one["workspace"], one["name"]): one for one in found["changes"]}
    assert changes.pop((live.name, "newsletter"))["fields"] == [
        {"key": "schedule", "before": "15m", "after": "1h"}
    ]
    assert {key: one["result"] for key, one in changes.items()} == {
        ("new", name): "created" for name in ("new", "shop", "crm", "newsletter")
    }
    assert [(one["kind"], one["name"]) for one in found["unnamed"]] == [
        ("sync", "extra"),
        ("connection", "spare"),
    ]
    assert (found["differs"], found["not_compared"]) == (True, 2)
    as_admin = await live.post("/diff", {"files": [file]})
    assert as_admin["changes"][0]["fields"] == [
        {"key": "api_key", "before": "(a secret)", "after": "(a new secret)"}
    ]
    assert [one for one in (CRM_SECRET, SHOP_SECRET) if one in f"{found}{as_admin}"] == []
    await viewer.refused(403, "POST", "/bulk/apply", {"files": [file]})

    pruned = await live.post("/bulk/prune", {"unnamed": found["unnamed"][::-1]})
    assert [one["changed"] for one in pruned] == [True, True]
    assert not (await live.post("/diff", {"files": [sync_file()]}))["differs"]


async def test_an_export_holds_no_secret_and_a_kept_one_goes_nowhere_else(live):
    await live.apply({"channels": {"team": SLACK}})
    id = f"{live.name}/invited"
    own = {"id": id, "name": "invited", "sealed": seal_settings(await live.vault(), id, {"shop": "example"})}
    invited = (await live.store.connections.get(f"{live.name}/shop")).model_copy(
        update=own | {"install": "app/example"}
    )
    await live.store.connections.add(invited)
    file = await (await live.member("viewer")).get("/export")

    assert "secret" not in str(file)
    assert list(file["connections"]) == ["crm", "shop"]
    assert await live.get("/bulk/export") == [{"id": live.name, "file": file}]
    assert results(await live.apply(file | {"keep_secrets": True})) == {"unchanged"}
    assert not (await live.post("/diff", {"files": [file]}))["differs"]

    file["connections"]["crm"]["base_url"] = "https://elsewhere.example.com/v3"
    trial = {"name": "newsletter", "rule": RULE, "connections": file["connections"]}
    for path, body in {"/apply": file | {"keep_secrets": True}, "/try": trial}.items():
        [problem] = (await live.refused(422, "POST", path, body))["problems"]
        assert problem["path"] == ["connections", "crm", "api_key"]


async def test_anyone_may_try_a_rule_with_a_tap_as_it_is_stored_and_with_no_other(shop):
    file = file_with(FILES)
    await replace(shop, token=ADMIN_TOKEN).post("/apply", file, workspace=shop.name)
    trial = {"name": "newsletter", "rule": file["syncs"]["newsletter"], "connections": {"files": FILES}}
    assert (await shop.post("/try", trial))["digest"]
    moved = {"files": FILES | {"config": {"path": "other.jsonl"}}}
    await shop.refused(403, "POST", "/try", trial | {"connections": moved})


async def test_a_live_sync_takes_only_a_clean_rule_and_can_go_back(live, meanwhile):
    before = await live.stored()
    applied = await live.apply(sync_file(**BROKEN) | {"keep_live": True})
    [pending] = applied["to_publish"]
    assert (await swap(live, pending["rule"], pending["name"]))["outcome"] == "failed"
    assert (await live.post("/try", {"name": "newsletter", "rule": HOURLY}))["digest"]
    assert await live.stored() == before

    await live.post(f"{SYNC}/pause")
    swapped = await swap(live, HOURLY)
    assert (swapped["outcome"], swapped["state"], swapped["replaced"]) == ("published", "paused", 1)
    assert (await swap(live, HOURLY))["outcome"] == "unchanged"
    await live.post(f"{SYNC}/resume")

    for changed in (True, False):
        back = await live.post(f"{SYNC}/rollback")
        assert (back["state"], back["rule"]["schedule"], back["changed"]) == ("draft", "15m", changed)
    await live.publish()
    assert (await live.post(f"{SYNC}/rollback", {"to": 2, "publish": True}))["state"] == "active"
    newest = await live.get(f"{SYNC}/history", limit=2)
    history = newest + await live.get(f"{SYNC}/history", after=newest[-1]["id"])
    assert [(one["number"], one["rule"]["schedule"], one["current"]) for one in history] == [
        (4, "1h", True),
        (3, "15m", False),
        (2, "1h", False),
        (1, "15m", False),
    ]
    assert newest[1]["difference"] == [{"path": ["schedule"], "published": "1h", "previewed": "15m"}]

    meanwhile.append(lambda: live.apply(sync_file(schedule="2h")))
    assert (await swap(live, RULE))["outcome"] == "refused"
    assert (await live.stored()).rule.schedule == "2h"


async def test_a_swap_waits_for_approval_while_the_old_rule_runs(console, live):
    await console.call("PATCH", f"/workspaces/{live.name}", {"requires_approval": True})
    approver = await live.member("approver")
    assert (await swap(console, HOURLY, f"{live.name}/newsletter"))["outcome"] == "refused"

    asked = await swap(live, HOURLY)
    assert (asked["outcome"], asked["state"]) == ("awaiting_approval", "active")
    assert results(await live.apply(sync_file(**HOURLY))) == {"unchanged"}
    [waiting] = await live.get("/syncs", state="awaiting_approval")
    assert (waiting["state"], waiting["schedule"], (await live.get("/overview"))["requests"]) == (
        "active",
        "15m",
        1,
    )
    await live.refused(403, "POST", f"{SYNC}/approve", {"digest": asked["digest"]})
    await live.apply()  # the change is reverted in the file
    await approver.refused(409, "POST", f"{SYNC}/approve", {"digest": asked["digest"]})

    await swap(live, HOURLY)
    await live.store.previews.delete_of(waiting["id"])
    await approver.post(f"{SYNC}/preview")
    assert (await approver.get(f"{SYNC}/review"))["rule"]["schedule"] == "1h"
    await approver.post(f"{SYNC}/approve", {"digest": asked["digest"]})
    last, _ = await live.get(f"{SYNC}/history")
    assert (last["rule"]["schedule"], last["approved_by"]) == ("1h", f"{live.name}/approver")


async def test_a_secret_of_another_account_is_not_swapped_in(live, monkeypatch):
    async def check(*_):
        return Checked(
            finding.Tested(findings=[Finding(level="ok", message="Fine.")], at=clock.now()), "another"
        )

    monkeypatch.setattr(Checks, "check_unsaved", check)
    file = sync_file(**HOURLY) | {"keep_live": True}
    file["connections"]["crm"]["api_key"] = "another-merchants"

    applied = await live.apply(file)

    assert ([one["result"] for one in applied["connections"]], applied["to_publish"]) == (
        ["unchanged", "refused"],
        [],
    )
    assert (await live.get("/connections/crm"))["revision"] == 1


@pytest.mark.long
async def test_a_swap_that_breaks_off_at_any_write_stops_nothing_and_loses_no_publication(live, monkeypatch):
    writes = Writes(monkeypatch)
    for fatal in count(1):
        rule, seen = RULE | {"schedule": f"{fatal}h"}, count(1)

        async def die(step, seen=seen, fatal=fatal):
            if next(seen) >= fatal:
                raise StoreError

        writes.before = die
        await live.send("POST", "/bulk/swap", {"syncs": [{"name": "newsletter", "rule": rule}]})
        writes.before = None
        assert await live.state() == "active"
        assert (await swap(live, rule))["outcome"] in ("published", "unchanged")
        if next(seen) <= fatal:
            break

    history = [one["rule"]["schedule"] for one in await live.get(f"{SYNC}/history")]
    assert fatal > 5
    assert history[::-1] == ["15m", *(f"{hours}h" for hours in range(1, fatal + 1))]


async def test_each_sync_of_a_call_across_workspaces_has_its_own_result(console, live):
    stranger, names = await console.workspace(), [f"{live.name}/newsletter", f"{live.name}/absent"]
    unnamed = [{"kind": "sync", "workspace": live.name, "name": "newsletter"}]
    refused = await stranger.post("/bulk/pause", {"names": names})
    refused += [
        await swap(stranger, HOURLY, names[0]),
        *await stranger.post("/bulk/prune", {"unnamed": unnamed}),
    ]
    assert {one["error"]["code"] for one in refused} == {"forbidden"}

    paused = await console.post("/bulk/pause", {"names": names}, workspace="*")
    assert [(one["workspace"], one["state"]) for one in paused] == [(live.name, "paused"), (live.name, None)]


async def test_the_page_compares_and_publishes_an_edited_export(live):
    admin = await Visitor.signed_in(live)
    text = (await admin.get(f"{admin.home}/file.yaml")).text

    async def send(button, schedule, **more):
        form = {"csrf": admin.csrf, "text": text.replace("15m", schedule), **more}
        return (await admin.post(f"{admin.home}/file/{button}", form)).text

    assert "line 22: syncs.newsletter.schedule" in await send("compare", "often")
    assert "15m → 1h" in await send("compare", "1h")
    assert "Published newsletter." in await send("apply", "1h", publish="true")
    assert "Go back to publication 1" in (await admin.get(f"{admin.home}{SYNC}/history")).text


async def test_a_setting_that_looks_like_a_variable_is_not_taken_for_one(shop):
    def read(text, **variables):
        return SyncFile("w.yaml", text.encode(), variables, unset_secrets(variables)).content

    database = {"type": "postgres", "host": "db.example.com", "database": "a${b}", "user": "$${c}"}
    await shop.apply({"connections": {"db": database | {"password": "the-old-one"}}})
    text = written(await shop.get("/export"))
    variable = f"{shop.name.upper()}__DB__PASSWORD"

    assert results(await shop.apply(read(text) | {"keep_secrets": True})) == {"unchanged"}
    [drift] = (await shop.post("/diff", {"files": [read(text.replace("{b}", "{x}"))]}))["changes"]
    assert drift["fields"] == [{"key": "database", "before": "a${b}", "after": "a${x}"}]

    await shop.apply(read(text, **{variable: "new${one}"}) | {"keep_secrets": True})
    renewed = {"connections": {"db": database | {"password": "new${one}"}}}
    assert results(await shop.apply(renewed)) == {"unchanged"}


async def test_drafts_that_are_saved_together_each_learn_whether_they_were(live):
    await live.apply({"syncs": {"second": RULE, "stale": RULE}})
    first, second, stale = [await live.stored(name) for name in ("newsletter", "second", "stale")]
    await live.apply({"syncs": {"stale": HOURLY}})
    one, true = (Rule(**RULE | {"mapping": {"$a.b": {"value": value}}}) for value in (1, True))
    drafts = [drafted(second, one), drafted(second, true), drafted(first, one), drafted(stale, one)]

    saved = await asyncio.gather(*map(live.store.syncs.save_draft_if_unchanged, drafts))

    assert saved == [False, True, True, False]
    stored = [await live.stored(name) for name in ("newsletter", "second", "stale")]
    assert [rule_id(sync.rule) for sync in stored] == list(map(rule_id, (one, true, Rule(**HOURLY))))
    assert (stored[0].state, stored[0].published, stored[0].publication) == (
        "draft",
        False,
        first.publication,
    )


@pytest.mark.parametrize("name", ["newsletter", "new"])
async def test_what_a_rule_lacks_can_be_created_though_it_was_only_tried(live, monkeypatch, name):
    asked, before = [], await live.stored()

    async def ask(asking, workspace, about, questions, patience):
        asked.extend(questions)
        return [Created([], {"list_id": 9})]

    monkeypatch.setattr(Asking, "ask", ask)
    failed = await swap(live, BROKEN | {"destination": RULE["destination"] | {"list_id": 99}}, name)
    admin = await Visitor.signed_in(live)
    page = await admin.get(f"{admin.home}/syncs/{name}/previews/{failed['missing_in']}")
    path = f"{admin.home}/syncs/{name}/create-missing"

    assert (await admin.post(path, page.forms[path] | {"missing.1.kind": "attribute"})).status == 303

    [question] = asked
    assert (question.destination.options, question.wanted[0].name) == ({"list_id": 99}, "ABSENT")
    assert (await live.stored(), await live.stored("new")) == (before, None)
    stranger = {"missing": [{"kind": "attribute", "name": "A"}], "preview": failed["missing_in"]}
    await live.refused(404, "POST", "/syncs/other/create-missing", stranger)


@pytest.mark.long
@pytest.mark.parametrize("applied", [True, False])
async def test_a_request_does_not_outlive_a_newer_rule_whose_preview_fails(console, live, applied):
    await console.call("PATCH", f"/workspaces/{live.name}", {"requires_approval": True})
    approver, asked = await live.member("approver"), await swap(live, HOURLY)
    if applied:
        assert len((await live.apply(sync_file(**BROKEN) | {"keep_live": True}))["to_publish"]) == 1
        assert (await live.stored()).approval is None

    assert (await swap(live, BROKEN))["outcome"] == "failed"

    await approver.refused(409, "POST", f"{SYNC}/approve", {"digest": asked["digest"]})
    assert (await live.state(), (await live.stored()).rule.schedule) == ("active", "15m")


@pytest.mark.long
async def test_the_page_of_all_workspaces_applies_and_prunes_many_files(console, live):
    admin, new = await Visitor.signed_in(console), f"m{secrets.token_hex(4)}"
    first = written({"workspace": live.name, "connections": sync_file()["connections"]})
    text = f"---\n{first}---\n{written({'workspace': new, **sync_file(schedule='1h')})}"

    wrong = await admin.post("/w/*/file/apply", {"text": text.replace("1h", "often")})
    assert f"line {text.count(chr(10))}: syncs.newsletter.schedule" in wrong.text
    page = await admin.post("/w/*/file/apply", {"text": text, "publish": "true"})

    assert (await replace(console, name=new).state(), CRM_SECRET in page.text) == ("active", False)
    ticks = {one["name"]: one["value"] for _, one in page.tags if one.get("name", "").startswith("unnamed.")}
    await admin.post("/w/*/file/delete", ticks)
    assert (len(ticks), await live.get("/syncs")) == (1, [])


async def test_the_fleets_page_downloads_each_workspaces_export(console, live):
    other = await console.workspace()
    await other.apply()
    admin = await Visitor.signed_in(console)

    files = (await admin.get("/w/*/file.yaml")).text.split("---\n")

    for workspace in (live, other):
        assert (await admin.get(f"/w/{workspace.name}/file.yaml")).text in files
