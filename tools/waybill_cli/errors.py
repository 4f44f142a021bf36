"""The ways a command ends early. Each carries its exit status and what `--json` prints of it."""

from typing import Any


class CommandError(Exception):
    """Refused, or could not be done. The message leaves a next step."""

    status = 1

    def __init__(self, code: str, message: str, **details: Any) -> None:
        super().__init__(message)
        self.code, self.message, self.details = code, message, details


class WrongCall(CommandError):
    """The arguments, the variables or the file are wrong, and nothing was changed."""

    status = 2
