"""A live check passes on the sandbox, fails for each assumption that is broken, and leaves nothing."""

import asyncio
from dataclasses import replace
from datetime import timedelta

import graphql
import pytest

from tests.sandbox.schema import shopify_schema
from tests.support.certifying import ACCOUNTS, holdings, stocked
from tests.support.klaviyo import harm
from waybill.failures import Failure, RunError
from waybill.models.certification import Worksheet
from waybill_connectors import Trial
from waybill_connectors.certifying import explained
from waybill_connectors.connector import connector_type
from waybill_connectors.klaviyo import pacing
from waybill_connectors.shopify import scratch

CHECKS = [(type, one.name) for type in ACCOUNTS for one in connector_type(type).checklist.points if one.check]
NEEDS_A_MISSING_SCOPE = "missing_scope_is_named"
# No check can tell a write that never shows from one that is late.
NEVER_SHOWS = {("klaviyo", "event_reads_back")}


class Hurried(Trial):
    """Moves the vendor's clock in place of waiting."""

    async def until(self, look, within, **options):
        return await super().until(look, min(within, timedelta(seconds=10)), **options)

    async def pause(self, span):
        if hasattr(self.account, "clock_skew"):
            self.account.clock_skew += min(span.total_seconds(), 2)
        await super().pause(min(span, timedelta(milliseconds=2)))


class Crash(BaseException):
    pass


@pytest.fixture
def trial(make_context, monkeypatch):
    """Its `saved` has each sheet that was stored."""
    monkeypatch.setattr(pacing, "APPLIED_WITHIN", timedelta(milliseconds=100))

    def trial(account, *only, marked=(), save=None):
        settings = dict(account.connection)
        kind = connector_type(type := settings.pop("type"))
        points = [one for one in kind.checklist.points if one.name in (only or [one.name])]
        checklist, saved = replace(kind.checklist, points=points), []

        async def keep(sheet):
            saved.append(sheet)

        connector = kind(kind.settings_type(**settings), make_context(type, account.url))
        made = Hurried(connector, checklist, Worksheet(points=checklist.blank(), marked=marked), save or keep)
        made.account, made.saved = account, saved
        return made

    return trial


def having(sheet, outcome):
    return {one.name: one.seen for one in sheet.points if one.outcome == outcome}


def account_for(sandbox, type, check):
    account = stocked(sandbox, type)
    if check == NEEDS_A_MISSING_SCOPE:
        account.scopes.remove("read_orders")
    return account


@pytest.mark.parametrize("type", ACCOUNTS)
def test_the_sandbox_can_break_every_point_that_is_tried(type):
    assert sorted(ACCOUNTS[type].BREAKS) == sorted(name for of, name in CHECKS if of == type)


@pytest.mark.parametrize(("type", "check"), CHECKS)
async def test_a_check_passes_until_the_sandbox_breaks_its_assumption(sandbox, trial, type, check):
    for outcome in ("passed", "failed"):
        account = account_for(sandbox, type, check)
        if outcome == "failed":
            account.break_assumption(check)
        before = holdings(account)

        sheet = await trial(account, check).run()

        assert (sheet.points[0].outcome, sheet.outcome) == (outcome, outcome), sheet
        in_doubt = outcome == "failed" and (type, check) in NEVER_SHOWS
        assert (holdings(account), bool(sheet.marked)) == (before, in_doubt)


