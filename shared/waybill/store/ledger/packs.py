"""A ledger's rows in encrypted packs, since MongoDB's cost is for each document and hardly for its size.

A write appends one pack to the ledger's journal. Compaction folds the journal into a tree that is sorted by
key: the head names the sections, a section names its leaves, and a leaf is a pack. Leaves and sections never
change. Compaction writes new ones and then switches the head, so a crash at any point leaves a whole tree.

A section also holds the address tag of each of its rows, so a search by address needs no index entry for each
record. Every `_id` starts with the ledger, and the collection is sharded by `_id`.
"""

import secrets
from array import array
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from operator import itemgetter
from typing import TypeVar

from more_itertools import chunked

from waybill import clock
from waybill.clock import MINUTE
from waybill.crypto import Vault
from waybill.store.ledger.rows import Rewrite, Row, merge, open_rows, rows_with, seal_rows
from waybill.store.mongo import BY_ID, Database, Doc, index, prefixed

T = TypeVar("T")
Child = list[str]
"""A node's first key and its `_id`. The first child also takes every key before its own."""

LEAF_ROWS = 128
SECTION_LEAVES = 64
JOURNAL_PACKS = 32
JOURNAL_ROWS = 6000
COMPACTION_TURN = MINUTE
_SECTIONS_AT_ONCE = 32
_FAILED_KEPT = 20
_SEARCHED_AT_ONCE = 200


class _Replaced(Exception):
    """A compaction has replaced a node since the head was read."""


@dataclass(frozen=True)
class Top:
    """A ledger's journal and head, as read together."""

    ledger: str
    journal: dict[str, Row]
    journal_ids: list[str]
    head: Doc

    @property
    def sections(self) -> list[Child]:
        sections: list[Child] = self.head.get("sections", [])
        return sections


