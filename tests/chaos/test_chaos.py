"""`make chaos`: hundreds of faults leave every promise standing, and a broken promise is noticed."""

import math
import os
import secrets
import time
from collections import Counter
from pathlib import Path

import pytest

from tests.chaos.plan import DECK, plan
from tests.chaos.rig import SHORT
from tests.chaos.storm import FAULTS_A_WAVE, Storm

SEED = int(os.environ.get("CHAOS_SEED") or secrets.randbelow(10**6))
# What a skipped change shows as: a new person, an edit or an opt-out.
SKIPPED = {"lost", "stale", "consent"}
FAULTS = int(os.environ.get("CHAOS_FAULTS") or 500)
PAUSE = float(os.environ.get("CHAOS_PAUSE") or 1)
GIVEN = dict(pair.split("=", 1) for pair in os.environ.get("CHAOS_SETTINGS", "").split())
SETTINGS = {
    **SHORT,
    "WAYBILL_PRESENCE_LIFE": "3s",
    "WAYBILL_RUN_SLICE": "10s",
    "WAYBILL_RESUBSCRIBE_EVERY": "20s",
    **GIVEN,
}
MUST_HAPPEN = ["backfills read in parts", "imports", "Klaviyo imports", "order batches", "hint runs"]
MUST_HAPPEN_IN_TIME = [
    "verifications amid faults",
    "versions published",
    *(f"writes of {name}" for name in ("events", "carts", "opt_outs")),
]


async def weather(folder, database, faults, *, patience, whole=False):
    print(f"CHAOS_SEED={SEED} CHAOS_FAULTS={len(faults)}; the logs are in {folder / 'logs'}")
    async with Storm(folder, SEED, runners=3, settings=SETTINGS) as storm:
        await storm.rig.stack.add("scheduler")
        await storm.cast.add_core(database, waves=math.ceil(len(faults) / FAULTS_A_WAVE))
        if whole:
            await storm.add_everything("15s")
        await storm.rage(faults, PAUSE)
        return storm, await storm.findings(patience)


@pytest.mark.long
@pytest.mark.timeout(1500 + 10 * FAULTS)
async def test_every_promise_stands_through_all_faults(tmp_path, database, capsys):
    began = time.monotonic()

    storm, findings = await weather(tmp_path, database, plan(SEED, FAULTS), patience=300, whole=True)

    figures = storm.figures()
    with capsys.disabled():
        print(f"\nCHAOS_SEED={SEED}, {time.monotonic() - began:.0f} s")
        for name, number in [*sorted(storm.struck.items()), *figures.items()]:
            print(f"{number:8} {name}")
    assert not findings, f"CHAOS_SEED={SEED}\n" + "\n".join(map(": ".join, findings[:40]))
    assert figures["faults"] == FAULTS
    assert [name for name in MUST_HAPPEN if not figures[name]] == []
    if FAULTS >= 200:  # a shorter storm may end before these have had their turn
        assert [name for name in MUST_HAPPEN_IN_TIME if not figures[name]] == []


@pytest.mark.long
@pytest.mark.timeout(600)
async def test_a_short_storm_leaves_every_promise_standing(tmp_path, database):
    deck = [
        *("kill runner: after the write", "kill runner: before advance", "freeze runner: before reserve"),
        *("kill: registry", "flush: redis", "messages: repeat out of order", "lose answer: after complete"),
        *("source: garbage", "source: throttle"),
    ]

    storm, findings = await weather(
        tmp_path, database, plan(1, len(deck), dict.fromkeys(deck, 1)), patience=180
    )

    assert (findings, storm.struck.keys()) == ([], set(deck))


@pytest.mark.long
@pytest.mark.timeout(600)
@pytest.mark.parametrize(
    ("broken", "cards", "rules"),
    [
        ("cursor_order", ["kill runner: before reserve", "kill runner: after advance"], SKIPPED),
        ("fencing", ["freeze runner: before reserve", "freeze runner: before advance"], {"fencing"}),
        ("key_check", ["kill runner: after complete", "destination: error"], {"duplicates"}),
    ],
)
async def test_the_checker_goes_red(tmp_path, database, monkeypatch, capsys, broken, cards, rules):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).with_name("sabotage")), prepend=os.pathsep)
    monkeypatch.setenv("SABOTAGE", broken)

    _, findings = await weather(tmp_path, database, plan(SEED, 8, dict.fromkeys(cards, 1)), patience=25)

    found = Counter(rule for rule, _, _ in findings)
    with capsys.disabled():
        print(f"\nwith {broken} broken, the checker finds {dict(found)}")
    if "lost" in rules:
        assert "runs" not in found, "the runs had not ended, so what is missing may only be late"
    assert found.keys() & rules, f"CHAOS_SEED={SEED}"


def test_a_seed_gives_one_plan_with_every_fault_in_each_hundred():
    assert plan(7, 250) == plan(7, 250) != plan(8, 250)
    assert Counter(card for card, _ in plan(7, 200)[100:]) == DECK