@pytest.mark.long
@pytest.mark.parametrize(("type", "broken"), [*((type, None) for type in ACCOUNTS), *CHECKS])
async def test_of_a_whole_checklist_only_the_broken_point_fails(sandbox, trial, type, broken):
    account = account_for(sandbox, type, broken)
    if broken:
        account.break_assumption(broken)
    before = holdings(account)

    sheet = await trial(account).run()

    assert (list(having(sheet, "failed")), having(sheet, "unfinished")) == ([broken] if broken else [], {})
    assert (holdings(account), bool(sheet.marked)) == (before, (type, broken) in NEVER_SHOWS)
    if not broken:
        tried = {name for of, name in CHECKS if of == type} - {NEEDS_A_MISSING_SCOPE}
        assert (set(having(sheet, "passed")), sheet.outcome) == (tried, "passed")
    written = {one.email.lower() for one in getattr(account, "writes", ()) if getattr(one, "email", None)}
    assert [one for one in written if not one.startswith("waybill-certify-")] == []
    assert type != "klaviyo" or harm(account) == []
    secrets = [value for key, value in account.connection.items() if key != "type"]
    # A record that is left keeps its marked name, and an account that the report does not show.
    told = str(sheet.model_dump(exclude={"marked": {"__all__": {"name", "account"}}}))
    assert [text for text in ("@", "/brevo-", *secrets) if text in told] == []
    assert all(one.name.lower().startswith("waybill-certify-") for one in sheet.marked)


@pytest.mark.parametrize(
    ("type", "check", "scope"),
    [
        ("shopify", "unsubscribe_is_taken", "write_customers"),
        ("shopify", "checkout_is_found_by_id", "read_orders"),
        ("klaviyo", "fields_read_back", "data-privacy:write"),
        ("klaviyo", "event_reads_back", "events:read"),
    ],
)
async def test_without_a_scope_a_point_is_not_tried_and_nothing_is_made(sandbox, trial, type, check, scope):
    account = stocked(sandbox, type)
    account.scopes.remove(scope)
    checking = trial(account, check)

    sheet = await checking.run()

    assert (scope in having(sheet, "not_tried")[check], sheet.outcome) == (True, "incomplete")
    assert not any(one.marked for one in checking.saved)


async def test_a_shop_that_withholds_addresses_gets_no_customer_that_could_not_be_found(sandbox, trial):
    shop = stocked(sandbox, "shopify")
    shop.protected_data = 1
    sheet = await trial(shop, "sms_consent_is_dated").run()
    assert ("protected" in sheet.points[0].seen, shop.calls["customers.create"]) == (True, 0)


@pytest.mark.long
@pytest.mark.parametrize(
    ("type", "check", "operation"),
    [
        ("brevo", "import_clears", "attributes.create"),
        ("brevo", "import_clears", "contacts.import"),
        ("brevo", "sms_webhook_is_taken", "webhooks.create"),
        ("klaviyo", "list_shows_suppressed", "subscriptions.create"),
        ("shopify", "sms_consent_is_dated", "customers.create"),
    ],
)
async def test_a_record_whose_reply_was_lost_is_removed_too(sandbox, trial, type, check, operation):
    account = stocked(sandbox, type)
    before, fault = holdings(account), account.fault("drop_reply", on=operation, times=1)

    sheet = await trial(account, check).run()

    assert (fault.hits, sheet.points[0].outcome, sheet.outcome) == (1, "unfinished", "incomplete")
    assert (holdings(account), sheet.marked) == (before, [])


async def test_the_next_check_removes_what_a_crashed_one_left_and_no_lookalike(sandbox, trial):
    crm = stocked(sandbox, "brevo")
    crm.add_contact("waybill-certify-00000000-1@example.com")
    before, stored = holdings(crm), []

    async def crash_after_the_import(sheet):
        if crm.calls["contacts.import"]:
            raise Crash
        stored[:] = sheet.marked

    with pytest.raises(Crash):
        await trial(crm, "import_clears", save=crash_after_the_import).run()
    assert len(crm.contacts) == len(before["contacts"]) + 2

    sheet = await trial(crm, "upsert_keeps_block", marked=stored).run()

    assert (holdings(crm), sheet.outcome) == (before, "passed")


@pytest.mark.long
async def test_what_cannot_be_removed_is_reported_until_it_is_gone(sandbox, trial):
    crm = stocked(sandbox, "brevo")
    before, held = holdings(crm), crm.fault("import_held")

    sheet = await trial(crm, "import_keeps_block").run()

    assert (sheet.outcome, {one.kind for one in sheet.marked if one.why} >= {"import", "contact"}) == (
        "incomplete",
        True,
    )
    held.clear()
    await crm.settled()
    assert holdings(crm) != before
    later = await trial(crm, "upsert_keeps_block", marked=sheet.marked).run()
    assert (holdings(crm), later.outcome) == (before, "passed")


