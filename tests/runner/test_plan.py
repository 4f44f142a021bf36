"""Consent, keys and receipts, as tables."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace as changed

from waybill.models.receipt import EMAIL, NO_CHANNEL, SMS, Outcome
from waybill.models.rule import Rule
from waybill.policy.doubt import doubted
from waybill.settings import Settings
from waybill_connectors import Record
from waybill_runner.changes import Change, confirmed
from waybill_runner.plan.filtering import filterer
from waybill_runner.plan.intent import CompiledRule, withdrawal_within
from waybill_runner.plan.mapping import mapper
from waybill_runner.plan.records import Decider
from waybill_runner.plan.removals import POOLS
from waybill_runner.read.silence import proven_quiet

T0 = datetime(2026, 5, 1, tzinfo=UTC)
ENDS = {"source": {"connection": "a", "stream": "b"}, "destination": {"connection": "c", "stream": "d"}}
AUDIENCE = SimpleNamespace(default_mapping=None, channels=EMAIL, audience=object(), takes_removals=True)
RULE = CompiledRule(Rule(**ENDS), AUDIENCE, None, T0)
DECIDER = Decider(b"k" * 16, "d", "run", None, 1, 86_400, T0, entry="run")
CONSENTS = {"yes": (EMAIL, NO_CHANNEL), "no": (NO_CHANNEL, EMAIL), "unknown": (NO_CHANNEL, NO_CHANNEL)}


def decide(receipt, second, consent="yes", name="A", address="a@example.com", decider=DECIDER):
    record = Record("1", T0 + timedelta(seconds=second), {"name": name}, address, *CONSENTS[consent])
    return decider.decide(record, (record.updated_at, second), RULE.intent(record, receipt), receipt, second)


def landed(change, second):
    return confirmed(change.receipt, now=second, doubt_life=86_400)


def play(steps):
    """Each step's write, or None, with every write confirmed."""
    receipt, writes = None, []
    for second, step in enumerate(steps):
        decision = decide(receipt, second, **step)
        writes.append(decision.write if isinstance(decision, Change) else None)
        receipt = landed(decision, second) if isinstance(decision, Change) else decision or receipt
    return writes


@pytest.mark.parametrize(
    ("consents", "kinds"),
    [
        (["unknown", "unknown"], [None, None]),
        (["unknown", "yes", "yes"], [None, "upsert", None]),
        (["no", "unknown"], ["withdrawal", None]),
        (["yes", "unknown", "no", "yes"], ["upsert", "withdrawal", None, "upsert"]),
    ],
)
def test_consent_decides_what_is_sent(consents, kinds):
    assert [write and write.kind for write in play([{"consent": one} for one in consents])] == kinds


def test_an_sms_opt_out_leaves_a_record_parked_where_only_email_applies():
    hook = SimpleNamespace(**vars(AUDIENCE) | {"audience": None})
    rule, decider = CompiledRule(Rule(**ENDS), hook, None, T0), replace(DECIDER, by_address=False)
    consenting = Record("1", T0, {}, "a@example.com", EMAIL | SMS, NO_CHANNEL)
    sent = decider.decide(consenting, (T0, 0), rule.intent(consenting, None), None, 0)
    parked = changed(sent.receipt, outcome=Outcome.PARKED, entry="run")

    opted_out = Record("1", T0, {}, "a@example.com", EMAIL, SMS)
    intent = rule.intent(opted_out, parked)

    assert withdrawal_within(intent, parked, by_address=False) is None
    assert decider.decide(opted_out, (T0, 1), intent, parked, 1) is None


def test_the_receipts_of_a_batch_share_their_sets_of_channels():
    first, second = (decide(None, 0, address=f"{name}@example.com").receipt for name in "ab")

    assert first.consent is second.consent
    assert first.granted is second.granted
    assert first.ever_consented is second.ever_consented


steps = st.fixed_dictionaries(
    {
        "consent": st.sampled_from(list(CONSENTS)),
        "name": st.sampled_from("AB"),
        "address": st.sampled_from(["a@example.com", "b@example.com", None]),
    }
)


@given(st.lists(steps, max_size=12))
def test_no_key_repeats_and_no_address_is_sent_without_its_owners_say(history):
    writes = play(history)

    keys = [write.key for write in writes if write]
    assert len(set(keys)) == len(keys)
    for number, write in enumerate(writes):
        told = {step["address"] for step in history[: number + 1] if step["consent"] != "unknown"}
        assert write is None or write.address in {*told, None}
        assert write is None or write.kind != "upsert" or history[number]["consent"] == "yes"


def test_a_key_survives_a_crash_and_does_not_depend_on_the_run():
    first = decide(None, 0)
    again = decide(
        doubted(first.receipt, now=1, epoch=2), 5, decider=replace(DECIDER, run_id="other", epoch=2)
    )

    assert again.write.key == first.write.key
    assert decide(None, 0, decider=replace(DECIDER, key=b"x" * 16)).write.key != first.write.key


