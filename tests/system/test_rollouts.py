"""Rollouts on real services, judged by what reaches each merchant's Brevo."""

import secrets
from functools import partial

import pytest

from tests.support.fleet import NEWSLETTER, ORDERS, WITH_CITY, fleet_of
from tests.support.world import ApiError, until


@pytest.fixture
def fleet(system, sandbox):
    return partial(fleet_of, system, sandbox)


async def test_a_version_reaches_a_merchant_and_one_whose_preview_fails_keeps_the_old(fleet):
    async with fleet(2) as shops:
        lacking, ready = shops.merchants
        del lacking.crm.attributes["CITY"]
        await lacking.publish(NEWSLETTER)
        await shops.version(newsletter=WITH_CITY)

        rollout = await shops.roll()

        assert (rollout["state"], rollout["stages"]) == ("done", ["preview_failed", "updated"])
        assert "CITY" in rollout["whys"][0]
        assert list((await lacking.live())["mapping"]) == ["FIRSTNAME"]
        assert ready.crm.mailable(7) == ready.shop.consenting()
        assert ready.cities > 0


@pytest.mark.long
async def test_a_merchant_who_lacks_an_attribute_is_given_it_and_joins_the_next_rollout(fleet):
    async with fleet(1) as shops:
        [lacking] = shops.merchants
        del lacking.crm.attributes["CITY"]
        await lacking.publish(NEWSLETTER)
        await shops.version(newsletter=WITH_CITY)
        [member] = await shops.call("GET", f"/rollouts/{(await shops.roll())['id']}/workspaces")
        id = member["missing_in"]["newsletter"]
        missing = (await lacking.call("GET", f"/syncs/newsletter/previews/{id}"))["missing"]

        await lacking.call("POST", "/syncs/newsletter/create-missing", {"missing": missing, "preview": id})

        assert (await shops.roll())["stages"] == ["updated"]
        assert lacking.cities > 0


@pytest.mark.long
async def test_a_rollout_gets_round_no_approval_pause_or_edit_and_an_undo_takes_it_all_back(fleet):
    async with fleet(5, newsletter=NEWSLETTER, orders=ORDERS) as shops:
        guarded, paused, edited, plain, lacking = shops.merchants
        first = await shops.roll()
        assert [wave["updated"] for wave in first["waves"]] == [1, 1, 3]
        assert [one.crm.mailable(7) for one in shops.merchants] == [
            one.shop.consenting() for one in shops.merchants
        ]
        assert [one.crm.orders for one in shops.merchants] == [{}] * 5  # they are older than the schedule

        await shops.call("PATCH", f"/workspaces/{guarded.world.workspace}", {"requires_approval": True})
        await paused.call("POST", "/syncs/newsletter/pause")
        await edited.publish(NEWSLETTER | {"schedule": "manual"})
        del lacking.crm.attributes["CITY"]
        await shops.version(newsletter=WITH_CITY, orders=ORDERS | {"limits": {"attempts": 2}})
        assert [one["result"] for one in (await plain.apply())["syncs"]] == ["unchanged"] * 2
        ann = await shops.call(
            "POST", "/tokens", {"name": f"a{secrets.token_hex(4)}", "role": "platform_admin"}
        )

        second = await shops.roll(token=ann["token"])

        assert second["stages"] == ["awaiting_approval", "paused", "edited", "updated", "preview_failed"]
        assert [bool(one.cities) for one in shops.merchants] == [False, False, False, True, False]
        assert "CITY" not in (await guarded.live())["mapping"]
        assert (await lacking.sync("orders"))["rule"]["limits"] == {"attempts": 1}  # whole, or not at all
        assert (await edited.live())["schedule"] == "manual"
        assert (await paused.sync())["state"] == "paused"

        # One of the two requests is approved. Applying the file keeps both that and the other request.
        bob = await guarded.call("POST", "/tokens", {"name": "bob", "role": "approver"})
        digest = (await guarded.sync())["approval"]["digest"]
        await guarded.call("POST", "/syncs/newsletter/approve", {"digest": digest}, token=bob["token"])
        for merchant in (guarded, plain):
            assert [one["result"] for one in (await merchant.apply())["syncs"]] == ["unchanged"] * 2
            assert "CITY" in (await merchant.live())["mapping"]
        assert (await guarded.sync("orders"))["approval"]

        await plain.call("POST", "/syncs/newsletter/pause")
        undo = await shops.call("POST", f"/rollouts/{second['id']}/undo", token=ann["token"])
        back = await shops.ended(undo["id"])

        assert back["stages"] == ["awaiting_approval", None, None, "updated", None]
        assert (await guarded.sync("orders"))["approval"] is None
        await plain.call("POST", "/syncs/newsletter/resume")
        assert "CITY" not in (await plain.live())["mapping"]
        assert (await shops.call("GET", f"/rollouts/{second['id']}"))["undone_by"] == undo["id"]


@pytest.mark.long
async def test_a_rollout_halts_before_it_empties_a_list_and_goes_on_only_with_leave(fleet):
    async with fleet(2, customers=8) as shops:
        await shops.roll()
        await shops.version(newsletter=NEWSLETTER | {"filter": {"tags": "nobody"}})

        halted = await shops.roll()

        assert (halted["state"], halted["stages"]) == ("halted", ["removes_many", "waiting"])
        assert [wave["state"] for wave in halted["waves"]] == ["halted", "not_reached"]
        for merchant in shops.merchants:
            assert (await merchant.live())["filter"] == {}
            assert merchant.crm.mailable(7) == merchant.shop.consenting()
        [alert] = await until(shops.alerts)
        assert (alert["rollout_id"], "would be withdrawn" in alert["what_happened"]) == (halted["id"], True)

        emptied, spared = shops.merchants
        allowed = await shops.roll(allow_removal=True, skip=[spared.world.workspace])

        assert allowed["stages"] == ["updated", "skipped"]
        assert (emptied.crm.mailable(7), spared.crm.mailable(7)) == (set(), spared.shop.consenting())
        await until(shops.calm)
        await shops.undo(allowed)
        assert emptied.crm.mailable(7) == emptied.shop.consenting()