async def test_a_profile_that_a_late_write_may_make_is_reported_and_removed_later(sandbox, trial):
    esp = stocked(sandbox, "klaviyo")
    before, held = holdings(esp), esp.fault("held")

    sheet = await trial(esp, "list_shows_suppressed").run()

    assert (sheet.points[0].outcome, "profile" in {one.kind for one in sheet.marked}) == ("unfinished", True)
    held.clear()
    await esp.settled()
    assert holdings(esp) != before
    aged = [one.model_copy(update={"at": one.at - timedelta(hours=1)}) for one in sheet.marked]
    later = await trial(esp, "fields_read_back", marked=aged).run()
    assert (holdings(esp), later.outcome) == (before, "passed")


@pytest.mark.long
async def test_what_is_left_in_another_account_is_reported_once(sandbox, trial):
    first, second = stocked(sandbox, "brevo"), stocked(sandbox, "brevo")
    first.fault("error", on="contacts.delete")
    [left] = (await trial(first, "upsert_keeps_block").run()).marked
    second.add_contact(left.name)

    sheet = await trial(second, "upsert_keeps_block", marked=[left]).run()

    assert ("by hand" in sheet.marked[0].why, left.name in second.contacts) == (True, True)
    assert (await trial(second, "upsert_keeps_block", marked=sheet.marked).run()).outcome == "passed"


async def test_a_cancelled_check_tries_no_further_point_and_cleans_up(sandbox, trial):
    crm = stocked(sandbox, "brevo")
    before, checking = holdings(crm), trial(crm)

    async def cancel(_):
        checking.cancel()

    crm.after("contacts.upsert", cancel)
    sheet = await checking.run()

    assert (having(sheet, "passed"), crm.calls["contacts.upsert"], sheet.outcome) == ({}, 2, "incomplete")
    assert (holdings(crm), sheet.trouble) == (before, "It was cancelled.")


@pytest.mark.long
async def test_checks_leave_half_of_brevos_hourly_pool(sandbox, trial):
    crm = stocked(sandbox, "brevo")
    sheets = [await trial(crm, "orders_filter_by_own_date").run() for _ in range(13)]
    assert (sheets[0].outcome, sheets[-1].points[0].outcome) == ("passed", "unfinished")
    assert crm.calls.total() <= 50


@pytest.mark.long
async def test_a_check_makes_no_more_than_it_said(sandbox, trial):
    crm = stocked(sandbox, "brevo")
    checking = trial(crm, "upsert_keeps_block")
    [contact] = [one for one in checking._checklist.scratches if one.name == "contact"]
    await asyncio.gather(*(checking.new(contact, "{}@example.com".format) for _ in range(contact.most)))
    sheet = await checking.run()
    assert (sheet.points[0].outcome, crm.calls["contacts.upsert"]) == ("unfinished", 0)


@pytest.mark.long
def test_shopifys_schema_allows_the_checks_documents():
    for document in (scratch.CREATE, scratch.UPDATE, scratch.DELETE, scratch.FIND):
        assert graphql.validate(shopify_schema(), graphql.parse(document)) == []


@pytest.mark.parametrize(
    "host", ["acme-shop.myshopify.com", "db.bücher.example.", "10.1.2.3", "fd00::1", "::ffff:10.1.2.3"]
)
@pytest.mark.parametrize(
    "sentence",
    [
        "{} did not answer in time (TimeoutError)",
        "The certificate is not valid for '{}'; check host and ca_certificate",
        "Brevo blocks the IP address {}; allow it at https://app.brevo.com/security/authorised_ips",
        "{} sent a reply that cannot be understood (Expected `str` - at `$.data.nodes[0].id`)",
    ],
)
def test_a_report_names_no_host_and_keeps_the_rest(host, sentence):
    said = explained(RunError(Failure.NODE_FAILED, f"connect: {sentence.format(host)}"))
    assert said.replace("….", "…") == f"{sentence.format('…')}."
