"""Drives a running Waybill through its API, as one workspace."""

import asyncio
import inspect
import secrets
import time
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import aiohttp
from pymongo import AsyncMongoClient

SETTINGS = {"WAYBILL_ALLOWED_NETWORKS": "127.0.0.0/8", "WAYBILL_ALERT_DELAY": "1ms"}
CUSTOMERS = {"stream": "customers"}
CONTACTS = {"stream": "contacts", "list_id": 7}
ORDERS = {"stream": "orders"}
RECORDS = {"stream": "records"}
EFFECTS = ("joined", "left", "blocked")


def ago(**span):
    return datetime.now(UTC) - timedelta(**span)


async def until(condition, seconds=60):
    """Waits for a condition, plain or async, and returns its value."""
    began = time.monotonic()
    while True:
        value = condition()
        if value := await value if inspect.isawaitable(value) else value:
            return value
        waited = time.monotonic() - began
        assert waited < seconds, f"still not so after {seconds} s: {inspect.getsource(condition)}"
        await asyncio.sleep(min(0.05 + waited / 8, 0.25))  # each look takes CPU from what it waits for


class ApiError(Exception):
    def __init__(self, status, error):
        super().__init__(status, error)
        self.status, self.code, self.message = status, error["code"], error["message"]


class World:
    def __init__(self, stack, sandbox):
        self.stack, self.sandbox, self.workspace = stack, sandbox, f"w{secrets.token_hex(4)}"
        self.deleted = False

    async def open(self):
        self._session = aiohttp.ClientSession()
        await self.call("POST", "/workspaces", {"name": self.workspace}, scoped=False)
        return self

    async def close(self):
        """Leaves the syncs, for a stack that ends with them."""
        await self._session.close()

    async def __aenter__(self):
        return await self.open()

    async def __aexit__(self, *_):
        async with self._session:
            for sync in [] if self.deleted else await self.call("GET", "/syncs", limit=1000):
                await self.call("DELETE", f"/syncs/{sync['name']}")

    async def call(self, method, path, body=None, *, scoped=True, token=None, **query):
        query = {name: str(value) for name, value in query.items()}
        query |= {"workspace": self.workspace} if scoped else {}
        headers = {"Authorization": f"Bearer {token or self.stack.token}"}
        async with self._session.request(
            method, f"{self.stack.url}/api/v1{path}", params=query, json=body, headers=headers
        ) as response:
            reply = await response.json()
        if response.status != 200:
            raise ApiError(response.status, reply["error"])
        return reply

    def shop(self, **options):
        return self.sandbox.shop(**{"limits": False, **options})

    def brevo(self, **options):
        crm = self.sandbox.brevo(**{"limits": False, **options})
        crm.import_seconds = crm.import_seconds_per_row = 0
        return crm

    def klaviyo(self, **options):
        return self.sandbox.klaviyo(**{"limits": False, "apply_seconds": 0.1, **options})

    async def draft(self, source, destination, name="sync", *, reads=CUSTOMERS, writes=CONTACTS, **rule):
        """A manual sync with one attempt, unless `rule` says otherwise."""
        connections = {f"{name}-from": dict(source.connection), f"{name}-to": dict(destination.connection)}
        ends = {
            "source": {"connection": f"{name}-from", **reads},
            "destination": {"connection": f"{name}-to", **writes},
        }
        limits = {"attempts": 1, **rule.pop("limits", {})}
        sync = Sync(self, name, connections, {**ends, "schedule": "manual", "limits": limits, **rule})
        await sync.edit()
        return sync

    async def sync(self, *ends, **rule):
        """A published `draft`."""
        sync = await self.draft(*ends, **rule)
        await sync.publish()
        return sync

    async def ended(self, run_id, seconds=60):
        async def over():
            run = await self.call("GET", f"/runs/{run_id}")
            return run["status"] not in ("queued", "running") and run

        return await until(over, seconds)

    async def dlq(self):
        return await self.call("GET", "/dlq")

    async def replay(self, entry):
        return await self.ended((await self.call("POST", f"/dlq/{entry}/replay"))["run"]["id"])

    async def alerts(self):
        return {alert["kind"] for alert in await self.call("GET", "/alerts")}

    async def calm(self):
        return not await self.alerts()


@dataclass
class Sync:
    world: World
    name: str
    connections: dict
    rule: dict

    async def call(self, method, action="", body=None, **query):
        return await self.world.call(method, f"/syncs/{self.name}/{action}".rstrip("/"), body, **query)

    async def edit(self, **changes):
        self.rule |= changes
        await self.world.call(
            "POST", "/apply", {"connections": self.connections, "syncs": {self.name: self.rule}}
        )

    async def preview(self):
        return await self.call("POST", "preview")

    async def publish(self, **changes):
        if changes:
            await self.edit(**changes)
        preview = await self.preview()
        assert preview["digest"], preview["findings"]
        await self.call("POST", "publish", {"digest": preview["digest"]})

    async def start(self, **options):
        return (await self.call("POST", "run", options))["id"]

    async def run(self, seconds=60, **options):
        return await self.world.ended(await self.start(**options), seconds)

    async def succeed(self, **options):
        """Runs the sync, demands success, and returns the counts of records that are not zero."""
        run = await self.run(**options)
        assert run["status"] == "succeeded", run
        return {name: count for name, count in run["counts"].items() if count and name not in EFFECTS}

    async def runs(self, status=None, **query):
        return [run for run in await self.call("GET", "runs", **query) if status in (None, run["status"])]

    async def show(self):
        return await self.call("GET")

    async def state_is(self, state):
        return (await self.show())["state"] == state

    async def idle(self):
        return all(run["ended_at"] for run in await self.runs(withdrawals="true"))

    async def backdate(self, times):
        """Sets times in the stored sync, in place of waiting for hours."""
        env = self.world.stack.env
        async with AsyncMongoClient(env["WAYBILL_MONGO_URL"]) as client:
            syncs = client[env["WAYBILL_NAMESPACE"]].syncs
            await syncs.update_one({"_id": f"{self.world.workspace}/{self.name}"}, {"$set": times})

    async def subscribe(self):
        """Returns the source's hook_url."""
        path = f"/connections/{self.name}-from"
        answer = await self.world.call("POST", f"{path}/subscribe")
        assert answer["ok"], answer
        return (await self.world.call("GET", path))["hook_url"]

    async def trace(self, record):
        return await self.call("POST", "trace", {"record_id": str(record.id)})


def failure(run):
    return run["failure"] and run["failure"]["name"]
