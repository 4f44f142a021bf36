"""What runs and previews make of expressions: who is sent, parked, withdrawn and aged out."""

from dataclasses import replace
from datetime import timedelta

import pytest
from pydantic import ValidationError

from tests.runner.bench import SETTINGS, Bench, Steps
from tests.runner.test_forecast import change, preview
from tests.runner.vendors import CrmListWithSms, Row, Table
from waybill import clock
from waybill.clock import DAY
from waybill.failures import Failure, RunError
from waybill.models.person import People
from waybill.models.receipt import Outcome
from waybill.models.rule import Rule
from waybill.models.run import Mode
from waybill.models.sync import Binding
from waybill.registry import Fence
from waybill_connectors import Asked, Creating, Missing
from waybill_runner.connect.planning import planner_of, rule_of
from waybill_runner.connect.streams import Streams
from waybill_runner.plan.batches import Batch, Stored
from waybill_runner.plan.expectations import State, expectations
from waybill_runner.plan.needs import asked_of
from waybill_runner.preview import remarks
from waybill_runner.preview.missing import missing_for

ADA, BOB = "ada@example.com", "bob@example.com"
RECENT = 'now - duration("2160h")'
ENDS = {"source": {"connection": "a", "stream": "b"}, "destination": {"connection": "c", "stream": "d"}}


def sync_of(bench, rows, **parts):
    sync = bench.add(Table(lambda: rows), destination=CrmListWithSms)
    rule = Rule.model_validate(sync.publication.rule.model_dump() | parts)
    sync.publication = sync.publication.model_copy(update={"rule": rule})
    return sync


def listed(bench):
    return {address for address, contact in bench.crm.contacts.items() if contact.lists}


async def test_only_those_who_consent_and_pass_are_sent_with_what_the_mapping_works_out():
    rows = {"1": Row(ADA, vip=5), "2": Row(BOB, vip=1), "3": Row("cy@example.com", None, vip="bad")}
    mapping = {"TWICE": {"expr": "vip * 2"}, "NONE": {"expr": "vip > 9 ? 1 : null", "default": "none"}}
    sync = sync_of(bench := Bench(), rows, where="vip > 2", mapping=mapping)

    counts = (await bench.run(sync)).counts

    assert [(one.address, one.data) for one in bench.crm.upserts] == [(ADA, {"NONE": "none", "TWICE": 10})]
    assert (counts["skipped"], counts["refused"], counts["failed"]) == (1, 1, 0)
    assert sync.receipts["2"].note == "left out by `where`"


@pytest.mark.parametrize("parts", [{"where": "vip > 2"}, {"mapping": {"BIG": {"expr": "vip > 2"}}}])
async def test_an_error_parks_the_record_and_leaves_the_person_on_the_list(parts):
    rows = {"1": Row(ADA, vip=5), "2": Row(BOB, vip=5)}
    await (bench := Bench()).run(sync := sync_of(bench, rows, **parts))
    change(rows, "1", vip="five")

    counts = (await bench.run(sync)).counts

    assert (counts["failed"], sync.receipts["1"].outcome, listed(bench)) == (1, Outcome.PARKED, {ADA, BOB})
    assert " failed at column 5: it cannot compare text and a number" in sync.receipts["1"].note

    change(rows, "1", vip=6)
    await bench.run(sync)
    assert (sync.receipts["1"].outcome, bench.crm.upserts[-1].address) == (Outcome.WRITTEN, ADA)


@pytest.mark.parametrize("mode", [Mode.CHANGES, Mode.WITHDRAWALS])
async def test_an_error_holds_back_no_opt_out(mode):
    rows = {"1": Row(ADA, vip=5), "2": Row(BOB, vip=5, sms="yes")}
    await (bench := Bench()).run(sync := sync_of(bench, rows, where="vip > 2"))
    change(rows, "1", vip="five", consent="unsubscribed")
    change(rows, "2", vip="five", sms="unsubscribed")

    await bench.run(sync, mode=mode)

    assert (bench.crm.mailable(), listed(bench), bench.crm.contacts[BOB].sms_blocked) == ({BOB}, {BOB}, True)


