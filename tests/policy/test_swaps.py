from types import SimpleNamespace

import pytest

from waybill.models.preview import Report
from waybill.models.run import Counts
from waybill.settings import Settings
from waybill_console.operations.syncs.swapping import Trial, with_leavers


@pytest.mark.parametrize(
    ("counts", "levels"),
    [
        ({"skipped": 100}, []),
        ({"left": 1}, []),
        ({"unchanged": 80, "left": 20}, []),
        ({"written": 100, "joined": 100, "left": 100}, ["warning"]),
        ({"unchanged": 1, "left": 99}, ["warning"]),
        ({"skipped": 2, "left": 2}, ["error"]),
        ({"skipped": 100, "left": 100}, ["error"]),
    ],
)
def test_a_rule_that_empties_a_list_is_not_published_unseen(counts, levels):
    report = Report.model_construct(binding=object(), counts=Counts(**counts), list_id="7")
    before = SimpleNamespace(publication=SimpleNamespace(list_id="7"))

    trial = with_leavers(Trial("newsletter", None, report, before, "preview"), Settings())

    assert [one.level for one in trial.report.findings] == levels
    assert bool(trial.flaw) == (levels == ["error"])
