import asyncio

import pytest

from tests.support.world import until
from waybill_cli.stack import logs


@pytest.fixture
async def said(tmp_path, monkeypatch):
    """Rotates the logs in `tmp_path` at ten bytes, and gives what was said about it."""
    monkeypatch.setattr(logs, "BYTES_MAX", 10)
    monkeypatch.setattr(logs, "_CHECK_SECONDS", 0.01)
    lines = []
    rotating = asyncio.create_task(logs.keep_rotating(tmp_path, lines.append))
    yield lines
    rotating.cancel()


async def test_a_full_log_is_rotated_under_its_writer_and_three_copies_are_kept(tmp_path, said):
    log = tmp_path / "runner.log"
    with log.open("ab", buffering=0) as writer:
        for digit in b"01234":
            writer.write(bytes([digit]) * 11)
            await until(lambda: log.stat().st_size == 0)
        writer.write(b"newest")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {
        "runner.log": "newest",
        **{f"runner.log.{age}": str(5 - age) * 11 for age in (1, 2, 3)},
    }
    assert said == []


async def test_a_log_that_cannot_be_rotated_is_named_and_the_others_still_are(tmp_path, said):
    (tmp_path / "gone.log").symlink_to("nowhere")
    await until(lambda: said)
    (tmp_path / "runner.log").write_text("x" * 11)
    await until((tmp_path / "runner.log.1").exists)
    assert said[0] == f"Cannot rotate {tmp_path / 'gone.log'}: No such file or directory."
