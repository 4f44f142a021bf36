"""From format 1: ledgers get stored names, receipts go into packs, and holds become statements."""

import asyncio
import zlib
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import msgspec
import zstandard
from msgspec import msgpack
from msgspec.structs import replace

from waybill import clock
from waybill.clock import SECOND
from waybill.crypto import Keyring, Vault, WrongKeyError, digest
from waybill.models.person import Person, Statement
from waybill.models.receipt import NO_CHANNEL, Receipt
from waybill.registry import packed
from waybill.store.format_1 import OldReceipt
from waybill.store.ledger.receipts import Receipts
from waybill.store.mongo import BY_ID, Collection, Database, Doc
from waybill.store.people import Persons
from waybill.store.workspaces import Workspaces

Step = Callable[[str], Awaitable[str | None]]
"""Does the page after an id. Returns the id to go on after, or None at the end."""

PAGE = 2000
OLD_RUNNER_SILENCE = 30 * SECOND


@dataclass(frozen=True)
class _Ledger:
    name: str
    vault: Vault
    account: str
    list_id: str | None


class ToFormat2:
    FIRST_SEALED_STEP = 3
    """The steps from this one on need a workspace's key, and are repeated when a missing one is back."""

    def __init__(
        self, database: Database, keyring: Keyring, locked: Callable[[str], Awaitable[object]]
    ) -> None:
        """`locked` is told of each workspace that is passed over because no key opens it."""
        self._locked, self._retired = locked, database.collection("retired")
        self._workspaces, self._people = Workspaces(database, keyring), Persons(database)
        self._syncs, self._runs, self._receipts, self._reservations, self._previews = map(
            database.collection, ("syncs", "runs", "receipts", "reservations", "previews")
        )
        self._new, self._alerts = Receipts(database), database.collection("alerts")
        self._publications: dict[str, Doc] | None = None

    @property
    def steps(self) -> Sequence[Step]:
        """Syncs come first: release 0.1.0 cannot read a migrated publication, and so starts no more work."""
        syncs = _each(self._syncs, self._sync)
        rest = _each(self._reservations, self._reservation), _each(self._previews, self._preview)
        return syncs, self._outwait_old_runners, syncs, self._receipts_page, *rest

    async def _sync(self, sync: Doc) -> None:
        old = sync["publication"]
        if old is None or "often_empty" not in old:
            return
        # Format 1 marked no receipt as held, so only a reconciliation can tell whether a removal still waits.
        held = {"key": f"{sync['_id']} removal_held", "open": True}
        await self._alerts.update_many(held, {"$set": {"needs_reconciliation": True}})
        stopped = bool(sync["pause"] and sync["pause"]["by"])  # a person's pause used to stop everything
        publication = {name: value for name, value in old.items() if name != "often_empty"}
        publication |= {
            "ledger": _old_ledger(sync),
            "events": old["often_empty"],
            "list_id": _list_id(old["rule"]),
            "tuning": _tuning(old["rule"]),
        }
        changes = {"publication": publication, "revision": sync["revision"] + 1}
        if stopped:
            changes["pause.everything"] = True
        elif old["carries_consent"]:
            changes["withdrawals_at"] = clock.now()
        if not await self._syncs.update(
            {"_id": sync["_id"], "revision": sync["revision"]}, {"$set": changes}
        ):
            for changed in await self._syncs.find({"_id": sync["_id"]}):
                await self._sync(changed)

    async def _outwait_old_runners(self, _: str) -> str | None:
        """One that is in the middle of a batch would go on storing old receipts."""
        reporting = {"open": True, "status": "running", "seen_at": {"$gt": clock.now() - OLD_RUNNER_SILENCE}}
        if not await self._runs.count(reporting):
            return None
        await asyncio.sleep(1)
        return "waiting"

    async def _receipts_page(self, after: str) -> str | None:
        """Each receipt is deleted once it is in a pack, or at once if its sync had given it up."""
        page = await self._receipts.find({"_id": {"$gt": after}}, sort=BY_ID, limit=PAGE)
        for name, group in groupby(page, lambda document: document["_id"].partition(":")[0]):
            documents = list(group)
            if ledger := await self._ledger(name):
                await self._pack(ledger, documents)
            if ledger or await self._given_up(name):
                await self._receipts.delete_many(
                    {"_id": {"$gte": documents[0]["_id"], "$lte": documents[-1]["_id"]}}
                )
        return page[-1]["_id"] if page else None

    async def _pack(self, ledger: _Ledger, documents: list[Doc]) -> None:
        olds = []
        for document in documents:
            old = msgpack.decode(ledger.vault.unseal(document["sealed"], document["_id"]), type=OldReceipt)
            old.entry, old.recheck_at = document.get("entry"), document.get("recheck_at")
            olds.append(old)
        receipts = await self._with_statements(ledger, olds)
        await self._new.save(ledger.vault, ledger.name, ledger.account, receipts, order=0)
        await self._new.packs.compact(ledger.vault, ledger.name)

    async def _with_statements(self, ledger: _Ledger, olds: list[OldReceipt]) -> list[Receipt]:
        """Upgrades receipts, and puts their statements in place of their holds."""
        while True:
            receipts = [old.upgraded(ledger.list_id) for old in olds]
            spellings = {
                *(old.addresses[0] for old in olds if old.addresses),
                *(one.address or "" for one in receipts),
            }
            people = await self._people.lookup(ledger.vault, ledger.account, list(spellings))
            changed: dict[str, Person] = {}
            for index, old in enumerate(olds):
                address = receipts[index].address
                if address is None or not (ledger.list_id or people.keys() & {address, old.addresses[0]}):
                    continue
                stored = people.get(address, Person())
                person = changed.get(address) or _joined(stored, people.get(old.addresses[0], stored))
                if person != Person() or receipts[index].opted_out:
                    receipts[index], person = _restated(ledger, old, person)
                    changed[address] = replace(person, revision=stored.revision + 1)
            if not await self._people.save_if_next(ledger.vault, ledger.account, changed):
                return receipts

    async def _reservation(self, document: Doc) -> None:
        if (ledger := await self._ledger(document["ledger"])) is None:
            if await self._given_up(document["ledger"]):
                await self._reservations.delete({"_id": document["_id"]})
            return

        def upgraded(receipt: Any) -> Receipt:
            return msgspec.convert(receipt, OldReceipt).upgraded(ledger.list_id)

        plain = ledger.vault.unseal(document["sealed"], document["_id"])
        if plain.startswith(zstandard.FRAME_HEADER):
            return
        if document["bulk"]:
            job = msgpack.decode(zlib.decompress(plain))
            # A change was its write, its receipt, and more. Now the receipt is first.
            plain = packed(job | {"changes": [[upgraded(one[1]), one[0]] for one in job["changes"]]})
        else:
            plain = packed(list(map(upgraded, msgpack.decode(plain))))
        await _reseal(self._reservations, document, ledger.vault, plain)

    async def _preview(self, document: Doc) -> None:
        """One that awaits approval must still publish what it showed."""
        sync = await self._syncs.get(document["sync_id"])
        if not (sync and document["digest"] and (vault := await self._vault(document["workspace"]))):
            return
        report = msgspec.json.decode(vault.unseal(document["sealed"], document["_id"]))
        if "often_empty" in report:
            same = _old_ledger({"nonce": sync["nonce"], "publication": report["binding"]})
            report |= {"events": report.pop("often_empty"), "list_id": _list_id(document["rule"])}
            report["binding"]["tuning"] = _tuning(document["rule"])
            await _reseal(
                self._previews, document, vault, msgspec.json.encode(report | {"same_records": same})
            )

    async def _ledger(self, name: str) -> _Ledger | None:
        sync = (await self._syncs_by_ledger()).get(name)
        if not (sync and (vault := await self._vault(sync["workspace"]))):
            return None
        publication = sync["publication"]
        return _Ledger(name, vault, publication["destination"]["account"], publication["list_id"])

    async def _given_up(self, ledger: str) -> bool:
        """Under format 1, whose ledgers have a dot in their name and no outlet once retired."""
        if "." not in ledger or ledger in await self._syncs_by_ledger():
            return False
        return "outlet" not in (await self._retired.get(ledger) or {})

    async def _syncs_by_ledger(self) -> dict[str, Doc]:
        if self._publications is None:
            fields = ["workspace", *(f"publication.{key}" for key in ("ledger", "destination", "list_id"))]
            published = await self._syncs.find({"publication": {"$ne": None}}, fields=fields)
            self._publications = {sync["publication"]["ledger"]: sync for sync in published}
        return self._publications

    async def _vault(self, workspace: str) -> Vault | None:
        try:
            return await self._workspaces.vault(workspace)
        except WrongKeyError:
            await self._locked(workspace)
            return None


