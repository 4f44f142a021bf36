"""All that a runner may ask of the registry, and how those calls travel.

Each call is `POST /v1/<name>` with its arguments as a MessagePack array, and each is safe to repeat.
"""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Literal, Protocol, get_type_hints

import zstandard
from msgspec import Struct, msgpack
from pydantic import BaseModel

from waybill.failures import Failure
from waybill.leases import Lease
from waybill.models.certification import Hold, Worksheet
from waybill.models.finding import Tested
from waybill.models.hook import Hinted, HintPack
from waybill.models.install import Granted, NotGranted, Renewal, Token
from waybill.models.person import Followed, People, Person
from waybill.models.preview import Report
from waybill.models.privacy import Sighting
from waybill.models.progress import Cursor, CursorName, Removals
from waybill.models.question import Access, Answer, Question
from waybill.models.receipt import Held, Receipt
from waybill.models.rule import Endpoint, Rule
from waybill.models.run import Counts, Notice, Run, Status
from waybill.models.sync import Backlog, BoundFields, Publication
from waybill.models.verification import Activity, Difference, Pack, Place, Verified

REFUSAL_STATUS = 409


class Fence(Struct, frozen=True):
    """Who is asking. The registry refuses a reservation or a cursor move from an older epoch."""

    workspace: str
    sync_id: str
    run_id: str
    epoch: int
    ledger: str
    account: str
    """The destination's."""
    key_mark: bytes = b""
    """Of the workspace's key, so that a frozen runner stores nothing in a later workspace of that name."""


class Job(Struct):
    """Writes that the destination applies later, stored so that any runner can see them through."""

    id: str
    payload: bytes
    began: datetime
    ticket: str | None = None


class Claim(Struct):
    """All that a runner needs to work on a run."""

    run: Run
    fence: Fence
    publication: Publication
    key: bytes
    """For fingerprints and delivery keys."""
    source: Access
    destination: Access
    cursors: dict[CursorName, Cursor]
    job: Job | None
    recheck_at: float | None
    """When the first receipt is due to be checked again."""
    gap_accepted_at: datetime | None
    removals: Removals
    inherits: bool
    """Whether a retired ledger is waiting to be taken over."""
    has_backlog: bool
    hints: Hinted


class News(Struct):
    """What a run hears when it reports."""

    cancelled: bool
    hinted: bool


class Glance(Struct):
    """A queued run has nothing to do if its source has nothing `since`, and `newest` is still its newest."""

    digest: str
    due_at: datetime
    at: datetime
    access: Access
    source: Endpoint
    since: datetime
    newest: tuple[str, datetime]


class QuietRun(Struct):
    id: str
    digest: str
    started_at: datetime
    api_calls: int


class Tally(Struct):
    """A run's figures so far, over all its attempts."""

    counts: Counts
    api_calls: int
    expected: int | None
    notices: list[Notice]
    proven_quiet: bool | None = None
    reconciled: bool = False
    progress_at: datetime | None = None
    """The latest progress of any kind in this slice."""
    headway: bool = False
    """Whether the step that the run is in has moved. Only that earns it fresh attempts."""
    backlog: Backlog | None = None
    """None if the slice has learned nothing of it."""
    vendor: str | None = None
    """The type of the connection whose error ended the slice."""


class Done(Struct, tag=True):
    status: Literal["finished", "cancelled"] = "finished"


class Wait(Struct, tag=True):
    """The run goes back to the queue, and spends no attempt."""

    wait: timedelta
    why: str
    by_vendor: bool = False


class Failed(Struct, tag=True):
    failure: Failure
    detail: str = ""
    retry_after: timedelta | None = None


Ending = Done | Wait | Failed


class PreviewTask(Struct):
    rule: Rule
    source: Access
    destination: Access
    published: Publication | None


class History(Struct):
    """What a run of a previewed rule would start from."""

    fence: Fence
    """For the calls that only read. It has no epoch that was ever granted."""
    key: bytes
    cursors: dict[CursorName, Cursor]
    removals: Removals
    inherits: dict[str, bool]
    """The retired ledgers that it would take over, each with whether it answers for their lists too."""
    followed: Followed
    """The destination account's syncs by ledger, once the rule is published."""


