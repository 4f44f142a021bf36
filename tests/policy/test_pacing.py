"""How large a walk's batches are, and when a backfill gives way."""

import gc
import time
import weakref
from types import SimpleNamespace
from unittest.mock import AsyncMock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.policy.test_decisions import ENDS
from waybill.clock import SECOND
from waybill.models.rule import Limits, Rule
from waybill_runner.control import Stop
from waybill_runner.mapping import mapper, sieve, trimmer
from waybill_runner.pacing import Pacer
from waybill_runner.planning import Batch
from waybill_runner.room import Room

IMPORTS = SimpleNamespace(maximum=15_000)
PATHS = st.sampled_from(["a", "b", "a.b", "a.c", "b.a", "c"])
VALUES = st.sampled_from(["x", "y", None])
FIELDS = st.dictionaries(PATHS, VALUES | st.dictionaries(PATHS, VALUES))
MAPPINGS = st.none() | st.dictionaries(st.sampled_from(["P", "Q"]), PATHS)


def pacer(room, bulk=None):
    return Pacer(room, AsyncMock(limits=Limits()), bulk, trim=dict)


def crowded_room():
    room = Room(1)
    for _ in range(3):
        room.note_claim(time.monotonic() - 1, time.monotonic())
    return room


@pytest.mark.parametrize(
    ("claims", "crowded"),
    [
        ([], False),
        ([(9, 9.01)] * 50, False),
        ([(8, 9)] * 2, False),
        ([(8, 9)] * 3, True),
        ([(8, 9), (9, 9.01)] * 3, True),
        ([(-30, -29), (8, 9), (8, 9)], False),
    ],
)
def test_a_runner_is_crowded_only_while_several_runs_are_slow_to_start(claims, crowded):
    room = Room(2)
    for began, ended in claims:
        room.note_claim(began, ended)

    assert room.crowded(now=10) is crowded


async def test_a_backfill_takes_small_batches_and_rests_only_in_a_crowded_runner():
    alone, beside_others = pacer(Room(1)), pacer(crowded_room())
    fast, slow = alone.pace(large=True), beside_others.pace(large=True)

    await alone.rest(fast, SECOND)
    for worked in (SECOND / 4, 60 * SECOND):
        await beside_others.rest(slow, worked)

    assert (fast.size, slow.size) == (4000, 1000)
    alone.control.sleep.assert_not_awaited()
    assert [call.args for call in beside_others.control.sleep.await_args_list] == [(SECOND / 4,), (SECOND,)]


def test_a_bulk_job_is_filled_however_crowded_the_runner_and_the_next_waits_for_room():
    room = crowded_room()
    pace = pacer(room, IMPORTS).pace(large=True)

    assert (pace.size, pace.trim) == (15_000, dict)
    with pytest.raises(Stop):
        pacer(room, IMPORTS).pace(large=True)


def test_a_batch_that_an_ended_slice_left_in_a_cycle_is_freed_before_the_next_is_read():
    batch = Batch()
    batch.records, left = [batch], weakref.ref(batch)
    gc.collect()  # it is old now, as after a long slice
    del batch
    assert left()

    Room(1).enter("next")

    assert left() is None


@given(FIELDS, MAPPINGS, MAPPINGS, st.dictionaries(PATHS, st.just("x"), max_size=2))
def test_trimming_a_record_changes_neither_its_mapping_nor_the_filters_verdict(
    fields, mapping, default, conditions
):
    rule = Rule(**ENDS, mapping=mapping, filter=conditions)
    trimmed = trimmer(rule, default)(fields)

    assert mapper(rule, default)(trimmed) == mapper(rule, default)(fields)
    assert sieve(rule)(trimmed) == sieve(rule)(fields)


def test_trimming_drops_what_the_rule_does_not_name():
    trim = trimmer(Rule(**ENDS, mapping={"P": "a.b"}, filter={"c": "x"}), None)

    assert trim({"a": {"b": 1}, "b": 2, "c": 3}) == {"a": {"b": 1}, "c": 3}
