"""The folder of a local stack: one user at a time, and ports and secrets that outlast a restart."""

import base64
import fcntl
import json
import os
import random
import re
import secrets
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from waybill_cli.stack.errors import StackError

HOST = "127.0.0.1"
# Below the range that systems give to outgoing connections, which could take a stopped server's port.
PORTS = range(20000, 32000)
SECRETS_FILE, PORTS_FILE = "secrets.json", "ports.json"
_FITS: dict[str, Callable[[object], object]] = {
    SECRETS_FILE: lambda value: isinstance(value, str) and re.fullmatch("[0-9a-f]{64}", value),
    PORTS_FILE: lambda value: isinstance(value, int) and 0 < value < 2**16,
}


class FolderInUse(StackError):
    pass


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        self.env_file = self.path / "env"
        self.restoring = self.path / "restoring"
        """It exists from the first change that a restore makes until its last."""

    @property
    def has_database(self) -> bool:
        return (self.path / "mongodb/data/WiredTiger").exists()

    def require_whole(self) -> None:
        """New secrets would open nothing of an old database, and half a database would pass for all."""
        if self.restoring.exists():
            raise StackError(f"A restore into {self.path} did not finish. Run `waybill restore` again.")
        if self.has_database and "mongodb" not in self.read(SECRETS_FILE):
            raise StackError(
                f"{self.path} has a database, but its password is not in {SECRETS_FILE}. "
                "Put that file back, or restore a backup into a new folder."
            )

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
                raise FolderInUse(
                    f"{self.path} is in use by `waybill up`, a backup or a restore (process {lock.read()}). "
                    "Let that end first, or choose another folder."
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
        ports: dict[str, int] = self.read(PORTS_FILE)
        if name not in ports or not _is_free(ports[name]):
            shuffled = random.SystemRandom().sample(PORTS, 500)
            ports[name] = next(port for port in shuffled if port not in ports.values() and _is_free(port))
            self.write(PORTS_FILE, ports)
        return ports[name]

    def secret(self, name: str) -> str:
        """A password or token, made once. Hexadecimal, so it needs no quoting anywhere."""
        kept: dict[str, str] = self.read(SECRETS_FILE)
        if name not in kept:
            kept[name] = secrets.token_hex(32)
            self.write(SECRETS_FILE, kept)
        return kept[name]

    def key(self, name: str) -> str:
        """A secret as 32 bytes in URL-safe base64."""
        return base64.urlsafe_b64encode(bytes.fromhex(self.secret(name))).decode()

    def read(self, name: str) -> dict[str, Any]:
        """SECRETS_FILE or PORTS_FILE."""
        path = self.path / name
        try:
            values = dict(json.loads(path.read_bytes()))
            if unfit := [key for key, value in values.items() if not _FITS[name](value)]:
                raise ValueError(f"the value of {unfit[0]} is wrong")
        except FileNotFoundError:
            return {}
        except OSError as error:
            raise StackError(f"Cannot read {path}: {error.strerror}. Check who owns the folder.") from error
        except (ValueError, TypeError) as error:
            raise StackError(f"{path} is damaged ({error}). Restore it from a backup.") from error
        return values

    def write(self, name: str, values: dict[str, Any]) -> None:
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
