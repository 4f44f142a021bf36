"""Checks what the files say of a workspace, against what it has. It does no I/O.

A file may come without its secrets. A setting that is still `${NAME}` then stands for the stored value.
"""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from waybill.crypto import Vault
from waybill.models.alert import ChannelSettings
from waybill.models.rule import Rule
from waybill.models.sync import Connection, Workspace
from waybill.models.template import Use
from waybill.store.connections import open_settings
from waybill.syncfile.variables import unescaped, unset
from waybill_console.errors import Path, Problem, Refusal
from waybill_console.files.channels import check_channel
from waybill_console.files.declarations import Declaration
from waybill_console.files.syncfile import SyncFile, Wanted, entries
from waybill_console.fleet.expansion import Expansion
from waybill_console.rules.drafts import connections_of

_NONE_STORED = "no value is stored for this yet, so it cannot be kept; give it"
_NOT_ELSEWHERE = "a stored secret is never sent to another place; give it again"
_LACKING = object()
_DEPTH_MAX = 16


class Secrets(Enum):
    """What `${NAME}` means in a connection or a channel. Where it is no text, `$${` writes one."""

    GIVEN = auto()
    """It is text like any other."""
    KEPT = auto()
    """The stored value, which must exist, and must go on leading to the same place."""
    UNKNOWN = auto()
    """The stored value if there is one. The result is fit only to be compared."""


@dataclass(frozen=True)
class Held:
    """What a workspace has, apart from its syncs. It is empty for one that does not exist."""

    workspace: Workspace | None
    vault: Vault | None
    connections: Mapping[str, Connection]
    channels: Mapping[str, ChannelSettings]
    uses: Mapping[str, Use]
    invited: Mapping[str, str]
    """The type of each connection that will exist once its merchant has agreed."""

    def settings(self, section: str, name: str) -> dict[str, Any]:
        """With the secrets and the type. Empty if there is no such connection or channel."""
        if section == "channels":
            return self.channels[name].model_dump(mode="json") if name in self.channels else {}
        one = self.connections.get(name)
        return {"type": one.type, **open_settings(self.vault, one)} if one and self.vault else {}


class Wish:
    """What the files ask of one workspace. It is whole only if there are no `problems`."""

    def __init__(self, declared: Declaration, held: Held, expansion: Expansion, secrets: Secrets) -> None:
        self.expansion = expansion
        self.workspace, self.requires_approval, self.held = (
            declared.workspace,
            declared.requires_approval,
            held,
        )
        self.connections: dict[str, Wanted] = {}
        self.channels: dict[str, ChannelSettings] = {}
        self.rules: dict[str, Rule] = {}
        self.kept: dict[tuple[str, str], list[str]] = {}
        """By section and name, the keys that were given their stored values."""
        self.unchecked: dict[tuple[str, str], list[str]] = {}
        """Likewise, those that have no stored value. Such an entry is left out of those above."""
        self._sections, self._secrets = declared.sections, secrets
        self.problems = [declared.placed(one) for one in self._check()]

    def changes_connection(self, name: str) -> bool:
        wanted = self.connections[name]
        return self.held.settings("connections", name) != {"type": wanted.type, **wanted.settings.revealed()}

    def awaited_by(self, sync: str) -> set[str]:
        """The connections of this sync whose merchant has not agreed yet."""
        used = connections_of(self.rules[sync])
        return {one for one in used if one in self.held.invited and one not in self.connections}

    def _check(self) -> Iterator[Problem]:
        connections, channels = self._filled("connections"), self._filled("channels")
        types = {**self.held.invited, **{name: one.type for name, one in self.held.connections.items()}}
        for (section, name), keys in self.unchecked.items():
            if section == "connections":
                types[name] = _type_of(self._sections[section][name])
            if self._secrets is Secrets.KEPT:
                yield from (Problem(path=(section, name, key), message=_NONE_STORED) for key in keys)
        yield from self.expansion.problems
        try:
            file = SyncFile(types, connections=connections, syncs=self.expansion.syncs)
            self.connections, self.rules = file.connections, file.rules
        except Refusal as refusal:
            yield from map(self.expansion.located, refusal.error.problems)
        yield from entries("channels", channels, self._channel)
        for (section, name), keys in self.kept.items() if self._secrets is Secrets.KEPT else ():
            if self._leads_elsewhere(section, name):
                yield Problem(path=(section, name, keys[0]), message=_NOT_ELSEWHERE)

    def _channel(self, name: str, written: dict[str, Any], at: Path) -> Iterator[Problem]:
        try:
            self.channels[name] = check_channel(written, at)
        except Refusal as refusal:
            yield from refusal.error.problems

    def _filled(self, section: str) -> dict[str, Any]:
        if self._secrets is Secrets.GIVEN:
            return self._sections[section]
        filled: dict[str, Any] = unescaped(self._sections[section])
        for name, entry in self._sections[section].items():
            if not (isinstance(entry, dict) and (keys := [key for key in entry if _is_open(entry[key])])):
                continue
            stored = self.held.settings(section, name)
            known = stored if stored.get("type") == _type_of(entry) else {}
            values = {key: _kept(entry[key], known.get(key)) for key in keys}
            if lacking := [key for key in keys if values[key] is _LACKING]:
                self.unchecked[section, name] = lacking
                del filled[name]
            else:
                self.kept[section, name] = keys
                filled[name] |= values
        return filled

    def _leads_elsewhere(self, section: str, name: str) -> bool:
        if section == "channels":
            return name in self.channels and self.channels[name].target != self.held.channels[name].target
        return (
            name in self.connections and self.connections[name].target != self.held.connections[name].target
        )


def _is_open(value: object) -> bool:
    return unset(value if isinstance(value, str) else json.dumps(value), {})


def _kept(written: object, stored: object, depth: int = _DEPTH_MAX) -> object:
    """Only what names a variable takes its stored value, so that a change beside it shows.

    A text is kept whole. Matching its other parts would let a caller guess a secret letter by letter.
    """
    if not _is_open(written):
        return unescaped(written)
    if depth and isinstance(written, list):
        places = dict(enumerate(stored)) if isinstance(stored, list) else {}
        items = [_kept(item, places.get(place), depth - 1) for place, item in enumerate(written)]
        return _LACKING if _LACKING in items else items
    if depth and (nested := _as_object(written)):
        known = _as_object(stored)
        values = {key: _kept(item, known.get(key), depth - 1) for key, item in nested.items()}
        if _LACKING in values.values():
            return _LACKING
        return stored if values == known else json.dumps(values) if isinstance(written, str) else values
    return _LACKING if stored is None else stored


def _as_object(value: object) -> dict[str, Any]:
    """Empty if it is none. A tap's config is stored as JSON text, and may be written so."""
    with suppress(ValueError, RecursionError):
        value = json.loads(value) if isinstance(value, str) else value
    return value if isinstance(value, dict) else {}


def _type_of(entry: Mapping[str, Any]) -> str:
    return str(entry.get("type")).lower()
