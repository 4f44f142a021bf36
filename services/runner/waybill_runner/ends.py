"""Opens the two ends of a sync. Nothing else in the runner knows which connectors they are."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from waybill.failures import Failure, RunError
from waybill.leases import Leases
from waybill.models.rule import Rule
from waybill.models.sync import Binding, Identity
from waybill.network import Http
from waybill.registry import Access, Registry
from waybill.settings import Settings
from waybill_connectors import Connector, Context, Destination, Source
from waybill_connectors.connector import connector_type


@dataclass(frozen=True)
class Workbench:
    """What all runs in one runner share."""

    settings: Settings
    registry: Registry
    http: Http
    leases: Leases


@dataclass(frozen=True)
class Ends:
    source: Source[Any, Any]
    destination: Destination[Any, Any]
    binding: Binding
    """The rule with the accounts that its connections open now."""
    contexts: list[Context]


@asynccontextmanager
async def open_ends(
    bench: Workbench,
    rule: Rule,
    source_access: Access,
    destination_access: Access,
    gate: Callable[[], Awaitable[None]] | None = None,
) -> AsyncIterator[Ends]:
    """`gate` is awaited before each call to the destination."""
    async with AsyncExitStack() as stack:
        reading, source_identity = await _connect(bench, stack, source_access)
        writing, destination_identity = await _connect(bench, stack, destination_access)
        if gate:
            writing.context.gate = gate
        try:
            source = reading.sources[rule.source.stream]
            destination = writing.destinations[rule.destination.stream]
            source_options = source.options_type.model_validate(rule.source.options)
            destination_options = destination.options_type.model_validate(rule.destination.options)
        except (KeyError, ValidationError):
            detail = "connect: a stream or its options no longer suit its connector; apply the sync again"
            raise RunError(Failure.NODE_FAILED, detail) from None
        yield Ends(
            source(reading, source_options),
            destination(writing, destination_options, None if rule.mapping is None else list(rule.mapping)),
            Binding(rule=rule, source=source_identity, destination=destination_identity),
            [reading.context, writing.context],
        )


async def _connect(
    bench: Workbench, stack: AsyncExitStack, access: Access
) -> tuple[Connector[Any], Identity]:
    try:
        kind = connector_type(access.type)
    except KeyError:
        raise RunError(Failure.NODE_FAILED, f"connect: this runner has no {access.type} connector") from None
    context = Context(access.type, bench.http, bench.leases.redis, bench.settings.namespace, access.account)
    connector = kind(kind.settings_type.model_validate(access.settings), context)
    stack.push_async_callback(connector.close)
    if context.account is None:
        context.account = await connector.account()
        await bench.registry.identify(access.id, access.revision, context.account)
    return connector, Identity(target=access.target, account=context.account)
