"""Standard Webhooks, for records and for alerts: one rule for the secret, and one way to sign."""

import base64
from typing import Annotated

from pydantic import AfterValidator, SecretStr
from standardwebhooks import Webhook

from waybill import clock

_KEY_BYTES = range(24, 65)  # as the standard asks


def _key(secret: SecretStr) -> bytes:
    """Empty unless it is base64. The library would skip what is not, and sign with the rest."""
    text = secret.get_secret_value().removeprefix("whsec_").rstrip("=")
    try:
        return base64.b64decode(text + "=" * (-len(text) % 4), validate=True)
    except ValueError:
        return b""


def _usable(secret: SecretStr) -> SecretStr:
    trimmed = SecretStr(secret.get_secret_value().strip())
    if len(_key(trimmed)) not in _KEY_BYTES:
        raise ValueError(
            "write whsec_ and then 24 to 64 random bytes in base64; "
            'make one with: echo "whsec_$(openssl rand -base64 32)"'
        )
    return trimmed


SigningSecret = Annotated[SecretStr, AfterValidator(_usable)]


def signed(secret: SecretStr, message_id: str, body: bytes) -> dict[str, str]:
    """The headers of a JSON message that is sent now."""
    now = clock.now()
    return {
        "Content-Type": "application/json",
        "webhook-id": message_id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": Webhook(_key(secret)).sign(message_id, now, body),
    }