async def test_an_extra_that_cannot_be_read_holds_back_no_deletion():
    class WithoutItsSegment(Table):
        async def probe(self):
            if self.asked:
                raise RunError(Failure.NODE_FAILED, "read: there is no such segment")
            return await super().probe()

    rows = {"1": Row(ADA), "2": Row(BOB)}
    await (bench := Bench()).run(sync := sync_of(bench, rows))
    sync.source = WithoutItsSegment(lambda: rows)
    sync.source.asked = {"segments": Asked()}
    sync.publication = sync.publication.model_copy(update={"first_at": clock.now() - 2 * DAY})
    del rows["1"]

    await bench.run(sync, mode=Mode.WITHDRAWALS)

    assert (bench.crm.mailable(), listed(bench)) == ({BOB}, {BOB})


@pytest.mark.parametrize("in_bulk", [False, True])
async def test_a_parked_record_that_has_opted_out_of_sms_stays_parked_until_its_replay(in_bulk):
    rows = {"1": Row(ADA, sms="yes", updated_at=clock.now() - 200 * DAY), "2": Row(BOB)}
    await (bench := Bench()).run(sync := sync_of(bench, rows))
    bench.crm.upserts_in_bulk, bench.crm.refused = in_bulk, {ADA}
    change(rows, "1", vip=True, sms="unsubscribed")
    change(rows, "2", vip=True)
    await bench.run(sync)
    entry = sync.receipts["1"].entry
    assert bench.crm.contacts[ADA].sms_blocked

    await bench.run(sync, mode=Mode.WITHDRAWALS)

    assert (sync.receipts["1"].outcome, sync.receipts["1"].entry) == (Outcome.PARKED, entry)
    bench.crm.refused = set()
    await bench.run(sync, replays=entry)
    assert (bench.crm.upserts[-1].address, bench.crm.upserts[-1].data) == (ADA, {"vip": True})


@pytest.mark.parametrize("scheduled", [True, False])
async def test_people_age_out_although_their_records_do_not_change(scheduled):
    long_ago, days = clock.now() - 200 * DAY, {ADA: 89, BOB: 10}
    rows = {one: Row(one, vip=clock.now() - ago * DAY, updated_at=long_ago) for one, ago in days.items()}
    sync = sync_of(bench := Bench(), rows, where='vip > now - duration("2160h")')
    await bench.run(sync, scheduled=scheduled)
    assert listed(bench) == {ADA, BOB}
    sync.publication = sync.publication.model_copy(update={"first_at": clock.now() - 2 * DAY})

    await bench.run(sync, scheduled=scheduled, started_at=clock.now() + timedelta(days=2))

    assert (listed(bench), bench.crm.mailable()) == ({BOB}, {ADA, BOB})


async def test_a_mapping_that_uses_now_sends_no_record_again_until_it_is_read():
    rows = {"1": Row(ADA, updated_at=clock.now() - 200 * DAY)}
    sync = sync_of(bench := Bench(), rows, mapping={"SEEN": {"expr": "now"}})

    for _ in range(3):
        await bench.run(sync, scheduled=True)

    assert len(bench.crm.upserts) == 1


