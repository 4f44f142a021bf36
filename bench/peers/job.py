"""The calls, the filter and the mapping that all peers share, on the quickest libraries to hand."""

import atexit
import base64
import functools
import hmac
import os
import secrets
import time
from pathlib import Path

import msgspec
import urllib3

JOB = msgspec.json.decode(os.environ["JOB"])
START = "2000-01-01T00:00:00Z"
BATCH = 1000
_SIGNING_KEY = base64.b64decode(JOB["receiver"]["secret"].removeprefix("whsec_"))
_http = urllib3.PoolManager(maxsize=32)


@functools.cache
def begin():
    """Start-up ends at the first call of this."""
    span = {"began": time.monotonic(), "cpu_before": time.process_time()}

    @atexit.register
    def write_down():
        ended = {"ended": time.monotonic(), "cpu": time.process_time()}
        Path(f"{os.getpid()}.span").write_bytes(msgspec.json.encode(span | ended))


def _post(url, body, headers):
    response = _http.request("POST", url, body=body, headers={"Content-Type": "application/json", **headers})
    if response.status != 200:
        raise RuntimeError(f"{url} answered {response.status}")
    return response.data


def ask(**variables):
    body = msgspec.json.encode({"query": JOB["query"], "variables": {"first": 250, **variables}})
    reply = _post(JOB["shop"], body, {"X-Shopify-Access-Token": JOB["token"]})
    return msgspec.json.decode(reply)["data"]["customers"]


def pages(since, within=""):
    """Those who consent, mapped, a page at a time."""
    begin()
    search, after = f"updated_at:>='{since}'{within}", None
    while True:
        page = ask(query=search, after=after, sortKey="ID" if within else "UPDATED_AT")
        yield [_mapped(customer) for customer in page["nodes"] if _consents(customer)]
        if not page["pageInfo"]["hasNextPage"]:
            return
        after = page["pageInfo"]["endCursor"]


def _consents(customer):
    mailbox = customer["defaultEmailAddress"]
    return mailbox and mailbox["marketingState"] == "SUBSCRIBED"


def _mapped(customer):
    home = customer["defaultAddress"]
    return {
        "external_id": customer["id"].rpartition("/")[2],
        "email": customer["defaultEmailAddress"]["emailAddress"],
        "first_name": customer["firstName"],
        "last_name": customer["lastName"],
        "country": home and home["countryCodeV2"],
        "updated_at": customer["updatedAt"],
    }


def deliver(rows):
    """One signed request. A peer keeps no revisions, so a record's id is its key."""
    records = [
        {"key": row["external_id"], "id": row["external_id"], "kind": "upsert", "revision": 1, "data": row}
        for row in rows
    ]
    body, message, now = msgspec.json.encode({"records": records}), secrets.token_hex(8), int(time.time())
    signature = base64.b64encode(hmac.digest(_SIGNING_KEY, f"{message}.{now}.".encode() + body, "sha256"))
    headers = {"id": message, "timestamp": str(now), "signature": f"v1,{signature.decode()}"}
    _post(JOB["receiver"]["url"], body, {f"webhook-{name}": value for name, value in headers.items()})
