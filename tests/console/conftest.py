"""The console in this process, over real servers, with a stand-in for the runner's half of a preview."""

import pytest

from tests.console.harness import running


@pytest.fixture(scope="session")
async def console(servers, namespace):
    async with running(servers, f"{namespace}_console") as started:
        # On a busy machine, making the indexes takes longer than a request waits.
        await started.store.database.prepare()
        yield started


@pytest.fixture
async def shop(console):
    """A new workspace, as its admin."""
    return await console.workspace()


@pytest.fixture
async def live(shop):
    """The same, with the sync `newsletter` published."""
    await shop.apply()
    await shop.publish()
    return shop