@pytest.mark.parametrize(
    ("parts", "quietly", "state", "aged"),
    [
        ({"where": f"vip > {RECENT}"}, False, State.IN_FLIGHT, ()),
        ({"where": f"vip < {RECENT}"}, False, State.IN_FLIGHT, ()),
        ({"where": "vip < now"}, False, State.SETTLED, ()),
        ({"where": "vip < now", "mapping": {"AT": "vip"}}, True, State.UNSEEN, ()),
        ({"mapping": {"AT": "vip", "SEEN": {"expr": "now"}}}, False, State.SETTLED, ("SEEN",)),
    ],
)
async def test_a_verification_excuses_only_what_time_can_have_changed(parts, quietly, state, aged):
    row = Row(ADA, vip=clock.now() - 89 * DAY, updated_at=clock.now() - 200 * DAY)
    await (bench := Bench()).run(sync := sync_of(bench, {"1": row}, **parts))
    row.vip -= quietly * DAY
    later, fence = clock.now() + 2 * DAY, Fence("w", "w/s", "verify", 10**9, sync.ledger, "a")
    streams = Streams(sync.source, sync.destination(bench.crm, "7", Steps().wrap), sync.publication, [])
    planner = planner_of(SETTINGS, streams, sync.publication, fence, sync.ledger.encode(), None)
    planner = replace(planner, rule=rule_of(streams, sync.publication, None, later))
    (record := row.record("1")).read_at = later.timestamp()
    stored = Stored(sync.receipts, People(bench.people, {sync.ledger: sync.publication.origin}))

    [(expected, _)] = expectations(planner, Batch([record]), stored, later, later)

    assert (expected.state, expected.aged) == (state, aged)


@pytest.mark.parametrize(("other", "levels"), [(5, ["warning"]), (None, ["error", "warning"])])
async def test_a_preview_shows_what_an_expression_read_and_where_it_failed(other, levels):
    rows = {"1": Row(ADA, vip="five"), "2": Row(BOB, vip=other), "3": Row("cy@example.com", None, vip=7)}
    sync = sync_of(bench := Bench(), rows, where="vip > 2")

    forecast = await preview(bench, sync)

    findings = list(remarks.on_counts(forecast, sync.publication, None))
    assert [one.level for one in findings] == levels
    assert findings[-1].message.startswith("In 1 of the 3 records read: `where` failed at column 5")
    inputs = {one.id: one.inputs for one in forecast.samples.shown((), {})}
    assert inputs == {"1": {"vip": "five"}, "2": {"vip": other}, "3": {}}


async def test_an_attribute_gets_its_type_only_from_records_with_consent():
    class Lacking(CrmListWithSms):
        async def missing(self, sync):
            return [Missing(kind="attribute", name="VIP")]

    Creating.register(Lacking)
    rows = {"1": Row(ADA, vip=5), "2": Row(BOB, None, vip="five")}
    sync = sync_of(bench := Bench(), rows, mapping={"VIP": {"expr": "vip"}})
    streams = Streams(sync.source, Lacking(bench.crm, "7", Steps().wrap), sync.publication, [])

    assert [one.type for one in await missing_for(streams, "news")] == ["number"]


def test_a_changed_where_sends_every_cursor_back():
    identities = {end: {"target": "t", "account": "a"} for end in ENDS}
    bindings = [Binding(rule=Rule(**ENDS, where=one), **identities) for one in (None, "a", "b", " a\r\n")]

    assert len({one.shape for one in bindings}) == len({one.digest for one in bindings}) == 3


def test_expressions_past_the_limits_of_length_are_refused():
    longest = {f"F{number}": {"expr": "a" * 2000} for number in range(10)}
    assert len(Rule(**ENDS, mapping=longest).expressions) == 10

    with pytest.raises(ValidationError, match="at most 2000 characters"):
        Rule(**ENDS, where="a" * 2001)
    with pytest.raises(ValidationError, match="20,000 characters in all"):
        Rule(**ENDS, mapping=longest, where="a")


def test_a_source_is_asked_for_no_more_than_the_rule_uses():
    extras = ["segments", "last_order_at", "metafields.NAMESPACE.KEY"]
    rule = Rule(**ENDS, where='"A" in segments && name == ""', filter={"segments": {"not": "B"}})
    mapping = {"T": "metafields.custom.tier", "S": {"expr": "size(segments)"}}

    assert asked_of(rule, extras) == {"segments": Asked(frozenset("AB"), whole=False)}
    assert asked_of(Rule(**ENDS, mapping=mapping), extras) == {
        "metafields.custom.tier": Asked(),
        "segments": Asked(),
    }
