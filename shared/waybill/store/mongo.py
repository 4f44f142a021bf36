"""MongoDB, and the only module that imports its driver.

Concurrent single writes share one majority commit, and lookups by id or range share one query.
"""

import asyncio
import copy
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from datetime import UTC
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import structlog
from bson.errors import BSONError
from motor.motor_asyncio import AsyncIOMotorClient
from pydantic import BaseModel
from pymongo import DeleteOne, IndexModel, InsertOne, ReplaceOne, UpdateOne
from pymongo.errors import BulkWriteError, ClientBulkWriteException, PyMongoError, WriteError

from waybill.batching import Batcher
from waybill.models.base import Document
from waybill.settings import SettingsError

log = structlog.get_logger()

FORMAT = 2
"""The version of everything stored. A service refuses a database that a later one has written."""

Doc = dict[str, Any]
Order = Sequence[tuple[str, int]]
Operation = InsertOne[Doc] | ReplaceOne[Doc] | UpdateOne | DeleteOne
StoreError = PyMongoError
_DUPLICATE_KEY = 11000
_TIMEOUT_SECONDS = 10
_RANGES_AT_ONCE = 50
_IDS_SHARED_MAX = 20
BY_ID: Order = [("_id", 1)]


def index(*keys: str, where: Doc | None = None, unique: bool = False) -> IndexModel:
    """A leading `-` makes a key descend. With `where`, only matching documents are indexed."""
    order = [(key.lstrip("-"), -1 if key.startswith("-") else 1) for key in keys]
    return IndexModel(order, unique=unique, **({"partialFilterExpression": where} if where else {}))


def expiry_index() -> IndexModel:
    """Deletes a document some time after its `expires_at`."""
    return IndexModel(
        "expires_at", expireAfterSeconds=0, partialFilterExpression={"expires_at": {"$type": 9}}
    )


