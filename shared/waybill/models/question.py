"""What the console asks a runner, since only runners talk to vendors. Questions and answers are sealed."""

from datetime import datetime
from typing import Any

from msgspec import Struct

from waybill.models.base import Document
from waybill.models.finding import Finding, Tested
from waybill.models.missing import Missing
from waybill.models.person import Person
from waybill.models.privacy import Result, Target
from waybill.models.receipt import Channels
from waybill.models.rule import Endpoint


class Access(Struct):
    """A connection with its secrets."""

    id: str
    name: str
    type: str
    settings: dict[str, Any]
    target: str
    revision: int
    account: str | None
    install: str | None = None
    salt: bytes = b""
    """The workspace's secret for the ids of records that are known by personal data."""


class Check(Struct, tag=True):
    """Tests a connection. The result is stored with it, if that revision is still the present one."""

    access: Access


class Checked(Struct, tag=True):
    tested: Tested
    account: str | None
    """None if the test failed before that was known."""


class Subscribe(Struct, tag=True):
    """Has the vendor send its webhooks to `url`, or stop that. It is answered like a Check."""

    access: Access
    url: str
    wanted: bool = True


class Find(Struct, tag=True):
    """Asks a source for one record, by its id or by what people call it."""

    access: Access
    account: str
    """The one that is meant, which the connection may no longer open."""
    source: Endpoint
    text: str
    discreet: bool = False
    """Whether to spare a source of opt-outs, which is a destination too and may not know the address."""


class Found(Struct, tag=True):
    addresses: dict[str, str | None]
    """By the id of each record that matches."""
    consenting: frozenset[str] = frozenset()
    opted_out: frozenset[str] = frozenset()
    searched: bool = True
    """False if the source finds records only by their id."""
    personal: bool = True
    """False if its records are not about people."""


class Look(Struct, tag=True):
    """Asks a destination what it shows of one contact."""

    access: Access
    account: str
    destination: Endpoint
    address: str
    person: Person


class Seen(Struct, tag=True):
    exists: bool
    blocked: Channels = frozenset()
    not_by_us: Channels = frozenset()
    objected: Channels = frozenset()
    """Channels with an unsubscribe, a bounce or a complaint."""
    lists: frozenset[str] = frozenset()


class Forget(Struct, tag=True):
    """Has a destination block an erased person, or delete them."""

    access: Access
    destination: Endpoint
    target: Target
    addresses: set[str]
    """The person's own. The target may have others, which one of their records once had."""
    deletes: bool


class Forgotten(Struct, tag=True):
    result: Result
    late_writes_unblock: bool = False


class Knock(Struct, tag=True):
    """Asks whether a vendor still accepts a connection. It is not tried if it has another account."""

    access: Access
    account: str | None


class Knocked(Struct, tag=True):
    account: str | None
    opens: bool


class Exchange(Struct, tag=True):
    """Trades the code of a merchant's agreement for tokens, which the runner stores."""

    install: str
    code: str


class Renew(Struct, tag=True):
    """Renews an install's tokens, unless they have changed since that revision."""

    install: str
    revision: int


class Stored(Struct, tag=True):
    """The vendor's word on an install is stored with it."""


class Create(Struct, tag=True):
    """Has a destination create these."""

    access: Access
    destination: Endpoint
    wanted: list[Missing]


class Created(Struct, tag=True):
    findings: list[Finding]
    options: dict[str, Any]
    """Those of the destination that must change, so that the sync uses what was created."""


class Unanswered(Struct, tag=True):
    why: str
    """A sentence."""


Question = Create | Exchange | Renew | Check | Subscribe | Find | Look | Forget | Knock
Answer = Created | Stored | Checked | Found | Seen | Forgotten | Knocked | Unanswered


class Errand(Document):
    """Work for a runner that is no run. The console stores it, and waits for the result."""

    workspace: str
    taken: bool = False
    """Whether a runner has begun it."""
    sealed: bytes | None = None
    """The result."""
    expires_at: datetime


class Inquiry(Errand):
    """Questions that a runner answers side by side."""

    questions: bytes | None
    """None once they are answered, since they hold secrets."""
