"""Two consoles and a provider: a person has the rights of their groups, for as long as they have those."""

import asyncio
import re
import subprocess
import sys
from dataclasses import replace

import pytest
from aiohttp.test_utils import unused_port
from joserfc.jwk import RSAKey
from prometheus_client import REGISTRY
from structlog.testing import capture_logs
from yarl import URL

from tests.console.harness import running
from tests.console.visitor import Visitor
from tests.support.provider import providing, sign_on, way_back
from waybill import clock

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
async def started(servers, console):
    with providing() as provider:
        port, namespace = unused_port(), console.settings.namespace
        settings = provider.settings(f"http://127.0.0.1:{port}")
        async with (
            running(servers, namespace, port=port, **settings) as first,
            running(servers, namespace, **settings) as second,
        ):
            await asyncio.gather(*(one.store.database.prepare() for one in (first, second)))
            yield provider, first, second


@pytest.fixture
def provider(started):
    started[0].reset()
    return started[0]


@pytest.fixture
def browser(started, shop):
    """Makes a browser that is not signed in."""
    return lambda: Visitor(replace(started[1], name=shop.name))


@pytest.fixture
def enter(browser):
    async def signed_on(sub):
        visitor = browser()
        assert (reply := await sign_on(visitor, sub)).status == 303, reply.text
        visitor.csrf = (await visitor.get("/sign-in")).forms["/sign-in"]["csrf"]
        return visitor

    return signed_on


@pytest.fixture
def wait(monkeypatch):
    def move_clock(minutes):
        before = clock.now
        monkeypatch.setattr(clock, "now", lambda: before() + minutes * clock.MINUTE)

    return move_clock


def at(replica, visitor):
    """The same browser, whose next request goes to another replica."""
    old, new = (str(one.settings.port) for one in (visitor.client, replica))
    cookies = {name.replace(old, new): value for name, value in visitor.cookies.items()}
    return Visitor(replace(replica, name=visitor.client.name), cookies, visitor.csrf)


async def status(visitor, path=""):
    return (await visitor.get(visitor.home + path)).status


def counted(method, outcome):
    return REGISTRY.get_sample_value("waybill_sign_ins_total", {"method": method, "outcome": outcome})


async def test_groups_give_a_role_in_each_workspace_and_none_elsewhere(console, provider, enter, shop):
    other, third = await console.workspace(), await console.workspace()
    ann = await enter(provider.person(f"{shop.name}-admins", f"{other.name}-viewers", "lunch"))
    paths = [f"{ann.home}/tokens", f"/w/{other.name}", f"/w/{other.name}/tokens", f"/w/{third.name}"]
    paths += ["/w/*", "/workspaces"]
    assert [(await ann.get(path)).status for path in paths] == [200, 200, 403, 403, 403, 403]
    listed = (await ann.get("/me")).text
    assert [one.name in listed for one in (shop, other, third)] == [True, True, False]

    boss = await enter(provider.person("platform"))
    assert {(await boss.get(path)).status for path in paths} == {200}


async def test_a_fleets_viewer_takes_a_higher_role_to_no_other_workspace(console, provider, enter, live):
    other = await console.workspace()
    await other.apply()
    await other.publish()
    run = await other.post("/syncs/newsletter/run")
    ann = await enter(provider.person("support", f"{live.name}-operators"))
    assert [(await ann.get(path)).status for path in ("/w/*", f"/w/{other.name}")] == [200, 200]

    for home in (ann.home, f"/w/{other.name}", "/w/*"):
        assert (await ann.post(f"{home}/runs/{run['id']}/cancel")).status in (403, 404)
        await ann.post(f"{home}/bulk/pause", {"sync.1": f"{other.name}/newsletter", "confirmed": "yes"})
    await ann.post(f"{ann.home}/syncs/newsletter/pause")
    assert (await other.get(f"/runs/{run['id']}"))["status"] == "queued"
    assert (await other.state(), await live.state()) == ("active", "paused")


@pytest.mark.parametrize(
    ("groups", "why"),
    [
        (["lunch"], "none of your groups has a role here"),
        (None, "the provider sent no claim groups"),
        (["nowhere-admins"], "were deleted, or have not been made"),
    ],
)
async def test_a_person_with_no_mapped_group_is_told_why(console, provider, browser, groups, why):
    visitor, before, sub = browser(), counted("oidc", "no_access"), provider.person(groups=groups)
    users = console.store.database.existing("users")
    known = await users.count({})
    reply = await sign_on(visitor, sub)
    assert (reply.status, why in reply.text) == (403, True)
    assert (await status(visitor), await users.count({})) == (303, known)
    assert counted("oidc", "no_access") == before + 1


