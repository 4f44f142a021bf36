"""Brevo's catalogue follows the shop's, under the ids that orders send."""

from dataclasses import replace

import pytest

from tests.support.commerce import CATALOGUE, NEVER, for_sale, on_show
from tests.support.world import ORDERS, until
from tests.system.test_person import ADA, add_ada, erase, show
from waybill_connectors.brevo.commerce.product_format import USUAL

pytestmark = pytest.mark.long


@pytest.fixture
def shop(world):
    return world.shop(products=20, awkward=True, webhook_secret=True)


@pytest.fixture
def crm(world):
    return world.brevo()


async def test_a_product_or_variant_that_is_deleted_archived_or_back_is_marked_so(world, shop, crm):
    sync = await world.sync(shop, crm, **CATALOGUE)
    await sync.succeed()
    assert on_show(crm) == for_sale(shop)
    archived, deleted, reduced = (shop.add_product(variants=3) for _ in range(3))
    await sync.succeed()

    shop.update(archived, status="ARCHIVED")
    shop.delete(deleted)
    shop.update(reduced, quiet=True, variants=reduced.variants[1:])
    await sync.succeed(full=True)
    assert on_show(crm) == for_sale(shop)
    assert crm.products[str(deleted.id)]["name"] == deleted.title

    shop.update(archived, status="ACTIVE", variants=archived.variants[:2])
    assert (await sync.succeed())["written"] == 1
    assert on_show(crm) == for_sale(shop)
    assert (await sync.trace(archived))["unknown"] == []


async def test_a_sale_sends_nothing_unless_stock_is_mapped(world, shop, crm):
    product, sync = shop.add_product(variants=2), await world.sync(shop, crm, **CATALOGUE)
    await sync.succeed()
    calls = crm.calls.total()

    shop.sell(product)
    assert "written" not in await sync.succeed()
    assert crm.calls.total() == calls

    await sync.publish(mapping=USUAL | {"stock": "stock", "variants": "variants_with_stock"})
    await sync.succeed()
    shop.sell(product)
    assert (await sync.succeed())["written"] == 1
    assert [crm.products[str(one.id)]["stock"] for one in (product, *product.variants)] == [18, 8, 10]


async def test_a_refused_product_is_parked_alone_and_goes_on_a_replay(world, shop, crm):
    bad, sync = shop.add_product(), await world.sync(shop, crm, **CATALOGUE)
    crm.refused.add(str(bad.id))

    run = await sync.run()
    assert (run["status"], run["counts"]["failed"]) == ("partial", 1)
    assert for_sale(shop).keys() - on_show(crm).keys() == {str(bad.id), str(bad.variants[0].id)}
    crm.refused.clear()

    assert (await world.replay(run["id"]))["status"] == "succeeded"
    assert on_show(crm) == for_sale(shop)


async def test_a_product_goes_without_a_refused_category_and_gets_it_on_a_replay(world, shop, crm):
    product, sync = shop.add_product(), await world.sync(shop, crm, **CATALOGUE)
    crm.refused.add(category := str(shop.collect("Sale", [product])))

    run = await sync.run()
    assert (run["status"], on_show(crm)) == ("partial", for_sale(shop))
    assert crm.products[str(product.id)]["categories"] == []
    crm.refused.clear()

    assert (await world.replay(run["id"]))["status"] == "succeeded"
    assert crm.products[str(product.id)]["categories"] == [category]


async def test_webhooks_carry_products_and_collections(world, shop, crm):
    sync = await world.sync(shop, crm, **CATALOGUE, schedule=NEVER)
    await sync.succeed()
    await sync.subscribe()
    kept, gone = shop.add_product(), shop.products[min(shop.products)]

    shop.update(kept, variants=[replace(kept.variants[0], price=1)])
    shop.delete(gone)
    await until(lambda: on_show(crm) == for_sale(shop))
    id = shop.collect("Sale", [kept])
    await until(lambda: crm.products[str(kept.id)]["categories"] == [str(id)])
    shop.collect("Last chance", id=id)
    await until(lambda: crm.categories[str(id)]["name"] == "Last chance")


async def test_orders_name_the_rows_of_the_catalogue(world, crm):
    shop = world.shop(products=700)
    await (await world.sync(shop, crm, "catalogue", **CATALOGUE)).succeed()
    orders = await world.sync(shop, crm, "orders", reads=ORDERS, writes=ORDERS)
    shop.add_order(shop.add_customer(), lines=3)

    await orders.succeed()

    (order,) = crm.orders.values()
    lines = order["products"]
    assert [crm.products[one["variantId"]]["parentId"] for one in lines] == [
        one["productId"] for one in lines
    ]
    assert len(lines) == 3
    # Each batch that the runner reads brings new collections, and they share a call.
    assert crm.calls["categories.batch"] < crm.calls["products.batch"] / 2


async def test_a_person_is_shown_and_erased_beside_a_catalogue(world, shop, crm):
    add_ada(shop)
    await (await world.sync(shop, crm, "catalogue", **CATALOGUE)).succeed()
    await (await world.sync(shop, crm, "newsletter")).succeed()
    person = await show(world)
    assert (person["destinations"][0]["standing"], person["sources"]) == ("mailable", [])
    rows = dict(crm.products)

    await erase(world)

    assert (crm.contacts[ADA].email_blacklisted, crm.products) == (True, rows)
