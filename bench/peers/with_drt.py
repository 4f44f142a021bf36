"""drt, with both ends as plugins: its REST source only sends GET, and its REST destination cannot sign."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import job
from drt.cli.main import app
from drt.config.base import DescribableConfig
from drt.connectors.registry import register_destination, register_source
from drt.destinations.base import SyncResult


@dataclass
class ShopProfile:
    type: str = "shop"

    def describe(self):
        return self.type


class Shop:
    def extract(self, query, config, *, query_tags=None):
        for page in job.pages(job.START):
            yield from page

    def test_connection(self, config):
        return bool(job.ask(first=1))


class WebhookConfig(DescribableConfig):
    type: Literal["signed_webhook"]

    def describe(self):
        return self.type


class Webhook:
    def load(self, records, config, sync_options):
        for start in range(0, len(records), job.BATCH):
            job.deliver(records[start : start + job.BATCH])
        return SyncResult(success=len(records))


PROJECT = {
    "drt_project.yml": {"name": "bench", "profile": "shop"},
    ".drt/profiles.yml": {"shop": {"type": "shop"}},
    "syncs/customers.yml": {
        "name": "customers",
        "model": "customers",
        "destination": {"type": "signed_webhook"},
        "sync": {
            "mode": "incremental",
            "cursor_field": "updated_at",
            "batch_size": 5 * job.BATCH,
            "rate_limit": {"requests_per_second": 0},
        },
    },
}
for name, content in PROJECT.items():
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(json.dumps(content))
register_source("shop", ShopProfile, Shop)
register_destination("signed_webhook", WebhookConfig, Webhook)
app(["run"])