class Database:
    def __init__(self, url: str, name: str) -> None:
        self._client: AsyncIOMotorClient[Doc] = AsyncIOMotorClient(
            url,
            w="majority",
            readPreference="primary",
            tz_aware=True,
            tzinfo=UTC,
            serverSelectionTimeoutMS=_TIMEOUT_SECONDS * 1000,
            timeoutMS=6 * _TIMEOUT_SECONDS * 1000,
        )
        self._database = self._client[name]
        self._indexes: dict[str, Sequence[IndexModel]] = {}
        self._steps: list[Callable[[Database], Awaitable[object]]] = []
        self._prepared = asyncio.Event()
        self.write: Batcher[Operation, bool] = Batcher(self._write)

    def before_use(self, step: Callable[["Database"], Awaitable[object]]) -> None:
        """Adds a step to `prepare`, which may repeat it. The step must use the database that it is given."""
        self._steps.append(step)

    async def prepare(self) -> None:
        """Checks the format, takes each step and makes the indexes, waiting for MongoDB as long as it takes.

        Replicas may do this together. Nothing else is read or written before it ends.
        """
        while not self._prepared.is_set():
            try:
                await self._check_format()
                for step in self._steps:
                    await step(self._early())
                for name, indexes in self._indexes.items():
                    if indexes:
                        await self._database[name].create_indexes(list(indexes))
                self._prepared.set()
            except PyMongoError as error:
                log.warning("waiting for MongoDB", error=type(error).__name__)
                await asyncio.sleep(1)

    async def ping(self) -> None:
        await self.ready()
        await self._client.admin.command("ping")

    async def ready(self) -> None:
        if not self._prepared.is_set():
            try:
                async with asyncio.timeout(_TIMEOUT_SECONDS):
                    await self._prepared.wait()
            except TimeoutError:
                raise PyMongoError("MongoDB has not been reached yet") from None

    def close(self) -> None:
        self._client.close()

    def collection(self, name: str, indexes: Sequence[IndexModel] = ()) -> "Collection":
        self._indexes[name] = indexes
        return Collection(self, self._database[name])

    async def collection_names(self) -> set[str]:
        """All that MongoDB has, also those of other services."""
        await self.ready()
        return {
            name for name in await self._database.list_collection_names() if not name.startswith("system.")
        }

    def existing(self, name: str) -> "Collection":
        """One that another module owns, and makes the indexes of."""
        return Collection(self, self._database[name])

    def _early(self) -> "Database":
        """The same database, through which a step need not wait for `prepare` to end."""
        early = copy.copy(self)
        early._indexes, early._prepared, early.write = {}, asyncio.Event(), Batcher(early._write)
        early._prepared.set()
        return early

    async def _check_format(self) -> None:
        version = (await self._client.admin.command("buildInfo"))["versionArray"]
        if version[0] < 8:
            raise SettingsError(
                f"Waybill needs MongoDB 8.0 or later; this server is {version[0]}.{version[1]}"
            )
        stored = await self._database["format"].find_one_and_update(
            {"_id": "format"}, {"$setOnInsert": {"version": FORMAT}}, upsert=True
        )
        if stored and stored["version"] > FORMAT:
            raise SettingsError(
                f"the database has format {stored['version']}, and this Waybill knows {FORMAT}; upgrade it"
            )

    async def _write(self, operations: list[Operation]) -> Sequence[bool | Exception]:
        """For each: True if it took effect, False if it matched nothing or met a duplicate key."""
        await self.ready()
        outcomes: list[bool | Exception] = [False] * len(operations)
        try:
            result: Any = await self._client.bulk_write(operations, ordered=False, verbose_results=True)
        except ClientBulkWriteException as error:
            if error.error or error.write_concern_errors:
                raise
            result, details = error.partial_result, error.details or {}
            for failed in details["writeErrors"]:
                if failed["code"] != _DUPLICATE_KEY:
                    outcomes[failed["idx"]] = WriteError(failed["errmsg"], failed["code"])
        except (BSONError, OverflowError, UnicodeError) as error:
            # One caller's document cannot be encoded; that must not fail the others.
            if len(operations) == 1:
                return [error]
            return [outcome for operation in operations for outcome in await self._write([operation])]
        if result is not None:
            for position in result.insert_results:
                outcomes[position] = True
            for position, updated in result.update_results.items():
                outcomes[position] = bool(updated.matched_count or updated.did_upsert)
            for position, deleted in result.delete_results.items():
                outcomes[position] = bool(deleted.deleted_count)
        return outcomes


class _Range(NamedTuple):
    first: str
    beyond: str
    limit: int

    @property
    def query(self) -> Doc:
        return {"_id": {"$gte": self.first, "$lt": self.beyond}}

    def among(self, documents: list[Doc]) -> list[Doc]:
        return [one for one in documents if self.first <= one["_id"] < self.beyond][: self.limit or None]