@pytest.mark.parametrize(
    ("forged", "why"),
    [
        ({"aud": "another-app"}, "meant for another application"),
        ({"iss": "https://other.example.com"}, "another issuer"),
        ({"nonce": "another"}, "another sign-in"),
        ({"nonce": None}, "another sign-in"),
        ({"exp": 1}, "has expired"),
        ({}, "not signed with a key that the provider publishes"),
    ],
)
async def test_a_wrong_id_token_lets_nobody_in(provider, browser, forged, why):
    provider.forged, provider.signs_with = forged, None if forged else RSAKey.generate_key(2048)
    reply = await sign_on(visitor := browser(), provider.person("platform"))
    assert (reply.status, why in reply.text, await status(visitor)) == (401, True, 303)


async def test_groups_and_address_may_come_from_userinfo(provider, enter):
    provider.forged = {"groups": None, "email": None}
    visitor = await enter(sub := provider.person("platform"))
    assert f"{sub}@example.com" in (await visitor.get("/workspaces")).text


async def test_the_way_back_works_once_in_its_own_browser_on_any_replica(started, provider, browser, wait):
    own, other, sub = browser(), browser(), provider.person("platform")
    back, late = [await way_back(own, sub, next=f"{own.home}/dlq?sync=a") for _ in range(2)]
    await other.get("/sign-in")
    assert "another browser began it" in (await other.get(back)).text
    assert (await at(started[2], own).get(back)).location == f"{own.home}/dlq?sync=a"
    assert (await own.get(back)).status == 401
    wait(16)
    assert "took too long" in (await own.get(late)).text


async def test_sign_on_leads_only_to_our_own_pages_and_tells_of_a_no(provider, browser):
    sub = provider.person("platform")
    for wanted in ("https://example.com", "//example.com", "/\\example.com", "/w" + "a" * 600):
        assert (await sign_on(browser(), sub, next=wanted)).location == "/"
    state = URL(await way_back(visitor := browser(), sub)).query["state"]
    reply = await visitor.send("GET", "/sign-on/callback", {"state": state, "error": "access_denied"})
    assert (reply.status, "did not let you in (access_denied)" in reply.text) == (401, True)


@pytest.mark.parametrize("rotates", [False, True])
async def test_a_removed_group_counts_within_five_minutes(started, provider, enter, shop, wait, rotates):
    provider.rotates, sub = rotates, provider.person(f"{shop.name}-admins")
    ann = await enter(sub)
    provider.person(f"{shop.name}-viewers", sub=sub)
    provider.rotate_key()
    assert (await status(ann, "/tokens"), provider.refreshes) == (200, 0)

    wait(5)
    tabs = [ann, at(started[2], ann)] * 3
    assert await asyncio.gather(*(status(tab, "/tokens") for tab in tabs)) == [403] * 6
    assert (await status(ann), provider.refreshes) == (200, 1)

    provider.person(sub=sub)
    wait(5)
    reply = await ann.get(ann.home)
    assert (reply.status, "none of your groups" in reply.text) == (403, True)


async def test_a_session_ends_when_nothing_vouches_for_it(provider, enter, wait):
    subs = [provider.person("platform") for _ in range(3)]
    disabled, leaving, staying = [await enter(sub) for sub in subs]
    provider.disable(subs[0])
    provider.gives_refresh_tokens = False
    unrenewable = await enter(provider.person("platform"))
    provider.gives_refresh_tokens = True
    copy = Visitor(leaving.client, dict(leaving.cookies))
    await leaving.post("/sign-out")
    assert [await status(one) for one in (copy, disabled, unrenewable, staying)] == [303, 200, 200, 200]
    wait(5)
    assert [await status(one) for one in (disabled, unrenewable, staying)] == [303, 303, 200]
    wait(12 * 60)
    assert await status(staying) == 303


async def test_a_provider_that_is_down_stops_only_sign_on(provider, enter, browser, shop, wait):
    ann = await enter(provider.person("platform"))
    provider.down = True
    assert await status(ann) == 200
    wait(5)
    for reply in (await ann.get(ann.home), await browser().get("/sign-on")):
        assert (reply.status, "The sign-on provider is not available" in reply.text) == (503, True)
    await (by_token := browser()).sign_in(shop.token)
    assert (await status(by_token), (await ann.get("/readyz")).status) == (200, 200)
    provider.down = False
    assert await status(ann) == 200


async def test_wrong_settings_are_named_and_another_provider_gets_no_session(
    servers, started, provider, enter
):
    first, sub = started[1], provider.person("platform")
    ann, right = await enter(sub), provider.settings(first.settings.url)
    async with running(servers, first.settings.namespace, **right | {"oidc_client_secret": "old"}) as wrong:
        assert "WAYBILL_OIDC_CLIENT_SECRET" in (await sign_on(Visitor(wrong), sub)).text
    gone = right | {"oidc_issuer": f"http://127.0.0.1:{unused_port()}"}
    async with running(servers, first.settings.namespace, **gone) as moved:
        assert "not available: 127.0.0.1 gave no answer" in (await Visitor(moved).get("/sign-on")).text
        assert await status(at(moved, ann)) == 303


