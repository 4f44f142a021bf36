"""The alerts that a run calls for, and what each says."""

from datetime import datetime, timedelta
from functools import partial

from waybill.clock import format_duration
from waybill.crypto import digest
from waybill.failures import CATALOGUE, Failure, describe
from waybill.models.alert import Alert, AlertKind
from waybill.models.run import Mode, Notice, Run, Status
from waybill.models.sync import Sync
from waybill.models.verification import FAULTS, Verified
from waybill.policy.advice import what_to_do
from waybill.policy.installs import awaits_merchant
from waybill.policy.staleness import beyond_schedule
from waybill_monitor.alerts.troubles import new_alert

GAPS = (Failure.SOURCE_UNREADABLE, Failure.SOURCE_INCOMPLETE)
_OWN_KIND = (*GAPS, Failure.REMOVAL_HELD)
_UNREMARKABLE = (
    Failure.LEASE_CONFLICT,
    Failure.ATTESTATION_RULE_NOT_ACTIVE,
    Failure.ATTESTATION_PUBLICATION_NOT_ATTESTED,
    Failure.BUDGET_EXCEEDED,
)
_NOTICES = {
    "api_version": (
        "A vendor is retiring the API version that Waybill uses",
        "Upgrade Waybill, or ask the platform team to.",
    ),
    "withdrawal_failed": (
        "The destination did not take an opt-out",
        "Every run tries it again. If this lasts, block the contact in the destination by hand.",
    ),
    "removal_held": (
        CATALOGUE[Failure.REMOVAL_HELD].what_happened,
        CATALOGUE[Failure.REMOVAL_HELD].what_to_do,
    ),
    "reconciliation_incomplete": (
        "The reconciliation could not list the whole source, so it removed nothing",
        "Check the connection's access, then reconcile the whole source.",
    ),
}


def of_ended(run: Run, sync: Sync, now: datetime) -> list[Alert]:
    """The alerts that a run calls for by itself. A person is watching a test run, so it calls for none."""
    if run.mode is Mode.TEST:
        return []
    alerts = [_noticed(run, notice, now) for notice in run.notices]
    if run.status is not Status.FAILED or run.failure is None or awaits_merchant(run):
        return alerts
    if run.aside and run.failure is not Failure.DESTINATION_REJECTED:
        return alerts  # the schedule meets the same trouble, but it does not send a parked record again
    if run.mode is not Mode.WITHDRAWALS:
        if run.failure in _UNREMARKABLE:
            return alerts
        return [*alerts, failed(run, sync, now)]
    overtaken = sync.stopped or (sync.publication and sync.publication.digest != run.digest)
    if overtaken or run.failure is Failure.LEASE_CONFLICT:
        return alerts
    happened = f"Opt-outs are not reaching the destination. {describe(run.failure, run.detail)}"
    to_do = CATALOGUE[run.failure].what_to_do
    return [*alerts, _about_run(AlertKind.WITHDRAWALS_WAITING, run, happened, to_do, now, run.failure)]


def failed(run: Run, sync: Sync, now: datetime) -> Alert:
    assert run.failure is not None
    kind = AlertKind(run.failure) if run.failure in _OWN_KIND else AlertKind.RUN_FAILED
    happened, to_do = describe(run.failure, run.detail), CATALOGUE[run.failure].what_to_do
    alert = _about_run(kind, run, happened, to_do, now, run.failure)
    full = run.mode is Mode.FULL and kind is not AlertKind.REMOVAL_HELD
    # A gap in an ordinary run holds its cursor, and that keeps the alert open.
    manual = beyond_schedule(run, sync) and (full or kind is AlertKind.RUN_FAILED)
    if full:
        to_do = "Check the connection's access." if run.failure in GAPS else to_do
        again = "This run was of the whole source, so reconcile the whole source again."
    elif alert.outage and sync.rule.timetable is None:
        again = "This sync has no schedule, so run it again."
    elif manual:
        again = "No scheduled run sends the older records, so run it again."
    else:
        return alert
    own = {
        "key": alert.key + " full" * full + " manual" * manual,  # or an ordinary run's alert would stand in
        "what_to_do": f"{'Wait until the other system answers again.' if alert.outage else to_do} {again}",
        "needs_reconciliation": full,
        "needs_manual_run": manual,
        "outage": False,  # it does not end with the outage
    }
    return alert.model_copy(update=own)


