"""Bulk jobs: writes that the destination accepts now and applies later.

A job is stored before it is handed over, so that no crash sends it twice, and a write in it counts only
once it has been read back.
"""

import asyncio
import secrets
import time
import zlib
from collections.abc import Callable, Sequence

from msgspec import Struct

from waybill import clock
from waybill.failures import Failure, RunError
from waybill.models.progress import Cursor, CursorName
from waybill.registry import Claim, Job, Registry, decoder, encode
from waybill_connectors import Bulk, Pending, Refused, Throttled, Verdict
from waybill_runner.consent import AddressBook
from waybill_runner.decisions import Change
from waybill_runner.recording import Recorder

_INTRODUCTIONS_AT_ONCE = 4


class Checkpoint(Struct):
    """Where a cursor may go once a batch has landed."""

    name: CursorName
    cursor: Cursor


class _Content(Struct):
    run_id: str
    checkpoint: Checkpoint | None
    changes: list[Change]


_decode = decoder(_Content)


class Jobs:
    """A sync has at most one open job."""

    def __init__(
        self,
        registry: Registry,
        claim: Claim,
        bulk: Bulk | None,
        book: AddressBook | None,
        recorder: Recorder,
    ) -> None:
        self._registry, self._fence, self._bulk, self._book, self._recorder = (
            registry,
            claim.fence,
            bulk,
            book,
            recorder,
        )
        self._job: Job | None = None
        self.pending: dict[str, Change] = {}
        self.checkpoint: Checkpoint | None = None
        """That of an inherited job, if this run made it."""
        if claim.job:
            content: _Content = _decode(zlib.decompress(claim.job.payload))
            self._open(claim.job, content.changes)
            self.checkpoint = content.checkpoint if content.run_id == claim.run.id else None

    @property
    def open(self) -> bool:
        return self._job is not None

    async def divide(
        self, upserts: list[Change], removals: list[Change]
    ) -> tuple[list[Change], list[Change]]:
        """Into those that go singly and those that go in jobs."""
        bulk = self._bulk
        if bulk is None or len(upserts) < bulk.minimum:
            return upserts, []
        marketing = self._book is not None and self._book.marketing  # then a check has to read first
        plain = (one for one in upserts if not (one.former or one.holds or (one.check and marketing)))
        fit = [one for one in plain if bulk.takes(one.write)]
        contested = await self._contested(fit) | {one.address for one in removals}
        chosen: dict[str, Change] = {one.write.id: one for one in fit if one.address not in contested}
        if len(chosen) < bulk.minimum:
            return upserts, []
        return [one for one in upserts if one.write.id not in chosen], list(chosen.values())

    async def start(
        self, changes: list[Change], checkpoint: Checkpoint | None, in_budget: Callable[[], bool]
    ) -> bool:
        """Starts a job with as many of `changes` as it and the budget take. Says whether that was all."""
        assert self._bulk is not None
        fitting = changes[: await self._bulk.capacity()]
        ready, left_over = await self._introduced(fitting, in_budget)
        whole, changes = len(fitting) == len(changes) and not left_over, ready
        if not changes:
            return whole
        content = encode(_Content(self._fence.run_id, checkpoint if whole else None, changes))
        job = Job(secrets.token_hex(10), await asyncio.to_thread(zlib.compress, content, 1), clock.now())
        del content
        await self._registry.save_job(self._fence, job)
        self._open(job, changes)
        try:
            job.ticket = await self._bulk.start([change.write for change in changes])
        except Throttled:
            await self._close()
            raise
        except Refused as refusal:
            await self._recorder.refuse(changes, dict.fromkeys(self.pending, str(refusal)))
            await self._close()
            self._recorder.check_refusals()
        else:
            await self._registry.save_ticket(self._fence, job.id, job.ticket)
        return whole

    async def poll(self) -> Verdict | Pending:
        assert self._job is not None
        if self._bulk is None:  # the sync was published anew without bulk writes
            return Verdict({})
        writes = [change.write for change in self.pending.values()]
        try:
            return await self._bulk.finish(self._job.ticket, writes, self._job.began)
        except RunError as error:
            if error.failure is not Failure.NODE_FAILED:
                raise
            # The job's own mapping no longer fits. Keeping it would outlast any mended publication.
            return Verdict({})

    async def settle(self, verdict: Verdict) -> None:
        """What was not read back, or met a block meanwhile, is in doubt and will be read afresh."""
        assert self._job is not None
        changes = await self._unsettled(self._job)
        contested = await self._contested(changes)
        if self._book:
            for address in contested:  # now, since a sync that may not run sends no upsert again
                await self._book.enforce(address)
        confirmed, refused, unproven = [], [], []
        for change in changes:
            id, change.receipt.epoch = change.write.id, self._fence.epoch
            if id in verdict.confirmed and change.address not in contested:
                confirmed.append(change)
            elif id in verdict.refused:
                refused.append(change)
            else:
                change.receipt.misses += self._job.ticket is not None
                unproven.append(change)
        await self._recorder.confirm(confirmed, verdict.confirmed)
        await self._recorder.refuse(refused[: self._recorder.refusals_left()], verdict.refused)
        await self._recorder.doubt(unproven)
        self._recorder.expect_recheck(time.time())  # the registry marks any record that changed meanwhile
        await self._close()

    async def _unsettled(self, job: Job) -> list[Change]:
        """An earlier owner may have got part of the way, and what it stored is counted already."""
        settled = {
            (receipt.id, receipt.revision)
            for receipt in await self._registry.lookup(self._fence, list(self.pending))
            if receipt.at >= job.began.timestamp()
        }
        return [one for id, one in self.pending.items() if (id, one.receipt.revision) not in settled]

    async def _introduced(
        self, changes: list[Change], in_budget: Callable[[], bool]
    ) -> tuple[list[Change], bool]:
        """Sees to the contacts of an operational job first, and parks the writes whose contact is refused.

        Returns the writes that are ready, and whether the budget left any over.
        """
        book = self._book
        if book is None or book.marketing:
            return changes, False
        refusals: dict[str | None, str] = {}

        async def introduce(address: str | None) -> None:
            try:
                await book.introduce(address)
            except Refused as refusal:
                refusals[address] = str(refusal)

        waiting = list(dict.fromkeys(change.address for change in changes))
        while waiting:
            group, waiting = waiting[:_INTRODUCTIONS_AT_ONCE], waiting[_INTRODUCTIONS_AT_ONCE:]
            for outcome in await asyncio.gather(*map(introduce, group), return_exceptions=True):
                if outcome is not None:
                    raise outcome
            if not in_budget():
                break
        refused = [change for change in changes if change.address in refusals][
            : self._recorder.refusals_left()
        ]
        await self._recorder.refuse(
            refused, {change.write.id: refusals[change.address] for change in refused}
        )
        self._recorder.check_refusals()
        unready = {*refusals, *waiting}
        return [change for change in changes if change.address not in unready], bool(waiting)

    async def _contested(self, changes: Sequence[Change]) -> set[str]:
        addresses = [change.address for change in changes if change.address]
        return await self._book.contested(addresses) if self._book and addresses else set()

    def _open(self, job: Job, changes: Sequence[Change]) -> None:
        job.payload = b""
        self._job, self.pending = job, {change.write.id: change for change in changes}

    async def _close(self) -> None:
        assert self._job is not None
        await self._registry.release(self._fence, self._job.id)
        self._job, self.pending = None, {}
