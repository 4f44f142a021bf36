"""The Singer SDK's `tap` or `target`, with msgspec, a sorted stream, and validation and conformance off.

The stream gives its own records, since the SDK's GraphQL stream would parse each page twice.
"""

import sys

import job
from singer_sdk import Stream, Tap, Target
from singer_sdk.contrib.msgspec import MsgSpecReader, MsgSpecWriter
from singer_sdk.helpers.conform import TypeConformanceLevel
from singer_sdk.sinks import BatchSink

FIELDS = ("external_id", "email", "first_name", "last_name", "country", "updated_at")


class Customers(Stream):
    name = "customers"
    schema = {"type": "object", "properties": {name: {"type": ["string", "null"]} for name in FIELDS}}
    primary_keys = ("external_id",)
    replication_key = "updated_at"
    is_sorted = True
    TYPE_CONFORMANCE_LEVEL = TypeConformanceLevel.NONE

    def get_records(self, context):
        for page in job.pages(self.get_starting_replication_key_value(context) or job.START):
            yield from page


class Shop(Tap):
    name = "tap-shop"
    message_writer_class = MsgSpecWriter

    def discover_streams(self):
        return [Customers(self)]


class Batches(BatchSink):
    max_size = job.BATCH
    validate_schema = False

    def start_batch(self, context):
        job.begin()

    def process_batch(self, context):
        job.deliver(context["records"])


class Webhook(Target):
    name = "target-webhook"
    message_reader_class = MsgSpecReader
    default_sink_class = Batches


{"tap": Shop, "target": Webhook}[sys.argv.pop(1)].cli()
