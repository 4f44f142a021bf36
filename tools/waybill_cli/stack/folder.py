"""The folder of a local stack: one user at a time, and ports and secrets that outlast a restart."""

import base64
import fcntl
import json
import os
import random
import secrets
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from waybill_cli.stack.errors import StackError

HOST = "127.0.0.1"
# Below the range that systems give to outgoing connections, which could take a stopped server's port.
PORTS = range(20000, 32000)


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path.resolve()

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Keep other stacks out. The system lifts the lock if this process dies."""
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            lock = (self.path / "lock").open("a+")
        except OSError as error:
            raise StackError(f"Cannot use {self.path}: {error.strerror}. Choose another folder.") from error
        with lock:
            lock.seek(0)
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise StackError(
                    f"Waybill is already running in {self.path} (process {lock.read()}). "
                    "Stop it, or choose another folder."
                ) from None
            lock.truncate(0)
            lock.write(str(os.getpid()))
            lock.flush()
            yield

    def subfolder(self, name: str) -> Path:
        path = self.path / name
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        return path

    def log(self, name: str) -> Path:
        return self.subfolder("logs") / f"{name}.log"

    def port(self, name: str) -> int:
        """The port that `name` had last time, or a new one if something else has taken it."""
        ports: dict[str, int] = self._read("ports.json")
        if name not in ports or not _is_free(ports[name]):
            shuffled = random.SystemRandom().sample(PORTS, 500)
            ports[name] = next(port for port in shuffled if port not in ports.values() and _is_free(port))
            self._write("ports.json", ports)
        return ports[name]

    def secret(self, name: str) -> str:
        """A password or token, made once. Hexadecimal, so it needs no quoting anywhere."""
        kept: dict[str, str] = self._read("secrets.json")
        if name not in kept:
            kept[name] = secrets.token_hex(32)
            self._write("secrets.json", kept)
        return kept[name]

    def key(self, name: str) -> str:
        """A secret as 32 bytes in URL-safe base64."""
        return base64.urlsafe_b64encode(bytes.fromhex(self.secret(name))).decode()

    def _read(self, name: str) -> dict[str, Any]:
        path = self.path / name
        try:
            return dict(json.loads(path.read_text()))
        except FileNotFoundError:
            return {}
        except (ValueError, TypeError) as error:
            raise StackError(f"{path} is damaged ({error}). Restore it from a backup.") from error

    def _write(self, name: str, values: dict[str, Any]) -> None:
        write_private(self.path / name, json.dumps(values, indent=2) + "\n")


def write_private(path: Path, text: str) -> None:
    """Replace a file in one step, readable by its owner alone."""
    draft = path.with_name(f".{path.name}.new")
    draft.unlink(missing_ok=True)
    with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


def _is_free(port: int) -> bool:
    try:
        socket.create_server((HOST, port)).close()
    except OSError:
        return False
    return True
