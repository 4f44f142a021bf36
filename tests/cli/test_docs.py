"""The examples in the docs, the help and examples/ work as they are written."""

import asyncio
import base64
import re
import shlex
import textwrap
from pathlib import Path

import pytest

from tests.cli.shell import CONTACTS, finished
from waybill.models.rule import Limits, Rule
from waybill_cli.commands import COMMANDS, NOUNS
from waybill_cli.grammar import parser_for
from waybill_cli.syncfile.reader import SyncFile

ROOT = Path(__file__).parents[2]
CLI, SYNC_FILE = ((ROOT / "docs" / name).read_text() for name in ("cli.md", "sync-file.md"))
EXAMPLES = sorted(ROOT.glob("examples/*.yaml"))
SECRETS = {
    "SHOPIFY_TOKEN": "shpat_example",
    "BREVO_API_KEY": "xkeysib-example",
    "HOOK_SECRET": f"whsec_{base64.b64encode(bytes(range(32))).decode()}",
}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page, re.DOTALL)


async def test_the_commands_in_the_manual_run_in_order(waybill, connections, shop, crm):
    waybill.write(connections, newsletter=CONTACTS)
    shell = waybill.having(BREVO_API_KEY=crm.new_key()["api_key"])
    await finished(await shell.start("sh", "-exc", "".join(blocks(CLI, "sh"))))
    assert crm.mailable() == shop.consenting()


async def test_the_yaml_in_the_manual_is_accepted(waybill):
    first, *rest = blocks(SYNC_FILE, "yaml")
    shell = waybill.having(**SECRETS)
    await shell("apply -f -", stdin=first)
    whole = [block for block in rest if re.search("^(connections|syncs):", block, re.MULTILINE)]
    parts = [first + textwrap.indent(block, "    ") for block in rest if block not in whole]
    await asyncio.gather(*(shell("apply -f - --dry-run", stdin=text) for text in whole + parts))


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.name)
async def test_an_example_is_accepted_and_previews_against_the_sandbox(waybill, connections, sandbox, path):
    await waybill.having(**SECRETS)("apply --dry-run -f", path)
    syncs = SyncFile.read(str(path), SECRETS).content["syncs"]
    waybill.write(connections | {"hook": sandbox.receiver().connection}, **syncs)
    await waybill("apply -f waybill.yaml")
    assert (await waybill("sync preview")).out.count("Digest") == len(syncs)


def test_the_manual_names_every_key_and_every_command():
    assert [key for key in [*Rule.model_fields, *Limits.model_fields] if f"`{key}`" not in SYNC_FILE] == []
    assert [one.words for one in COMMANDS if not re.search(f"`(waybill )?{one.words}[ `]", CLI)] == []


def test_each_commands_help_has_examples_that_parse():
    parser = parser_for("", COMMANDS, NOUNS)
    for command in COMMANDS:
        examples = re.findall(r"^ *waybill ([^>\n]*)", command.run.__doc__, re.MULTILINE)
        assert {parser.parse_args(shlex.split(line)).command.words for line in examples} == {command.words}
