"""Many syncs, sources that keep changing, and a plan of faults; then calm, and the checker's findings."""

import asyncio
from collections import Counter
from contextlib import AsyncExitStack
from functools import partial
from random import Random

from tests.chaos import checker
from tests.chaos.cast import Cast, subscriptions
from tests.chaos.faults import Faults
from tests.chaos.flow import amid_faults, lasting, rest
from tests.chaos.leaks import leaks
from tests.chaos.rig import Rig, sync_id
from tests.chaos.rolling import rolling
from tests.chaos.verifying import Verifications
from tests.support.world import World
from waybill import clock
from waybill_sandbox import Sandbox

FAULTS_A_WAVE = 50
_CHANGES_A_RUN = 5
_FAULTS_AT_ONCE = 8
_STRIKE_SECONDS = 600
_LOOK_SECONDS = 2  # each look takes CPU from the syncs
_SETTINGS = {
    # So many lose their consent here that they would wait for a person, whose run could hide a lost one.
    "WAYBILL_REMOVALS_FREE": "5000",
    # Events are replayed only after the faults, when none is still on its way.
    "WAYBILL_EVENT_LAG": "5s",
}


class Storm:
    def __init__(self, folder, seed, *, runners, settings):
        self.rig, self._seed = Rig(folder, runners=runners, settings=_SETTINGS | settings), seed
        self.struck, self._rollouts = Counter(), None

    async def __aenter__(self):
        async with AsyncExitStack() as undo:
            await undo.enter_async_context(self.rig)
            sandbox = await undo.enter_async_context(Sandbox())
            self.world = await World(self.rig, sandbox).open()
            undo.push_async_callback(self.world.close)
            self._undo = undo.pop_all()
        self.cast = Cast(self.rig, self.world, self._seed)
        self._faults = Faults(self.rig, lambda: self.cast.at_work)
        self._verifications = Verifications(self.rig, self.cast.verified, Random(self._seed))
        return self

    async def __aexit__(self, *_):
        await self._undo.aclose()

    async def add_everything(self, schedule):
        await asyncio.gather(self.cast.add_webhooks(), self.cast.add_klaviyo(schedule))
        await asyncio.gather(self.cast.add_other_streams(schedule), self.cast.add_verified())
        self._rollouts = await self._undo.enter_async_context(rolling(self.rig, self.world.sandbox, schedule))
        self.cast.add_rolled(self._rollouts.flows)

    async def rage(self, plan, pause):
        """Starts a fault every `pause` seconds, so that they overlap."""
        room, calm, waves = asyncio.Semaphore(_FAULTS_AT_ONCE), asyncio.Event(), self.cast.waves

        async def inject(card, seed):
            try:
                async with asyncio.timeout(_STRIKE_SECONDS):
                    await self._faults.inject(card, Random(seed))
            except TimeoutError:
                raise AssertionError(f"no sync gave {card!r} a chance to strike") from None
            self.struck[card] += 1
            self._log(f"over: {card}")
            room.release()

        async with asyncio.TaskGroup() as weather:
            for chore in (self._change_sources, self._keep_reconciling, self._verifications.keep_going):
                weather.create_task(chore(calm))
            if self._rollouts:
                weather.create_task(self._rollouts.keep_going(calm))
            async with asyncio.TaskGroup() as strikes:
                for number, fault in enumerate(plan):
                    await room.acquire()
                    if number % FAULTS_A_WAVE == 0 and waves:
                        for flow in waves.pop(0):
                            weather.create_task(self._backfill(flow, calm))
                    self._log(f"{number + 1} {fault[0]}")
                    strikes.create_task(inject(*fault))
                    await asyncio.sleep(pause)
            calm.set()
        await self.rig.whole()

    async def findings(self, patience):
        """Waits up to `patience` seconds for each stage."""
        calm_since, flows = clock.now(), self.cast.flows
        found = await self._rollouts.findings(patience) if self._rollouts else []
        # Before any reconciliation, which would repair a lost record and so hide it.
        differences = await lasting(partial(self._differences, flows, deletions=False), patience)
        by_sync = Counter(sync for _, sync, _ in differences)
        self._log(f"settled with {len(differences)} differences {dict(by_sync)}")
        if not differences:
            found += await self._verifications.findings(patience)
            self._log("verified")
            deleting = [flow for flow in flows if flow.source.deleted]
            differences = await lasting(partial(self._differences, deleting, deletions=True), patience)
            self._log(f"reconciled with {len(differences)} differences")
        found += differences
        async with self.rig.mongo() as mongo:
            found += await lasting(partial(self._open_runs, mongo, calm_since), patience)
            found += await lasting(partial(self._unfinished_hints, mongo), patience)
        found += await lasting(self._left_by_taps, patience)
        for flow in flows:
            found += flow.findings(checker.conduct(flow.destination, self.rig.books(flow.sync)))
        died = [name for name, process in self.rig.stack.processes.items() if process.died]
        return found + ([("errors", name, "ended unasked") for name in died] or await leaks(self.rig.stack))

    def figures(self):
        totals, subscribed = (
            Counter(faults=self.struck.total(), syncs=len(self.cast.flows)),
            self.cast.subscribed,
        )
        for flow in self.cast.flows:
            books, calls = self.rig.books(flow.sync), flow.destination.end.calls
            repeats = checker.repeats(flow.destination, books)
            totals.update(
                {
                    "runs": len({run.id for run in books.runs}),
                    "hint runs": len({run.id for run in books.runs if run.hinted}),
                    "verifications": len(books.verified),
                    "writes": flow.destination.arrivals().total(),
                    "repeated": repeats.repeated.total(),
                    "in flight at a fault": checker.in_flight(flow.destination, books),
                    "corrections": repeats.corrections,
                    "calls under an old epoch": books.stale_calls,
                    "backfills read in parts": int(books.parts > 1),
                    "imports": calls["contacts.import"],
                    "Klaviyo imports": calls["imports.create"],
                    "order batches": calls["orders.batch"],
                }
            )
        for shop in {flow.source.end for flow in subscribed}:
            answers = shop.webhooks.answers
            totals["webhooks taken"] += answers[200]
            totals["webhooks failed"] += answers.total() - answers[200]
            totals["subscriptions made again"] += shop.calls["webhooks.create"]
        totals["subscriptions made again"] -= sum(map(len, subscribed.values()))
        totals["verifications amid faults"] = self._verifications.in_the_storm
        totals.update(self._rollouts.figures if self._rollouts else {})
        for flow in self.cast.at_work:
            totals[f"writes of {flow.sync.name}"] += flow.destination.arrivals().total()
            totals[f"faults aimed at {flow.sync.name}"] += self._faults.suffered[flow]
        return totals

    async def _change_sources(self, calm):
        """A sync that falls behind gets fewer changes, or a slow machine would never catch up."""
        random, changes = Random(self._seed), Counter()
        while not calm.is_set():
            for flow in list(self.cast.at_work):
                slices = self.rig.books(flow.sync).runs
                earned = len(slices) + _CHANGES_A_RUN * len({run.id for run in slices})
                if changes[flow] < earned and not flow.still:
                    changes[flow] += 1
                    await flow.change(random)
            await asyncio.sleep(0.8)

    async def _backfill(self, flow, calm):
        self.cast.at_work.append(flow)
        while not calm.is_set():
            runs = [run for run in await amid_faults(flow.sync.runs()) or () if run["trigger"] != "hint"]
            if any(run["status"] == "succeeded" for run in runs):
                break
            if all(run["ended_at"] for run in runs):
                await amid_faults(flow.sync.start())
            await rest(calm, _LOOK_SECONDS)
        self.cast.retire(flow)

    async def _keep_reconciling(self, calm):
        while not calm.is_set():
            started = await amid_faults(self.cast.reconciled.sync.start(full=True, allow_removal=True))
            await rest(calm, 10 if started else _LOOK_SECONDS)

    async def _differences(self, flows, *, deletions):
        """Also does what falls to a person: it starts manual and full runs, and replays parked events."""
        found, options = [], {"full": True, "allow_removal": True} if deletions else {}
        for flow in flows:
            found += (differences := flow.differences(deletions=deletions))
            if differences and (flow.manual or deletions):
                await amid_faults(flow.sync.start(**options))
            elif differences and flow.destination.parks:
                await amid_faults(self.world.call("POST", "/bulk/replay", {"sync": flow.sync.name}))
        return found

    async def _open_runs(self, mongo, before):
        runs = await mongo.runs.find({"ended_at": None, "created_at": {"$lte": before}}).to_list()
        return [("runs", run["sync"], f"run {run['_id']} is still {run['status']}") for run in runs]

    async def _unfinished_hints(self, mongo):
        """No hint stays behind, and what Shopify deleted during an outage is subscribed again."""
        waiting, found = await mongo.hints.distinct("sync_id"), []
        for flow, wanted in self.cast.subscribed.items():
            if sync_id(flow.sync) in waiting:
                found.append(("hints", flow.sync.name, "hints are still waiting"))
            for topic, _ in wanted - subscriptions(flow):
                found.append(("hints", flow.sync.name, f"{topic} was not subscribed again"))
        return found

    async def _left_by_taps(self):
        taps = self.cast.taps
        return [
            ("taps", flow.sync.name, f"{one} is left")
            for flow in taps
            for one in flow.source.end.left_behind()
        ]

    def _log(self, line):
        with self.rig.stack.folder.log("faults").open("a") as log:
            print(clock.now().isoformat(), line, file=log)
