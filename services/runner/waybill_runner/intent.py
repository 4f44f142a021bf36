"""What a record calls for, by its consent, the filter and what was delivered before. Pure policy."""

from datetime import datetime
from typing import Any

from msgspec import Struct

from waybill.models.receipt import EMAIL, NO_CHANNEL, SMS, Channels, Outcome, Receipt
from waybill.models.rule import Rule
from waybill_connectors import Destination, Kind, Record
from waybill_runner.mapping import mapper, sieve


class Intent(Struct, gc=False):
    outcome: Outcome
    """What the receipt says once this is done."""
    kind: Kind | None = None
    """None when nothing is sent."""
    reason: str = ""
    address: str | None = None
    """The address that the record keeps. Every other one that the destination knows it by is given up."""
    given: Channels = NO_CHANNEL
    holds: Channels = NO_CHANNEL
    """Channels that must stay blocked at `address`."""
    data: dict[str, Any] = {}


_NO_CONSENT = Intent(Outcome.REFUSED, reason="no consent to email marketing")
_NO_ADDRESS = Intent(Outcome.REFUSED, reason="no email address")


class Intents:
    def __init__(self, rule: Rule, destination: Destination[Any, Any], floor: datetime | None) -> None:
        """Records created before `floor` are sent only if the destination has them already."""
        self._map, self._sieve = mapper(rule, destination.default_mapping), sieve(rule)
        self._channels, self._floor = destination.channels, floor
        self._needs_address = destination.audience is not None
        self._takes_removals = destination.takes_removals

    def of(self, record: Record, receipt: Receipt | None) -> Intent:
        given = holds = NO_CHANNEL
        if self._channels:
            given = record.given & self._channels
            if receipt is not None or record.withdrawn:
                holds = self._holds(record, receipt)
            if "email" not in given or (self._needs_address and not record.address):
                return _without_consent(record, receipt, holds)
        sent = receipt is not None and receipt.sent
        if reason := self._left_out(record, sent):
            return self._exclusion(record, receipt, reason, given, holds)
        return Intent(
            Outcome.WRITTEN, Kind.UPSERT, "", record.address, given, holds, self._map(record.fields)
        )

    def of_vanished(self, receipt: Receipt) -> Intent:
        """For a record that the source no longer has."""
        kind = Kind.DELETION if receipt.sent and self._takes_removals else None
        return Intent(Outcome.DELETED, kind, "deleted in the source")

    def _holds(self, record: Record, receipt: Receipt | None) -> Channels:
        lost = receipt.granted - record.given if receipt else NO_CHANNEL
        return ((record.withdrawn & self._channels) | lost) & SMS

    def _left_out(self, record: Record, sent: bool) -> str:
        if record.skip:
            return record.skip
        if self._floor and not sent and record.created_at and record.created_at < self._floor:
            return "created before the schedule began"
        if self._needs_address and not record.address:
            return "no email address"
        field = self._sieve(record.fields)
        return field and f"left out by the filter on {field}"

    def _exclusion(
        self, record: Record, receipt: Receipt | None, reason: str, given: Channels, holds: Channels
    ) -> Intent:
        if holds and record.address and not _was_mailable(receipt):
            return _sms_opt_out(record.address, NO_CHANNEL, holds)
        if receipt is None or not (receipt.sent and self._takes_removals):
            return Intent(Outcome.SKIPPED, reason=reason)
        return Intent(Outcome.SKIPPED, Kind.EXCLUSION, reason, _known_address(record, receipt), given, holds)


def _without_consent(record: Record, receipt: Receipt | None, sms_hold: Channels) -> Intent:
    if "email" in record.withdrawn and record.address:
        return Intent(Outcome.WITHDRAWN, Kind.WITHDRAWAL, "opted out", record.address, holds=EMAIL | sms_hold)
    if sms_hold and record.address and not _was_mailable(receipt):
        return _sms_opt_out(record.address, NO_CHANNEL, sms_hold)
    if receipt is None or not _was_mailable(receipt):
        return _NO_CONSENT if record.address else _NO_ADDRESS
    address = _known_address(record, receipt)
    return Intent(Outcome.WITHDRAWN, Kind.WITHDRAWAL, "consent is gone", address, holds=EMAIL | sms_hold)


def _was_mailable(receipt: Receipt | None) -> bool:
    return receipt is not None and "email" in receipt.granted


def _sms_opt_out(address: str, given: Channels, holds: Channels) -> Intent:
    return Intent(Outcome.WITHDRAWN, Kind.WITHDRAWAL, "opted out of SMS", address, given, holds)


def _known_address(record: Record, receipt: Receipt) -> str | None:
    """An address that the destination was never given is not shown to it now."""
    return record.address if record.address in receipt.addresses else None


def withdrawal_within(intent: Intent, receipt: Receipt | None) -> Intent | None:
    """The part of an intent that a withdrawals-only pass may carry out, if any."""
    if intent.outcome in (Outcome.REFUSED, Outcome.WITHDRAWN, Outcome.DELETED):
        return intent
    if intent.holds and receipt and receipt.addresses:
        return _sms_opt_out(receipt.addresses[0], intent.given, intent.holds)
    return None
