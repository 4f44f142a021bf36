"""What to tell a person about anything that an operation raised."""

import structlog

from waybill.broker import BrokerUnavailableError
from waybill.crypto import WrongKeyError
from waybill.store.mongo import StoreError
from waybill.store.workspaces import NoWorkspaceError
from waybill_console.errors import Code, Refusal

log = structlog.get_logger()


def as_refusal(error: Exception) -> Refusal:
    match error:
        case Refusal():
            return error
        case StoreError() | BrokerUnavailableError():
            server = "MongoDB" if isinstance(error, StoreError) else "RabbitMQ"
            log.warning("a server did not answer", server=server, error=type(error).__name__)
            return Refusal(Code.UNAVAILABLE, f"{server} did not answer. Try again in a moment.")
        case NoWorkspaceError():
            return Refusal(Code.NOT_FOUND, "The workspace was deleted meanwhile.")
        case WrongKeyError():
            return Refusal(Code.UNAVAILABLE, f"{error}. Add that key to the list again.")
    log.error("request failed", exc_info=error)
    return Refusal(
        Code.INTERNAL, "The console met an error that has no name yet. Report it with the console's log."
    )