def _each(collection: Collection, upgrade: Callable[[Doc], Awaitable[None]]) -> Step:
    async def step(after: str) -> str | None:
        page = await collection.find({"_id": {"$gt": after}}, sort=BY_ID, limit=50)
        await asyncio.gather(*map(upgrade, page))
        return page[-1]["_id"] if page else None

    return step


async def _reseal(collection: Collection, document: Doc, vault: Vault, plain: bytes) -> None:
    unchanged = {"_id": document["_id"], "sealed": document["sealed"]}
    await collection.update(unchanged, {"$set": {"sealed": vault.seal(plain, document["_id"])}})


def _old_ledger(sync: Doc) -> str:
    publication, rule = sync["publication"], sync["publication"]["rule"]
    source = digest([publication["source"]["account"], rule["source"]["stream"]])
    target = digest([sync["nonce"], publication["destination"]["account"], rule["destination"]["stream"]])
    return f"{source[:10]}.{target[:10]}"


def _tuning(rule: Doc) -> list[str]:
    rows = ["cursor", "consent", "email", "timezone", "page_size", "timeout_seconds"]
    return {"rows": rows, "orders": ["recent_only"]}.get(rule["source"]["stream"], [])


def _list_id(rule: Doc) -> str | None:
    return str(rule["destination"]["list_id"]) if "list_id" in rule["destination"] else None


