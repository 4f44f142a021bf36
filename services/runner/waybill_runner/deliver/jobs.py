"""Bulk jobs: writes that the destination accepts now and applies later.

A job is stored before it is handed over, so that no crash sends it twice, and a write in it counts only
once it has been read back. A sync has at most one open job.
"""

import secrets
import time
from collections.abc import Collection, Sequence

from msgspec import Struct

from waybill import clock
from waybill.clock import SECOND
from waybill.failures import Failure, RunError
from waybill.registry import Claim, Job, Registry, packed, unpacked
from waybill_connectors import Bulk, Pending, Refused, Throttled, Verdict, Write
from waybill_runner.changes import Change, Checkpoint
from waybill_runner.control import Control
from waybill_runner.deliver.recorder import Recorder
from waybill_runner.deliver.writers import Ready, Writer

_PATIENCE = 15 * SECOND


class _Content(Struct):
    run_id: str
    checkpoint: Checkpoint | None
    changes: list[Change]


class Jobs:
    def __init__(
        self,
        registry: Registry,
        claim: Claim,
        bulk: Bulk | None,
        writer: Writer,
        recorder: Recorder,
        control: Control,
    ) -> None:
        self._registry, self._fence, self._bulk = registry, claim.fence, bulk
        self._writer, self._recorder, self._control = writer, recorder, control
        self._job: Job | None = None
        self.pending: dict[str, Change] = {}
        """The open job's changes, by id."""
        self.checkpoint: Checkpoint | None = None
        """Where the cursor may go after a job that an earlier slice of this run left open."""
        if claim.job:
            content: _Content = unpacked(claim.job.payload, _Content)
            self._open(claim.job, content.changes)
            self.checkpoint = content.checkpoint if content.run_id == claim.run.id else None

    def divide(self, ready: Ready) -> tuple[Sequence[Change], Sequence[Change]]:
        """Returns the changes that go directly, and those that may go in jobs."""
        bulk, changes = self._bulk, ready.changes
        if bulk is None or len(changes) < bulk.minimum:
            return changes, []
        upserts = (one for one in changes if one.is_upsert and one.receipt.id not in ready.single)
        chosen = {one.receipt.id: one for one in upserts if one.write and bulk.takes(one.write)}
        if len(chosen) < bulk.minimum:
            return changes, []
        return [one for one in changes if one.receipt.id not in chosen], list(chosen.values())

    async def sift(self, changes: Sequence[Change]) -> tuple[Sequence[Change], Sequence[Change]]:
        """Returns those that must go directly after all, and those for the next job. The rest wait."""
        if not (self._bulk and changes):
            return [], []
        groups = await self._bulk.group([one.write for one in changes if one.write])
        large = [{write.id for write in group} for group in groups if len(group) >= self._bulk.minimum]
        next_job, in_jobs = max(large, key=len, default=set()), set().union(*large)
        direct = [one for one in changes if one.receipt.id not in in_jobs]
        if next_job and not self._control.in_budget():
            direct = []  # or every run would spend its budget on reading, and stop before the job
        return direct, [one for one in changes if one.receipt.id in next_job]

    async def start(
        self, changes: Sequence[Change], unfinished: Collection[str], checkpoint: Checkpoint | None
    ) -> set[str]:
        """Starts a job with as many of the changes as it takes, and returns their ids.

        If they are all that is `unfinished` of their batch, the job keeps the batch's checkpoint.
        """
        assert self._bulk is not None
        self._control.check()
        changes = changes[: await self._bulk.capacity()]
        job = await self._store(changes, checkpoint if len(changes) == len(unfinished) else None)
        try:
            job.ticket = await self._bulk.start(self._writes())
        except Throttled as throttled:
            await self._close()
            # Leaving the runner for a short wait would throw away a batch that took long to read.
            if throttled.wait > _PATIENCE or clock.now() >= self._control.slice_ends:
                raise
            await self._control.sleep(throttled.wait)
            return set()
        except Refused as refusal:
            await self._recorder.reject(changes, dict.fromkeys(self.pending, str(refusal)))
            await self._close()
            self._recorder.check_rejections()
        else:
            await self._registry.save_ticket(self._fence, job.id, job.ticket)
        return {change.receipt.id for change in changes}

    async def poll(self) -> Verdict | Pending:
        """Reads the open job back if it has ended. It opens no contact, so withdrawals may go meanwhile."""
        assert self._job is not None
        if self._bulk is None:  # the sync was published anew without bulk writes
            return Verdict({})
        try:
            return await self._bulk.finish(self._job.ticket, self._writes(), self._job.began)
        except RunError as error:
            if error.failure is not Failure.NODE_FAILED:
                raise
            # The job's own mapping no longer fits. If we kept the job, it would fail a mended sync too.
            return Verdict({})

    async def settle(self, verdict: Verdict) -> None:
        assert self._job is not None
        self._writer.note_job(())
        await self._record(self._job, verdict)
        await self._close()

    async def _store(self, changes: Sequence[Change], checkpoint: Checkpoint | None) -> Job:
        content = _Content(self._fence.run_id, checkpoint, list(changes))
        job = Job(secrets.token_hex(10), packed(content), clock.now())
        await self._registry.save_job(self._fence, job)
        self._open(job, changes)
        return job

    async def _record(self, job: Job, verdict: Verdict) -> None:
        """What was not read back is in doubt, and will be read afresh from the source."""
        changes = await self._unrecorded(job)
        unsafe = await self._writer.after_job(changes, verdict.confirmed)
        confirmed, rejected, unproven = [], [], []
        for change in changes:
            if (id := change.receipt.id) in verdict.confirmed and id not in unsafe:
                confirmed.append(change)
            elif id in verdict.refused:
                rejected.append(change)
            else:
                unproven.append(change)
        await self._recorder.confirm(confirmed, verdict.confirmed)
        await self._recorder.reject(rejected[: self._recorder.rejections_left()], verdict.refused)
        await self._recorder.doubt(unproven, missed=job.ticket is not None)

    async def _unrecorded(self, job: Job) -> list[Change]:
        """An earlier owner may have recorded some of the job, and has counted those already."""
        recorded, overtaken = set(), []
        for receipt in await self._registry.lookup(self._fence, list(self.pending)):
            sent = self.pending[receipt.id].receipt.revision
            if receipt.revision > sent:
                overtaken.append(receipt.id)
            elif receipt.revision == sent and receipt.at >= job.began.timestamp():
                recorded.add(receipt.id)
        if overtaken:  # a withdrawal went out meanwhile, and the job may have landed on top of it
            await self._control.prove()  # or a later owner has settled the job, and sent these after it
            await self._writer.after_job([self.pending[id] for id in overtaken], ())
            await self._registry.recheck(self._fence, self._fence.ledger, overtaken)
            self._recorder.expect_recheck(time.time())
        done = recorded.union(overtaken)
        return [one for id, one in self.pending.items() if id not in done]

    def _writes(self) -> list[Write]:
        return [change.write for change in self.pending.values() if change.write]

    def _open(self, job: Job, changes: Sequence[Change]) -> None:
        job.payload = b""
        self._job, self.pending = job, {change.receipt.id: change for change in changes}
        self._writer.note_job(changes)

    async def _close(self) -> None:
        assert self._job is not None
        await self._registry.release(self._fence, self._job.id)
        self._job, self.pending = None, {}
        self._writer.note_job(())
