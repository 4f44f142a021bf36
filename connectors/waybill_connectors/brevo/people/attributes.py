"""An account's contact attributes: which a mapping may fill, with what, and whether they read back right."""

import re
from collections.abc import Collection, Iterable, Mapping
from difflib import get_close_matches
from typing import Any

from msgspec import Struct

from waybill_connectors import SMS, Write, values

CLEAR = ""
"""Brevo ignores null."""
PHONES = ("SMS", "LANDLINE_NUMBER")
"""Each is unique in an account, so a write can clash on it and an import can merge contacts through it."""
NAMES = {
    "FIRSTNAME": ("FIRSTNAME", "PRENOM", "VORNAME", "NOMBRE", "NOME", "FIRST_NAME"),
    "LASTNAME": ("LASTNAME", "NOM", "NACHNAME", "APELLIDOS", "COGNOME", "SOBRENOME", "LAST_NAME"),
}
"""An account's first attributes are named in its language."""
_FORBIDDEN = {
    "EMAIL": "Brevo would rename the contact and lift its block; remove it, as the address is always sent",
    "EXT_ID": "Brevo renames and merges contacts by it; map the id to a text attribute such as SHOPIFY_ID",
    "WHATSAPP": "no source proves consent to WhatsApp; map the number to a text attribute such as PHONE",
}


def can_be_created(name: str) -> bool:
    """Brevo's own attributes have a meaning that a new one of that name would lack."""
    return name not in (*PHONES, *_FORBIDDEN) and bool(re.fullmatch("[A-Z_][A-Z0-9_]{0,49}", name))


class _Choice(Struct, rename="camel"):
    label: str
    value: int | str
    value_str: str | None = None

    @property
    def code(self) -> int | str:
        return self.value if self.value_str in (None, str(self.value)) else str(self.value_str)


class Attribute(Struct, rename="camel"):
    name: str
    category: str
    type: str | None = None
    enumeration: list[_Choice] | None = None
    multi_category_options: list[str] | None = None

    def convert(self, value: object, zone: str) -> object:
        """Raises ValueError for a value that Brevo would drop."""
        if values.blank(value):
            return CLEAR
        if self.name in PHONES:
            return values.phone(value)
        if self.category == "category":
            choices = self.enumeration or []
            by_code = {str(choice.code): choice.code for choice in choices}
            return _pick(value, by_code | {choice.label: choice.code for choice in choices})
        match self.type:
            case "float" | "id":
                return values.number(value)
            case "date":
                return values.day(value, zone)
            case "boolean":
                return values.boolean(value)
            case "multiple-choice":
                options = {option: option for option in self.multi_category_options or []}
                items = value if isinstance(value, list | tuple) else [value]
                return list(dict.fromkeys(_pick(item, options) for item in items))
        return values.text(value)

    def agrees(self, sent: Any, found: Any) -> bool:
        if values.blank(sent) or values.blank(found):
            return values.blank(sent) and values.blank(found)
        if self.name in PHONES:
            return bool(sent.lstrip("+") == str(found).lstrip("+"))
        if isinstance(sent, list):
            return isinstance(found, list) and sorted(sent) == sorted(map(str, found))
        if self.type in ("float", "id"):
            return isinstance(found, int | float) and float(sent) == found
        written, kept = str(sent).strip(), str(found)[:10] if self.type == "date" else str(found).strip()
        return kept == written or kept == values.without_exponents(written)


def _pick(value: object, options: Mapping[str, int | str]) -> int | str:
    written = values.text(value).strip()
    if written in options:
        return options[written]
    alike = {code for label, code in options.items() if label.casefold() == written.casefold()}
    if len(alike) != 1:
        raise ValueError("not among the attribute's options")
    return alike.pop()


class Schema:
    """A mapping laid over the account's attributes."""

    def __init__(self, attributes: Iterable[Attribute], mapped: Collection[str] | None) -> None:
        self._known = {attribute.name.upper(): attribute for attribute in attributes}
        self.targets: dict[str, Attribute] = {}
        """By mapped name."""
        self.problems: list[str] = []
        unknown = {name.upper(): name for name in mapped or () if name.upper() not in self._known}
        self.missing = [name for upper, name in unknown.items() if can_be_created(upper)]
        """The mapped names that could be created."""
        if mapped is None:
            for name, spellings in NAMES.items():
                if found := [self._known[spelling] for spelling in spellings if spelling in self._known]:
                    self.targets[name] = found[0]
        for name in mapped or ():
            if problem := self._problem(name.upper()):
                self.problems.append(problem)
            else:
                self.targets[name] = self._known[name.upper()]

    def convert(self, write: Write) -> tuple[dict[str, Any], list[str]]:
        """The attributes to send, and a note for each that does not fit.

        A note makes the run Partial. So there is none for what the owner never asked to have sent: a
        number without consent to SMS, or a name of the default mapping that the account has no place for.
        """
        attributes, notes = {}, []
        for name, value in write.data.items():
            target = self.targets.get(name)
            if target and (target.name != "SMS" or write.channels >= SMS):
                try:
                    attributes[target.name] = target.convert(value, write.zone)
                except ValueError as error:
                    notes.append(f"{target.name} was left out: {error}.")
                    if target.name in PHONES:
                        # An earlier number may be someone else's by now.
                        attributes[target.name] = CLEAR
        return attributes, notes

    def agrees(self, sent: Mapping[str, Any], found: Mapping[str, Any] | None) -> bool:
        return not self.differing(sent, found or {})

    def differing(self, sent: Mapping[str, Any], found: Mapping[str, Any]) -> list[str]:
        return [name for name in sent if not self._known[name.upper()].agrees(sent[name], found.get(name))]

    def _problem(self, name: str) -> str | None:
        if name in _FORBIDDEN:
            return f"{name} cannot be mapped: {_FORBIDDEN[name]}"
        if name not in self._known:
            spellings = next((group for group in NAMES.values() if name in group), ())
            offered = self._known.keys() - _FORBIDDEN.keys()
            close = [other for other in spellings if other in offered] or get_close_matches(name, offered, 1)
            fix = "create it" if can_be_created(name) else "use a name of up to 50 letters, digits and _"
            fix += f" or map {close[0]}" if close else ""
            return f"Brevo has no attribute {name} and would drop it in silence; {fix}"
        attribute = self._known[name]
        if attribute.category not in ("normal", "category"):
            return f"{name} is a {attribute.category} attribute, which cannot be written; map a normal one"
        if attribute in self.targets.values():
            return f"{name} is mapped twice; remove one of its spellings"
        return None
