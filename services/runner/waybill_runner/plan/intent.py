"""What one record calls for, by its consent, the filter and what was delivered before."""

from datetime import datetime
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from waybill.models.receipt import EMAIL, NO_CHANNEL, SMS, Channels, Outcome, Receipt, in_both
from waybill.models.rule import Rule
from waybill_connectors import Destination, Kind, Record
from waybill_runner.plan.filtering import filterer
from waybill_runner.plan.mapping import Unworkable, mapper
from waybill_runner.plan.needs import aging_fields, reads_now


class Consent(Struct, frozen=True, gc=False):
    """What a record says of its address."""

    address: str | None = None
    """In a marketing sync it is None for a record that has never consented or opted out."""
    given: Channels = NO_CHANNEL
    opted_out: Channels = NO_CHANNEL


_SILENT = Consent()


class Intent(Struct, frozen=True, gc=False):
    outcome: Outcome
    """What the receipt says once this is done."""
    consent: Consent = _SILENT
    wanted: bool = False
    reason: str = ""
    kind: Kind | None = None
    """None when nothing is sent. The fields from here on make up the record's fingerprint."""
    address: str | None = None
    given: Channels = NO_CHANNEL
    closed: Channels = NO_CHANNEL
    """Channels that this record wants blocked."""
    data: dict[str, Any] = {}


_NO_CONSENT = "no consent to email marketing"
_NO_ADDRESS = "no email address"


class CompiledRule:
    """A sync's rule, ready to be applied to records."""

    def __init__(
        self, rule: Rule, destination: Destination[Any, Any], schedule_began: datetime | None, now: datetime
    ) -> None:
        """Records created before `schedule_began` are sent only if the destination has them already."""
        self._map, self._filter = mapper(rule, destination.default_mapping, now), filterer(rule, now)
        self._channels, self._schedule_began = destination.channels, schedule_began
        self._needs_address = destination.audience is not None
        self._takes_removals = destination.takes_removals
        self.ages, self.aging_fields = reads_now(rule), aging_fields(rule)

    def intent(self, record: Record, receipt: Receipt | None) -> Intent:
        consent, given, closed = _SILENT, NO_CHANNEL, NO_CHANNEL
        if record.fault and not (record.withdrawn or record.declined or (record.address and record.given)):
            # Its address or its consent may be what cannot be read, so those stay as they were.
            known = Consent(receipt.address, receipt.consent, receipt.opted_out) if receipt else consent
            return _parked(record.fault, receipt, known)
        if self._channels:
            consent = self._consent(record, receipt)
            given = in_both(consent.given, self._channels)
            if receipt is not None or consent.opted_out:
                closed = (
                    consent.opted_out | (receipt.granted - record.given if receipt else NO_CHANNEL)
                ) & SMS
            if "email" not in given:
                return _without_consent(record, receipt, consent, closed)
        elif record.address:
            consent = Consent(record.address)  # so that its receipt can be found by the person
        if record.fault:
            return _parked(record.fault, receipt, consent, given, closed)
        try:
            return self._by_rule(record, receipt, consent, given, closed)
        except Unworkable as error:
            return _parked(str(error), receipt, consent, given, closed)

    def _by_rule(
        self, record: Record, receipt: Receipt | None, consent: Consent, given: Channels, closed: Channels
    ) -> Intent:
        """Only a record whose consent is settled gets this far, so no filter or mapping can bear on that."""
        sent = receipt is not None and receipt.sent
        if not (reason := self._left_out(record, sent)):
            data = self._map(record.fields)
            return Intent(
                Outcome.WRITTEN, consent, bool(given), "", Kind.UPSERT, record.address, given, closed, data
            )
        if receipt is not None and sent and self._takes_removals and (closed or _may_be_there(receipt)):
            address = _if_sent(record.address, receipt)
            return Intent(Outcome.SKIPPED, consent, False, reason, Kind.EXCLUSION, address, given, closed)
        return _sms_opt_out(consent) if closed else Intent(Outcome.SKIPPED, consent, reason=reason)

    def intent_of_deleted(self, receipt: Receipt) -> Intent:
        kind = Kind.DELETION if receipt.sent and self._takes_removals else None
        return Intent(Outcome.DELETED, reason="deleted in the source", kind=kind)

    def _consent(self, record: Record, receipt: Receipt | None) -> Consent:
        channels, opted_out, address = self._channels, record.withdrawn, record.address
        if receipt is not None:
            # SMS is still read after it leaves the mapping, or its consent would look lost.
            channels |= receipt.granted | receipt.ever_consented
            opted_out |= record.declined & receipt.ever_consented
        given, opted_out = in_both(record.given, channels), opted_out and opted_out & channels
        if not ("email" in given or opted_out or (receipt and _has_history_at(receipt, address))):
            return _SILENT
        return Consent(address, NO_CHANNEL if self._needs_address and not address else given, opted_out)

    def _left_out(self, record: Record, sent: bool) -> str:
        if record.skip:
            return record.skip
        if (
            self._schedule_began
            and not sent
            and record.created_at
            and record.created_at < self._schedule_began
        ):
            return "created before the schedule began"
        if self._needs_address and not record.address:
            return _NO_ADDRESS
        return self._filter(record.fields)


