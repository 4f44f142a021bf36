"""The reader alone: what a file means, and how a wrong one is refused."""

import json
import re

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from waybill.syncfile import tree
from waybill.syncfile.errors import WrongFile
from waybill.syncfile.reader import SyncFile
from waybill_console.requests.base import BULK_MAX

SECRET = "hunter2hunter2"
CLEAN = """\
connections:
  crm: {type: brevo, api_key: "${KEY}"}
syncs:
  newsletter:
    destination: {connection: crm, stream: contacts, list_id: 7}
    filter: {city: Zürich}
"""


def read(text, **variables):
    return SyncFile("w.yaml", text if isinstance(text, bytes) else text.encode(), variables)


def refusal(text, **variables):
    with pytest.raises(WrongFile) as caught:
        read(text, **variables)
    assert SECRET not in json.dumps([caught.value.problems, caught.value.lines])
    return caught.value.problems


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        *[(text, text) for text in ("NO", "on", "yes", "01234", "1.10", "12:30", "2024-01-31")],
        *[(text, text) for text in ("1e3", "0x1F", "1_000", "+33612", "-0", ".inf", "=")],
        ("7", 7),
        ("-1.5", -1.5),
        ("1e-07", 1e-07),
        *[(text, text) for text in ("1e-7", "12e-07", "1e+03", "1e+999")],
        ("9" * 30, "9" * 30),
        ("true", True),
        ("False", False),
        ("'true'", "true"),
        ("!!str 7", "7"),
        ("~", None),
    ],
)
def test_a_value_means_what_was_typed(typed, meant):
    value = read(f"syncs:\n  a:\n    filter:\n      field: {typed}\n").content["syncs"]["a"]["filter"][
        "field"
    ]
    assert (value, type(value)) == (meant, type(meant))


def test_names_and_credentials_are_text_even_when_they_look_like_numbers():
    text = (
        "connections: {7: {password: 1234}}\nsyncs: {2024: {source: {connection: 7}}, on: {mapping: {1: 2}}}"
    )
    assert read(text).content == {
        "connections": {"7": {"password": "1234"}},
        "syncs": {"2024": {"source": {"connection": "7"}}, "on": {"mapping": {"1": "2"}}},
    }


def test_an_expression_is_text_even_when_it_looks_like_a_value():
    rule = read("syncs: {a: {where: true, mapping: {A: {expr: 1}}}}").content["syncs"]["a"]

    assert rule == {"where": "true", "mapping": {"A": {"expr": "1"}}}


@pytest.mark.parametrize(
    ("line", "fix"),
    [
        ('where: ! ("staff" in tags)', "put the value in quotes"),
        ('where: !("staff" in tags)', "put the whole expression in single quotes"),
        ('where: "VIP" in segments', "put the whole expression in single quotes"),
        ('mapping: {A: {expr: a ? "b" : "c"}}', "put the whole expression in single quotes"),
    ],
)
def test_an_expression_that_yaml_would_misread_is_refused(line, fix):
    [problem] = refusal(f"syncs:\n  a:\n    {line}\n")

    assert problem["message"].endswith(fix)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(encoding):
    saved = CLEAN.replace("\n", "\r\n").encode(encoding)
    assert read(saved, KEY="k").content == read(CLEAN, KEY="k").content


@pytest.mark.parametrize("secret", ["a: b #c", "*x\n- [y", "123", "${KEY}", r"\1"])
def test_a_variable_is_expanded_once_and_stays_text(secret):
    assert read(CLEAN, KEY=secret).content["connections"]["crm"]["api_key"] == secret


def test_a_doubled_dollar_escapes_a_variable():
    assert read("a: $${A} ${A} $5 $$", A="1").content == {"a": "${A} 1 $5 $$"}


def test_every_missing_variable_is_named_at_once():
    first, second = refusal("a: ${ONE}\nb:\n  c: x${TWO}\n", TWO="")
    assert (first["line"], second["line"], second["path"]) == (1, 3, ["b", "c"])
    assert "ONE is not set" in first["message"]
    assert "TWO is empty" in second["message"]


def test_a_missing_variable_that_aliases_repeat_is_not_reported_without_end():
    assert len(refusal(chain("${NONE}", "[@,@,@,@,@,@,@,@,@]", 4))) == 500


def test_own_keys_win_over_merged_ones_and_earlier_merges_over_later():
    text = "x-a: &a {p: 1, q: 1}\nx-b: &b {q: 2, r: 2}\nsyncs:\n  s:\n    p: 0\n    <<: [*a, *b]\n  t: *a\n"
    assert read(text).content == {"syncs": {"s": {"p": 0, "q": 1, "r": 2}, "t": {"p": 1, "q": 1}}}