async def test_deleting_a_workspace_ends_access_also_to_its_namesake(started, provider, enter, shop):
    console = started[1]
    ann = await enter(provider.person(f"{shop.name}-admins"))
    deletion = await console.call("DELETE", f"/workspaces/{shop.name}")
    assert f"{shop.name}-admins" in deletion["stays"][-1]
    assert "were deleted" in (await ann.get(ann.home)).text
    await console.store.workspaces.delete(shop.name)
    await console.post("/workspaces", {"name": shop.name})
    assert await status(ann) == 403


async def made_token(visitor, home, name, role):
    page = await visitor.post(f"{home}/tokens", {"name": name, "role": role})
    return re.search(r"<code>(wb_[^<]+)", page.text)[1]


async def test_what_stems_from_a_person_is_listed_as_theirs_and_ends_in_90_days(provider, enter, shop, wait):
    ann = await enter(sub := provider.person(f"{shop.name}-admins"))
    reply = await ann.post(f"{ann.home}/tokens", {"name": "long", "role": "admin", "expires_in": "91d"})
    assert "lasts 90d at most" in reply.text
    script = replace(shop, token=await made_token(ann, ann.home, "script", "admin"))
    wait(1)
    child = await script.member("viewer", by_platform=False)
    assert f"by {shop.name}/script for {sub}@example.com" in (await ann.get(f"{ann.home}/tokens")).text

    wait(90 * 24 * 60 - 10)
    tabs = [await Visitor.signed_in(one) for one in (script, child)]
    assert [await status(tab) for tab in tabs] == [200, 200]
    wait(9)
    assert [await status(tab) for tab in tabs] == [303, 303]


async def test_nobody_is_their_own_second_approver(console, provider, enter, shop):
    await console.call("PATCH", f"/workspaces/{shop.name}", {"requires_approval": True})
    await shop.apply()
    sub, path = provider.person("platform"), "/syncs/newsletter"
    ann, digest = await enter(sub), {"digest": await shop.previewed()}
    script = replace(shop, token=await made_token(ann, ann.home, "script", "admin"))
    root = replace(shop, token=await made_token(ann, "/w/*", f"root-{sub}", "platform_admin"))
    grandchild = await root.member("approver", by_platform=False)
    provider.person("platform", sub=sub, email=f"renamed-{sub}@example.com")
    selves = [ann, await enter(sub), await enter(provider.person("platform", email=f"{sub}@EXAMPLE.com"))]
    selves += [await Visitor.signed_in(one) for one in (script, root, grandchild)]

    for requester in selves:
        await requester.post(f"{ann.home}{path}/publish", digest)
        assert await shop.state() == "awaiting_approval"
        for approver in selves:
            reply = await approver.post(f"{ann.home}{path}/approve", digest)
            assert (reply.status, "same person" in reply.text) == (403, True)
        await shop.post(f"{path}/decline")

    await ann.post(f"{ann.home}{path}/publish", digest)
    bob = await enter(other := provider.person(f"{shop.name}-admins"))
    await bob.post(f"{ann.home}{path}/approve", digest)
    [published] = await shop.get(f"{path}/history")
    assert (published["by"], published["approved_by"]) == (
        f"renamed-{sub}@example.com",
        f"{other}@example.com",
    )
    for name in (f"{sub}@example.com", f"Renamed-{sub}@example.com"):
        assert {line["by"] for line in await shop.get("/audit", by=name)} == {f"renamed-{sub}@example.com"}
    assert f"{sub}@EXAMPLE.com (2)" in {line["by"] for line in await shop.get("/audit")}


async def test_a_name_is_shown_as_text_and_is_neither_stored_nor_logged(console, provider, enter, live, wait):
    sub = provider.person(
        f"{live.name}-admins", "secret-club", email=(name := '"><img src=x>\\é@example.com')
    )
    with capture_logs() as logged:
        ann = await enter(sub)
        wait(5)
        await ann.post(f"{ann.home}/syncs/newsletter/pause")
    assert (await live.get("/syncs/newsletter"))["pause"]["by"] == name
    page = await ann.get(f"{ann.home}/audit")
    assert ("&lt;img src=x&gt;" in page.text, "<img src=x" in page.text) == (True, False)

    id = (await live.stored()).pause.by
    assert (id[5:] in page.text, id in str(logged)) == (False, False)
    assert f"/w/{id}" in (await Visitor(ann.client).get(f"/sign-in?next=/w/{id}")).text

    database = console.store.database
    stored = [await database.existing(one).find({}) for one in await database.collection_names()]
    client_secret = ann.client.settings.oidc_client_secret.get_secret_value()
    hidden = [sub, "img src=x>\\", "secret-club", client_secret, *provider.issued, *ann.cookies.values()]
    kept = f"{stored} {logged}"
    assert logged
    assert [one for one in hidden if one and one in kept] == []


def test_the_library_is_loaded_only_for_sign_on():
    code = "import sys, waybill_console.main; sys.exit(bool({'authlib', 'joserfc'} & sys.modules.keys()))"
    subprocess.run([sys.executable, "-c", code], check=True)