class Collection:
    """Plain documents. A write returns False when its precondition or a unique index stopped it."""

    def __init__(self, database: Database, collection: Any) -> None:
        self._database, self._collection, self._namespace = database, collection, collection.full_name
        self.get: Batcher[Any, Doc | None] = Batcher(self._get)
        self._range: Batcher[_Range, list[Doc]] = Batcher(self._ranges, _RANGES_AT_ONCE)

    async def get_many(self, ids: Sequence[Any]) -> list[Doc]:
        """A few share their query with other callers. Many would keep those waiting."""
        if len(ids) > _IDS_SHARED_MAX:
            return await self.find({"_id": {"$in": list(ids)}})
        return list(filter(None, await asyncio.gather(*map(self.get, ids))))

    async def between(self, first: str, beyond: str, limit: int = 0) -> list[Doc]:
        """Scans in the order of the ids, from `first` to just before `beyond`."""
        return await self._range(_Range(first, beyond, limit))

    async def find(
        self, query: Doc, *, sort: Order = (), limit: int = 0, fields: Sequence[str] = (), hint: Order = ()
    ) -> list[Doc]:
        """`hint` gives the keys of the index to use, which spares MongoDB trying the others."""
        await self._database.ready()
        cursor = self._collection.find(
            query, list(fields) or None, sort=list(sort) or None, limit=limit, hint=list(hint) or None
        )
        # Without this the first reply holds 101 documents, and the rest costs a second round trip.
        found: list[Doc] = await cursor.batch_size(50_000).to_list(None)
        return found

    async def exists(self, query: Doc) -> bool:
        return bool(await self.find(query, limit=1, fields=["_id"]))

    async def count(self, query: Doc) -> int:
        await self._database.ready()
        return int(await self._collection.count_documents(query))

    async def leading_keys(self) -> set[str]:
        """The fields that an index of all documents starts with."""
        await self._database.ready()
        indexes = (await self._collection.index_information()).values()
        return {one["key"][0][0] for one in indexes if "partialFilterExpression" not in one}

    async def aggregate(self, pipeline: list[Doc]) -> list[Doc]:
        await self._database.ready()
        found: list[Doc] = await self._collection.aggregate(pipeline).to_list(None)
        return found

    async def insert(self, document: Doc) -> bool:
        return await self._database.write(InsertOne(document, namespace=self._namespace))

    async def update(self, query: Doc, change: Doc, *, upsert: bool = False) -> bool:
        # Without the hint, MongoDB tries every index that a precondition could use, for each single write.
        # With no precondition it needs no plan at all, unless a hint forces one.
        hint = "_id_" if "_id" in query and len(query) > 1 else None
        return await self._database.write(
            UpdateOne(query, change, upsert, hint=hint, namespace=self._namespace)
        )

    async def delete(self, query: Doc) -> bool:
        return await self._database.write(DeleteOne(query, namespace=self._namespace))

    async def update_many(self, query: Doc, change: Doc) -> int:
        await self._database.ready()
        return int((await self._collection.update_many(query, change)).matched_count)

    async def set_each(self, updates: Sequence[tuple[Doc, Doc]]) -> int:
        """Takes pairs of the values that a document must have, `_id` among them, and its changes.

        All pairs must name the same fields. It is one statement, which costs MongoDB a third of what single
        updates do. Returns how many matched.
        """
        expected, changes = zip(*updates, strict=True)
        ids = [one["_id"] for one in expected]
        place = {"$indexOfArray": [{"$literal": ids}, "$_id"]}

        def own(documents: Sequence[Doc], field: str) -> Doc:
            values = [plain(one[field]) for one in documents]
            if len(set(map(repr, values))) == 1:  # to Python, 1 equals true
                return {"$literal": values[0]}
            return {"$arrayElemAt": [{"$literal": values}, place]}

        same = [
            {"$eq": [{"$ifNull": [f"${field}", None]}, own(expected, field)]}
            for field in expected[0]
            if field != "_id"
        ]
        query = {"_id": {"$in": ids}, "$expr": {"$and": same}}
        change = {"$set": {field: own(changes, field) for field in changes[0]}}
        await self._database.ready()
        return int((await self._collection.update_many(query, [change], hint="_id_")).matched_count)

    async def delete_many(self, query: Doc) -> int:
        await self._database.ready()
        return int((await self._collection.delete_many(query)).deleted_count)

    async def insert_many(self, documents: Sequence[Doc]) -> list[int]:
        """Returns the positions of those that were already there."""
        return await self._bulk([InsertOne(document) for document in documents])

    async def upsert_many(self, replacements: Sequence[tuple[Doc, Doc]]) -> list[int]:
        """Takes pairs of a query that names an `_id` and a document. Returns where the query did not hold."""
        return await self._bulk(
            [ReplaceOne(query, document, upsert=True, hint="_id_") for query, document in replacements]
        )

    async def _bulk(self, operations: Sequence[Operation]) -> list[int]:
        if not operations:
            return []
        await self._database.ready()
        try:
            await self._collection.bulk_write(operations, ordered=False)
        except BulkWriteError as error:
            failures = error.details["writeErrors"]
            if error.details["writeConcernErrors"] or any(one["code"] != _DUPLICATE_KEY for one in failures):
                raise
            return [one["index"] for one in failures]
        return []

    async def _get(self, ids: list[Any]) -> list[Doc | None]:
        wanted = list(dict.fromkeys(ids))
        query = {"_id": wanted[0] if len(wanted) == 1 else {"$in": wanted}}  # an equality needs no plan
        found = {document["_id"]: document for document in await self.find(query)}
        return [found.get(one) for one in ids]

    async def _ranges(self, ranges: list[_Range]) -> list[list[Doc]]:
        if len(ranges) > 1:
            limits = [one.limit for one in ranges]
            limit, query = sum(limits) if all(limits) else 0, {"$or": [one.query for one in set(ranges)]}
            found = await self.find(query, sort=BY_ID, limit=limit, hint=BY_ID)
            if not 0 < limit == len(found):  # or one range may have taken the others' room
                return [one.among(found) for one in ranges]
        return await asyncio.gather(*(self.find(one.query, sort=BY_ID, limit=one.limit) for one in ranges))


