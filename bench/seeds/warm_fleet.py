"""A fleet of warm syncs, copied through the store from one that was published and run for real."""

import asyncio
import secrets
from contextlib import asynccontextmanager
from datetime import datetime, timedelta

from more_itertools import chunked

from bench.harness import Waybill, check, until
from bench.seeds.customers import Customers
from waybill import clock
from waybill.models.base import scoped
from waybill.models.sync import Sync
from waybill.store.connections import open_settings, seal_settings

SEEDING = (
    "One sync is published and run through the API. The others are copies of it, made through the store with "
    "their own connections, cursors and receipts, so they are warm. All read one small shop."
)
WORKSPACE = "default"
AT_ONCE = 500
SETTLE = timedelta(seconds=3)


class Fleet:
    def __init__(self, waybill: Waybill):
        self._waybill, self._store, self._runs = waybill, waybill.store, waybill.database.runs
        self._work = Customers(waybill.sandbox, 4)
        self._syncs: list[Sync] = []

    async def seed(self, size: int) -> None:
        await self._waybill.publish("model", self._work.shop, self._work.receiver, schedule="1s")
        await until(lambda: self._runs.find_one({"proven_quiet": True}), "the model to be quiet", seconds=60)
        await self.halt()
        store = self._store
        model, vault = (
            await store.syncs.get(scoped(WORKSPACE, "model")),
            await store.workspaces.vault(WORKSPACE),
        )
        progress = await store.progress.get(model.id)
        receipts = await store.receipts.page(vault, model.ledger, None, 100)
        ends = {
            end: await store.connections.get(scoped(WORKSPACE, getattr(model.rule, end).connection))
            for end in ("source", "destination")
        }

        async def copy(number: int) -> Sync:
            name, rule = f"small-{number}", model.rule
            for end, connection in ends.items():
                own = _named(connection, f"{name}-{end}")
                sealed = seal_settings(vault, own.id, open_settings(vault, connection))
                await store.connections.add(but(own, sealed=sealed))
                rule = but(rule, **{end: but(getattr(rule, end), connection=own.name)})
            sync = but(
                _named(model, name), nonce=secrets.token_hex(8), last_run_id=None, **_ruled(model, rule)
            )
            ledger = secrets.token_hex(10)
            sync = but(sync, publication=but(sync.publication, ledger=ledger))
            cursors = {key: but(cursor, ledger=ledger) for key, cursor in progress.cursors.items()}
            await store.progress.add(but(progress, id=sync.id, cursors=cursors))
            await store.receipts.amend(vault, ledger, sync.publication.destination.account, receipts)
            await store.syncs.add(sync)
            return sync

        self._syncs = await for_each(copy, range(size))

    async def start(self, interval: int) -> None:
        """Gives every sync that interval in seconds, and returns once they have been under way a little."""
        # No slot falls before the last sync is stored, so the writing is no part of anyone's lag.
        begins = clock.now() + timedelta(seconds=1 + len(self._syncs) / 200)

        async def reschedule(sync: Sync) -> Sync:
            sync = sync.changed(begins, **_ruled(sync, but(sync.rule, schedule=f"{interval}s")))
            check(await self._store.syncs.save_if_unchanged(sync), f"{sync.name} was changed meanwhile")
            return sync

        self._syncs = await for_each(reschedule, self._syncs)
        await asyncio.sleep((max(begins - clock.now(), timedelta()) + SETTLE).total_seconds())

    async def halt(self) -> None:
        """Takes away the next slots, and waits for the runs that are open."""
        await self._waybill.database.syncs.update_many({}, {"$set": {"next_run_at": None}})

        async def idle():
            await asyncio.sleep(0.5)  # a scheduler may hold slots that it has read
            return not await self._runs.find_one({"open": True})

        await until(idle, "the open runs to end")

    async def check(self) -> None:
        self._work.check()
        quiet = {"status": "succeeded", "proven_quiet": True}
        other = await self._runs.find_one({"sync": {"$regex": "^small-"}, "$nor": [quiet]})
        check(other is None, f"a run was not a proven quiet one: {other}")

    def slots(self, began: datetime, ended: datetime) -> int:
        return sum(
            (sync.slot_after(ended) - sync.slot_after(began)) // sync.rule.interval for sync in self._syncs
        )

    async def finished(self, began: datetime, ended: datetime) -> int:
        return await self._runs.count_documents({"ended_at": {"$gte": began, "$lt": ended}})

    async def lags(self, began: datetime, ended: datetime) -> dict:
        """Halts, and gives the time from slot to start for the slots of that stretch, however late."""
        await asyncio.sleep(SETTLE.total_seconds())  # so that its last slots become runs
        await self.halt()
        query = {"trigger": "schedule", "due_at": {"$gt": began, "$lte": ended}}
        runs = await self._runs.find(query, ["due_at", "started_at"]).to_list()
        lags = sorted((run["started_at"] - run["due_at"]).total_seconds() for run in runs)
        check(lags, "no run was due; give more syncs or more seconds")
        return {
            "runs": len(lags),
            "slots_missed": self.slots(began, ended) - len(lags),
            "p50_s": lags[len(lags) // 2],
            "p99_s": lags[len(lags) * 99 // 100],
            "max_s": lags[-1],
        }


@asynccontextmanager
async def fleet_of(waybill: Waybill, size: int):
    """The fleet is at rest until it is started. On leaving, all of its runs must have been quiet."""
    fleet = Fleet(waybill)
    await fleet.seed(size)
    yield fleet
    await fleet.check()


async def for_each(work, items) -> list:
    done = []
    for part in chunked(items, AT_ONCE):
        done += await asyncio.gather(*map(work, part))
    return done


def but(model, **changes):
    return model.model_copy(update=changes)


def _named(document, name: str):
    return but(document, id=scoped(WORKSPACE, name), name=name)


def _ruled(sync: Sync, rule) -> dict:
    return {"rule": rule, "publication": but(sync.publication, rule=rule)}
