"""Each check can fail: a built-in stream with one method broken is caught, and told what is wrong."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest
from msgspec.structs import replace

from waybill_connectors import (
    EMAIL,
    SMS,
    Context,
    Failure,
    Kind,
    Oversized,
    Page,
    Probe,
    Refused,
    RunError,
    Throttled,
    Verdict,
    kit,
)
from waybill_connectors.brevo.commerce.order_batches import OrderBatches
from waybill_connectors.brevo.people.audience import BrevoAudience
from waybill_connectors.brevo.people.block_imports import BlockImports
from waybill_connectors.brevo.people.contacts import Contacts
from waybill_connectors.kit import audiences, bulks, cases, destinations, sources
from waybill_connectors.shopify.customers import Customers
from waybill_connectors.webhook import Webhook
from waybill_connectors.webhook.records import Records

FLAWS = []


def flaw(case, owner, method, check, message):
    """The decorated function stands in for the method, and is handed the sound one first."""

    def register(broken):
        FLAWS.append(pytest.param(case, owner, method, broken, check, message, id=broken.__name__))

    return register


def source(method, check, message):
    return flaw("shopify_customers", Customers, method, check, message)


def destination(method, check, message):
    return flaw("webhook_records", Records, method, check, message)


def audience(method, check, message):
    return flaw("brevo_contacts", BrevoAudience, method, check, message)


def bulk(method, check, message):
    return flaw("brevo_orders", OrderBatches, method, check, message)


@flaw("webhook_records", Webhook, "account", cases.the_connection_is_sound, "shows the secret url")
async def shows_its_url(account, self):
    return self.settings.url.get_secret_value()


@source("read", sources.every_record_comes_once_and_is_counted, "leaves out 10 records")
async def stops_after_one_page(read, self, scan, position):
    return Page((await read(self, scan, position)).records, None)


@source("read", sources.records_are_well_formed_and_read_the_same_each_time, "must read the same")
async def stamps_each_reading(read, self, scan, position):
    page = await read(self, scan, position)
    page.records[0].fields["seen_at"] = datetime.now(UTC)
    return page


@source("read", sources.a_walk_resumes_from_every_position, "resumed after page 1 repeats")
async def keeps_its_place_in_memory(read, self, scan, position):
    places = vars(self).setdefault("places", {})
    page = await read(self, scan, places.get(position))
    places[name := f"{position}+"] = page.next
    return Page(page.records, page.next and name)


@source("read", sources.a_change_during_a_walk_hides_nothing_and_is_found_by_the_next, "hid 1 records")
async def pages_by_offset(read, self, scan, position):
    first = await read(self, scan, None)
    records, start = first.records + (await read(self, scan, first.next)).records, int(position or 0)
    return Page(records[start : start + 200], None if start else "200")


@source("read", sources.a_window_gives_and_counts_its_records, "leaves out")
async def misses_the_first_second(read, self, scan, position):
    return await read(self, replace(scan, since=scan.since and scan.since + timedelta(seconds=1)), position)


@source("count", sources.a_window_gives_and_counts_its_records, "but counts 260")
async def counts_everything(count, self, scan):
    return await count(self, replace(scan, since=None, until=None))


@source("fetch", sources.fetch_gives_what_a_walk_gives_and_leaves_out_what_is_gone, "fetch leaves out")
async def fetches_only_a_hundred(fetch, self, ids):
    return await fetch(self, ids[:100])


@source("fetch", sources.fetch_gives_what_a_walk_gives_and_leaves_out_what_is_gone, "Oversized for one")
async def finds_every_fetch_too_large(fetch, self, ids):
    raise Oversized


@source("zone", sources.the_probe_gives_the_newest_record, "Europe/Paris")
async def gives_an_offset_for_a_zone(zone, self):
    return "+01:00"


@source("probe", sources.the_probe_gives_the_newest_record, "newest record")
async def probes_nothing(probe, self):
    return Probe(datetime.now(UTC), None)


@source("newest_if_quiet", sources.a_source_is_quiet_only_after_its_newest_record, "must see a change")
async def is_always_quiet(newest_if_quiet, self, since):
    return await newest_if_quiet(self, datetime.now(UTC) + timedelta(days=9))


@source("split", sources.parts_hold_every_record_once, "reading every part leaves out")
async def forgets_a_part(split, self, parts):
    return (await split(self, parts))[1:]


@source("read", sources.a_fault_is_named_and_never_passes_for_fewer_records, "must raise on no answer")
async def takes_an_outage_for_the_end(read, self, scan, position):
    try:
        return await read(self, scan, position)
    except RunError as error:
        if error.failure is not Failure.PROVIDER_UNAVAILABLE:
            raise
        return Page([], None)


@destination("write", destinations.full_batches_land_side_by_side, "must be in place")
async def sends_only_a_hundred(write, self, writes):
    return await write(self, writes[:100])


@destination("write", destinations.a_repeated_batch_makes_no_second_copy, "a repeat must leave one copy")
async def undoes_a_repeat(write, self, writes):
    return await write(self, [replace(w, key=w.id, kind=Kind.DELETION) if w.again else w for w in writes])


@destination("write", destinations.a_newer_version_replaces_the_older_and_so_does_a_change_back, "last")
async def makes_keys_of_the_content(write, self, writes):
    return await write(self, [replace(each, key=f"{each.id}{each.data}") for each in writes])


@destination("rehearse", destinations.holds_tells_only_of_what_is_in_place, "rehearse must write nothing")
async def rehearses_for_real(rehearse, self, write):
    await self.write([write])
    return await rehearse(self, write)


@destination("holds", destinations.holds_tells_only_of_what_is_in_place, "never sent")
async def holds_everything(holds, self, write):
    return True


@destination("write", destinations.a_refusal_takes_nothing_and_the_rest_then_lands, "must raise Refused")
async def swallows_a_refusal(write, self, writes):
    with suppress(Refused):
        await write(self, writes)
    return {}


@destination("write", destinations.a_refusal_takes_nothing_and_the_rest_then_lands, "must leave nothing")
async def takes_part_of_a_refused_batch(write, self, writes):
    for each in writes:
        await write(self, [each])


@destination("write", destinations.a_withdrawal_or_a_removal_leaves_nobody_live, "after its withdrawal")
async def sends_only_upserts(write, self, writes):
    return await write(self, [each for each in writes if each.kind is Kind.UPSERT])


@destination("write", destinations.a_fault_is_named_and_never_passes_for_a_confirmation, "spite of a 429")
async def swallows_a_429(write, self, writes):
    with suppress(Throttled):
        await write(self, writes)
    return {}


@flaw(
    "webhook_records",
    Context,
    "before_call",
    destinations.a_fault_is_named_and_never_passes_for_a_confirmation,
    "before_call",
)
async def proves_no_lease(before_call, self):
    pass


@audience("block", audiences.looking_and_blocking_create_nobody, "must not create")
async def creates_whom_it_blocks(block, self, address, channels, leave=()):
    await self.create_blocked(address, channels)


@flaw(
    "brevo_contacts", Contacts, "write", audiences.a_block_outlasts_a_write_and_ends_only_when_lifted, "lift"
)
async def unblocks_whom_it_writes(write, self, writes):
    await self.audience.unblock(writes[0].address, EMAIL)
    return await write(self, writes)


@audience("look", audiences.a_block_outlasts_a_write_and_ends_only_when_lifted, "as an objection")
async def takes_every_block_for_an_objection(look, self, address):
    standing = await look(self, address)
    return standing and replace(standing, objected=standing.blocked)


@audience("look", audiences.look_shows_every_list, "every list")
async def shows_only_its_own_list(look, self, address):
    standing = await look(self, address)
    return standing and replace(standing, lists=standing.lists & {self.list_id})


@audience("join", audiences.join_changes_nothing_but_lists_that_exist, "never lift")
async def unblocks_whom_it_lists(join, self, address, lists):
    await self.unblock(address, EMAIL)
    await join(self, address, lists)


@audience("join", audiences.join_changes_nothing_but_lists_that_exist, "when one is gone")
async def joins_all_lists_or_none(join, self, address, lists):
    await join(self, address, lists if set(lists) <= {"7", "9"} else ())


@audience("block", audiences.block_leaves_every_list_though_one_is_gone, "leave the other lists")
async def leaves_all_lists_or_none(block, self, address, channels, leave=()):
    await block(self, address, channels, leave=leave if set(leave) <= {"7", "9"} else ())


@audience("leave", audiences.leave_takes_only_those_named_off_only_that_list, "block nobody")
async def blocks_those_who_leave(leave, self, list_id, addresses):
    for address in addresses:
        await self.block(address, EMAIL, leave=[list_id])


@audience("leave", audiences.leave_takes_only_those_named_off_only_that_list, "take a repeat")
async def cannot_leave_twice(leave, self, list_id, addresses):
    await self._api.post(f"/contacts/lists/{list_id}/contacts/remove", {"emails": addresses}, 201, dict)


@audience("create_blocked", audiences.create_blocked_changes_no_contact_that_exists, "must not change")
async def blocks_whom_it_finds(create_blocked, self, address, channels):
    await self.block(address, channels)
    return await create_blocked(self, address, channels)


@flaw("brevo_contacts", Contacts, "write", audiences.no_write_lists_a_blocked_contact, "a blocked contact")
async def lists_whom_it_writes(write, self, writes):
    notes = await write(self, writes)
    await self.audience.join(writes[0].address, ["7"])
    return notes


@audience("survey", audiences.a_survey_agrees_with_a_look, "survey must show")
async def finds_nobody(survey, self, addresses):
    return dict.fromkeys(addresses)


@flaw(
    "brevo_contacts",
    BlockImports,
    "start",
    audiences.bulk_blocks_have_landed_once_they_are_not_pending,
    "must have landed",
)
async def blocks_another_channel(start, self, addresses, channels):
    return await start(self, addresses, SMS)


@audience("block", audiences.a_fault_never_passes_for_a_block_or_an_absence, "block returned in spite")
async def swallows_a_failed_block(block, self, address, channels, leave=()):
    with suppress(RunError):
        await block(self, address, channels, leave=leave)


@bulk("finish", bulks.a_job_is_confirmed_by_another_runner_and_may_be_repeated, "confirmed whole")
async def confirms_nothing(finish, self, ticket, writes, began):
    return Verdict({})


@bulk("finish", bulks.a_job_whose_ticket_was_lost_is_read_back, "only what is in place")
async def trusts_a_job_that_never_left(finish, self, ticket, writes, began):
    return Verdict({write.id: "" for write in writes})


@bulk("finish", bulks.a_record_that_a_job_drops_is_not_confirmed, "only what is in place")
async def takes_accepted_for_confirmed(finish, self, ticket, writes, began):
    outcome = await finish(self, ticket, writes, began)
    return Verdict({write.id: "" for write in writes}) if isinstance(outcome, Verdict) else outcome


@bulk("start", bulks.a_fault_in_starting_a_job_is_named, "must raise RunError or Throttled")
async def raises_its_own_errors(start, self, writes):
    try:
        return await start(self, writes)
    except RunError as error:
        raise ConnectionError from error


@pytest.fixture
def case(request, shopify_customers, webhook_records, brevo_contacts, brevo_orders):
    return request.getfixturevalue(request.param)


@pytest.mark.parametrize(("case", "owner", "method", "broken", "check", "message"), FLAWS, indirect=["case"])
async def test_the_kit_catches_a_connector_that(monkeypatch, case, owner, method, broken, check, message):
    sound = getattr(owner, method)
    monkeypatch.setattr(owner, method, lambda *args, **kwargs: broken(sound, *args, **kwargs))
    with pytest.raises(kit.ConformanceError, match=message):
        await check(case)


def test_every_check_has_a_flaw_that_it_catches():
    checks = {*kit.SOURCE_CHECKS, *kit.DESTINATION_CHECKS, *kit.AUDIENCE_CHECKS, *kit.BULK_CHECKS}
    assert checks == {each.values[4] for each in FLAWS}
