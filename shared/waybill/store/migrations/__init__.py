"""Brings an older database to today's format, before any service uses it.

One replica works and the others wait. Its place is stored after every page, so another goes on from there
if it dies. Every write names what it replaces, so a page that is done twice, even at once, does no harm.
"""

import asyncio
import secrets
from collections.abc import Sequence
from datetime import timedelta

import structlog

from waybill import clock
from waybill.crypto import Keyring
from waybill.store.migrations.to_format_2 import Step, ToFormat2
from waybill.store.mongo import FORMAT, Collection, Database, Doc
from waybill.store.workspaces import Workspaces

log = structlog.get_logger()

TURN = timedelta(seconds=20)
"""How long a replica may be silent before another takes the migration over."""
_ID = {"_id": "format"}


async def migrate(database: Database, keyring: Keyring) -> None:
    """Returns once the database has today's format. A service without keys only waits for that."""
    formats, me = database.collection("format"), secrets.token_hex(8)

    async def locked(workspace: str) -> None:
        await formats.update(_ID, {"$addToSet": {"locked": workspace}})

    while stored := await formats.get(_ID["_id"]):
        place, step = stored.get("migration"), await _first_step(stored, database, keyring)
        if place is None and step is None:
            return
        if not keyring.fingerprints:
            log.info("waiting for a service that has the encryption keys to migrate the database")
        elif place is None:
            # The version rises first, so that no older service starts from here on.
            begun = {
                "version": FORMAT,
                "locked": [],
                "migration": {"step": step, "after": "", "until": clock.now()},
            }
            unchanged = {"version": stored["version"], "locked": stored.get("locked"), "migration": None}
            await formats.update(_ID | unchanged, {"$set": begun})
            continue
        elif place["until"] <= clock.now():
            await _work(formats, ToFormat2(database, keyring, locked).steps, place, me)
            continue
        await asyncio.sleep(1)


async def _first_step(stored: Doc, database: Database, keyring: Keyring) -> int | None:
    """Where a migration must begin, if one is needed."""
    if stored["version"] < FORMAT:
        return 0
    workspaces = Workspaces(database, keyring)
    for name in stored.get("locked", []) if keyring.fingerprints else ():
        if (workspace := await workspaces.get(name)) and workspace.key and keyring.opener(workspace.key):
            return ToFormat2.FIRST_SEALED_STEP
    return None


async def _work(formats: Collection, steps: Sequence[Step], place: Doc, me: str) -> None:
    """Returns when the migration is done, or another replica has taken it over."""
    step, after = place["step"], place["after"]
    while step < len(steps):
        moved = {"step": step, "after": after, "until": clock.now() + TURN, "by": me}
        if not await formats.update({**_ID, "migration": place}, {"$set": {"migration": moved}}):
            return
        place = moved
        if not after:
            log.info("migrating the database", step=f"{step + 1} of {len(steps)}")
        if (after := await steps[step](after)) is None:
            step, after = step + 1, ""
    if await formats.update({**_ID, "migration": place}, {"$unset": {"migration": 1}}):
        log.info("database migrated", format=FORMAT)
