"""What an export writes, the reader gives back."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.console.harness import RULE
from waybill.models.rule import Rule
from waybill.syncfile.reader import SyncFile
from waybill.syncfile.writer import written
from waybill_cli.terminal import inert
from waybill_console.files.exporting import written_connection, written_rule
from waybill_console.rules.drafts import rule_id

AWKWARD = [
    "",
    "7",
    "1.0",
    "NO",
    "null",
    "true",
    "$HOME",
    "${A}",
    "$${A}",
    "a\n b\n",
    "\\ud83d😀",
    "a\xa0b",
    "<<",
]
VALUES = st.sampled_from([*AWKWARD, 0, 1.5, False]) | st.text(
    st.characters(exclude_categories=["Cs"]), max_size=8
)


def printed(file):
    return "".join(f"{inert(line).rstrip()}\n" for line in written(file).removesuffix("\n").split("\n"))


@pytest.mark.parametrize("form", [printed, json.dumps])
@given(VALUES, st.sampled_from(["A", "7", "true", "a\xa0b", "<<"]), st.booleans())
def test_a_rule_comes_back_as_it_was(form, value, key, mapped):
    mapping = {key: {"value": value}, "B": key, "C": {"from": "email", "default": value}} if mapped else {}
    rule = Rule(**RULE | {"mapping": mapping, "filter": {key: value}, "limits": {"attempts": 5}})

    text = form({"syncs": {"007": written_rule(rule)}})

    assert rule_id(Rule(**SyncFile("w.yaml", text.encode(), {}).content["syncs"]["007"])) == rule_id(rule)


@pytest.mark.parametrize("form", [printed, json.dumps])
@pytest.mark.parametrize("number", [1e-07, -1.5e-07, 1e16, 5e-324, 1e308, 0.00012345678901234567, 1.0])
def test_a_number_comes_back_as_a_number_and_its_spelling_as_text(form, number):
    text = form({"uses": {"standard": {"values": [number, str(number)]}}})

    values = SyncFile("w.yaml", text.encode(), {}).content["uses"]["standard"]["values"]

    assert [(one, type(one)) for one in values] == [(number, float), (str(number), str)]


def test_no_two_secrets_share_a_variable():
    names = ["a-b", "a_b", "a.b", "A-b", "a--b", "a", "b", "a__b", "a-b-", "1a"]
    settings = {"type": "brevo", "api_key": "hidden"}

    keys = [written_connection(one, other, settings)["api_key"] for one in names for other in names]

    assert len(set(keys)) == len(keys)
    assert all(key[2:-1].isidentifier() for key in keys)
    assert "${A_B__A__API_KEY}" in keys
