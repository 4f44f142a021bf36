"""Writes a sync file so that the reader gives every value back as it is."""

import re
from collections.abc import Mapping
from typing import Any

import yaml

_FLOAT = "tag:yaml.org,2002:float"


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _text(dumper: _Dumper, text: str) -> yaml.Node:
    style = None
    if not text.replace("\n", "").isprintable():
        style = '"'
    elif "\n" in text:
        style = "|"
    elif text.startswith("$"):  # without quotes, $NAME is taken for a slip
        style = '"'
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


def _number(dumper: _Dumper, number: float) -> yaml.Node:
    """YAML's own spelling of 1e-07 is 1.0e-07, which the reader would keep as text."""
    return dumper.represent_scalar(_FLOAT, str(number))


_Dumper.add_representer(str, _text)
_Dumper.add_representer(float, _number)
# So such a number needs no tag, and a text that looks like one gets quotes.
_Dumper.add_implicit_resolver(_FLOAT, re.compile(r"-?[0-9]e[+-][0-9]+$"), list("-0123456789"))


def written(content: Mapping[str, Any]) -> str:
    return yaml.dump(content, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=float("inf"))
