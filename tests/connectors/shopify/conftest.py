import pytest

from waybill_connectors.shopify import Shopify


@pytest.fixture
def connect(make_context):
    """A stream of a shop, as one slice of a run on some runner has it."""

    def make(shop, stream="customers", *, keys=None, **options):
        given = {name: value for name, value in shop.connection.items() if name != "type"}
        settings = Shopify.settings_type(**given | (keys or {}))
        source = Shopify.sources[stream]
        connector = Shopify(settings, make_context("shopify", settings.shop))
        return source(connector, source.options_type(**options))

    return make
