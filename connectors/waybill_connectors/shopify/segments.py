"""Which segments customers are in. No customer has a field for that, and no listing tells of a change.

A few people are asked about one by one. For a long walk, each segment's members are listed once.
"""

import asyncio
from collections.abc import Sequence
from difflib import get_close_matches
from functools import cache
from typing import Annotated

from more_itertools import chunked
from msgspec import Meta, Struct

from waybill_connectors import Asked, Failure, RunError
from waybill_connectors.shopify.client import Client
from waybill_connectors.shopify.documents import PAGE_INFO, one_line, points
from waybill_connectors.shopify.errors import malformed
from waybill_connectors.shopify.listing import Gid, PageInfo, number
from waybill_connectors.shopify.nested import every
from waybill_connectors.shopify.shapes import Reference

SEGMENTS = one_line(f"""
    query Segments($after: String) {{
      segments(first: 250, after: $after) {{ nodes {{ id name }} {PAGE_INFO} }}
    }}""")
_PAGE = 1000
MEMBERS = one_line(f"""
    query SegmentMembers($id: ID!, $after: String) {{
      customerSegmentMembers(segmentId: $id, first: {_PAGE}, after: $after) {{
        totalCount edges {{ node {{ id }} }} {PAGE_INFO}
      }}
    }}""")
_SEGMENTS_MAX = 250
"""Shopify takes no longer list of ids."""
_FEW = 100
_MEMBERS_MAX = 100_000
"""More would take most of a slice to list, and each slice lists them anew."""


@cache
def memberships(people: int) -> str:
    declared = " ".join(f"$c{n}: ID!" for n in range(people))
    asked = " ".join(
        f"c{n}: customerSegmentMembership(customerId: $c{n}, segmentIds: $ids) "
        "{ memberships { segmentId isMember } }"
        for n in range(people)
    )
    return f"query SegmentMemberships($ids: [ID!]! {declared}) {{ {asked} }}"


class _Segment(Struct):
    id: Gid
    name: str


class _Edge(Struct, gc=False):
    node: Reference


class _Members(Struct, rename="camel"):
    total_count: int
    edges: Annotated[list[_Edge], Meta(max_length=_PAGE)]
    page_info: PageInfo


class _Membership(Struct, rename="camel", gc=False):
    segment_id: Gid
    is_member: bool


class _Memberships(Struct, gc=False):
    memberships: list[_Membership]


class Segments:
    def __init__(self, client: Client, asked: Asked) -> None:
        self._client, self._asked, self._reading = client, asked, asyncio.Lock()
        self._names: dict[str, list[str]] | None = None
        self._listed = False
        self._members: dict[str, set[str]] | None = None
        self._lately: dict[str, set[str]] = {}
        """What was learned of single people, which a listing from earlier must not overrule."""

    async def names(self) -> dict[str, list[str]]:
        """By a segment's id, what the rule calls it. One that is gone must not pass for an empty one."""
        async with self._reading:
            if self._names is None:
                self._names = self._named(await every(self._client, SEGMENTS, "segments", _Segment))
            return self._names

    async def of(self, people: Sequence[str]) -> list[list[str]]:
        """For each of these customers, the names of their segments."""
        names = await self.names()
        members = await self._members_of(list(names)) if len(people) > _FEW else None
        if members is None:
            found = await self._ask_about(people, list(names)) if names else {}
            if len(people) <= _FEW and len(self._lately) < _MEMBERS_MAX:
                self._lately |= found
        else:
            found = {one: {id for id in names if one in members[id]} for one in people}
            found |= {one: self._lately[one] for one in people if one in self._lately}
        return [sorted(name for id in found.get(one, ()) for name in names[id]) for one in people]

    def _named(self, segments: list[_Segment]) -> dict[str, list[str]]:
        whole = self._asked.whole
        names = {one.id: [one.name] for one in segments if whole}
        for item in sorted(self._asked.items):
            # A field that is read whole holds the shop's spellings, which no other would match.
            found = [one for one in segments if one.name == item] or [
                one
                for one in segments
                if not whole and item.casefold() in (one.name.casefold(), number(one.id))
            ]
            if not found:
                close = get_close_matches(item, [one.name for one in segments], 1)
                fix = f'did you mean "{close[0]}"?' if close else "bring it back, or change the sync"
                raise RunError(Failure.NODE_FAILED, f'read: Shopify has no segment "{item[:100]}"; {fix}')
            if not whole:
                names.setdefault(found[0].id, []).append(item)
        if len(names) > _SEGMENTS_MAX:
            detail = f'read: a rule can read {_SEGMENTS_MAX} segments; name them, as in "VIP" in segments'
            raise RunError(Failure.NODE_FAILED, detail)
        return names

    async def _members_of(self, ids: list[str]) -> dict[str, set[str]] | None:
        """None unless each listing is known to be whole."""
        async with self._reading:
            if not self._listed:
                self._members, self._listed = await self._list_all(ids), True
            return self._members

    async def _list_all(self, ids: list[str]) -> dict[str, set[str]] | None:
        members, room = {}, _MEMBERS_MAX
        for id in ids:
            if (listed := await self._list(id, room)) is None:
                return None
            members[id], room = listed, room - len(listed)
        return members

    async def _list(self, id: str, room: int) -> set[str] | None:
        """No order is promised, so if the count moves meanwhile, a page may have skipped someone."""
        members, counts, after = set[str](), set[int](), None
        while True:
            variables, before = {"id": id, "after": after}, len(members)
            answer = await self._client.query(
                MEMBERS, variables, root="customerSegmentMembers", shape=_Members, points=points(_PAGE, 1)
            )
            page = answer.value
            counts.add(page.total_count)
            members.update(number(edge.node.id) for edge in page.edges)
            if len(counts) > 1 or max(page.total_count, len(members)) > room:
                return None
            if not page.page_info.has_next_page or len(members) == before:
                return members if len(members) == page.total_count else None
            after = page.page_info.end_cursor

    async def _ask_about(self, people: Sequence[str], ids: list[str]) -> dict[str, set[str]]:
        found = {}
        for few in chunked(people, _FEW):
            some = {f"c{n}": one for n, one in enumerate(few)}
            variables = {"ids": ids} | {name: f"gid://shopify/Customer/{one}" for name, one in some.items()}
            answer = await self._client.query(
                memberships(len(some)),
                variables,
                root=None,
                shape=dict[str, _Memberships],
                points=2 * len(some),
            )
            for name, person in some.items():
                told = answer.value[name].memberships if name in answer.value else []
                if {one.segment_id for one in told} != set(ids):
                    raise malformed("an answer that leaves out a segment")
                found[person] = {one.segment_id for one in told if one.is_member}
        return found
