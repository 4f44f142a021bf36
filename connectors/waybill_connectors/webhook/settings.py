"""A connection's keys. A URL can hold a token, so only its scheme, host and port are ever shown."""

import base64
import re
from typing import Any

from pydantic import SecretStr, field_validator
from yarl import URL

from waybill_connectors.connector import ConnectorSettings

_URL_LENGTH_MAX = 4096
_KEY_BYTES = range(24, 65)  # as Standard Webhooks asks


class WebhookSettings(ConnectorSettings):
    url: SecretStr
    """Where batches are posted."""
    secret: SecretStr
    """Signs each batch: whsec_, then 24 to 64 random bytes in base64."""

    @property
    def target(self) -> URL:
        # As it was written, since requoting would break a URL that carries a signature of its own.
        return URL(self.url.get_secret_value(), encoded=True).with_fragment(None)

    @property
    def signing_key(self) -> bytes:
        return _decode(self.secret.get_secret_value())

    def public(self) -> dict[str, Any]:
        return {"url": f"{self.target.origin()}/…"}

    @field_validator("url")
    @classmethod
    def _url(cls, secret: SecretStr) -> SecretStr:
        text = secret.get_secret_value().strip()
        if len(text) > _URL_LENGTH_MAX or not re.fullmatch(r"[!-~]*", text):
            raise ValueError(
                f"write at most {_URL_LENGTH_MAX} ASCII characters, with spaces and others percent-encoded"
            )
        try:
            url = URL(text)
        except ValueError:
            url = URL()
        if url.scheme not in ("http", "https") or not re.fullmatch(r"[\w.:-]+", url.raw_host or ""):
            raise ValueError("write an address that starts with http:// or https:// and names a host")
        return SecretStr(text)

    @field_validator("secret")
    @classmethod
    def _secret(cls, secret: SecretStr) -> SecretStr:
        text = secret.get_secret_value().strip()
        if len(_decode(text)) not in _KEY_BYTES:
            raise ValueError(
                "write whsec_ and then 24 to 64 random bytes in base64; "
                'make one with: echo "whsec_$(openssl rand -base64 32)"'
            )
        return SecretStr(text)


def _decode(secret: str) -> bytes:
    """Empty unless it is base64."""
    text = secret.removeprefix("whsec_").rstrip("=")
    try:
        return base64.b64decode(text + "=" * (-len(text) % 4), validate=True)
    except ValueError:
        return b""
