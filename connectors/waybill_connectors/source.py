"""The contract of a stream that is read."""

from abc import abstractmethod
from collections.abc import Sequence
from datetime import datetime
from typing import Any, ClassVar

from msgspec import Struct

from waybill.models.receipt import NO_CHANNEL, Channels
from waybill_connectors.stream import ConnectorT, OptionsT, Stream


class Record(Struct, gc=False):
    id: str
    updated_at: datetime
    """With a time zone."""
    fields: dict[str, Any]
    """What mappings and filters see: JSON values, decimals and times."""
    address: str | None = None
    """The person's email address, trimmed and in lower case."""
    given: Channels = NO_CHANNEL
    """Channels with provable consent."""
    withdrawn: Channels = NO_CHANNEL
    """Channels with an explicit opt-out. One that is in neither set is missing, pending or unknown."""
    created_at: datetime | None = None
    skip: str = ""
    """Why the record is never sent, such as being a test order. Return it anyway, so that counts agree."""
    read_at: float = 0
    """Set by the engine."""


class Scan(Struct, frozen=True):
    """Selects the records with `since <= updated_at < until`; both are whole seconds."""

    since: datetime | None = None
    until: datetime | None = None
    by_id: bool = False
    """Order by id rather than by `updated_at`, and so lean on that index as little as possible."""
    part: str | None = None
    """One of the parts that `split` gave."""


class Page(Struct):
    records: list[Record]
    next: str | None
    """The position after this page, or None at the end. It is stored, and may be used hours later."""


class Probe(Struct):
    now: datetime
    """By the source's clock; or earlier, if changes not yet visible may be dated earlier. It ends no read."""
    newest: Record | None
    """The record changed last, found without any filter."""


class Source(Stream[ConnectorT, OptionsT]):
    """Never writes to the other system. A read that is in any way incomplete raises."""

    fields: ClassVar[Sequence[str] | None] = None
    """Every field, nested ones with dots; None where only the data can tell."""
    knows_consent: ClassVar[bool] = True
    """Whether its records are people who carry `given` and `withdrawn`."""
    events: ClassVar[bool] = False
    """Whether its records are things that happened, such as orders, rather than things that exist.

    Then a schedule sends none from before its first run, empty runs are normal, and a record that can no
    longer be found has aged out rather than been deleted.
    """
    consistent: ClassVar[bool] = False
    """Whether every read shows the present state. Then the later read wins, whatever its `updated_at`."""
    fetch_size: ClassVar[int] = 250

    @abstractmethod
    async def probe(self) -> Probe:
        """The first call of every walk."""

    @abstractmethod
    async def read(self, scan: Scan, position: str | None) -> Page:
        """One page, from the start or from a position that an earlier page of the same scan gave."""

    @abstractmethod
    async def count(self, scan: Scan) -> int:
        """The source's own, exact count of what `read` should give."""

    @abstractmethod
    async def fetch(self, ids: Sequence[str]) -> list[Record]:
        """Up to `fetch_size` records by id. One that is left out is taken as deleted."""

    async def split(self, parts: int) -> list[str]:
        """About so many parts that hold every record once, future ones too, to be read by id side by side."""
        return []

    async def require_history(self) -> None:
        """Called before a walk from the very beginning. Raises if older records are hidden from us."""
