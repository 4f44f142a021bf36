import asyncio
import subprocess
import sys

import pytest

from waybill_cli.stack import conda, programs
from waybill_cli.stack.errors import StackError


@pytest.fixture
def bare_machine(tmp_path, monkeypatch):
    """A machine with no servers. Returns a function that puts a program on its PATH."""
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.delenv(programs.CHOSEN_RABBITMQ, raising=False)
    monkeypatch.setattr(programs, "PACKAGED_RABBITMQ", tmp_path / "absent")

    def add(name, banner=""):
        (tmp_path / name).write_text(f"#!/bin/sh\necho '{banner}'\n")
        (tmp_path / name).chmod(0o755)

    return add


@pytest.fixture
def downloads(monkeypatch):
    specs = []

    async def install(spec, prefix, _):
        specs.append(spec)
        prefix.mkdir()
        await asyncio.sleep(0.05)

    monkeypatch.setattr(conda, "_install", install)
    return specs


async def test_on_arm_one_command_installs_all_that_needs_root(bare_machine, monkeypatch):
    monkeypatch.setattr(conda, "EMULATED", True)
    with pytest.raises(StackError, match=r"lacks rabbitmq-server, redis-server, qemu-user\. Install these"):
        await programs.find(programs.ALL, say=print)
    bare_machine("apt-get")
    with pytest.raises(StackError, match=r"apt-get install .* rabbitmq-server redis-server qemu-user"):
        await programs.find(programs.ALL, say=print)


async def test_a_program_that_fits_is_used_and_the_rest_is_fetched(
    bare_machine, downloads, monkeypatch, tmp_path
):
    monkeypatch.setattr(conda, "EMULATED", False)
    bare_machine("redis-server", "Redis server v=7.0.15 sha=00000000:0")
    bare_machine("mongod", "db version v4.4.29")
    found = await programs.find(programs.ALL, say=print)
    assert found[programs.REDIS] == [str(tmp_path / "redis-server")]
    assert downloads == ["rabbitmq-server 4.2.*", "mongodb 8.0.*"]


async def test_a_chosen_rabbitmq_that_does_not_exist_is_named(bare_machine, monkeypatch):
    monkeypatch.setenv(programs.CHOSEN_RABBITMQ, "no-such-broker")
    with pytest.raises(StackError, match="WAYBILL_RABBITMQ_SERVER names no-such-broker"):
        await programs.find([programs.RABBITMQ], say=print)


async def test_two_fetches_at_once_install_once(bare_machine, downloads):
    first, second = await asyncio.gather(*(conda.fetch("mongodb", "8.0", say=print) for _ in range(2)))
    assert first == second
    assert downloads == ["mongodb 8.0.*"]


async def test_an_install_that_was_cut_short_starts_afresh(bare_machine, downloads):
    def fail(prefix):
        (prefix / "half").touch()
        raise OSError("No space left on device")

    with pytest.raises(StackError, match=r"Could not fetch mongodb 8\.0 .* No space left"):
        await conda.fetch("mongodb", "8.0", say=print, finish=fail)
    prefix = await conda.fetch("mongodb", "8.0", say=print)
    assert len(downloads) == 2
    assert not (prefix / "half").exists()


INSTALL = """
import atexit, runpy
from waybill_cli.stack import programs

async def find(wanted, say):
    say("fetched")

programs.find = find
atexit.register(print, "closing")
runpy.run_module("waybill_cli.stack.install", run_name="__main__")
"""


def test_the_installer_ends_without_closing_the_interpreter_under_rattlers_threads():
    run = subprocess.run([sys.executable, "-c", INSTALL], capture_output=True, text=True, check=True)
    assert run.stdout == "fetched\n"
