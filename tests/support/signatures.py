"""Verifies Standard Webhooks without the library that Waybill signs with."""

import base64
import hmac
import json
import time


def verified(secret, body, headers):
    """The JSON of a body whose signature is right and fresh."""
    sent_at = headers["webhook-timestamp"]
    key = base64.b64decode(secret.removeprefix("whsec_"))
    signature = hmac.digest(key, f"{headers['webhook-id']}.{sent_at}.".encode() + body, "sha256")
    assert headers["webhook-signature"] == f"v1,{base64.b64encode(signature).decode()}"
    assert abs(time.time() - int(sent_at)) < 300
    return json.loads(body)
