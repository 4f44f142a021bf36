"""A run executes exactly what was previewed and published."""

import pytest

from tests.support.world import CONTACTS, ORDERS, ApiError, failure, until


async def test_a_preview_writes_nothing_and_moves_nothing(world):
    shop, crm = world.shop(customers=30), world.brevo()
    sync = await world.sync(shop, crm)

    preview = await sync.preview()

    assert preview["decisions"]["write"] == len(shop.consenting())
    assert {"write", "refuse"} <= {sample["decision"] for sample in preview["samples"]}
    assert (crm.writes, crm.seen_addresses, (await sync.show())["cursors"]) == ([], set(), [])
    assert (await sync.succeed())["written"] == len(shop.consenting())


@pytest.mark.parametrize(
    ("rule", "shop_has", "named"),
    [
        ({"mapping": {"FIRSTNAM": "first_name"}}, {}, "FIRSTNAM"),
        ({"writes": {**CONTACTS, "list_id": 99}}, {}, "99"),
        ({"reads": ORDERS}, {}, "no consent"),
        ({}, {"scopes": set()}, "read_customers"),
        ({}, {"protected_data": False}, "protected"),
    ],
)
async def test_a_preview_names_what_is_missing_and_gives_no_digest(world, rule, shop_has, named):
    shop = world.shop(customers=3)
    vars(shop).update(shop_has)

    preview = await (await world.draft(shop, world.brevo(), **rule)).preview()

    assert preview["digest"] is None
    assert any(
        named.lower() in one["message"].lower() for one in preview["findings"] if one["level"] == "error"
    )


async def test_an_edit_needs_a_new_preview_and_publication(world):
    sync = await world.sync(world.shop(customers=3), world.brevo())
    stale = (await sync.preview())["digest"]
    await sync.edit(mapping={"LASTNAME": "first_name"})

    with pytest.raises(ApiError, match="conflict"):
        await sync.start()
    with pytest.raises(ApiError, match="stale_digest"):
        await sync.call("POST", "publish", {"digest": stale})

    await sync.publish()
    await sync.succeed()


@pytest.mark.parametrize(
    ("act", "status", "name"),
    [
        (lambda sync, _: sync.call("POST", "pause"), "cancelled", "attestation_rule_not_active"),
        (lambda sync, _: sync.edit(mapping={}), "cancelled", "attestation_publication_not_attested"),
        (lambda sync, run: sync.world.call("POST", f"/runs/{run}/cancel"), "cancelled", None),
    ],
)
async def test_a_person_can_stop_a_run_under_way(world, act, status, name):
    shop, crm = world.shop(customers=400), world.brevo(latency=0.2)
    sync = await world.sync(shop, crm, limits={"attempts": 5})
    run_id = await sync.start()
    await until(lambda: crm.writes)
    with pytest.raises(ApiError, match="already_running"):
        await sync.start()

    await act(sync, run_id)
    run = await world.ended(run_id)

    assert (run["status"], failure(run), run["attempt"]) == (status, name, 1)
    assert run["counts"]["written"] == len(crm.writes) < 200


async def test_a_new_secret_keeps_the_publication_only_for_the_same_account(world):
    shop, crm, other = world.shop(customers=3), world.brevo(), world.brevo()
    sync = await world.sync(shop, crm)

    sync.connections["sync-to"] = crm.new_key()
    await sync.edit()
    await sync.succeed()

    other.organization_id, crm.organization_id = crm.organization_id, other.organization_id
    sync.connections["sync-to"] = crm.new_key()
    await sync.edit()
    shop.add_customer()
    writes = len(crm.writes)
    assert failure(await sync.run()) == "attestation_publication_not_attested"
    assert len(crm.writes) == writes
    await until(lambda: sync.state_is("draft"))


async def test_a_private_address_is_refused_unless_it_is_listed(world):
    shop = world.shop(customers=1)
    sync = await world.draft(shop, world.brevo())
    sync.connections["sync-from"]["base_url"] = shop.connection["base_url"].replace("127.0.0.1", "[::1]")
    await sync.edit()

    assert "WAYBILL_ALLOWED_NETWORKS" in (await sync.preview())["findings"][0]["message"]


async def test_going_back_unseen_empties_no_list_and_tells_of_many_who_leave(world):
    shop, crm = world.shop(), world.brevo()
    ada, *_ = (shop.add_customer(first_name=name) for name in ("Ada", "Bo", "Cy", "Di"))
    sync = await world.sync(shop, crm, filter={"first_name": "Nobody"})
    await sync.publish(filter={"first_name": "Ada"})
    await sync.publish(filter={})
    await sync.succeed()

    with pytest.raises(ApiError, match="4 of 4 people would be withdrawn"):
        await sync.call("POST", "rollback", {"to": 1, "publish": True})
    await sync.succeed()
    assert crm.mailable(7) == shop.consenting()

    narrowed = await sync.call("POST", "rollback", {"to": 2, "publish": True})
    await sync.succeed()
    assert "3 of 4 people would be withdrawn" in narrowed["message"]
    assert crm.mailable(7) == {ada.email}
