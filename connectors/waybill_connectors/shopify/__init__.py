"""Shopify's customers and orders, read through the Admin GraphQL API. Nothing here writes to a shop."""

from waybill_connectors.connector import Connector
from waybill_connectors.context import Context
from waybill_connectors.shopify.client import Client
from waybill_connectors.shopify.customers import Customers
from waybill_connectors.shopify.orders import Orders
from waybill_connectors.shopify.settings import ShopifySettings


class Shopify(Connector[ShopifySettings]):
    settings_type = ShopifySettings
    sources = {"customers": Customers, "orders": Orders}

    def __init__(self, settings: ShopifySettings, context: Context) -> None:
        super().__init__(settings, context)
        self.client = Client(settings, context)

    async def account(self) -> str:
        return self.settings.shop
