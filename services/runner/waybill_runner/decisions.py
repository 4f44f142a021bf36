"""Sets a record's intent against its receipt: nothing to do, a new receipt, or a write. Pure policy."""

from dataclasses import dataclass
from datetime import datetime
from hashlib import blake2b

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from waybill.models.receipt import NO_CHANNEL, Channels, Outcome, Receipt, Version
from waybill.policy.doubt import recheck_at
from waybill_connectors import Kind, Write
from waybill_runner.intent import Intent

_encode = msgspec.msgpack.Encoder().encode
_BULK_TRIES = 2


class Change(Struct, array_like=True, gc=False):
    """A write, with the receipt that it earns if it is confirmed."""

    write: Write
    receipt: Receipt
    new: bool
    """The record has no receipt yet."""
    address: str | None
    holds: Channels
    former: tuple[str, ...]
    """Addresses that the record gives up."""
    check: bool
    """It was confirmed before, and is sent only if the destination no longer holds it."""


def _revision(version: Version, last: int = 0) -> int:
    """Follows `updated_at`, so that it still rises for a receiver after MongoDB is restored from a backup."""
    return max(last + 1, int(version[0].timestamp()))


@dataclass(frozen=True)
class Decider:
    key: bytes
    """The sync's own secret."""
    destination: str
    """A digest of where records go; a change to it makes every record differ."""
    run_id: str
    replays: str | None
    epoch: int
    tracks_addresses: bool
    has_audience: bool
    published_at: datetime
    doubt_life: float
    reshaped_at: datetime | None = None

    def fingerprint(self, intent: Intent) -> bytes:
        if intent.kind is None:
            return blake2b(intent.reason.encode(), digest_size=16).digest()
        consent = len(intent.given), sorted(intent.holds)
        content = _encode((self.destination, intent.kind, intent.data, intent.address, consent))
        return blake2b(content, key=self.key, digest_size=16).digest()

    def decide(
        self,
        id: str,
        version: Version,
        created_at: datetime | None,
        intent: Intent,
        receipt: Receipt | None,
        now: float,
    ) -> Change | Receipt | None:
        """A Receipt is to be stored without any write; None leaves all as it is."""
        if receipt is not None and version < receipt.version:
            return None
        fingerprint, check = self.fingerprint(intent), False
        if receipt is None:
            after = Receipt(
                id, intent.outcome, version, fingerprint, _revision(version), self.run_id, now, self.epoch
            )
        elif receipt.fingerprint != fingerprint or self._owed(receipt):
            after = self._successor(receipt, intent.outcome, version, fingerprint, now)
        else:
            due = receipt.recheck_at is not None and receipt.recheck_at <= now
            check = due and intent.kind is not None and receipt.outcome is intent.outcome
            if not check:
                return self._touched(receipt, version, due)
            after = replace(receipt, version=version, epoch=self.epoch, doubt=self._doubt(receipt, now))
        if not check:
            after.note = intent.reason
        if intent.kind is None:
            return self.confirmed(after, "", now)
        return self._change(intent, intent.kind, after, receipt, created_at, check)

    def confirmed(self, receipt: Receipt, note: str, now: float) -> Receipt:
        """Finishes a change's receipt, in place, and forgets what no late write can make matter."""
        receipt.at, receipt.misses, receipt.entry, receipt.note = now, 0, None, note or receipt.note
        receipt.recheck_at = recheck_at(receipt.doubt, receipt.revision, now=now, life=self.doubt_life)
        if receipt.recheck_at is None:
            receipt.addresses = receipt.addresses[:1]
            if receipt.outcome is Outcome.DELETED:
                receipt.addresses, receipt.granted, receipt.sent = (), NO_CHANNEL, False
        return receipt

    def refused(self, change: Change, reason: str, now: float, *, blocking: bool) -> Receipt:
        """A withdrawal is never parked: it stays due. `blocking` says that a block was what was refused."""
        receipt = replace(
            change.receipt,
            at=now,
            note=reason[:500],
            run=self.run_id,
            misses=0,
            entry=self.replays or self.run_id,
        )
        if change.write.kind in (Kind.WITHDRAWAL, Kind.DELETION) or blocking:
            return replace(receipt, outcome=Outcome.WITHDRAWAL_FAILED, recheck_at=now)
        return replace(receipt, outcome=Outcome.PARKED, recheck_at=None)

    def _owed(self, receipt: Receipt) -> bool:
        """Whether this very version is still to be sent. A run tries a refused one once, so that it ends."""
        if receipt.outcome is Outcome.PARKED:
            return self.replays is not None and receipt.entry == self.replays and receipt.run != self.run_id
        if receipt.outcome is Outcome.WITHDRAWAL_FAILED:
            return receipt.run != self.run_id
        return receipt.outcome is Outcome.IN_DOUBT

    def _successor(
        self, receipt: Receipt, outcome: Outcome, version: Version, fingerprint: bytes, now: float
    ) -> Receipt:
        revision = receipt.revision
        if fingerprint != receipt.fingerprint:
            # A deletion or a quiet opt-out has no newer `updated_at`, and must still outrank all before it.
            floor = 0 if outcome is Outcome.WRITTEN else int(version[1])
            revision = max(_revision(version, revision), floor)
        return replace(
            receipt,
            outcome=outcome,
            version=version,
            fingerprint=fingerprint,
            revision=revision,
            run=self.run_id,
            epoch=self.epoch,
            consents=False,
            doubt=self._doubt(receipt, now),
        )

    def _doubt(self, receipt: Receipt, now: float) -> tuple[int, float] | None:
        return receipt.doubt if receipt.doubt and now - receipt.doubt[1] < self.doubt_life else None

    def _touched(self, receipt: Receipt, version: Version, due: bool) -> Receipt | None:
        """A newer `updated_at` is kept even with the same content, or one in between could still win."""
        idle = due and receipt.outcome is not Outcome.WITHDRAWAL_FAILED
        if version[0] == receipt.version[0] and not idle:
            return None
        return replace(
            receipt, version=version, epoch=self.epoch, recheck_at=None if idle else receipt.recheck_at
        )

    def _historical(self, created_at: datetime | None, updated_at: datetime, before: Receipt | None) -> bool:
        """It is older than the sync, or it is sent a second time only because the rule changed."""
        if created_at is not None and created_at < self.published_at:
            return True
        return bool(before and before.sent and self.reshaped_at and updated_at <= self.reshaped_at)

    def _change(
        self,
        intent: Intent,
        kind: Kind,
        after: Receipt,
        before: Receipt | None,
        created_at: datetime | None,
        check: bool,
    ) -> Change:
        address, former = intent.address, after.addresses
        if self.tracks_addresses and address:
            former = tuple(other for other in former if other != address) if former else ()
            after.addresses = (address, *former)
            after.consents = self.has_audience and "email" in intent.given
        after.sent = True
        if kind is Kind.UPSERT:
            after.granted |= intent.given
        place = f"{after.revision} {after.id}".encode()
        write = Write(
            after.id,
            blake2b(after.fingerprint + place, key=self.key, digest_size=16).hexdigest(),
            after.revision,
            kind,
            intent.data,
            address or (former[0] if former else None),
            intent.given,
            after.version[0],
            self._historical(created_at, after.version[0], before),
            before is not None and (before.outcome is Outcome.PARKED or before.misses >= _BULK_TRIES),
            before is None or not before.sent or before.misses > 0,
        )
        return Change(
            write, after, before is None, address, intent.holds, former if self.has_audience else (), check
        )
