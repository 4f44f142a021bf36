"""dlt: resources that yield whole pages, and a custom destination that loads small files in parallel.

Its declarative REST source can page GraphQL too; a resource is the leaner way. The argument is how many
ranges of ids to read at once. dlt runs them in threads, and leaves finding them to its user.
"""

import sys
from itertools import pairwise

import dlt
import job

RANGES = int(sys.argv[1])
dlt.config["data_writer.disable_compression"] = True
dlt.config["normalize.data_writer.file_max_items"] = job.BATCH
dlt.config["data_writer.buffer_max_items"] = job.BATCH
dlt.config["extract.workers"] = RANGES
dlt.config["restore_from_destination"] = False


@dlt.destination(batch_size=job.BATCH, loader_file_format="typed-jsonl")
def webhook(items, table):
    job.deliver(items)


def ranges():
    if RANGES == 1:
        return [""]
    job.begin()
    ends = (job.ask(first=1, sortKey="ID", reverse=last)["nodes"][0] for last in (False, True))
    low, high = (int(customer["id"].rpartition("/")[2]) for customer in ends)
    cuts = [low - 1 + (high - low + 1) * step // RANGES for step in range(RANGES + 1)]
    return [f" AND id:>{above} AND id:<={up_to}" for above, up_to in pairwise(cuts)]


def resource(number, within):
    cursor = dlt.sources.incremental("updated_at", job.START, range_start="open")

    @dlt.resource(
        name=f"customers_{number}",
        table_name="customers",
        columns={"updated_at": {"data_type": "text"}},
        parallelized=RANGES > 1,
    )
    def customers(cursor=cursor):
        yield from job.pages(cursor.start_value, within)

    return customers


pipeline = dlt.pipeline("customers", destination=webhook, pipelines_dir="pipelines")
pipeline.run([resource(number, within) for number, within in enumerate(ranges())])
