"""Who is in an account, in 20 bytes a contact. It holds keyed hashes, and nothing about consent."""

from array import array
from bisect import bisect_left
from collections.abc import Collection, Iterable
from datetime import datetime
from hashlib import blake2b
from typing import Self

from msgspec import msgpack

from waybill_connectors.brevo.people.attributes import PHONES
from waybill_connectors.brevo.people.contact_format import Contact


class Roll:
    """In the order of a listing. Its hashes are short, so it may name too many, but never too few."""

    def __init__(self, secret: bytes, listed_at: datetime) -> None:
        self.listed_at = self.swept_at = listed_at
        """When its listing, and the last look for changes, began by Brevo's clock."""
        self._secret, self.ids = secret, array("q")
        self._addresses, self._numbers = array("I"), {name: array("I") for name in PHONES}

    @classmethod
    def unpacked(cls, secret: bytes, packed: bytes) -> Self:
        listed_at, swept_at, columns = msgpack.decode(
            packed, type=tuple[datetime, datetime, list[memoryview]]
        )
        roll = cls(secret, listed_at)
        roll.swept_at = swept_at
        for column, stored in zip(roll._columns, columns, strict=True):
            column.frombytes(stored)
        return roll

    def packed(self) -> bytes:
        return msgpack.encode((self.listed_at, self.swept_at, [memoryview(one) for one in self._columns]))

    def enter(self, contacts: Iterable[Contact]) -> None:
        columns = self._columns
        for contact in contacts:
            place, texts = (
                bisect_left(self.ids, contact.id),
                (contact.address, *map(contact.phones.get, PHONES)),
            )
            is_known = place < len(self.ids) and self.ids[place] == contact.id
            for column, value in zip(columns, (contact.id, *map(self._hash, texts)), strict=True):
                if is_known:
                    column[place] = value
                else:
                    column.insert(place, value)

    def places(self, addresses: Iterable[str]) -> list[int]:
        """Of the contacts that may have one of these addresses, rising."""
        wanted = set(map(self._hash, addresses))
        return [place for place, one in enumerate(self._addresses) if one in wanted]

    def held(self, numbers: Collection[str]) -> set[str]:
        """Those of them that some contact may have."""
        wanted = set(map(self._hash, numbers))
        found = set[int]().union(*map(wanted.intersection, self._numbers.values())) if wanted else set()
        return {number for number in numbers if self._hash(number) in found}

    @property
    def _columns(self) -> "list[array[int]]":
        return [self.ids, self._addresses, *self._numbers.values()]

    def _hash(self, text: str | None) -> int:
        return int.from_bytes(blake2b(text.encode(), key=self._secret, digest_size=4).digest()) if text else 0
