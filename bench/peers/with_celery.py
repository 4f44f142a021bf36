"""An empty run as a Celery task. `publish COUNT` queues that many, and other arguments go to a worker."""

import functools
import sys
from datetime import UTC, datetime

import job
import redis
from celery import Celery
from job import JOB
from pymongo import MongoClient

app = Celery("bench", broker=JOB["rabbitmq"])
app.conf.update(
    task_default_queue=JOB["name"],
    task_acks_late=True,
    task_reject_on_worker_lost=True,
    task_ignore_result=True,
    worker_enable_remote_control=False,
    broker_transport_options={"confirm_publish": True},
)


@functools.cache
def clients():
    """Made on first use, which is after a worker has forked."""
    return redis.Redis.from_url(JOB["redis"]), MongoClient(JOB["mongodb"], w="majority")[JOB["name"]]


@app.task(name="run", bind=True)
def run(task, sync):
    locks, database = clients()
    with locks.lock(f"{JOB['name']}:{sync}", timeout=900):
        started_at = datetime.now(UTC)
        since = database.cursors.find_one({"_id": sync})["since"]
        read = len(job.ask(query=f"updated_at:>='{since}'", sortKey="UPDATED_AT")["nodes"])
        database.cursors.update_one({"_id": sync}, {"$set": {"since": f"{started_at:%Y-%m-%dT%H:%M:%SZ}"}})
        times = {"started_at": started_at, "ended_at": datetime.now(UTC)}
        database.runs.insert_one({"_id": task.request.id, "sync": sync, "read": read, **times})


if sys.argv[1] == "publish":
    for number in range(int(sys.argv[2])):
        run.delay(number)
else:
    quiet = ["--without-gossip", "--without-mingle", "--without-heartbeat", "--loglevel=WARNING"]
    app.worker_main(["worker", *quiet, *sys.argv[1:]])