def withdrawal_within(intent: Intent, receipt: Receipt | None, *, by_address: bool) -> Intent | None:
    """The part of an intent that may be carried out while the sync may send nothing else."""
    if intent.outcome in (Outcome.NO_CONSENT, Outcome.WITHDRAWN, Outcome.DELETED):
        return intent
    if not intent.closed:
        return None
    if receipt is None or receipt.address is None:
        return _sms_opt_out(intent.consent)
    carried = "sms" not in receipt.consent and intent.consent.opted_out <= receipt.opted_out
    if carried and receipt.outcome in (Outcome.WRITTEN, Outcome.SKIPPED, intent.outcome):
        return None
    if carried and by_address and receipt.outcome is Outcome.PARKED:
        return None  # a contact is blocked before its fields are written, and those still await a replay
    # The consent is stored as it was read. The receipt's older one would overrule a sync that is ahead.
    stays_listed = receipt.wanted and receipt.address == intent.consent.address
    return replace(_sms_opt_out(intent.consent), wanted=stays_listed, given=intent.given)


def _without_consent(record: Record, receipt: Receipt | None, consent: Consent, sms: Channels) -> Intent:
    if "email" in consent.opted_out and record.address:
        reason, address = "opted out", record.address
        return Intent(Outcome.WITHDRAWN, consent, False, reason, Kind.WITHDRAWAL, address, closed=EMAIL | sms)
    if receipt is not None and receipt.sent:
        reason, known = "consent is gone", _if_sent(record.address, receipt)
        return Intent(Outcome.WITHDRAWN, consent, False, reason, Kind.WITHDRAWAL, known, closed=EMAIL | sms)
    if sms and record.address:
        return _sms_opt_out(consent)
    return no_consent(record, consent)


def no_consent(record: Record, consent: Consent = _SILENT) -> Intent:
    return Intent(Outcome.NO_CONSENT, consent, reason=_NO_CONSENT if record.address else _NO_ADDRESS)


def _parked(
    reason: str,
    receipt: Receipt | None,
    consent: Consent,
    given: Channels = NO_CHANNEL,
    closed: Channels = NO_CHANNEL,
) -> Intent:
    """The person stays on the list or off it, as before. An opt-out of SMS goes all the same."""
    wanted = receipt is not None and receipt.wanted
    if not closed:
        return Intent(Outcome.PARKED, consent, wanted, reason)
    return Intent(Outcome.PARKED, consent, wanted, reason, Kind.WITHDRAWAL, consent.address, given, closed)


def _sms_opt_out(consent: Consent) -> Intent:
    reason = "opted out of SMS"
    return Intent(Outcome.WITHDRAWN, consent, False, reason, Kind.WITHDRAWAL, consent.address, closed=SMS)


def _has_history_at(receipt: Receipt, address: str | None) -> bool:
    """Whether the record was delivered under this address, or opted out under it."""
    return address in receipt.addresses or (address == receipt.address and "email" not in receipt.consent)


def _may_be_there(receipt: Receipt) -> bool:
    """Whether the destination may still have it from this sync, and not from another filter's."""
    return receipt.outcome is not Outcome.SKIPPED or receipt.recheck_at is not None or bool(receipt.lists)


def _if_sent(address: str | None, receipt: Receipt) -> str | None:
    return address if address in receipt.addresses else None
