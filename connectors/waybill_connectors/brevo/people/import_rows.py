"""Which writes may go in an import, and which of them can share one.

An import puts every row on its list, blocklisted or not, and merges two contacts if a row has the address
of one and the number of the other. So a search first shows what Brevo holds, and no import both creates
contacts and updates them.

A write for                              goes
no contact, with a number that is free   in an import that leaves existing contacts alone
a contact, whose numbers stay or go      in an import that updates, and carries no number
a contact that may not join the list     singly, without the list
any other number                         singly, where Brevo refuses a clash
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from waybill_connectors import Write
from waybill_connectors.brevo.people.attributes import CLEAR, PHONES, Schema
from waybill_connectors.brevo.people.census import Census
from waybill_connectors.brevo.people.contact_format import Contact
from waybill_connectors.toolbox import SECOND, clock

_FRESH = 30 * SECOND


class Shape(NamedTuple):
    """What the rows of one import have in common."""

    creates: bool
    columns: tuple[str, ...] = ()
    """The attributes of an update. It clears empty ones, so a row that lacks a column could lose a value."""

    def row(self, attributes: Mapping[str, Any]) -> dict[str, Any]:
        if self.creates:
            return {name: value for name, value in attributes.items() if value != CLEAR}
        return {name: value for name, value in attributes.items() if name in self.columns}

    @property
    def flags(self) -> dict[str, bool]:
        return {"updateExistingContacts": not self.creates, "emptyContactsAttributes": not self.creates}


class _Row(NamedTuple):
    phones: dict[str, str]
    others: tuple[str, ...]
    """The names of its other attributes."""

    @classmethod
    def of(cls, attributes: Mapping[str, Any]) -> "_Row":
        phones = {name: attributes[name] for name in PHONES if name in attributes}
        return cls(phones, tuple(name for name in attributes if name not in phones))


class Sorter:
    def __init__(self, census: Census, list_id: int) -> None:
        self._census, self._list_id = census, list_id
        self.contacts: dict[str, Contact | None] = {}
        """What the last search showed of the writes' addresses."""
        self._shapes: dict[str, Shape | None] = {}
        self._sorted_at = clock.now()

    async def sort(self, schema: Schema, writes: Sequence[Write]) -> dict[Shape, list[Write]]:
        """Leaves out the writes that go singly. Brevo is searched anew unless it just was for these."""
        if clock.now() - self._sorted_at > _FRESH or any(one.key not in self._shapes for one in writes):
            await self._list(schema, writes)
        groups = defaultdict(list)
        for write in writes:
            if shape := self._shapes[write.key]:
                groups[shape].append(write)
        return groups

    def forget(self) -> None:
        self.contacts, self._shapes = {}, {}

    async def _list(self, schema: Schema, writes: Sequence[Write]) -> None:
        self.forget()
        rows = [_Row.of(schema.convert(write)[0]) for write in writes]
        claims = Counter(number for row in rows for number in set(row.phones.values()) - {CLEAR})
        found = await self._census.search(
            {one.address or "" for one in writes}, numbers=claims, attributes=PHONES
        )
        claims.update(found.held)
        self.contacts = found.contacts
        self._shapes = {one.key: self._shape(one, row, claims) for one, row in zip(writes, rows, strict=True)}
        self._sorted_at = clock.now()

    def _shape(self, write: Write, row: _Row, claims: Counter[str]) -> Shape | None:
        if (contact := self.contacts.get(write.address or "")) is None:
            # Where the account was too large to list, the engine's word and the import's flag must do.
            is_new = write.address in self.contacts or write.first
            free = all(claims[number] <= 1 for number in row.phones.values())
            return Shape(creates=True) if is_new and free else None
        held = contact.phones
        changed = {name for name, number in row.phones.items() if number != held.get(name, CLEAR)}
        if any(row.phones[name] != CLEAR for name in changed):
            return None
        if not (contact.is_on(self._list_id) or contact.may_join(self._list_id)):
            return None
        return Shape(False, tuple(sorted((*row.others, *changed))))
