"""How long a person waits for the command, from its launch to its exit."""

import asyncio
import json
import sys
import time
from functools import partial
from pathlib import Path
from statistics import median

import yaml

from bench.harness import Harness, Waybill, check, rule
from bench.measuring.costs import cost
from bench.seeds.customers import Customers
from bench.seeds.documents import leave_alone
from bench.seeds.stored_fleet import APP, LARGE, PERSON, ROLLOUT, STORING, TEMPLATE, StoredFleet, store_fleet


async def cli(harness: Harness, syncs: int = 2000, runs: int = 57_600, records: int = 100_000) -> dict:
    """`--help`, each feature's commands on 1,000 merchants, and `apply` of 2,000 syncs in one file."""
    helps = [await timed({}, "--help") for _ in range(11)]
    result = {"help_median_ms": median(helps) * 1000, "help_max_ms": max(helps) * 1000, "syncs": syncs}
    async with harness.waybill(runners=0) as waybill:
        await leave_alone(waybill)
        fleet = await store_fleet(waybill, max(syncs // 2, 2), runs, records)
        features = {"method": STORING, "records": records, "commands": await commands(waybill, fleet)}
        return result | await _one_file(waybill, syncs) | {"features": features}


async def commands(waybill: Waybill, fleet: StoredFleet) -> dict:
    """Each runs once. Those that change something come last."""
    folder = waybill.stack.folder.path
    (folder / "previews.json").write_text(json.dumps(fleet.previews))
    large, every = f"-w {LARGE}", "-w *"
    statuses = {
        "token show": 0,
        f"status {every}": 0,
        f"person show {PERSON} {large}": 0,
        f"sync differences newsletter {large}": 1,
        f"sync differences newsletter --json {large}": 1,
        f"sync history newsletter {large}": 0,
        f"export {large}": 0,
        f"export --to FOLDER/merchants {every}": 0,
        f"diff -f FOLDER/merchants {every}": 0,
        f"template show {TEMPLATE} --workspaces": 0,
        "rollout list": 0,
        f"rollout show {ROLLOUT}": 0,
        f"app installs {APP}": 0,
        f"connection invites {every}": 0,
        f"sync list {every}": 0,
        f"sync list --json {every}": 0,
        f"sync list --failing {every}": 0,
        f"run list --status failed {every}": 0,
        f"workspace delete {LARGE} --dry-run": 0,
        f"sync publish --from FOLDER/previews.json {every}": 0,
        f"sync pause orders {every}": 1,  # it refuses the draft of the large merchant
        f"sync resume --all {every}": 0,
    }
    costs = {}
    for words, status in statuses.items():
        arguments = [word.replace("FOLDER", str(folder)) for word in words.split()]
        costs[words] = await cost(waybill, partial(timed, _env(waybill), *arguments, status=status), 1)
    exported = {path.stem for path in (folder / "merchants").iterdir()}
    check(exported >= {*fleet.merchants}, "the export lacks merchants")
    check(not await waybill.database.syncs.find_one({"state": "paused"}), "a sync is still paused")
    return costs


async def _one_file(waybill: Waybill, syncs: int) -> dict:
    work, file, result = Customers(waybill.sandbox, 0), waybill.stack.folder.path / "syncs.yaml", {}
    connections = {"shop": work.shop.connection, "hook": work.receiver.connection}
    with waybill.usage() as usage:
        for step, schedule in {"new": "15m", "unchanged": "15m", "edited": "30m"}.items():
            rules = {f"sync-{n}": rule(*connections, schedule=schedule) for n in range(syncs)}
            file.write_text(yaml.dump({"connections": connections, "syncs": rules}, Dumper=yaml.CSafeDumper))
            result[f"apply_{step}_s"] = await timed(_env(waybill), "apply", "-f", file)
            stored = await waybill.database.syncs.count_documents(
                {"workspace": "default", "rule.schedule": schedule}
            )
            check(stored == syncs, f"{stored} of {syncs} {step} syncs were stored")
    return result | {"processes": usage.processes}


def _env(waybill: Waybill) -> dict:
    return {"WAYBILL_URL": waybill.stack.url, "WAYBILL_TOKEN": waybill.stack.token}


async def timed(env: dict, *arguments, status: int = 0) -> float:
    program, began = Path(sys.executable).with_name("waybill"), time.monotonic()
    child = await asyncio.create_subprocess_exec(
        program, *arguments, env=env, stdout=asyncio.subprocess.DEVNULL
    )
    check(await child.wait() == status, f"{arguments} failed")
    return time.monotonic() - began
