"""One import at a time in each account, since imports that run together can get stuck.

Brevo's own list of processes decides. A short claim in Redis keeps two runners from both finding that list
empty, and lets all who wait share one look at it, for each look spends the hourly pool.
"""

from collections.abc import Mapping, Sequence
from datetime import timedelta

from msgspec import Struct

from waybill_connectors import Throttled
from waybill_connectors.brevo.answers import Rejected
from waybill_connectors.brevo.api import Api
from waybill_connectors.toolbox import DAY, HOUR, MINUTE, SECOND, clock

FIRST_WAIT = 3 * SECOND
STUCK_AFTER = HOUR
_CLAIM = 2 * MINUTE
_ENDED = ("completed", "failed", "cancelled")
_RELEASE = """
local holder = redis.call('GET', KEYS[1])
if holder == ARGV[1] or holder == ARGV[2] then redis.call('DEL', KEYS[1]) end
"""


class Process(Struct):
    id: int
    status: str
    name: str = ""

    @property
    def open(self) -> bool:
        return self.status not in _ENDED


class _Accepted(Struct, rename="camel"):
    process_id: int


def next_wait(age: timedelta) -> timedelta:
    """Doubles the age at each look, so that even an hour's job costs under 20 of the hour's 100 calls."""
    return min(max(age, FIRST_WAIT), 5 * MINUTE)


class ImportTurn:
    def __init__(self, api: Api) -> None:
        self._api, self._redis = api, api.context.redis

    async def take(self, job: str) -> None:
        """Raises Throttled while another import is being started or is open."""
        key = self._api.key("import")
        if not await self._redis.set(key, job, nx=True, px=_CLAIM):
            raise Throttled(2 * FIRST_WAIT, by_vendor=False)
        try:
            other = await self.worth_waiting_for()
        except Exception:
            await self.release(job)
            raise
        if other:
            process, wait = other
            await self._redis.set(key, process, px=wait)
            raise Throttled(wait, by_vendor=False)

    async def start(self, job: str, list_id: int, rows: Sequence[object], flags: Mapping[str, bool]) -> int:
        """Queues an import and returns its process. If Brevo surely took none, the turn is given up."""
        body = {"jsonBody": rows, "listIds": [list_id], "disableNotification": True, **flags}
        try:
            return (await self._api.post("/contacts/import", body, 202, _Accepted)).process_id
        except (Throttled, Rejected):
            await self.release(job)
            raise

    async def release(self, job: str, process: int | None = None) -> None:
        await self._redis.eval(_RELEASE, 1, self._api.key("import"), job, str(process))

    async def process(self, process: int) -> Process | None:
        try:
            return await self._api.get(f"/processes/{process}", Process)
        except Rejected:
            return None

    async def open_imports(self) -> list[int]:
        listed = await self._api.page("/processes", list[Process], {"limit": 50, "sort": "desc"})
        return [process.id for process in listed.rows if process.open and "import" in process.name.lower()]

    async def worth_waiting_for(self) -> tuple[int, timedelta] | None:
        """An open import that is not stuck, and how long to wait before looking again."""
        for process in await self.open_imports():
            key, now = self._api.key(f"import-seen:{process}"), clock.now().timestamp()
            first_seen = await self._redis.set(key, now, nx=True, get=True, ex=30 * DAY)
            age = (now - float(first_seen or now)) * SECOND
            if age < STUCK_AFTER:
                return process, next_wait(age)
        return None
