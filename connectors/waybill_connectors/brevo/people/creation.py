"""Creates lists and attributes. Each looks first, so a repeat after a lost reply makes no second one."""

import re

from msgspec import Struct

from waybill_connectors import Finding, Made, Missing
from waybill_connectors.brevo.answers import Rejected, require_whole
from waybill_connectors.brevo.api import Api
from waybill_connectors.brevo.people.attributes import Attribute, can_be_created

_TYPES = {"text": "text", "number": "float", "date": "date", "boolean": "boolean"}
_PAGE = 50
_LISTS_MAX = 5000
_FOLDER = "Waybill"


class _Id(Struct):
    id: int


class _Named(_Id):
    name: str


async def create_attribute(api: Api, wanted: Missing) -> Made:
    name, kind = wanted.name.upper(), wanted.type or "text"
    if not can_be_created(name):
        return _refused(f"Brevo takes no attribute named {name}. Map another name.")
    try:
        await api.post_plain(f"/contacts/attributes/normal/{name}", {"type": _TYPES[kind]}, 201)
    except Rejected as rejection:
        known = (await api.page("/contacts/attributes", list[Attribute])).rows
        if (found := next((one for one in known if one.name.upper() == name), None)) is None:
            return _refused(f"Brevo would not create the attribute {name}: {rejection.message}")
        if wanted.type and found.type != _TYPES[kind]:
            other = re.sub("^float$", "number", found.type or found.category)
            return _refused(f"Brevo already has {name} as {other}, not {kind}, and cannot change a type.")
        return Made(Finding(level="ok", message=f"Brevo already has the attribute {name}."))
    return Made(Finding(level="ok", message=f"Created the attribute {name} in Brevo, as {kind}."))


async def create_list(api: Api, name: str) -> Made:
    try:
        if found := await list_named(api, name):
            message = f"Brevo already has a list named {name}, number {found.id}."
            return Made(Finding(level="ok", message=message), {"list_id": found.id})
        made = await api.post("/contacts/lists", {"name": name, "folderId": await _folder(api)}, 201, _Id)
    except Rejected as rejection:
        return _refused(f"Brevo would not create the list {name}: {rejection.message}")
    message = f"Created the list {name} in Brevo, which gave it the number {made.id}."
    return Made(Finding(level="ok", message=message), {"list_id": made.id})


async def list_named(api: Api, name: str) -> _Named | None:
    for offset in range(0, _LISTS_MAX, _PAGE):
        page = await api.page("/contacts/lists", list[_Named], {"limit": _PAGE, "offset": offset})
        if found := [one for one in page.rows if one.name == name]:
            return found[0]
        if len(page.rows) < _PAGE:
            require_whole(offset + len(page.rows), page.count)
            break
    return None


async def _folder(api: Api) -> int:
    """Every list is in one. The account's first will do."""
    page = await api.page("/contacts/folders", list[_Id], {"limit": 1, "offset": 0, "sort": "asc"})
    if page.rows:
        return page.rows[0].id
    return (await api.post("/contacts/folders", {"name": _FOLDER}, 201, _Id)).id


def _refused(message: str) -> Made:
    return Made(Finding(level="error", message=message))
