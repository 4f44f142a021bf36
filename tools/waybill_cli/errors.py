"""The ways a command ends early. Each carries its exit status and what `--json` prints of it."""

from collections.abc import Sequence
from typing import Any


class CommandError(Exception):
    """Refused, or could not be done. The message, or the lines under it, leave a next step."""

    status = 1

    def __init__(self, code: str, message: str, lines: Sequence[str] = (), **details: Any) -> None:
        super().__init__(message)
        self.code, self.message, self.lines, self.details = code, message, lines, details

    def as_json(self) -> dict[str, Any]:
        return {"error": {"code": self.code, "message": self.message, **self.details}}


class WrongCall(CommandError):
    """The arguments, the variables or the file are wrong, and nothing was changed."""

    status = 2


class Unavailable(CommandError):
    """The console did not answer, or could not reach its stores. It may pass."""


class Interrupted(CommandError):
    status = 130