D = TypeVar("D", bound=Document)


class Table(Generic[D]):
    """A collection of one model. Each subclass owns its queries, its indexes and its retention."""

    name: ClassVar[str]
    indexes: ClassVar[Sequence[IndexModel]] = ()
    model: type[D]

    def __init__(self, database: Database) -> None:
        self._documents = database.collection(self.name, self.indexes)

    async def get(self, id: str) -> D | None:
        document = await self._documents.get(id)
        return None if document is None else self._load(document)

    async def add(self, value: D) -> bool:
        """False if a unique index already holds it."""
        document = value.model_dump()
        document["_id"] = document.pop("id")
        return await self._documents.insert(document)

    async def delete(self, id: str) -> bool:
        """Of several callers, this is True for one."""
        return await self._documents.delete({"_id": id})

    async def _find(self, query: Doc, *, sort: Order = (), limit: int = 0, hint: Order = ()) -> list[D]:
        return list(map(self._load, await self._documents.find(query, sort=sort, limit=limit, hint=hint)))

    async def _first(self, query: Doc, *, sort: Order = ()) -> D | None:
        return next(iter(await self._find(query, sort=sort, limit=1)), None)

    def _grouped_by(
        self, field: str, *, where: Mapping[str, Any] = {}, sort: Order = (), hint: Order = ()
    ) -> Batcher[str, list[D]]:
        """Gives all that have a value in that field. Concurrent calls share a query."""

        async def work(values: list[str]) -> list[list[D]]:
            found = defaultdict(list)
            for one in await self._find({**where, field: {"$in": values}}, sort=sort, hint=hint):
                found[getattr(one, field)].append(one)
            return [list(found[value]) for value in values]

        return Batcher(work)

    async def _pages(self, query: Doc, size: int = 500, hint: Order = ()) -> AsyncIterator[list[D]]:
        """Everything that matches, by id, in bounded memory."""
        after = ""
        while page := await self._find(
            {"$and": [query, {"_id": {"$gt": after}}]}, sort=BY_ID, limit=size, hint=hint
        ):
            yield page
            after = page[-1].id

    async def _set(self, query: Doc, changes: Mapping[str, Any]) -> bool:
        return await self._documents.update(query, {"$set": plain(changes)})

    def _load(self, document: Doc) -> D:
        return self.model.model_validate({**document, "id": document["_id"]})


def plain(value: Any) -> Any:
    """`value` with every model in it turned into a document."""
    if isinstance(value, BaseModel):
        return value.model_dump()
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    return [plain(item) for item in value] if isinstance(value, list) else value


def prefixed(prefix: str, after: str | None = None) -> Doc:
    """The condition on an `_id` that starts with `prefix`, and whose rest sorts after `after`."""
    lower = {"$gte": prefix} if after is None else {"$gt": prefix + after}
    return {**lower, "$lt": prefix[:-1] + chr(ord(prefix[-1]) + 1)}