def _joined(person: Person, other_spelling: Person) -> Person:
    known = {(one.ledger, one.id) for one in person.statements}
    more = (one for one in other_spelling.statements if (one.ledger, one.id) not in known)
    return replace(person, statements=(*person.statements, *more), ours=person.ours | other_spelling.ours)


def _restated(ledger: _Ledger, old: OldReceipt, person: Person) -> tuple[Receipt, Person]:
    """The record's own statement replaces the hold, which all syncs of its source had shared."""
    source = ledger.name.partition(".")[0]
    alike = [one for one in person.statements if one.id == old.id and one.ledger.partition(".")[0] == source]
    receipt = old.upgraded(ledger.list_id, NO_CHANNEL.union(*(one.opted_out for one in alike)))
    if receipt.opted_out and not any(one.opted_out for one in alike if one.ledger != ledger.name):
        # A row of another table, with the same id, may have undone this opt-out.
        receipt = replace(receipt, recheck_at=0)
    if person.statement(ledger.name, old.id):  # this page was done before
        return receipt, person
    statement = Statement.of(ledger.name, receipt, receipt.address or "", old.version[1])
    statement = replace(statement, inherited=NO_CHANNEL.union(*(one.inherited for one in alike)))
    others = (one for one in person.statements if (one.ledger, one.id) != (source, old.id))
    return receipt, replace(person, statements=(*others, statement))