@pytest.mark.parametrize(
    ("text", "line", "fix"),
    [
        ("syncs:\n\ta: 1\n", 2, "indent with spaces"),
        ("a:\n  schedule: */5 * * * *\n", 2, "cron line in quotes"),
        ("a:\n  schedule: * * * * *\n", 2, "cron line in quotes"),
        ("a: 1\nb: 2\na: 3\n", 3, "on line 1 and again on line 3"),
        ("a: 1\n---\nb: 2\n", 3, "second YAML document"),
        ("```yaml\na: 1\n```\n", 1, "remove the ```"),
        ("a:\n  b:\xa0x\n  c: 1\n", 2, "no-break"),
        ("a:\n\xa0\xa0b: 1\n", 2, "no-break"),
        ("", 1, "empty"),
        ("# nothing\n---\n", 1, "empty"),
        ("- a\n", 1, "starts with `connections:`"),
        (f"{SECRET}\n", 1, "the right file"),
        ("a: {key: ${KEY}}\n", 1, "needs quotes"),
        ("a: ${KEY:-x}\n", 1, "no default"),
        ("a: $KEY\n", 1, "needs braces"),
        ("a: {{ key }}\n", 1, "in quotes"),
        ("a: {b: 1\nc: 2\n", 2, "opens on line 1"),
        (f"a: '{SECRET}\nb: 2\n", 1, "quotes"),
        (f"a: *{SECRET}\n", 1, "in quotes"),
        (f"a: !{SECRET}\n", 1, "in quotes"),
        (f"a: @{SECRET}\n", 1, "in quotes"),
        (f"a: {SECRET}: x\n", 1, "holds a colon"),
        (f"a: 1\nb:{SECRET}\nc: 2\n", 2, "a colon and a space"),
        ("a: !!python/object/apply:os.getcwd []\n", 1, "YAML tag"),
        ("a: &a [*a]\n", 1, "finished &anchor"),
        ("a: {<<: 1}\n", 1, "alias of a mapping"),
        ("a: 1\nb: Zürich\n".encode("latin-1"), 2, "UTF-8"),
    ],
)
def test_a_wrong_file_names_the_line_and_the_fix(text, line, fix):
    (problem,) = refusal(text)
    assert (problem["file"], problem["line"]) == ("w.yaml", line)
    assert fix in problem["message"]


def chain(first, link, length):
    return f"a0: &a0 {first}\n" + "".join(
        f"a{n + 1}: &a{n + 1} {link.replace('@', f'*a{n}')}\n" for n in range(length)
    )


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        pytest.param(b"#" * (tree.BYTES_MAX + 1), "larger than 8 MiB", id="size"),
        pytest.param("a: " + "[" * 1_000_000, "20 levels", id="nesting"),
        pytest.param(chain("x", "[@]", 2000), "20 levels", id="nesting by alias"),
        pytest.param(chain("x", "[@,@,@,@,@,@,@,@,@]", 12), "aliases written out", id="many aliases"),
        pytest.param(chain("x" * 10**6, "[@,@,@,@,@]", 2), "aliases written out", id="long aliases"),
        pytest.param(chain("{k: v}", "{<<: [@,@,@,@,@,@,@,@,@]}", 9), "aliases written out", id="merges"),
    ],
)
def test_a_file_past_a_limit_is_refused(text, limit):
    assert re.search(limit, refusal(text)[0]["message"])


def test_the_most_syncs_with_connections_and_a_mapping_of_their_own_are_within_the_limits():
    mapping = "".join(f"      FIELD{n}: field{n}\n" for n in range(20))
    connections = """\
  shop@:
    type: shopify
    shop: shop@.myshopify.com
    access_token: ${KEY}
  crm@:
    type: brevo
    api_key: ${KEY}
"""
    sync = f"""\
  s@:
    source: {{connection: shop@, stream: customers}}
    destination: {{connection: crm@, stream: contacts, list_id: 7}}
    schedule: 15m
    mapping:
{mapping}"""

    def many(text):
        return "".join(text.replace("@", str(n)) for n in range(BULK_MAX))

    syncs = read(f"connections:\n{many(connections)}syncs:\n{many(sync)}", KEY="k").content["syncs"]
    assert syncs[f"s{BULK_MAX - 1}"]["mapping"]["FIELD19"] == "field19"


def test_the_consoles_problems_land_on_the_nearest_key():
    error = read(CLEAN, KEY="k").refused(
        [
            (["syncs", "newsletter", "destination", "list_id"], "wrong"),
            (["syncs", "newsletter", "source"], "missing"),
        ]
    )
    assert error.lines == [
        "w.yaml:4:3: syncs.newsletter.source: missing",
        "w.yaml:5:54: syncs.newsletter.destination.list_id: wrong",
    ]


@pytest.mark.parametrize(
    ("body", "key"),
    [
        (f"{{api_key:{SECRET}}}", f"api_key:{SECRET}"),
        (f"{{api_key: ab,{SECRET}}}", SECRET),
        (f"{{api_key={SECRET}: x}}", f"api_key={SECRET}"),
        ("{url: '${KEY}'}", "url"),
    ],
)
def test_a_secret_in_the_wrong_place_is_not_repeated(body, key):
    message = f"{SECRET!r} is wrong" if key == "url" else "unknown key"
    error = read(f"connections:\n  crm: {body}\n", KEY=SECRET).refused(
        [(["connections", "crm", key], message)]
    )
    assert error.lines[0].startswith("w.yaml:2:")
    assert SECRET not in json.dumps([error.problems, error.lines])


@given(st.text(st.characters(codec="utf-8", exclude_characters="$")))
def test_any_text_that_a_program_writes_is_read_back(text):
    assert read(yaml.safe_dump({"a": text})).content == {"a": text}
