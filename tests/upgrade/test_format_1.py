"""Each kind of value that release 0.1.0 stored opens whole, however the migration is interrupted."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest
from cryptography.fernet import Fernet
from pymongo import AsyncMongoClient

from waybill import clock
from waybill.crypto import Keyring
from waybill.models.alert import AlertKind
from waybill.models.receipt import EMAIL, NO_CHANNEL, Receipt
from waybill.models.run import Run, Status, Trigger
from waybill.registry import unpacked
from waybill.settings import SettingsError
from waybill.store import Store, migrations
from waybill.store.connections import open_settings
from waybill.store.migrations import to_format_2
from waybill.store.mongo import Collection, StoreError
from waybill.store.previews import open_report
from waybill_monitor.alerts.alerting import Alerting
from waybill_monitor.alerts.troubles import new_alert
from waybill_runner.audience.decision import out_of_step, wish_of
from waybill_runner.deliver.jobs import _Content

LEDGER = "d69d8c41fb.fcc8ad6747"
BLOCKED = ["bob@example.com", "cy@example.com", "info@xn--bcher-kva.example", "moved@example.com"]


async def test_secrets_previews_and_dead_letters_open(store):
    vault, letter = await store.workspaces.vault("acme"), await store.dead_letters.get("dead-1")
    channel = await store.channels.settings(await store.channels.named("acme", "chat"))
    report = open_report(vault, await store.previews.get("p1"))

    assert open_settings(vault, await store.connections.get("acme/crm")) == {"api_key": "xkeysib-golden"}
    assert str(channel.url) == "https://hooks.example.com/golden"
    assert (await store.platform_key.vault()).unseal(letter.sealed, letter.id) == b"not json"
    assert report.samples[0].data == {"FIRSTNAME": "Ada"}


async def test_syncs_stay_published_and_a_persons_pause_still_stops_everything(store):
    news, paused = await store.syncs.get("acme/news"), await store.syncs.get("acme/paused")
    report = open_report(await store.workspaces.vault("acme"), await store.previews.get("p1"))

    assert (news.state, news.ledger, news.publication.digest) == (
        "active",
        LEDGER,
        "07ffcccce0f604bfbad259007555f6be",
    )
    assert (paused.state, paused.stopped, paused.withdrawals_at) == ("paused", True, None)
    assert news.withdrawals_at is not None
    assert news.publication.list_id == report.list_id == "7"


@pytest.mark.long
async def test_a_held_removal_gets_no_all_clear_before_a_reconciliation(format_1):
    store, now = Store(format_1, format_1.keyring()), clock.now()
    after_publishing = datetime(2026, 12, 2, tzinfo=UTC)
    alert = new_alert(AlertKind.REMOVAL_HELD, "acme", "news", "Held.", "Decide.", after_publishing, since=now)
    async with AsyncMongoClient(format_1.required("mongo_url")) as client:
        await client[format_1.namespace].alerts.insert_one(
            {"_id": alert.id, **alert.model_dump(exclude={"id"})}
        )
    await store.database.prepare()
    sync = await store.syncs.get("acme/news")

    for reconciled in (False, True):
        run = Run.of(sync, Trigger.SCHEDULE, clock.now(), scheduled=True)
        await store.runs.add(run)
        await store.runs.end_if_unchanged(run, Status.SUCCEEDED, clock.now(), reconciled=reconciled)
        await Alerting(store).settle("acme", "news")
        assert (await store.alerts.get(alert.id)).open is not reconciled
    store.database.close()


async def test_reserved_writes_and_an_open_job_are_kept(store):
    vault, (batch, job) = await store.workspaces.vault("acme"), await store.reservations.of("acme/news")

    (reserved,) = unpacked(vault.unseal(batch.sealed, "batch"), list[Receipt])
    (change,) = unpacked(vault.unseal(job.sealed, "job"), _Content).changes

    assert (reserved.address, reserved.consent) == ("eve@example.com", EMAIL)
    assert (job.ticket, change.write.key, change.receipt.lists) == ("ticket", "k11", ("7",))


async def check_receipts_and_blocks(store):
    vault, syncs = await store.workspaces.vault("acme"), {LEDGER: "shop"}
    receipts = await store.receipts.page(vault, LEDGER, None, 100)
    people = await store.people.lookup(vault, "org1", [*BLOCKED, "gone@example.com", "ada@example.com"])

    assert {(one.fingerprint, one.revision) for one in receipts} == {(b"f" * 16, 1796083200)}
    assert [
        (one.address, bool(one.consent), bool(one.opted_out), one.sent, one.entry) for one in receipts
    ] == [
        ("ada@example.com", True, False, True, None),
        ("bob@example.com", False, True, True, None),
        ("cy@example.com", False, False, True, None),
        (None, False, False, False, None),
        ("di@example.com", True, False, True, "run1"),
        (None, False, False, False, None),
        ("info@xn--bcher-kva.example", False, True, False, None),
    ]
    assert [address for address, one in people.items() if not wish_of(one, syncs).block] == [
        "gone@example.com"
    ]
    assert [people[address].ours for address in BLOCKED] == [EMAIL, EMAIL, NO_CHANNEL, NO_CHANNEL]
    assert people["gone@example.com"].ours == EMAIL
    assert [(one.ledger, one.opted_out) for one in people["cy@example.com"].statements] == [
        (LEDGER, NO_CHANNEL)
    ]
    assert not out_of_step(people["bob@example.com"], syncs, LEDGER, receipts[1])
    assert [one.id for _, one in await store.receipts.at(vault, "org1", ["ada@example.com"])] == ["1"]


async def test_receipts_and_blocks_keep_their_meaning(store):
    await check_receipts_and_blocks(store)


@pytest.mark.long
async def test_replicas_that_keep_failing_and_overtaking_each_other_finish_the_migration(
    format_1, monkeypatch
):
    """Every third write takes effect and loses its reply, and no replica waits for its turn."""
    monkeypatch.setattr(to_format_2, "PAGE", 2)
    monkeypatch.setattr(migrations, "TURN", timedelta())
    writes = 0

    def unreliable(write):
        async def wrapped(*arguments, **options):
            nonlocal writes
            outcome, writes = await write(*arguments, **options), writes + 1
            if writes % 3 == 0 and writes < 15:
                raise StoreError
            return outcome

        return wrapped

    for name in ("update", "upsert_many"):
        monkeypatch.setattr(Collection, name, unreliable(getattr(Collection, name)))
    stores = [Store(format_1, keyring) for keyring in (None, format_1.keyring(), format_1.keyring())]

    await asyncio.gather(*(store.database.prepare() for store in stores))

    assert writes > 15
    assert (await stores[0].syncs.get("acme/news")).ledger == LEDGER
    await check_receipts_and_blocks(stores[1])
    for store in stores:
        store.database.close()


@pytest.mark.long
async def test_receipts_wait_until_no_runner_of_the_old_release_reports(format_1):
    store = Store(format_1, format_1.keyring())
    async with AsyncMongoClient(format_1.required("mongo_url")) as client:
        database = client[format_1.namespace]
        await database.runs.insert_one({"open": True, "status": "running", "seen_at": clock.now()})
        before = await database.receipts.find().to_list()
        preparing = asyncio.create_task(store.database.prepare())
        while not await database.format.find_one({"migration.after": "waiting"}):
            await asyncio.sleep(0.05)

        assert await database.receipts.find().to_list() == before
        await database.runs.delete_many({})
    await preparing
    await check_receipts_and_blocks(store)
    store.database.close()


@pytest.mark.long
async def test_a_workspace_that_no_key_opens_is_migrated_once_its_key_is_back(format_1):
    other = Fernet.generate_key().decode()
    async with AsyncMongoClient(format_1.required("mongo_url")) as client:
        oldest = {"key": Keyring([other]).new_workspace_key(), "created_at": clock.now().replace(year=2020)}
        await client[format_1.namespace].workspaces.insert_one({"_id": "oldest", **oldest})

    for keys in ([other], [other, format_1.required("encryption_keys")]):
        store = Store(format_1, Keyring(keys))
        await store.database.prepare()
        if len(keys) > 1:
            await check_receipts_and_blocks(store)
        store.database.close()


async def test_the_wrong_key_leaves_the_database_as_it_was(format_1):
    store = Store(format_1, Keyring([Fernet.generate_key().decode()]))

    with pytest.raises(SettingsError, match="WAYBILL_ENCRYPTION_KEYS"):
        await store.database.prepare()

    async with AsyncMongoClient(format_1.required("mongo_url")) as client:
        assert await client[format_1.namespace].format.find_one() == {"_id": "format", "version": 1}
    store.database.close()
