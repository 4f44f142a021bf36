"""A preview reads, maps and filters real records. It takes no lease, writes nothing and moves nothing."""

import asyncio
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from difflib import get_close_matches
from typing import Any

import msgspec
import structlog
from aio_pika.abc import AbstractIncomingMessage

from waybill.broker import decode
from waybill.failures import CATALOGUE, RunError
from waybill.models.preview import Finding, Report, Sample
from waybill.models.receipt import Outcome
from waybill.models.rule import Rule
from waybill_connectors import Record, Scan, Throttled
from waybill_runner.client import RegistryUnavailableError
from waybill_runner.ends import Ends, Workbench, open_ends
from waybill_runner.intent import Intents
from waybill_runner.mapping import used_fields

log = structlog.get_logger()

_TIMEOUT_SECONDS = 90
_SAMPLES_OF_EACH = 5
_DECISIONS = {Outcome.WRITTEN: "write", Outcome.WITHDRAWN: "withdraw", Outcome.REFUSED: "refuse"}
_NO_CONSENT = (
    "The source's records carry no consent, so this marketing destination would refuse them all. "
    "Choose another stream, or set `audience: operational` where the destination offers it."
)


class Previewer:
    def __init__(self, bench: Workbench) -> None:
        self._bench = bench

    async def handle(self, delivery: AbstractIncomingMessage) -> None:
        message = decode(delivery.body)
        structlog.contextvars.bind_contextvars(workspace=message.workspace, sync=message.sync)
        with suppress(RegistryUnavailableError):  # the console asks again
            if report := await self._report(message.id):
                await self._bench.registry.close_preview(message.id, report)

    async def _report(self, id: str) -> Report | None:
        try:
            if (task := await self._bench.registry.open_preview(id)) is None:
                return None
            opened = open_ends(self._bench, task.rule, task.source, task.destination)
            async with asyncio.timeout(_TIMEOUT_SECONDS), opened as ends:
                return await _inspect(task.rule, ends)
        except RunError as error:
            problem = f"{error} {CATALOGUE[error.failure].what_to_do}"
        except Throttled as throttled:
            problem = (
                f"A rate limit is used up. Preview again in {throttled.wait.total_seconds():.0f} seconds."
            )
        except TimeoutError:
            problem = f"The preview took more than {_TIMEOUT_SECONDS} seconds. Try again."
        except RegistryUnavailableError:
            raise
        except Exception as error:
            log.exception("preview raised an unclassified error")
            problem = f"The preview met an error that has no name yet ({type(error).__name__})."
        return Report(findings=[Finding(level="error", message=problem)])


async def _inspect(rule: Rule, ends: Ends) -> Report:
    source, destination = ends.source, ends.destination
    findings = [*await source.check(), *await destination.check()]
    if destination.channels and not source.knows_consent:
        findings.append(Finding(level="error", message=_NO_CONSENT))
    if _failed(findings):
        return Report(findings=findings, fields=list(source.fields or ()))

    total = await source.count(Scan())
    records = (await source.read(Scan(by_id=True), None)).records
    fields = list(
        source.fields or dict.fromkeys(path for record in records for path in _paths(record.fields))
    )
    if source.fields is None and records:
        findings += _unknown_fields(rule, fields)
    if total and not records:
        findings.append(Finding(level="warning", message=f"The source counts {total} records and gave none."))
    findings += [Finding(level="warning", message=one.detail) for end in ends.contexts for one in end.notices]

    intents = Intents(rule, destination, floor=None)
    decisions: Counter[str] = Counter()
    samples = []
    for sample in (_sample(intents, record) for record in records):
        decisions[sample.decision] += 1
        if decisions[sample.decision] <= _SAMPLES_OF_EACH:
            samples.append(sample)
    return Report(
        binding=None if _failed(findings) else ends.binding,
        carries_consent=bool(destination.channels),
        often_empty=source.events,
        findings=findings,
        fields=fields,
        total=total,
        decisions=decisions,
        samples=samples,
    )


def _sample(intents: Intents, record: Record) -> Sample:
    intent = intents.of(record, None)
    return Sample(
        id=record.id,
        decision=_DECISIONS.get(intent.outcome, "skip"),
        reason=intent.reason,
        address=record.address,
        data=msgspec.json.decode(msgspec.json.encode(intent.data)),
    )


def _failed(findings: list[Finding]) -> bool:
    return any(finding.level == "error" for finding in findings)


def _paths(fields: dict[str, Any]) -> Iterator[str]:
    for name, value in fields.items():
        yield name
        if isinstance(value, dict):
            yield from (f"{name}.{inner}" for inner in value)


def _unknown_fields(rule: Rule, fields: list[str]) -> Iterator[Finding]:
    """Only a path's first step is checked, since the rest may be missing from the records that were read."""
    for path in used_fields(rule):
        if path not in fields and path.partition(".")[0] not in fields:
            hint = "".join(f" Did you mean {close}?" for close in get_close_matches(path, fields, 1))
            yield Finding(level="error", message=f"The source has no field {path}.{hint}")
