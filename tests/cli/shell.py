"""The real command in a process of its own, as one person would run it."""

import asyncio
import json
import os
import sys
from asyncio.subprocess import PIPE
from dataclasses import dataclass, replace
from pathlib import Path

import yaml

CONTACTS = {
    "source": {"connection": "shop", "stream": "customers"},
    "destination": {"connection": "crm", "stream": "contacts", "list_id": 7},
    "schedule": "manual",
}


@dataclass(frozen=True)
class Result:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@dataclass(frozen=True)
class Shell:
    folder: Path
    variables: dict

    def having(self, **variables):
        return replace(self, variables=self.variables | variables)

    async def start(self, *command, **streams):
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        streams = {"stdin": PIPE, "stdout": PIPE, "stderr": PIPE} | streams
        env = {"PATH": path, **self.variables}
        return await asyncio.create_subprocess_exec(*command, cwd=self.folder, env=env, **streams)

    async def __call__(self, words, *more, status=0, stdin=""):
        return await finished(await self.start("waybill", *words.split(), *more), status, stdin)

    async def json(self, words, *more, **options):
        return (await self(words, *more, "--json", **options)).json

    def write(self, connections, **syncs):
        (self.folder / "waybill.yaml").write_text(
            yaml.safe_dump({"connections": connections, "syncs": syncs})
        )

    async def publish(self, connections, **syncs):
        self.write(connections, **syncs)
        await self("apply -f waybill.yaml")
        await self("sync publish --from -", stdin=(await self("sync preview --json")).out)


async def finished(process, status=0, stdin=""):
    out, err = await process.communicate(stdin.encode())
    result = Result(process.returncode, out.decode(), err.decode())
    assert result.status == status, result.out + result.err
    assert "Traceback" not in result.err
    return result


async def said(process, text):
    """Waits until the process has written this to standard error."""
    async with asyncio.timeout(60):
        await process.stderr.readuntil(text.encode())
