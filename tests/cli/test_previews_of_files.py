"""`sync preview -f` of a rule that cannot be tried yet."""

from argparse import Namespace
from unittest.mock import Mock

import pytest

from waybill_cli.commands.previews import _make_all, _of_files
from waybill_console.views.files import AppliedSync

NOTE = "The merchant has not agreed to shop yet. Apply again once they have."


@pytest.mark.parametrize("names", [[], ["news"]])
def test_a_rule_that_waits_for_its_merchant_is_not_taken_for_the_published_one(monkeypatch, names):
    waiting = AppliedSync(workspace="acme", name="news", result="waiting", state="active", note=NOTE)
    plan = {"to_publish": [], "connections": [], "syncs": [waiting.model_dump(mode="json")]}
    monkeypatch.setattr(
        "waybill_cli.files.Files", Mock(return_value=Mock(all=[], post=Mock(return_value=plan)))
    )
    args = Namespace(names=names)

    [found] = _make_all(_of_files(Mock(), args), refusals_too=True)

    assert (found["sync"], found["digest"], found["error"]["message"]) == ("news", None, NOTE)