class Registry(Protocol):
    """A call raises RunError when the run may not go on."""

    async def open_glances(self, run_ids: list[str]) -> list[Glance | None]:
        """None for a run that has more to do than to look for changes, or whose source was not quiet."""

    async def end_quiet_runs(self, quiet: list[QuietRun]) -> list[bool]:
        """False for one that is still to be started."""

    async def claim(self, lease: Lease) -> Claim | None:
        """Starts a queued run under a new epoch. None if it is not waiting to start."""

    async def report(self, fence: Fence, tally: Tally) -> News:
        """Stores live progress."""

    async def finish(self, lease: Lease, ending: Ending, tally: Tally | None) -> Status | None:
        """Ends or requeues the run, and says which. None if it is no longer this lease's to end."""

    async def has_ended(self, run_id: str) -> bool:
        """False for a run that is not known."""

    async def identify(self, connection_id: str, revision: int, account: str) -> None: ...

    async def recall(self, connection_id: str, revision: int) -> bytes | None:
        """What was last kept with this revision of the connection."""

    async def keep(self, connection_id: str, revision: int, value: bytes) -> None:
        """Stores nothing if the connection has changed since."""

    async def token(self, install: str) -> Token: ...

    async def begin_renewal(
        self, install: str, holder: str, revision: int | None
    ) -> Renewal | Literal["busy", "done"]:
        """Takes the install's one turn. It is `done` if the install has left that revision.

        No revision is for a new code, which also begins an install.
        """

    async def end_renewal(self, install: str, holder: str, outcome: Granted | NotGranted) -> bool:
        """False if the turn is no longer this holder's."""

    async def lookup(self, fence: Fence, ids: list[str]) -> list[Receipt]: ...

    async def lookup_to_plan(self, fence: Fence, ids: list[str]) -> tuple[list[Receipt], bool]:
        """Also whether the workspace has erased anyone. If not, `erased_among` can be spared."""

    async def erased_among(self, fence: Fence, origin: str, events: bool, seen: list[Sighting]) -> list[str]:
        """The ids of the records that may be neither sent nor stored."""

    async def reserve(self, fence: Fence, id: str, receipts: bytes) -> None:
        """Notes `packed` receipts before they are sent. The next owner doubts those never completed."""

    async def complete(self, fence: Fence, receipts: list[Receipt], order: int, tally: Tally) -> None:
        """`order` rises with each call under one epoch, so a repeated call cannot undo a later one."""

    async def release(self, fence: Fence, id: str) -> None:
        """Drops a reservation or a job whose writes all have receipts, or were never sent."""

    async def save_job(self, fence: Fence, job: Job) -> None: ...

    async def save_ticket(self, fence: Fence, id: str, ticket: str) -> None: ...

    async def advance(self, fence: Fence, name: CursorName, cursor: Cursor) -> None: ...

    async def note_listed(self, fence: Fence, listing: str, ids: list[str]) -> None: ...

    async def forget_listings(self, fence: Fence, prefix: str) -> None: ...

    async def unlisted(self, fence: Fence, listing: str, after: str | None) -> tuple[list[str], str | None]:
        """Of the next receipts, the records that are not deleted and that the listing did not give.

        Also the id to go on after, or None at the end.
        """

    async def parked(self, fence: Fence, entry: str, after: str | None, limit: int) -> list[Receipt]: ...

    async def due(self, fence: Fence, now: float, after: str | None, limit: int) -> list[Receipt]: ...

    async def held(self, fence: Fence, kinds: list[Held], after: str | None, limit: int) -> list[Receipt]: ...

    async def count_held(self, fence: Fence) -> dict[Held, int]: ...

    async def count_people(self, fence: Fence, delivered: bool, enough: int) -> int:
        """How many people the sync has, or has `delivered`. It may stop counting at `enough`."""

    async def take_hints(self, fence: Fence) -> list[HintPack]:
        """They stay stored until they are forgotten. A run that is to stop gets none."""

    async def forget_hints(self, fence: Fence, packs: list[str]) -> None: ...

    async def put_off_hints(self, fence: Fence, asked: timedelta | None) -> None: ...

    async def note_subscription(self, connection_id: str, checked: Tested) -> None: ...

    async def save_removals(self, fence: Fence, removals: Removals) -> None: ...

    async def recheck(self, fence: Fence, ledger: str, ids: list[str]) -> None:
        """Has the next run of that ledger's sync read these records afresh.

        A runner that has lost its run may call it too, since its late write may have undone a newer one.
        """

    async def inherit(self, fence: Fence) -> bool:
        """Takes over some receipts of a retired ledger. False once none is left."""

    async def bind_fields(self, fence: Fence, fields: BoundFields) -> None: ...

    async def people(self, fence: Fence, addresses: list[str]) -> People: ...

    async def save_people(self, fence: Fence, people: dict[str, Person]) -> list[str]:
        """Returns the addresses that someone else changed first; read those again.

        A run under an older epoch is refused, since what it saw of a record or a contact is out of date.
        """

    async def receipts_at(self, fence: Fence, addresses: list[str]) -> list[tuple[str, Receipt]]:
        """What any ledger of the account knows of these addresses."""

    async def events_elsewhere(self, fence: Fence, ids: list[str]) -> list[Receipt]:
        """What the account's other ledgers of events, retired ones too, know of records with these ids."""

    async def verifications(self, fence: Fence) -> Verified: ...

    async def save_place(
        self, fence: Fence, id: str, place: Place, chunks: dict[int, bytes], tally: Tally
    ) -> bool:
        """Adds a chunk to each part that is named. False if that verification is no longer open."""

    async def chunks(self, fence: Fence, id: str, part: int) -> list[bytes]: ...

    async def activity(self, fence: Fence) -> Activity: ...

    async def save_differences(
        self, fence: Fence, id: str, part: int, differences: list[Difference]
    ) -> None: ...

    async def next_pack(self, fence: Fence, id: str, after: str) -> Pack | None: ...

    async def save_pack(self, fence: Fence, id: str, pack: Pack) -> None: ...

    async def end_verification(self, fence: Fence, id: str, why_not: str) -> None:
        """It has gone through, unless `why_not` has a sentence."""

    async def note_withdrawn(self, fence: Fence, copy_id: str) -> None: ...

    async def has_same_records(self, preview_id: str, addresses: dict[str, str]) -> bool:
        """Whether the previewed sync knows these ids by these addresses."""

    async def count_delivered(self, preview_id: str) -> int:
        """How many records the previewed sync has at its destination."""

    async def history(self, preview_id: str, publication: Publication) -> History: ...

    async def open_preview(self, id: str) -> PreviewTask | None: ...

    async def close_preview(self, id: str, report: Report) -> None: ...

    async def open_inquiry(self, id: str) -> list[Question]:
        """Empty if there is no such inquiry, or it has been answered."""

    async def close_inquiry(self, id: str, answers: list[Answer]) -> None: ...

    async def note_test(self, connection_id: str, revision: int, tested: Tested) -> None: ...

    async def claim_certification(self, id: str, serial: str, holder: str) -> tuple[Access, Worksheet] | None:
        """None if it has ended, or another runner holds it."""

    async def hold_certification(self, id: str, serial: str, holder: str, sheet: Worksheet | None) -> Hold:
        """Renews the claim, and stores the sheet if there is one."""

    async def end_certification(self, id: str, serial: str, holder: str, sheet: Worksheet) -> None: ...


def _dump(value: object) -> object:
    if isinstance(value, BaseModel):
        return value.model_dump()
    raise NotImplementedError


def _load(model: type[BaseModel], value: object) -> object:
    return model.model_validate(value)


encode = msgpack.Encoder(enc_hook=_dump).encode


def packed(value: object) -> bytes:
    """For a large value that the registry only keeps."""
    return zstandard.compress(encode(value), 1)


def unpacked(payload: bytes, shape: Any) -> Any:
    return decoder(shape)(zstandard.decompress(payload))


def decoder(shape: Any) -> Callable[[bytes], Any]:
    return msgpack.Decoder(shape, dec_hook=_load).decode


@dataclass(frozen=True)
class Signature:
    arguments: Callable[[bytes], Any]
    result: Callable[[bytes], Any]


def signatures() -> dict[str, Signature]:
    """The decoders of each call, taken from its annotations above."""
    found = {}
    for name, method in vars(Registry).items():
        if not name.startswith("_"):
            *arguments, result = get_type_hints(method).values()
            found[name] = Signature(decoder(tuple[*arguments]), decoder(result))  # type: ignore[valid-type]
    return found
