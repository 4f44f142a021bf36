"""Syncs and runs stored as the services store them, and the monitor's parts to drive by hand."""

import asyncio
import secrets

from cryptography.fernet import Fernet

from waybill import clock
from waybill.actions.dlq import Dlq
from waybill.broker import Broker
from waybill.clock import DAY, SECOND
from waybill.models.base import scoped
from waybill.models.receipt import Outcome, Receipt
from waybill.models.rule import Rule
from waybill.models.run import Counts, Run, Status, Trigger
from waybill.models.sync import Identity, Publication, Sync
from waybill.settings import Settings
from waybill.store import Store
from waybill_monitor.alerts.alerting import Alerting
from waybill_monitor.connections.subscriptions import Subscriptions
from waybill_monitor.notify.incidents import Incidents
from waybill_monitor.notify.outbox import Outbox
from waybill_monitor.runs.breaker import Breaker
from waybill_monitor.runs.entries import Entries
from waybill_monitor.runs.review import Reviewer

KEY = Fernet.generate_key().decode()


def published(workspace="acme", name="news", *, at=None, events=False, **rule):
    at = at or clock.now() - SECOND
    rule = Rule(
        source={"connection": "shop", "stream": "customers"},
        destination={"connection": "crm", "stream": "contacts"},
        **rule,
    )
    publication = Publication(
        rule=rule,
        source=Identity(target="s", account="shop-1"),
        destination=Identity(target="d", account="crm-1"),
        ledger=secrets.token_hex(10),
        generation=1,
        carries_consent=True,
        events=events,
        first_at=at,
        at=at,
        by="owner",
    )
    id, nonce = scoped(workspace, name), secrets.token_hex(4)
    draft = Sync(id=id, workspace=workspace, name=name, nonce=nonce, rule=rule, changed_at=at)
    return draft.changed(at, published=True, publication=publication)


async def eventually(check):
    async with asyncio.timeout(60):
        while not (result := await check()):
            await asyncio.sleep(0.05)
    return result


class World:
    def __init__(self, servers, namespace):
        self.settings = Settings(
            amqp_url=servers.amqp_url,
            redis_url=servers.redis_url,
            mongo_url=servers.mongo_url,
            namespace=namespace,
            encryption_keys=KEY,
            allowed_networks="127.0.0.1/32",
            url="https://waybill.example",
        )
        self.store = store = Store(self.settings, self.settings.keyring())
        self.outbox, self.incidents = Outbox(store.database), Incidents(store.database)
        self.broker = Broker(self.settings)
        self.dlq, self.alerting, self.entries = Dlq(store, self.broker), Alerting(store), Entries(store)
        self.breaker = Breaker(store, self.broker, self.settings)
        self.subscriptions = Subscriptions(store, self.broker, self.settings)
        self.reviewer = Reviewer(store, self.alerting, self.breaker, self.entries, self.subscriptions)

    async def empty(self):
        database = self.store.database
        names = "syncs connections runs progress receipts dead_letters alerts channels incidents outbox"
        names += " subscriptions previews inquiries reservations retired"
        await asyncio.gather(*(database._database[name].delete_many({}) for name in names.split()))

    async def close(self):
        await self.broker.close()
        self.store.database.close()

    async def sync(self, workspace="acme", name="news", *, age=SECOND, **rule):
        sync = published(workspace, name, at=clock.now() - age, **rule)
        await asyncio.gather(self.store.workspaces.create(workspace, clock.now()), self.store.syncs.add(sync))
        return sync

    async def change(self, sync, **changes):
        current = await self.store.syncs.get(sync.id)
        assert await self.store.syncs.save_if_unchanged(current.changed(clock.now(), **changes))

    async def queue(self, sync, trigger=Trigger.SCHEDULE, *, ago=0 * DAY, **fields):
        run = Run.of(sync, trigger, clock.now() - ago, **{"scheduled": trigger is Trigger.SCHEDULE, **fields})
        assert await self.store.runs.add(run)
        return run

    async def end(self, run, failure=None, detail="", *, ago=0 * DAY, written=0, failed=0, **changes):
        status = Status.FAILED if failure else Status.PARTIAL if failed else Status.SUCCEEDED
        counts = Counts(written=written, failed=failed)
        return await self.store.runs.end_if_unchanged(
            run, status, clock.now() - ago, failure, detail, counts=counts, **changes
        )

    async def ran(self, sync, failure=None, detail="", *, trigger=Trigger.SCHEDULE, ago=0 * DAY, **fields):
        """Stores an ended run, and lets two monitors review it at once."""
        outcome = {key: fields.pop(key) for key in ("written", "failed") if key in fields}
        queued = await self.queue(sync, trigger, ago=ago, **fields)
        run = await self.end(queued, failure, detail, ago=ago, **outcome)
        await self.review()
        return run

    async def review(self):
        await asyncio.gather(self.reviewer.catch_up(), self.reviewer.catch_up())
        await self.alerting.settle_all()

    async def alerts(self, workspace=None, *, resolved=False):
        return (await self.store.alerts.page(workspace, resolved=resolved, limit=500)).items

    async def kinds(self, workspace=None, *, resolved=False):
        return sorted(alert.kind for alert in await self.alerts(workspace, resolved=resolved))

    async def receipt(self, sync, record, entry=None):
        """Parks a record under `entry`, or with none, lands it."""
        outcome = Outcome.PARKED if entry else Outcome.WRITTEN
        receipt = Receipt(record, outcome, (clock.now(), 0.0), b"", 1, "run", 0.0, 1, entry=entry)
        vault, ledger = await self.store.workspaces.vault(sync.workspace), sync.ledger
        await self.store.receipts.amend(vault, ledger, "crm-1", [receipt])
