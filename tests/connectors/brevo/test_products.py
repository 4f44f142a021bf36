from decimal import Decimal

import pytest
from msgspec.structs import replace

from tests.connectors.brevo.writes import person
from waybill_connectors import Options, Refused, Throttled
from waybill_connectors.brevo.commerce import catalogue_calls
from waybill_connectors.brevo.commerce.products import Products

MUGS = [{"id": "5", "title": "Mugs"}]


def product(id="1", variants=1, **data):
    rows = [{"id": f"{id}-{n}", "title": f"No. {n}", "price": Decimal("9.90")} for n in range(variants)]
    return person(None, id=id, **{"name": "Mug", "categories": MUGS, "variants": rows, **data})


@pytest.fixture
def products(connect):
    return lambda *mapped, **account: Products(connect(**account), Options(), mapped or None)


async def test_a_product_its_variants_and_its_categories_arrive_linked(crm, products):
    await products().write([product(imageUrl="https://example.com/m.jpg", brand=None)])

    shared = {"imageUrl": "https://example.com/m.jpg", "isDeleted": False}
    assert crm.products == {
        "1": {"id": "1", "name": "Mug", "categories": ["5"], **shared},
        "1-0": {"id": "1-0", "name": "Mug - No. 0", "parentId": "1", "price": 9.9, **shared},
    }
    assert crm.categories["5"]["name"] == "Mugs"


async def test_a_value_or_a_variant_that_has_gone_does_not_linger(crm, products):
    await products().write([product(variants=2, alternativePrice=30, brand="Acme")])

    later = product(revision=2, alternativePrice=None, brand=None, categories=[])
    await products().write([replace(later, gone=(("1-1", "Mug - No. 1"),))])

    assert [crm.products["1"][name] for name in ("alternativePrice", "brand", "categories")] == [0, "", []]
    assert [one["isDeleted"] for one in crm.products.values()] == [False, False, True]


async def test_a_category_costs_a_call_only_when_it_is_new_or_renamed(crm, products):
    for categories in (MUGS, MUGS, [{"id": "5", "title": "Cups"}]):
        await products().write([product(categories=categories)])

    assert (crm.calls["categories.batch"], crm.categories["5"]["name"]) == (2, "Cups")


@pytest.mark.parametrize("way", ["refused", "dropped"])
async def test_a_category_that_brevo_does_not_take_holds_up_nothing(crm, products, way):
    writes = [product(f"p{n}", categories=[{"id": f"c{n}", "title": f"Shelf {n}"}]) for n in range(10)]
    if way == "refused":
        crm.refused.add("c5")
    else:
        crm.fault("drop_rows", on="categories.batch", every=10)
    stream = products()

    await stream.prepare(writes)
    spent = crm.calls.total()
    notes = await stream.write(writes)

    assert notes == {"p5": "The category Shelf 5 was left out: Brevo did not take it."}
    assert [crm.products[f"p{n}"]["categories"] for n in range(10)] == [
        [f"c{n}"] * (n != 5) for n in range(10)
    ]
    assert crm.calls.total() == spent + 1

    crm.refused.clear()
    assert await products().write(writes[5:6]) == {}
    assert crm.products["p5"]["categories"] == ["c5"]


async def test_a_category_that_brevo_has_lost_fails_no_run_and_is_sent_again(crm, products):
    await products().write([product()])
    crm.categories.clear()
    crm.refuses_unknown_categories = True

    with pytest.raises(Refused, match="Category does not exist"):
        await products().write([product("2")])
    await products().write([product("2")])

    assert crm.products["2"]["categories"] == ["5"]


async def test_past_its_share_of_the_hourly_pool_rows_go_singly(crm, products, monkeypatch):
    monkeypatch.setattr(catalogue_calls, "_PRODUCT_CALLS", 3)
    for id in "123":
        await products().write([product(id, variants=9)])

    assert (crm.calls["products.batch"], crm.calls["products.upsert"], len(crm.products)) == (2, 10, 30)
    with pytest.raises(Throttled) as throttled:
        await products().write([product("4", variants=600)])
    assert (throttled.value.by_vendor, len(crm.products)) == (False, 30)


async def test_rows_that_a_batch_does_not_count_are_sent_singly(crm, products):
    crm.fault("drop_rows", on="products.batch", every=5)

    await products().write([product(variants=11)])

    assert len(crm.products) == 12


@pytest.mark.parametrize(
    ("data", "why"),
    [
        ({"name": ""}, "name is empty"),
        ({"price": "cheap"}, "price is unfit"),
        ({"variants": 3, "categories": [{"id": 1}]}, "categories is unfit"),
        ({"metaInfo.story": "x" * 20_000}, "metaInfo is larger"),
    ],
)
async def test_a_product_that_brevo_could_not_take_is_refused_with_its_cause(crm, products, data, why):
    with pytest.raises(Refused, match=why):
        await products().write([product(**data)])

    assert crm.calls.total() == 0


async def test_a_preview_names_a_wrong_mapping_and_an_account_without_e_commerce(sandbox, products):
    findings = await products("imageURL", account=sandbox.brevo(ecommerce=False)).check()

    assert [one.level for one in findings] == ["error"] * 3
    assert "map imageUrl or metaInfo.imageURL" in findings[1].message
    assert "E-commerce is off" in findings[2].message
