"""Calls about runs: how one starts, reports and ends."""

import asyncio
import random
from datetime import datetime

from prometheus_client import Counter

from waybill import clock
from waybill.actions.abandoned import doubt_abandoned
from waybill.crypto import Vault
from waybill.failures import Failure, RunError
from waybill.leases import Lease
from waybill.models.hook import Hinted
from waybill.models.rule import Limits
from waybill.models.run import Mode, Moment, Run, Status, Trigger
from waybill.models.sync import BoundFields, Sync
from waybill.policy.attestation import attest, attest_connection, is_cut
from waybill.policy.hints import CLOCK_SKEW
from waybill.policy.retry import LONGEST_WAIT, after_progress, refusals, retry_at, verdict
from waybill.registry import Claim, Done, Ending, Failed, Fence, Job, News, Tally, Wait
from waybill_registry.ownership import Ownership, delivery_secret, figures

_THROTTLES_MAX = 5
_INHERITED = Counter("waybill_writes_inherited", "Reserved writes that a lost runner left in doubt.")


class RunCalls(Ownership):
    async def claim(self, lease: Lease) -> Claim | None:
        store = self._store
        run, sync, progress = await asyncio.gather(
            store.runs.get(lease.run_id), store.syncs.get(lease.sync_id), store.progress.get(lease.sync_id)
        )
        if run is None or run.sync_id != lease.sync_id:
            return None
        if run.lease_token != lease.token:  # otherwise this is a repeat of a claim whose reply was lost
            run = await self._start(run, sync, lease, progress.epoch if progress else 0)
        if run is None or run.status is not Status.RUNNING:
            return None
        publication = attest(run, sync)
        assert sync is not None
        vault = await store.workspaces.vault(run.workspace)
        source, destination = await self._accesses(vault, run.workspace, publication.rule)
        for access, published in ((source, publication.source), (destination, publication.destination)):
            attest_connection(access.name, published, access.target, access.account)

        ledger, account = publication.ledger, publication.destination.account
        fence = Fence(run.workspace, sync.id, run.id, run.epoch, ledger, account, vault.mark)
        await store.progress.raise_epoch(sync.id, run.epoch)
        # Read only now: under the new epoch no earlier owner can move a cursor or reserve a write.
        progress, job, owed, hints = await asyncio.gather(
            store.progress.get(sync.id),
            self._take_reservations(vault, fence),
            store.retired.owed_to(run.workspace, publication),
            self._hints_for(run),
        )
        if progress is None or progress.epoch != run.epoch:
            raise RunError(Failure.LEASE_LOST)
        return Claim(
            run=run,
            fence=fence,
            publication=publication,
            key=delivery_secret(vault, ledger),
            source=source,
            destination=destination,
            cursors=progress.cursors_of(ledger),
            job=job,
            recheck_at=await store.receipts.next_recheck(ledger),
            gap_accepted_at=sync.gap_accepted_at,
            removals=progress.removals,
            inherits=bool(owed),
            has_backlog=sync.backlog.count > 0,
            hints=hints,
        )

    async def report(self, fence: Fence, tally: Tally) -> News:
        (run, sync), now = await self._prove(fence), clock.now()
        # A runner asks often, to hear of a pause. A takeover needs to see it only twice in a presence's life.
        if run.seen_at is None or now - run.seen_at >= self._settings.presence_life * 0.4:
            changes = {**figures(tally), "seen_at": now}
            await self._store.runs.report_if_owner(run.sync_id, run.id, fence.epoch, tally.counts, changes)
        if tally.backlog and sync.backlog != tally.backlog:
            await self._store.syncs.set_backlog(run.sync_id, tally.backlog)
        return News(run.cancel_requested, await self._hints_for(run) is Hinted.FRESH)

    async def finish(self, lease: Lease, ending: Ending, tally: Tally | None) -> Status | None:
        run = await self._store.runs.get(lease.run_id)
        now = clock.now()
        # A run that could not get its lease fails without ever having started.
        unstarted = run and tally is None and run.status is Status.QUEUED and run.due_at <= now
        if run is None or not (
            unstarted or (run.status is Status.RUNNING and run.lease_token == lease.token)
        ):
            return None
        changes = {**figures(tally), "counts": tally.counts} if tally else {}
        if tally and not tally.counts.listed and not run.replays and len(run.timeline) > 1:
            # An earlier owner may have parked a record and died before its count was stored.
            failed = await self._store.receipts.count_parked(run.entry)
            changes["counts"] = tally.counts.model_copy(update={"failed": failed})
        if tally and tally.backlog:
            await self._store.syncs.set_backlog(run.sync_id, tally.backlog)
        if tally and tally.vendor:
            changes["vendor"] = tally.vendor
        if tally and tally.headway:
            changes["setbacks"] = after_progress(run)
        if (run.hinted or run.woken) and isinstance(ending, Failed):  # or they would start the next at once
            await self._store.hints.put_off(run.sync_id, now, ending.retry_after)
        changed = await self._conclude(run.model_copy(update=changes), ending, now, changes)
        if changed is None and not run.cancel_requested:  # it may just have been asked to give way
            return await self.finish(lease, ending, tally)
        return changed.status if changed else None

    async def has_ended(self, run_id: str) -> bool:
        run = await self._store.runs.get(run_id)
        return run is not None and not run.open

    async def identify(self, connection_id: str, revision: int, account: str) -> None:
        await self._store.connections.set_account_if_unchanged(connection_id, revision, account)

    async def bind_fields(self, fence: Fence, fields: BoundFields) -> None:
        await self._store.syncs.bind_fields_if_unbound(fence.sync_id, fence.ledger, fields)

    async def _start(self, run: Run, sync: Sync | None, lease: Lease, granted: int) -> Run | None:
        now = clock.now()
        if run.status is not Status.QUEUED or (run.sent_at is None and run.due_at > now):
            return None
        grant = {"epoch": max(granted, run.epoch) + 1, "lease_token": lease.token, "runner": lease.runner}
        grant["woken"] = run.due_at - now > CLOCK_SKEW
        if run.trigger is Trigger.SCHEDULE and run.started_at is None and sync and sync.publication:
            grant["digest"] = sync.publication.digest  # its scheduler may have read an earlier one
        return await self._store.runs.start_if_unchanged(run, now, **grant)

    async def _hints_for(self, run: Run) -> Hinted:
        return Hinted.NONE if run.mode is Mode.TEST else await self._store.hints.of(run.sync_id)

    async def _take_reservations(self, vault: Vault, fence: Fence) -> Job | None:
        """Marks what earlier owners reserved and never completed as in doubt. Returns their bulk job."""
        job = None
        for left in await self._store.reservations.of(fence.sync_id):
            if left.epoch >= fence.epoch:  # this claim was held up, and a runner is at work on that write
                continue
            if left.bulk and left.ledger == fence.ledger:
                job = Job(left.id, vault.unseal(left.sealed, left.id), left.at, left.ticket)
            else:
                _INHERITED.inc(await doubt_abandoned(self._store, vault, left, fence.epoch))
        return job

    async def _conclude(
        self, run: Run, ending: Ending, now: datetime, changes: dict[str, object]
    ) -> Run | None:
        runs = self._store.runs
        if run.woken and not run.cancel_requested:  # whatever became of the hints, its own wait goes on
            return await runs.requeue_if_unchanged(run, run.due_at, None, **changes)
        if isinstance(ending, Done) and ending.status == "finished" and not run.woken:
            status, failure = verdict(run.counts)
            if run.replays and status is Status.SUCCEEDED:  # first, so that whoever waits finds it gone
                await self._store.receipts.unlist(run.replays)
                await runs.mark_replayed(run.replays, now)
            detail = refusals(run) if failure else ""
            return await runs.end_if_unchanged(run, status, now, failure, detail, **changes)
        if isinstance(ending, Done) or run.cancel_requested:
            return await runs.end_if_unchanged(run, Status.CANCELLED, now, None, "", **changes)
        if isinstance(ending, Wait):
            throttles = run.throttles + ending.by_vendor
            if throttles <= _THROTTLES_MAX:
                moment = Moment(at=now, what="waiting", attempt=run.attempt, detail=ending.why)
                changes |= {"throttles": throttles}
                return await runs.requeue_if_unchanged(run, now + ending.wait, moment, **changes)
            error = RunError(Failure.PROVIDER_RATE_LIMITED, retry_after=ending.wait)
        else:
            error = RunError(ending.failure, ending.detail, retry_after=ending.retry_after)

        if is_cut(error):
            return await runs.cut_if_unchanged(run, error.failure, now, **changes)
        due_at = await self._retry_at(error, run, now)
        if due_at is None:
            return await runs.end_if_unchanged(
                run, Status.FAILED, now, error.failure, error.detail, **changes
            )
        cause = {"failure": error.failure, "detail": error.detail}
        moment = Moment(at=now, what="attempt_failed", attempt=run.attempt, **cause)
        changes |= {**cause, "attempt": run.attempt + 1, "setbacks": run.setbacks + 1, "throttles": 0}
        return await runs.requeue_if_unchanged(run, due_at, moment, **changes)

    async def _retry_at(self, error: RunError, run: Run, now: datetime) -> datetime | None:
        sync, settings = await self._store.syncs.get(run.sync_id), self._settings
        limits = settings.limits_for(sync.publication.rule.limits if sync and sync.publication else Limits())
        # A waiting run keeps every other out, so opt-outs wait as long as it does.
        longest = settings.withdraw_every if sync and sync.carries_withdrawals else LONGEST_WAIT
        return retry_at(error, run, limits, now=now, roll=random.random(), longest=longest)