def test_a_revision_still_rises_after_receipts_were_restored_from_a_backup():
    backup, *_, delivered = (write.revision for write in play([{"name": name} for name in "ABCD"]))
    restored = landed(decide(None, 0), 0)

    assert restored.revision == backup
    assert decide(restored, 9, consent="no").write.revision > delivered


def test_a_touch_keeps_out_a_version_that_lies_between():
    receipt = landed(decide(None, 0), 0)
    touched = decide(receipt, 9)

    assert decide(touched, 5, name="B") is None


FIELDS = {
    "tags": ["VIP", "b2b"],
    "address": {"country_code": "NO"},
    "spent": Decimal("5.00"),
    "note": None,
    "n": 0,
}


@pytest.mark.parametrize(
    ("conditions", "failing"),
    [
        ({"tags": "vip", "address.country_code": ["se", "no"]}, ""),
        ({"tags": {"not": "B2B"}}, "tags"),
        ({"tags": {"in": "vip", "not": "staff"}, "spent": 5}, ""),
        ({"address.city": "Oslo"}, "address.city"),
        ({"note": {"not": ""}}, "note"),
    ],
)
def test_a_filter_names_the_field_that_keeps_a_record_out(conditions, failing):
    reason = filterer(Rule(**ENDS, filter=conditions), T0)(FIELDS)

    assert reason.removeprefix("left out by the filter on ") == failing


def test_a_mapping_has_nested_fields_constants_and_defaults():
    mapping = {
        "LAND": "address.country_code",
        "FROM": {"value": "shop"},
        "NOTE": {"from": "note", "default": "none"},
        "ZERO": {"from": "n", "default": 9},
        "DEEP": "note.missing",
    }

    mapped = mapper(Rule(**ENDS, mapping=mapping), None, T0)(FIELDS)

    assert mapped == {"LAND": "NO", "FROM": "shop", "NOTE": "none", "ZERO": 0, "DEEP": None}


@pytest.mark.parametrize(
    ("vanished", "known", "unusual"),
    [(10, 10, False), (11, 20, True), (200, 1000, False), (201, 1000, True), (5001, 10**6, True)],
)
def test_which_removals_wait_for_a_person(vanished, known, unusual):
    assert (known < POOLS[0].people_needed(vanished, Settings())) is unusual


@pytest.mark.parametrize(
    ("newest", "known", "awaited", "proven"),
    [
        (None, None, None, False),  # a shop that had records does not lose them all
        (-900, -900, None, True),
        (-900, -999, None, False),
        (-300, -300, None, False),  # only a hint has brought it, and the index should have
        (30, None, None, None),  # the index may just be lagging
        (30, None, -60, False),  # but not for as long as that
    ],
)
def test_when_an_empty_read_is_believed(newest, known, awaited, proven):
    def at(second):
        return second and T0 + timedelta(seconds=second)

    record, receipt = newest and Record("1", at(newest), {}), known and decide(None, known).receipt

    times = {"floor": None, "awaited": at(awaited), "settled": T0, "walked_until": at(-600)}
    assert proven_quiet(record, receipt, had_records=True, **times) is proven


def test_a_change_after_a_write_in_doubt_is_checked_again_for_a_day_under_its_key():
    unanswered = doubted(decide(None, 0).receipt, now=1, epoch=1)
    change = decide(unanswered, 2, name="B")
    receipt, checks = landed(change, 2), []
    assert not isinstance(decide(receipt, 3, name="B"), Change)

    while receipt.recheck_at is not None:
        checks.append(receipt.recheck_at)
        again = decide(receipt, checks[-1], name="B")
        assert (again.check, again.write.key) == (True, change.write.key)
        receipt = landed(again, checks[-1])

    assert (checks[0], checks[-1]) == (12, 1 + 86_400)


def test_a_deletion_outranks_what_was_sent_after_the_backup_that_its_receipt_comes_from():
    backed_up = landed(decide(None, 0), 0)
    sent_since, now = decide(backed_up, 60, name="B").write, T0.timestamp() + 120

    deletion = DECIDER.decide(
        Record("1", T0, {}), (T0, now), RULE.intent_of_deleted(backed_up), backed_up, now
    )

    assert deletion.write.revision > sent_since.revision


def test_a_refused_withdrawal_is_tried_once_by_each_run_however_long_that_lasts():
    refused = changed(decide(None, 0, consent="no").receipt, outcome=Outcome.WITHDRAWAL_FAILED, recheck_at=0)

    assert not isinstance(decide(refused, 86_400, consent="no"), Change)
    assert isinstance(decide(refused, 1, consent="no", decider=replace(DECIDER, run_id="next")), Change)


@pytest.mark.parametrize(
    ("by_address", "firsts"), [(True, [True, False, True]), (False, [True, False, False])]
)
def test_a_record_is_new_to_an_audience_under_each_new_address(by_address, firsts):
    decider = replace(DECIDER, by_address=by_address)
    steps = [{}, {"name": "B"}, {"address": "b@example.com"}]

    assert [write.first for write in play([{**step, "decider": decider} for step in steps])] == firsts
