"""The `orders` stream: an order starts automations only if it is new and its buyer consents."""

from collections.abc import Collection, Mapping, Sequence
from typing import Literal

from waybill_connectors import (
    EMAIL,
    NO_CHANNEL,
    Audience,
    Bulk,
    Channels,
    Comparer,
    Copies,
    Destination,
    Failure,
    Finding,
    Options,
    Refused,
    Rehearsal,
    RunError,
    Verifiable,
    Write,
)
from waybill_connectors.brevo.answers import Rejected
from waybill_connectors.brevo.commerce.ecommerce import Ecommerce
from waybill_connectors.brevo.commerce.order_batches import OrderBatches, read_orders
from waybill_connectors.brevo.commerce.order_copies import differing, order_copies
from waybill_connectors.brevo.commerce.order_format import REQUIRED, build, mapping_problems
from waybill_connectors.brevo.connection import Connection
from waybill_connectors.brevo.people.audience import BrevoAudience
from waybill_connectors.brevo.people.directory import spelling_for_write
from waybill_connectors.toolbox import SECOND
from waybill_connectors.values import as_sent


class OrderOptions(Options):
    old_orders: Literal["historical", "live"] = "historical"
    """`live` sends orders from before the first publication singly: faster, but it starts automations."""
    automations: Literal["marketing", "receipts"] = "marketing"
    """`receipts` says that the order automations advertise nothing, so they start without consent too."""

    def goes_live(self, write: Write) -> bool:
        """Whether the order may start automations. Those mail a blocklisted contact like any other."""
        timely = not write.historical or self.old_orders == "live"
        return timely and (write.channels >= EMAIL or self.automations == "receipts")


class Orders(Destination[Connection, OrderOptions], Verifiable):
    options_type = OrderOptions
    # Without updated_at, so that a mere touch does not send an order, and start its automations, again.
    default_mapping = REQUIRED | {
        "billing": "billing",
        "paymentMethod": "payment_method",
        "coupons": "coupons",
        "metaInfo.name": "name",
        "metaInfo.currency": "currency",
    }
    takes_removals = False

    def __init__(self, connector: Connection, options: OrderOptions, mapped: Collection[str] | None) -> None:
        super().__init__(connector, options, mapped)
        self._api = connector.api
        self._audience = BrevoAudience(self._api, None)
        self._batches = OrderBatches(self._api, self._require_mapping, options.goes_live)
        self._ecommerce = Ecommerce(self._api)

    @property
    def channels(self) -> Channels:
        return NO_CHANNEL

    @property
    def audience(self) -> Audience:
        return self._audience

    @property
    def bulk(self) -> Bulk:
        return self._batches

    async def check(self) -> list[Finding]:
        findings = [
            Finding(level="error", message=f"{problem}.") for problem in mapping_problems(self.mapped)
        ]
        findings.append(await self._ecommerce.check())
        if self.options.automations == "receipts":
            message = "Orders will start Brevo's order automations for buyers without consent too."
            findings.append(Finding(level="warning", message=message))
        if self.options.old_orders == "live":
            message = "Old orders will start Brevo's order automations. Pause them before a backfill."
            findings.append(Finding(level="warning", message=message))
        return findings

    async def write(self, writes: Sequence[Write]) -> Mapping[str, str]:
        (write,) = writes
        self._require_mapping()
        if not self.options.goes_live(write):
            raise ValueError("this order goes through `bulk`, or it would start automations")
        order = build(write)
        spelling = await spelling_for_write(self._api, order.buyer)
        try:
            await self._api.save("POST", "/orders/status", order.addressed_to(spelling))
        except Rejected as rejection:
            if rejection.status == 404:
                raise
            raise Refused(rejection.reason) from None
        return {}

    async def rehearse(self, write: Write) -> Rehearsal:
        order = build(write)
        own, shown = str(order.meta_info.get("currency", "")).upper(), await self._ecommerce.currency()
        note = f"amount is in {own}, but Brevo would show it as {shown}; change its display currency."
        return Rehearsal(as_sent(order), note if own and shown and own != shown else "")

    async def holds(self, write: Write) -> bool:
        try:
            order = build(write)
        except Refused:
            return False
        page = await read_orders(self._api, order.created_at - SECOND, sort="asc")
        return any(stored.shows(order) for stored in page)

    async def copies(self, position: str | None) -> Copies:
        self._require_mapping()
        return await order_copies(self._api, position)

    async def comparer(self) -> Comparer:
        return differing

    def key_of(self, write: Write) -> str:
        return build(write).id

    def _require_mapping(self) -> None:
        if problems := mapping_problems(self.mapped):
            raise RunError(Failure.NODE_FAILED, f"write: {'. '.join(problems[:5])}")
