"""Reads a request's JSON within stated limits, so that nothing behind it meets a value it cannot store."""

import re
from typing import Any

import msgspec
from aiohttp import web
from aiohttp.http import HttpProcessingError

from waybill_console.errors import Code, Path, Problem, Refusal, invalid

BODY_BYTES_MAX = 8 * 2**20
DEPTH_MAX = 20
KEY_MAX = 300
TEXT_MAX = 65_536
_WHOLE = range(-(2**63), 2**63)
_UNSTORABLE = re.compile(r"[\x00\ud800-\udfff]")
_TOO_DEEP = f"nesting is limited to {DEPTH_MAX} levels; flatten this"


async def read_body(request: web.Request) -> Any:
    """An empty body counts as `{}`."""
    try:
        return msgspec.json.decode(await request.clone(client_max_size=BODY_BYTES_MAX).read() or b"{}")
    except web.HTTPRequestEntityTooLarge:
        message = f"A request is limited to {BODY_BYTES_MAX >> 20} MiB. Split it into smaller ones."
        raise Refusal(Code.TOO_LARGE, message) from None
    except RecursionError:
        raise invalid([Problem(path=(), message=_TOO_DEEP)]) from None
    except msgspec.DecodeError as error:
        raise Refusal(Code.MALFORMED, f"The body cannot be read ({error}). Send one JSON object.") from None
    except (UnicodeError, HttpProcessingError, web.RequestPayloadError, ConnectionError):
        raise Refusal(Code.MALFORMED, "The body cannot be read. Send one JSON object in UTF-8.") from None


def admit(value: object, path: Path = ()) -> None:
    """Raises a Refusal for the first value that is past a limit."""
    if len(path) > DEPTH_MAX:
        raise invalid([Problem(path=path, message=_TOO_DEEP)])
    if isinstance(value, dict):
        for key, item in value.items():
            _admit_text(key, KEY_MAX, path, "a key here")
            admit(item, (*path, key))
    elif isinstance(value, list):
        for position, item in enumerate(value):
            admit(item, (*path, position))
    elif isinstance(value, str):
        _admit_text(value, TEXT_MAX, path, "this text")
    elif isinstance(value, int) and value not in _WHOLE:
        raise invalid(
            [Problem(path=path, message="this number needs more than 64 bits; write a smaller one")]
        )


def _admit_text(text: str, longest: int, path: Path, what: str) -> None:
    if len(text) > longest:
        raise invalid([Problem(path=path, message=f"{what} is over {longest:,} characters; shorten it")])
    if _UNSTORABLE.search(text):
        raise invalid([Problem(path=path, message=f"{what} holds a NUL or is not valid Unicode; retype it")])
