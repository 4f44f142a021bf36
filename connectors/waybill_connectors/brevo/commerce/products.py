"""The `products` stream: products, their variants and their categories, under the ids that orders send."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress

from waybill_connectors import (
    NO_CHANNEL,
    Channels,
    Composite,
    Failure,
    Finding,
    Kind,
    Options,
    Refused,
    Rehearsal,
    RunError,
    Write,
)
from waybill_connectors.brevo.answers import Rejected
from waybill_connectors.brevo.commerce.catalogue_calls import BATCH, save_rows
from waybill_connectors.brevo.commerce.categories import Categories
from waybill_connectors.brevo.commerce.ecommerce import Ecommerce
from waybill_connectors.brevo.commerce.product_format import USUAL, build, deleted, mapping_problems
from waybill_connectors.brevo.connection import Connection
from waybill_connectors.values import as_sent

_VARIANTS_SHOWN = 10


class Products(Composite[Connection, Options]):
    default_mapping = USUAL
    batch_size = BATCH
    lanes = 1  # one fills the two calls a second that single rows get

    def __init__(self, connector: Connection, options: Options, mapped: Collection[str] | None) -> None:
        super().__init__(connector, options, mapped)
        self._categories, self._problems = Categories(connector.api), list(mapping_problems(mapped))

    @property
    def channels(self) -> Channels:
        return NO_CHANNEL

    async def check(self) -> list[Finding]:
        findings = [Finding(level="error", message=f"{problem}.") for problem in self._problems]
        return [*findings, await Ecommerce(self.connector.api).check()]

    def parts(self, write: Write) -> Mapping[str, str]:
        try:
            return {row["id"]: row["name"] for row in build(write).rows}
        except Refused:
            return {}

    async def prepare(self, writes: Sequence[Write]) -> None:
        """The whole batch's categories go together, or each call of products could bring a new one."""
        names: dict[str, str] = {}
        for write in writes:
            with suppress(Refused):
                names |= build(write).categories if write.kind is Kind.UPSERT else {}
        await self._categories.save(names)

    async def write(self, writes: Sequence[Write]) -> Mapping[str, str]:
        if self._problems:
            raise RunError(Failure.NODE_FAILED, f"write: {'. '.join(self._problems[:5])}")
        products = {write.id: build(write) for write in writes if write.kind is Kind.UPSERT}
        names = {id: name for one in products.values() for id, name in one.categories.items()}
        lacking = await self._categories.save(names)
        notes = {id: note for id, one in products.items() if (note := one.leave_out(lacking))}
        # Brevo refuses a call that has an id twice. Of a row that has moved, the live one counts.
        rows = {row["id"]: row for write in writes for row in deleted(write)}
        rows |= {row["id"]: row for product in products.values() for row in product.rows}
        try:
            await save_rows(self.connector.api, list(rows.values()))
        except Rejected as rejection:
            if rejection.mentions(
                "category", "categories"
            ):  # it may have lost one, so the next try sends them
                await self._categories.forget(names.keys() - lacking)
            elif rejection.status == 404:
                raise
            raise Refused(rejection.reason) from None
        return notes

    async def rehearse(self, write: Write) -> Rehearsal:
        own, *variants = build(write).rows
        return Rehearsal(as_sent(own | ({"variants": variants[:_VARIANTS_SHOWN]} if variants else {})))