@pytest.mark.long
async def test_a_failed_run_halts_the_rollout_and_an_undo_stops_the_sync_that_it_added(fleet):
    async with fleet(3) as shops:
        canary, *others = shops.merchants
        await shops.roll()
        await shops.version(newsletter=WITH_CITY, orders=ORDERS)
        canary.crm.refuse_all = True

        halted = await shops.roll()

        assert (halted["state"], halted["stages"]) == ("halted", ["run_failed", "waiting", "waiting"])
        assert canary.world.workspace in halted["why"]
        assert [len(await one.call("GET", "/syncs")) for one in others] == [1, 1]
        canary.crm.refuse_all = False

        assert (await shops.undo(halted))["stages"] == ["updated", None, None]
        assert "CITY" not in (await canary.live())["mapping"]
        assert (await canary.sync("orders"))["state"] == "paused"
        assert (await shops.undo(halted))["counts"]["left_out"] == 0

        # The version is not called theirs while its new sync stays paused.
        again = await shops.roll(skip=[one.world.workspace for one in others])
        assert (again["stages"][0], "orders is left over" in again["whys"][0]) == ("skipped", True)
        await canary.call("DELETE", "/syncs/orders")
        assert (await shops.roll(skip=[one.world.workspace for one in others]))["stages"][0] == "updated"
        assert (await canary.sync("orders"))["state"] == "active"


@pytest.mark.long
async def test_a_version_that_fits_nobody_halts_and_a_value_given_ahead_lets_it_through(fleet):
    async with fleet(4) as shops:
        await shops.version({"field": {}}, newsletter=NEWSLETTER | {"mapping": {"CITY": "${field}"}})

        halted = await shops.roll()

        assert (halted["state"], halted["stages"]) == ("halted", ["preview_failed"] * 3 + ["waiting"])
        assert "field" in halted["why"]
        ready = shops.merchants[0]
        ready.file["uses"][shops.name]["field"] = "address.city"
        await ready.apply()
        assert (await shops.roll())["stages"][0] == "updated"
        assert ready.cities > 0


@pytest.mark.long
async def test_after_a_halt_no_further_merchant_is_published(fleet):
    async with fleet(2) as shops:
        canary, second = shops.merchants
        preview = second.shop.fault("hang", on="customers.count")
        id = await shops.start()
        await preview.reached()
        assert await shops.start() == id
        with pytest.raises(ApiError, match="still running"):
            await shops.start(allow_removal=True)

        await shops.call("POST", f"/rollouts/{id}/halt")
        preview.clear()

        assert (await shops.ended(id))["stages"] == ["updated", "waiting"]
        assert ((await second.sync())["state"], second.crm.contacts) == ("draft", {})
        assert canary.crm.mailable(7) == canary.shop.consenting()
        assert await shops.calm()


@pytest.mark.long
async def test_a_merchant_whose_first_rollout_was_undone_is_not_said_to_have_it(fleet):
    async with fleet(1) as shops:
        [merchant] = shops.merchants
        await shops.undo(await shops.roll())

        again = await shops.roll()

        assert (again["already"], again["stages"]) == (0, ["paused"])
        await merchant.call("POST", "/syncs/newsletter/resume")
        assert (await shops.roll())["already"] == 1


@pytest.mark.long
async def test_a_merchant_whose_sync_stopped_when_the_template_took_it_over_is_not_said_to_have_it(fleet):
    async with fleet(1) as shops:
        [merchant] = shops.merchants
        await merchant.publish(WITH_CITY)
        assert (await merchant.apply())["stopped"] == ["newsletter"]

        rollout = await shops.roll()

        assert (rollout["already"], rollout["stages"]) == (0, ["edited"])
        assert "newsletter has a draft" in rollout["whys"][0]
        await merchant.publish(NEWSLETTER)
        assert (await shops.roll())["already"] == 1


@pytest.mark.long
async def test_a_merchant_has_the_version_once_its_last_request_is_approved(fleet):
    async with fleet(1, newsletter=NEWSLETTER, orders=ORDERS) as shops:
        [merchant] = shops.merchants
        await shops.roll()
        await shops.call("PATCH", f"/workspaces/{merchant.world.workspace}", {"requires_approval": True})
        await shops.version(newsletter=WITH_CITY, orders=ORDERS | {"limits": {"attempts": 2}})
        ann = await shops.call("POST", "/tokens", {"name": f"a{shops.name}", "role": "platform_admin"})
        bob = await merchant.call("POST", "/tokens", {"name": "bob", "role": "approver"})
        await shops.roll(token=ann["token"])

        async def behind_after(name):
            digest = (await merchant.sync(name))["approval"]["digest"]
            await merchant.call("POST", f"/syncs/{name}/approve", {"digest": digest}, token=bob["token"])
            return (await shops.call("GET", f"/templates/{shops.name}"))["behind"]

        assert [await behind_after(name) for name in ("newsletter", "orders")] == [1, 0]
