"""The command that a halted rollout offers goes on with that rollout, and starts no wider one."""

import pytest

from waybill import clock
from waybill.models.rollout import Rollout, RolloutState
from waybill_cli.commands.rollouts import _next_step
from waybill_console.views.rollouts import RolloutView


@pytest.mark.parametrize(
    ("asked", "options"),
    [
        ({}, "--version 2"),
        ({"skip": ["acme", "globex"]}, "--version 2 --skip acme --skip globex"),
        ({"allow_removal": True}, "--version 2 --allow-removal"),
    ],
)
def test_going_on_keeps_the_version_and_the_options(asked, options):
    times = dict.fromkeys(("created_at", "held_until", "expires_at"), clock.now())
    rollout = Rollout(
        id="1", template="standard", version=2, by="ann", state=RolloutState.HALTED, **times, **asked
    )
    hint = _next_step(RolloutView.of(rollout).model_dump(mode="json") | {"undone_by": None})
    assert hint.splitlines()[-1] == f"To go on: waybill rollout start standard {options} --wait"