def connection_changed(run: Run, connection: str, now: datetime) -> Alert:
    happened = f"Connection {connection} now opens another account, so the sync is a draft again."
    to_do = "If this is a mistake, restore the secret and discard the draft; if not, preview and publish it."
    return _about_run(AlertKind.CONNECTION_CHANGED, run, happened, to_do, now)


def unproven(run: Run, count: int, now: datetime) -> Alert:
    happened = f"{count} runs in a row found nothing, and the source's newest record did not bear that out."
    to_do = "Check that the source has had no changes; reconciling the whole source finds any that it hides."
    return _about_run(AlertKind.UNPROVEN_QUIET, run, happened, to_do, now)


def of_verification(run: Run, state: Verified, now: datetime) -> list[Alert]:
    """Whoever asked for a verification sees it fail, so only the others alert on that."""
    alerts, last = [], state.last
    ends_it = run.status is Status.FAILED and run.failure is not Failure.LEASE_CONFLICT
    if ends_it and run.failure and run.by is None and not awaits_merchant(run):
        happened = f"The destination could not be verified. {describe(run.failure, run.detail)}"
        to_do = f"{what_to_do(run.failure, repeats=False)} Then verify the sync."
        alert = _about_run(AlertKind.VERIFICATION_FAILED, run, happened, to_do, now, run.failure)
        alerts.append(alert.model_copy(update={"outage": False}))  # it does not end with the outage
    if last is None or last.ended_at is None:
        return alerts
    about = partial(new_alert, workspace=run.workspace, sync=run.sync, now=now, since=last.ended_at)
    if remaining := last.place.remaining:
        found = ", ".join(f"{count:,} {kind}" for kind in FAULTS if (count := last.place.counts[kind]))
        happened = f"The verification of {last.ended_at:%Y-%m-%d} found {found}. Not mended: {remaining:,}."
        to_do = "Read each cause on the sync's page, then repair."
        alerts.append(about(AlertKind.DESTINATION_DIFFERS, happened=happened, to_do=to_do))
    if state.undecided:
        happened = f"Contacts that Waybill may have sent, and forgotten in a restore: {state.undecided:,}."
        to_do = "On the sync's page, withdraw those that came no other way, and keep the rest."
        alerts.append(about(AlertKind.RESTORE_UNDECIDED, happened=happened, to_do=to_do))
    return alerts


def stalled(run: Run, limit: timedelta, now: datetime) -> Alert:
    happened = f"A run has made no progress for over {format_duration(limit)}."
    to_do = "Read the run's timeline, and check that runners are up."
    alert = _about_run(AlertKind.NO_PROGRESS, run, happened, to_do, now, run.failure)
    # One long run can stall, go on, and stall again.
    return alert.model_copy(update={"id": digest([alert.id, run.progress_at])[:20]})


def starved(run: Run, count: int, now: datetime) -> Alert:
    happened = f"{count} runs in a row reached their budget before they made any progress."
    to_do = "Raise the sync's max_writes, max_api_calls or max_duration."
    return _about_run(AlertKind.NO_PROGRESS, run, happened, to_do, now, Failure.BUDGET_EXCEEDED)


def _noticed(run: Run, notice: Notice, now: datetime) -> Alert:
    happened, to_do = _NOTICES[notice.kind]
    sentence = ": ".join(filter(None, [happened, notice.detail.rstrip(".")])) + "."
    return _about_run(AlertKind(notice.kind), run, sentence, to_do, now)


def _about_run(
    kind: AlertKind, run: Run, happened: str, to_do: str, now: datetime, failure: Failure | None = None
) -> Alert:
    return new_alert(
        kind,
        run.workspace,
        run.sync,
        happened,
        to_do,
        now,
        since=run.created_at,
        evidence=run.id,
        run_id=run.id,
        failure=failure,
        vendor=run.vendor,
    )
