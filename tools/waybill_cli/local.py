"""The commands that run Waybill itself. They import what they need late, so the others start quickly."""

from collections.abc import Coroutine
from importlib import import_module
from pathlib import Path
from typing import Any

from waybill_cli.errors import CommandError, WrongCall

SERVICES = ("scheduler", "runner", "registry", "monitor", "console")


def serve(name: str) -> None:
    from pydantic import ValidationError

    from waybill import service
    from waybill.settings import Settings, SettingsError

    try:
        settings = Settings()
    except ValidationError as error:
        names = sorted({f"WAYBILL_{str(fault['loc'][0]).upper()}" for fault in error.errors()})
        raise WrongCall("invalid_setting", f"{', '.join(names)} is not valid.") from None
    try:
        service.serve(name, import_module(f"waybill_{name}.main").setup, settings)
    except SettingsError as error:
        raise WrongCall("invalid_setting", str(error)) from None


def up(folder: Path, runners: int) -> None:
    from waybill_cli.stack.up import up

    _run_stack(up(folder, runners))


def demo(keep: bool) -> None:
    _run_stack(import_module("waybill_cli.demo").demo(keep))


def _run_stack(work: Coroutine[Any, Any, None]) -> None:
    import asyncio

    from waybill_cli.stack.errors import StackError

    try:
        asyncio.run(work)
    except StackError as error:
        raise CommandError("stack_failed", str(error)) from None
