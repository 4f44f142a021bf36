"""Whether an account's e-commerce is on, and the one currency in which it shows every amount."""

from msgspec import Struct

from waybill_connectors import Failure, Finding, RunError
from waybill_connectors.brevo.answers import Rejected
from waybill_connectors.brevo.api import Api


class _Currency(Struct):
    code: str


class Ecommerce:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._currency: str | None = None

    async def currency(self) -> str:
        """Empty if the account has none. Asked once, since each call spends the hourly pool."""
        if self._currency is None:
            try:
                self._currency = (await self._api.get("/ecommerce/config/displayCurrency", _Currency)).code
            except Rejected:
                self._currency = ""
        return self._currency

    async def check(self) -> Finding:
        try:
            currency = await self.currency()
        except RunError as error:
            if error.failure is not Failure.NODE_FAILED:
                raise
            problem = error.detail.partition(": ")[2]
            return Finding(level="error", message=f"{problem[0].upper()}{problem[1:]}.")
        if not currency:
            return Finding(level="warning", message="Brevo has no display currency; set it to the shop's.")
        message = f"E-commerce is on. Brevo shows every amount as {currency}, and converts none."
        return Finding(level="ok", message=message)
