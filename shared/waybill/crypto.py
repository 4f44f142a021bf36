"""Encryption and keyed hashes.

Each workspace has a random key, stored wrapped in the installation's key. Its secrets and personal data
are sealed with that, and its delivery keys derive from it. So rotating the installation's key rewraps one
value for each workspace and changes nothing else.
"""

import os
from collections.abc import Sequence
from hashlib import blake2b

import msgspec
from cryptography.fernet import Fernet, InvalidToken, MultiFernet
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

_NONCE_BYTES = 12
canonical = msgspec.json.Encoder(order="deterministic").encode


def digest(value: object) -> str:
    """A hash of plain data, whatever the order of its keys."""
    return blake2b(canonical(value), digest_size=16).hexdigest()


class WrongKeyError(Exception):
    def __init__(self) -> None:
        super().__init__("WAYBILL_ENCRYPTION_KEYS lacks the key that this data was encrypted with")


class Keyring:
    """The installation's keys. The first encrypts; all decrypt. Empty in a service that needs none."""

    def __init__(self, keys: Sequence[str]) -> None:
        self._fernets = [Fernet(key) for key in keys]

    def new_workspace_key(self) -> bytes:
        return self._keys.encrypt(os.urandom(32))

    def rewrap(self, wrapped: bytes) -> bytes:
        return self._keys.encrypt(self._unwrap(wrapped))

    def open(self, wrapped: bytes) -> "Vault":
        return Vault(self._unwrap(wrapped))

    @property
    def _keys(self) -> MultiFernet:
        if not self._fernets:
            raise RuntimeError("this service was started without the encryption keys")
        return MultiFernet(self._fernets)

    def _unwrap(self, wrapped: bytes) -> bytes:
        try:
            return self._keys.decrypt(wrapped)
        except InvalidToken:
            raise WrongKeyError from None


class Vault:
    """Seals and hashes with one key."""

    def __init__(self, key: bytes) -> None:
        self._key = key
        self._cipher = AESGCM(blake2b(key=key, person=b"seal", digest_size=32).digest())

    def seal(self, plain: bytes, place: str) -> bytes:
        """`place` names where the value is kept; it opens nowhere else."""
        nonce = os.urandom(_NONCE_BYTES)
        return nonce + self._cipher.encrypt(nonce, plain, place.encode())

    def unseal(self, sealed: bytes, place: str) -> bytes:
        return self._cipher.decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], place.encode())

    def hash(self, text: str) -> bytes:
        return blake2b(text.encode(), key=self._key, person=b"hash", digest_size=16).digest()
