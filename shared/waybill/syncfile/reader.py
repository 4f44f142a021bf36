"""Gives a sync file's text its meaning. A value arrives as it was typed, or the file is refused."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from waybill.syncfile import tree
from waybill.syncfile.errors import Problem, WrongFile
from waybill.syncfile.tree import Malformed, Node
from waybill.syncfile.variables import conceal, escaped, expand, growth, unset

Place = tuple[str | int, ...]
Keep = Callable[[Place, str], bool]
"""Whether the value at a place is left as it was typed, with its `${...}`."""

_WITH_SECRETS = ("connections", "channels")
_PROBLEMS_MAX = 500
_BRACELESS = re.compile(r"\$[A-Z_][A-Z0-9_]*")
_NUMBER = re.compile(r"-?[0-9]{1,18}(\.[0-9]{1,20})?(e[+-][0-9]{2,3})?")
_NULLS = {"", "~", "null", "Null", "NULL"}
_BOOLEANS = {"true": True, "True": True, "TRUE": True, "false": False, "False": False, "FALSE": False}


def unset_secrets(variables: Mapping[str, str]) -> Keep:
    """For work that can do without the secrets."""
    return lambda place, text: place[0] in _WITH_SECRETS and unset(text, variables)


class SyncFile:
    """`content` is what the console is sent. Raises WrongFile for a file that cannot be read."""

    def __init__(
        self, name: str, text: bytes, variables: Mapping[str, str], keep: Keep | None = None
    ) -> None:
        self.name, self._variables, self._keep = name, variables, keep
        self._problems: list[Problem] = []
        self._growth = 0
        try:
            self._root = tree.parse(text)
        except Malformed as fault:
            raise WrongFile([self._problem(fault.node, (), fault.message)]) from None
        if not isinstance(self._root.value, dict):
            message = "a sync file starts with `connections:` or `syncs:`; check that this is the right file"
            raise WrongFile([self._problem(self._root, (), message)])
        self.content = {
            key: self._value(node, (key,))
            for key, (_, node) in self._root.value.items()
            if not key.startswith("x-")
        }
        if self._problems:
            raise WrongFile(self._problems)

    def refused(self, problems: Iterable[tuple[Sequence[str | int], str]]) -> WrongFile:
        return WrongFile([self.located(tuple(path), message) for path, message in problems])

    def _value(self, node: Node, place: Place) -> Any:
        if isinstance(node.value, dict):
            return {key: self._value(child, (*place, key)) for key, (_, child) in node.value.items()}
        if isinstance(node.value, list):
            return [self._value(child, (*place, index)) for index, child in enumerate(node.value)]
        if "$" in node.value:
            return self._expanded(node.value, node, place)
        if not node.plain:
            return node.value
        if node.value in _NULLS:
            return None
        return node.value if _is_text(place) else _typed(node.value)

    def _expanded(self, text: str, node: Node, place: Place) -> str:
        if self._keep and self._keep(place, text):
            return text
        self._growth += growth(text, self._variables)
        if self._growth > tree.BYTES_MAX:
            message = f"the file's variables add up to more than {tree.BYTES_MAX >> 20} MiB; split the file"
            raise WrongFile([self._problem(node, place, message)])
        try:
            if node.plain and _BRACELESS.fullmatch(text):
                raise ValueError("a variable needs braces, as in ${NAME}; if the $ is meant, use quotes")
            value = expand(text, self._variables)
        except ValueError as error:
            self._problems.append(self._problem(node, place, str(error)))
            if len(self._problems) == _PROBLEMS_MAX:  # aliases can repeat one fault without end
                raise WrongFile(self._problems) from None
            return ""
        # Where variables may be left, the console would take a `${` in a password for one.
        return str(escaped(value)) if self._keep and place[0] in _WITH_SECRETS else value

    def located(self, path: Place, message: str) -> Problem:
        """An objection of the console's, at the line of the nearest key on its path."""
        key = node = self._root
        for depth, step in enumerate(path):
            if isinstance(node.value, dict) and step in node.value:
                key, node = node.value[str(step)]
            elif isinstance(node.value, list) and isinstance(step, int) and step < len(node.value):
                key = node = node.value[step]
            else:
                break
            # In {api_key: ab,cd} the rest of the secret reads as a key with no value.
            if path[0] in _WITH_SECRETS and depth == 2 and node.value == "" and node.plain:
                fix = "write `key: value`, with quotes around a value that holds a comma"
                return self._problem(key, path[:2], f"this key has no value; {fix}")
        if isinstance(node.value, str):
            message = conceal(message, node.value, self._variables)
        return self._problem(key, path, message)

    def _problem(self, node: Node | None, place: Place, message: str) -> Problem:
        return {
            "file": self.name,
            "line": node.line if node else 1,
            "column": node.column if node else 1,
            "path": [tree.shown(step) if isinstance(step, str) else step for step in place],
            "message": message,
        }


def _is_text(place: Place) -> bool:
    """Whether a name, an expression or a credential stands here, which digits alone do not make a number."""
    match place:
        case ("connections" | "channels" | "workspace", *_):
            return True
        case ("syncs", _, "source" | "destination", "connection" | "stream"):
            return True
        case ("syncs", _, "mapping", _) | ("syncs", _, "mapping", _, "from" | "expr") | ("syncs", _, "where"):
            return True
    return False


def _typed(text: str) -> str | bool | int | float:
    """A number only if it reads back as it was typed, so 01234, 1.10 and 12:30 stay text, like NO."""
    if found := _NUMBER.fullmatch(text):
        number = float(text) if found[1] or found[2] else int(text)
        return number if str(number) == text else text
    return _BOOLEANS.get(text, text)
