"""Which workspace uses which template. Kept until it is pruned or its workspace goes; sharded by `_id`."""

from collections.abc import AsyncIterator

from waybill.models.template import Use
from waybill.store.mongo import BY_ID, Database, Doc, Table, index
from waybill.store.workspaces import by_workspace, ids_in


def _not_overtaken(use: Use) -> Doc:
    """An approval may have brought an offered version since. Any other is a later rollout's."""
    return {"_id": use.id, "version": {"$in": [use.version, *use.offered]}}


class Uses(Table[Use]):
    name = "uses"
    model = Use
    indexes = [index("template", "_id", "version"), index("workspace")]

    def __init__(self, database: Database) -> None:
        super().__init__(database)
        self.by_template = by_workspace(self._find)
        """Takes a workspace."""

    def all_of(self, template: str) -> AsyncIterator[list[Use]]:
        return self._pages({"template": template}, 200)

    async def page(self, template: str, workspace: str | None, after: str | None, limit: int) -> list[Use]:
        return await self._find(
            {"template": template, "_id": ids_in(workspace, after)}, sort=BY_ID, limit=limit
        )

    async def count_by_version(self, template: str, workspace: str | None) -> dict[int, int]:
        pipeline: list[Doc] = [
            {"$match": {"template": template, "_id": ids_in(workspace)}},
            {"$sortByCount": "$version"},
        ]
        return {group["_id"]: group["count"] for group in await self._documents.aggregate(pipeline)}

    async def set_values(self, use: Use) -> bool:
        return await self._set({"_id": use.id}, use.model_dump(include={"values", "changed_at"}))

    async def offer_unless_overtaken(self, use: Use, version: int) -> None:
        await self._documents.update(_not_overtaken(use), {"$addToSet": {"offered": version}})

    async def move_unless_overtaken(self, use: Use, version: int) -> None:
        await self._set(_not_overtaken(use), {"version": version, "offered": []})

    async def reach_if_unchanged(self, use: Use, version: int) -> None:
        """Takes one of its offered versions. Those that were offered later stay so."""
        later = use.offered[use.offered.index(version) + 1 :]
        query = {"_id": use.id, "version": use.version, "offered": use.offered}
        await self._set(query, {"version": version, "offered": later})
