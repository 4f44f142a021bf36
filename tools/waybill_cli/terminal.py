"""All text for people leaves through here, so nothing that a user or a vendor wrote can steer a terminal."""

import os
import sys
import time
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TextIO

BOLD, DIM, RED, GREEN, YELLOW, CYAN = "1", "2", "31", "32", "33", "36"


class Styled(NamedTuple):
    text: str
    style: str


Span = str | Styled
Line = Span | list[Span]

_LOG_EVERY_SECONDS = 5


def inert(text: str) -> str:
    """Control characters, line breaks and marks that reorder text are spelt out."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or unicodedata.category(c) == "Zs" else ascii(c)[1:-1] for c in text)


def write(stream: TextIO, lines: Iterable[Line]) -> None:
    colour = _is_terminal(stream) and not os.environ.get("NO_COLOR")
    for line in lines:
        spans = line if isinstance(line, list) else [line]
        stream.write("".join(_painted(span, colour) for span in spans).rstrip() + "\n")
    stream.flush()


def tell(*lines: Line) -> None:
    """Progress, hints and errors, which keep out of the way of a pipe."""
    write(sys.stderr, lines)


def table(headings: Sequence[str], rows: Iterable[Sequence[Span]]) -> Iterator[Line]:
    """Nothing at all when there are no rows."""
    if body := list(rows):
        yield from columns([[Styled(heading.upper(), DIM) for heading in headings], *body])


def facts(*pairs: tuple[str, Span | None]) -> Iterator[Line]:
    """Labelled values, leaving out the empty ones."""
    return columns([[Styled(label, DIM), value] for label, value in pairs if value])


def columns(rows: Sequence[Sequence[Span]]) -> Iterator[Line]:
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        padded = zip(row, widths, strict=True)
        yield [span for cell, width in padded for span in (cell, " " * (width - _width(cell) + 2))]


class Progress:
    """One line that is rewritten on a terminal. In a log it is repeated every few seconds if it changed."""

    def __init__(self) -> None:
        self._live = _is_terminal(sys.stderr)
        self._text, self._logged_at = "", float("-inf")

    def show(self, text: str) -> None:
        if text == self._text:
            return
        if self._live:
            room = (os.get_terminal_size(sys.stderr.fileno()).columns or 80) - 1
            self._redraw(inert(text)[:room])
        elif time.monotonic() - self._logged_at >= _LOG_EVERY_SECONDS:
            tell(text)
            self._text, self._logged_at = text, time.monotonic()

    def note(self, line: Line) -> None:
        """A line that stays."""
        self.clear()
        tell(line)

    def clear(self) -> None:
        if self._live:
            self._redraw("")

    def _redraw(self, text: str) -> None:
        print(f"\r\x1b[K{text}", end="", file=sys.stderr, flush=True)
        self._text = text


def _is_terminal(stream: TextIO) -> bool:
    return stream.isatty() and os.environ.get("TERM") != "dumb"


def _painted(span: Span, colour: bool) -> str:
    if isinstance(span, str):
        return inert(span)
    return f"\x1b[{span.style}m{inert(span.text)}\x1b[0m" if colour else inert(span.text)


def _width(span: Span) -> int:
    text = _painted(span, colour=False)
    if text.isascii():
        return len(text)
    return sum(1 + (unicodedata.east_asian_width(c) in "WF") - bool(unicodedata.combining(c)) for c in text)
