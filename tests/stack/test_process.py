import asyncio
import os
import signal
import sys

import psutil
import pytest
from redis.asyncio import Redis as Client

from waybill_cli.stack.errors import StackError
from waybill_cli.stack.folder import Folder
from waybill_cli.stack.process import Process
from waybill_cli.stack.servers import Redis, private_servers
from waybill_cli.stack.stack import keep_running

PARENT = """
import asyncio, pathlib, sys
from waybill_cli.stack.folder import Folder
from waybill_cli.stack.servers import Redis, private_servers
from waybill_cli.stack.up import until_signalled

async def main():
    with until_signalled(print):
        async with private_servers(Folder(pathlib.Path(sys.argv[1])), [Redis], say=str) as servers:
            print(servers["redis"].pid, flush=True)
            await asyncio.Event().wait()

asyncio.run(main())
"""


@pytest.fixture
async def redis(tmp_path):
    async with private_servers(Folder(tmp_path), [Redis]) as servers:
        yield servers["redis"]


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.05)


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize(
    ("number", "status"), [(signal.SIGKILL, -9), (signal.SIGTERM, 0), (signal.SIGINT, 0)], ids=str
)
async def test_no_child_outlives_its_parent(tmp_path, number, status):
    parent = await asyncio.create_subprocess_exec(
        sys.executable, "-c", PARENT, tmp_path, stdout=asyncio.subprocess.PIPE
    )
    server = int(await parent.stdout.readline())
    children = psutil.Process(parent.pid).children(recursive=True)
    assert server in [child.pid for child in children]

    parent.send_signal(number)

    assert await parent.wait() == status
    await until(lambda: all(has_ended(child) for child in children))


async def test_a_process_that_dies_is_restarted_with_a_message_but_one_that_we_killed_is_not(redis):
    said = []
    keeper = asyncio.create_task(keep_running(redis, said.append))
    first = redis.pid
    os.kill(first, signal.SIGKILL)
    await until(lambda: redis.pid != first)
    await redis.start()
    async with Client.from_url(redis.url) as client:
        assert (await client.info())["process_id"] == redis.pid
    assert said == [f"redis ended with status -9; restarting it. See {redis.log}."]

    await redis.kill()
    await asyncio.sleep(1.2)
    keeper.cancel()
    assert not redis.running


async def test_a_frozen_process_still_stops_cleanly(redis):
    redis.freeze()
    await until(lambda: psutil.Process(redis.pid).status() == psutil.STATUS_STOPPED)
    await redis.stop()
    assert redis.exit_status == 0


def python(tmp_path, code):
    folder = Folder(tmp_path)
    port = folder.port("child")
    return Process(
        "child", [sys.executable, "-c", code, str(port)], env=os.environ, port=port, log=folder.log("child")
    )


async def test_a_process_that_ignores_sigterm_is_killed(tmp_path):
    child = python(
        tmp_path,
        "import signal, socket, sys; signal.signal(signal.SIGTERM, signal.SIG_IGN);"
        "server = socket.create_server(('127.0.0.1', int(sys.argv[1]))); signal.pause()",
    )
    child.stop_seconds = 0.2
    await child.start()
    await child.stop()
    assert child.exit_status == -signal.SIGKILL


async def test_a_failed_start_shows_the_end_of_the_log(tmp_path):
    child = python(tmp_path, "raise SystemExit('the disk is full')")
    with pytest.raises(StackError, match=r"child ended with status 1 while starting.*\n  the disk is full"):
        await child.start()
    await child.stop()
