"""Brevo: contacts on a list, orders, products and events go there, and opt-outs come back."""

from waybill_connectors import Audience, Finding
from waybill_connectors.brevo.checklist import CHECKLIST
from waybill_connectors.brevo.commerce.events import Events
from waybill_connectors.brevo.commerce.orders import Orders
from waybill_connectors.brevo.commerce.products import Products
from waybill_connectors.brevo.connection import Connection
from waybill_connectors.brevo.people import subscriptions
from waybill_connectors.brevo.people.audience import BrevoAudience
from waybill_connectors.brevo.people.contacts import Contacts
from waybill_connectors.brevo.people.hooks import BrevoHooks, token
from waybill_connectors.brevo.people.opt_outs import OptOuts


class Brevo(Connection):
    sources = {"opt_outs": OptOuts}
    destinations = {"contacts": Contacts, "orders": Orders, "products": Products, "events": Events}
    hooks = BrevoHooks
    checklist = CHECKLIST

    @property
    def audience(self) -> Audience:
        return BrevoAudience(self.api, None)

    async def subscribe(self, url: str) -> list[Finding]:
        return await subscriptions.subscribe(self.api, url, token(self.settings))

    async def unsubscribe(self, url: str) -> list[Finding]:
        return await subscriptions.unsubscribe(self.api, url)