class Packs:
    def __init__(self, database: Database) -> None:
        self._documents = database.collection(
            "packs", [index("owner", "_id", where={"owner": {"$exists": True}})]
        )
        self.crowded: dict[str, Vault] = {}
        """Ledgers that were found to need compaction."""
        self._appended: Counter[str] = Counter()

    async def append(self, vault: Vault, ledger: str, owner: bytes, rows: Sequence[Row]) -> None:
        """`owner` names the ledgers that are searched together for an address."""
        id = f"{ledger}:j:{secrets.token_hex(8)}"
        await self._documents.insert({"_id": id, "owner": owner, "sealed": seal_rows(vault, id, rows)})
        # A read finds a crowded journal too, but a ledger may be written for long without one.
        self._appended[ledger] += max(len(rows), JOURNAL_ROWS // JOURNAL_PACKS)
        if self._appended[ledger] >= JOURNAL_ROWS:
            self.crowded[ledger] = vault

    async def lookup(self, vault: Vault, ledger: str, keys: Collection[str]) -> dict[str, Row]:
        async def read() -> dict[str, Row]:
            top, wanted, found = await self._top(vault, ledger), set(keys), {}
            sections = await self._nodes(_divide(top.sections, sorted(wanted)), "leaves")
            leaves = {id: 0 for section, part in sections for id in _divide(section["leaves"], part)}
            for leaf, _ in await self._nodes(leaves, "sealed"):
                found.update({row.key: row for row in _rows(vault, leaf) if row.key in wanted})
            return merge(found, map(top.journal.__getitem__, wanted & top.journal.keys()))

        return await _consistently(read)

    async def page(self, vault: Vault, ledger: str, after: str, limit: int) -> dict[str, Row]:
        """The first `limit` keys after `after`, and perhaps some later ones."""

        async def read() -> dict[str, Row]:
            top, found = await self._top(vault, ledger), dict[str, Row]()
            for _, section_id in _from(top.sections, after):
                ((section, _),) = await self._nodes({section_id: 0}, "leaves")
                leaves = [id for _, id in _from(section["leaves"], after)]
                while leaves and len(found) < limit:
                    count = 2 * (limit - len(found)) // LEAF_ROWS + 1  # a leaf is at least half full
                    for leaf, _ in await self._nodes(dict.fromkeys(leaves[:count]), "sealed"):
                        found.update({row.key: row for row in _rows(vault, leaf) if row.key > after})
                    del leaves[:count]
                if len(found) >= limit:
                    break
            return merge(found, (row for row in top.journal.values() if row.key > after))

        return await _consistently(read)

    async def tagged(self, vault: Vault, owner: bytes, tags: set[int]) -> dict[str, list[Row]]:
        """By ledger, the newest row of each record that has, or had until lately, one of these tags."""

        async def read() -> dict[str, list[Row]]:
            tops = self._tops(vault, await self._documents.find({"owner": owner}, sort=BY_ID))
            sections = await self._nodes(
                {id: top for top in tops for _, id in top.sections}, "leaves", "tags"
            )
            leaves = {
                id: top
                for section, top in sections
                for (_, id), own in zip(section["leaves"], section["tags"], strict=True)
                if not tags.isdisjoint(array("I", own))
            }
            found = {
                top.ledger: {key: row for key, row in top.journal.items() if row.tag in tags} for top in tops
            }
            for leaf, top in await self._nodes(leaves, "sealed"):
                for row in _rows(vault, leaf):
                    if row.tag in tags or row.key in found[top.ledger]:
                        merge(found[top.ledger], [row, top.journal.get(row.key, row)])
            return {ledger: list(rows.values()) for ledger, rows in found.items() if rows}

        return await _consistently(read)

    async def containing(self, vault: Vault, ledger: str, texts: Collection[str]) -> list[Row]:
        """Reads every pack, so it also finds rows that were replaced, and nodes that a crash has left.

        A compaction's new nodes sort after all that they replace, so it hides no row from this.
        """
        found, after = [], ""
        while page := await self._documents.find(
            {"_id": prefixed(f"{ledger}:", after)}, sort=BY_ID, limit=_SEARCHED_AT_ONCE, fields=["sealed"]
        ):
            after = page[-1]["_id"].removeprefix(f"{ledger}:")
            packs = (one for one in page if "sealed" in one)
            found += [row for one in packs for row in rows_with(vault, one["_id"], one["sealed"], texts)]
        return found

    async def any(self, ledger: str) -> bool:
        return await self._documents.exists({"_id": prefixed(f"{ledger}:j")})

    async def purge(self, ledger: str, limit: int) -> int:
        """The head goes before the nodes, so no reader meets half a tree."""
        found = await self._documents.find(
            {"_id": prefixed(f"{ledger}:")}, sort=BY_ID, limit=limit, fields=["_id"]
        )
        return await self._delete(document["_id"] for document in found)

    async def drop(self, prefix: str) -> None:
        """Deletes at once all ledgers whose names start so. For those that are small, and no longer read."""
        await self._documents.delete_many({"_id": prefixed(prefix)})

    async def compact_crowded(self) -> None:
        for ledger, vault in list(self.crowded.items()):
            await self.compact(vault, ledger)

    async def compact(self, vault: Vault, ledger: str, rewrites: Mapping[str, Rewrite] = {}) -> bool:
        """Folds the journal into the tree. False if another replica is at it, or got there first.

        `rewrites`, by key, change or drop rows on the way, and leave no older row of theirs.
        """
        documents = await self._documents.find({"_id": prefixed(f"{ledger}:j")}, sort=BY_ID)
        (top,) = self._tops(vault, documents) or [Top(ledger, {}, [], {})]
        self.crowded.pop(ledger, None)  # if it stays crowded, the next read finds that
        self._appended.pop(ledger, None)
        if not (top.journal_ids or (rewrites and top.head)):
            return True
        if (turn := await self._take_turn(top, documents[0]["owner"], clock.now())) is None:
            return False
        try:
            sections, replaced = await self._fold(vault, top, _Namer(ledger, turn), rewrites)
        except _Replaced:
            sections = None
        head = {"_id": _head_id(ledger), "turn": turn}
        if sections is None or not await self._documents.update(
            head, {"$set": {"sections": sections, "replaced": replaced, "done": turn, "until": None}}
        ):
            await self._documents.delete_many({"_id": prefixed(_turn_prefix(ledger, turn))})
            return False
        # In this order, a reader that misses a journal pack also misses a node, and starts again.
        await self._delete(replaced)
        await self._delete(top.journal_ids)
        return True

    async def _take_turn(self, top: Top, owner: bytes, now: datetime) -> int | None:
        """Shuts out any earlier compaction, and clears away what a crash has left of it."""
        head, ledger = top.head, top.ledger
        last, done = head.get("turn", 0), head.get("done", 0)
        if head.get("until") and head["until"] > now:
            return None
        unchanged = {"_id": _head_id(ledger), "turn": last, "done": done}
        # One that only stalled may write its nodes later still, so each is cleared away again and again.
        failed = [*head.get("failed", ()), *([last] if last > done else [])][-_FAILED_KEPT:]
        claim = {"turn": last + 1, "until": now + COMPACTION_TURN, "owner": owner, "failed": failed}
        if not await self._documents.update(unchanged, {"$set": claim}, upsert=True):
            return None
        if failed:
            nodes = [{"_id": prefixed(_turn_prefix(ledger, turn))} for turn in failed]
            await self._documents.delete_many({"$or": nodes})
        await self._delete(head.get("replaced", ()))
        turn: int = last + 1
        return turn

    async def _fold(
        self, vault: Vault, top: Top, name: "_Namer", rewrites: Mapping[str, Rewrite]
    ) -> tuple[list[Child], list[str]]:
        """Writes new nodes for all that the journal touches. Returns the sections, and what was replaced."""
        if not top.sections:
            leaves, documents = _leaves(vault, _rewritten(top.journal, rewrites), name)
            sections, more = _sections(leaves, name)
            await self._documents.insert_many(documents + more)
            return sections, []
        touched = list(_divide(top.sections, sorted({*top.journal, *rewrites})).items())
        replaced: list[str] = []
        successors: dict[str, list[Child]] = {}
        for some in chunked(touched, _SECTIONS_AT_ONCE):
            sections_read = await self._nodes(dict(some), "leaves", "tags")
            parts = {
                id: keys
                for section, part in sections_read
                for id, keys in _divide(section["leaves"], part).items()
            }
            new_leaves, documents = {}, []
            for leaf, keys in await self._nodes(parts, "sealed"):
                newer = (top.journal[key] for key in keys if key in top.journal)
                rows = merge({row.key: row for row in _rows(vault, leaf)}, newer)
                new_leaves[leaf["_id"]], more = _leaves(vault, _rewritten(rows, rewrites), name)
                documents += more
            for section, _ in sections_read:
                old = zip(section["leaves"], section["tags"], strict=True)
                leaves = [leaf for child, tags in old for leaf in new_leaves.get(child[1], [(child, tags)])]
                successors[section["_id"]], more = _sections(leaves, name)
                documents += more
            await self._documents.insert_many(documents)
            replaced += parts
        return [new for child in top.sections for new in successors.get(child[1], [child])], [
            *replaced,
            *successors,
        ]

    async def _top(self, vault: Vault, ledger: str) -> Top:
        # The head sorts last. So a scan that misses a folded pack goes on to a head that has its rows.
        tops = self._tops(vault, await self._documents.between(f"{ledger}:j", f"{ledger}:k"))
        return tops[0] if tops else Top(ledger, {}, [], {})

    def _tops(self, vault: Vault, documents: Iterable[Doc]) -> list[Top]:
        tops: dict[str, Top] = {}
        for document in documents:
            ledger = document["_id"].partition(":")[0]
            top = tops.setdefault(ledger, Top(ledger, {}, [], {}))
            if "sealed" in document:
                top.journal_ids.append(document["_id"])
                merge(top.journal, _rows(vault, document))
            else:
                top.head.update(document)
        for top in tops.values():
            if len(top.journal_ids) >= JOURNAL_PACKS or len(top.journal) >= JOURNAL_ROWS:
                self.crowded[top.ledger] = vault
        return list(tops.values())

    async def _nodes(self, wanted: dict[str, T], *fields: str) -> list[tuple[Doc, T]]:
        """Each node, with the value that was given for its id."""
        found = await self._documents.find({"_id": {"$in": list(wanted)}}, fields=fields) if wanted else []
        if len(found) < len(wanted):
            raise _Replaced
        return [(document, wanted[document["_id"]]) for document in found]

    async def _delete(self, ids: Iterable[str]) -> int:
        return await self._documents.delete_many({"_id": {"$in": listed}}) if (listed := list(ids)) else 0


class _Namer:
    """Names the nodes of one compaction, so that they can be found if it never ends."""

    def __init__(self, ledger: str, turn: int) -> None:
        self._prefix, self._count = _turn_prefix(ledger, turn), 0

    def __call__(self) -> str:
        self._count += 1
        return f"{self._prefix}{self._count:x}"


async def _consistently(read: Callable[[], Awaitable[T]]) -> T:
    for _ in range(20):
        try:
            return await read()
        except _Replaced:
            continue
    raise LookupError("a ledger's head names a pack that does not exist")


def _head_id(ledger: str) -> str:
    return f"{ledger}:j~"


def _turn_prefix(ledger: str, turn: int) -> str:
    return f"{ledger}:n{turn:08x}:"


def _rows(vault: Vault, pack: Doc) -> list[Row]:
    return open_rows(vault, pack["_id"], pack["sealed"])


def _rewritten(rows: dict[str, Row], rewrites: Mapping[str, Rewrite]) -> dict[str, Row]:
    for key in rewrites.keys() & rows.keys():
        if row := rewrites[key](rows.pop(key)):
            rows[key] = row
    return rows


def _divide(children: list[Child], keys: Sequence[str]) -> dict[str, list[str]]:
    """Sorted keys, by the child that holds them."""
    parts: dict[str, list[str]] = {}
    start = 0
    while children and start < len(keys):
        place = max(1, bisect_right(children, keys[start], key=itemgetter(0)))
        end = bisect_left(keys, children[place][0], start) if place < len(children) else len(keys)
        parts[children[place - 1][1]], start = list(keys[start:end]), end
    return parts


def _from(children: list[Child], key: str) -> list[Child]:
    """The child that holds a key, and all after it."""
    return children[max(0, bisect_right(children, key, key=itemgetter(0)) - 1) :]


def _leaves(vault: Vault, rows: dict[str, Row], name: _Namer) -> tuple[list[tuple[Child, bytes]], list[Doc]]:
    leaves, documents = [], []
    for part in _evenly([rows[key] for key in sorted(rows)], LEAF_ROWS):
        id = name()
        leaves.append(([part[0].key, id], array("I", [row.tag for row in part if row.tag]).tobytes()))
        documents.append({"_id": id, "sealed": seal_rows(vault, id, part)})
    return leaves, documents


def _sections(leaves: list[tuple[Child, bytes]], name: _Namer) -> tuple[list[Child], list[Doc]]:
    documents: list[Doc] = [
        {"_id": name(), "leaves": [child for child, _ in part], "tags": [tags for _, tags in part]}
        for part in _evenly(leaves, SECTION_LEAVES)
    ]
    return [[section["leaves"][0][0], section["_id"]] for section in documents], documents


def _evenly(items: list[T], most: int) -> Iterator[list[T]]:
    parts = -(-len(items) // most)
    return (items[len(items) * part // parts : len(items) * (part + 1) // parts] for part in range(parts))
