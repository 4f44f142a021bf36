"""Setting a destination against its source, and what to do about the differences."""

from collections.abc import Iterator

from waybill_cli import show
from waybill_cli.client import Client
from waybill_cli.commands.common import SYNC, YES, asks, confirm, done
from waybill_cli.errors import CommandError
from waybill_cli.following import Following
from waybill_cli.grammar import Args, Argument, Commands, Reply, flag
from waybill_cli.show import Json
from waybill_cli.terminal import YELLOW, Line, Styled, facts, table, tell

commands = Commands()

_COUNTS = ("missing", "different", "unconsented", "foreign", "opted_out_there")
_SHOWN = 30


@commands.client(
    "sync verify",
    SYNC,
    flag("--repair", "block the unconsented, and send the missing and the different again"),
    flag("--allow-removal", "with --repair: block also unusually many who have not opted out"),
    flag("--cancel", "give up the verification that is open"),
    YES,
)
def verify(client: Client, args: Args) -> Reply:
    """Read the destination and set it against the source. Without --repair it writes nothing.

    It waits for the result, and exits 1 while anyone is missing, different or unconsented.
    A repair creates again a contact that was deleted at the destination, so on a terminal it asks first.

    waybill sync verify newsletter
    waybill sync verify newsletter --repair
    """
    if args.cancel and (args.repair or args.allow_removal):
        args.parser.error("--cancel goes with no other option")
    if args.allow_removal and not args.repair:
        args.parser.error("--allow-removal goes only with --repair")
    if args.cancel:
        return done(client.post("syncs", args.name, "verification", "cancel"))
    if args.repair and asks(args):
        tell("A contact that was deleted at the destination is created again, and is mailable.")
        confirm(f"Repair {args.name}?")
    state = client.post("syncs", args.name, "verify", repair=args.repair, allow_removal=args.allow_removal)
    state = _wait(client, state)
    if unfinished := state["unfinished"]:
        lines = [
            unfinished["summary"],
            *show.failure(unfinished["failure"], state["run"] and state["run"]["id"]),
        ]
        return Reply(unfinished | {"differences": []}, lines, ok=False)
    return _result(client, state, args.json)


@commands.client("sync differences", SYNC)
def differences(client: Client, args: Args) -> Reply:
    """Show what the last verification found, and start none. Exits as `sync verify` does.

    waybill sync differences newsletter --json
    """
    state = client.get("syncs", args.name, "verification")
    if state["last"] is None:
        message = f"No verification of {args.name} has gone through. Next: waybill sync verify {args.name}"
        raise CommandError("not_found", message)
    return _result(client, state, args.json)


@commands.client(
    "sync decide",
    SYNC,
    Argument("--withdraw", "their ids at the destination", metavar="ID", nargs="+", default=[]),
    flag("--keep-rest", "leave all others as they are, and ask no more"),
)
def decide(client: Client, args: Args) -> Reply:
    """After a restore, withdraw or keep the contacts that Waybill may have sent and forgotten.

    waybill sync decide newsletter --withdraw 4711 4712 --keep-rest
    """
    if not (args.withdraw or args.keep_rest):
        args.parser.error("give --withdraw, --keep-rest or both")
    body = {"withdraw": args.withdraw, "keep_rest": args.keep_rest}
    return done(client.post("syncs", args.name, "verification", "decide", **body))


def _wait(client: Client, state: Json) -> Json:
    name, id = state["sync"], state["open"] and state["open"]["id"]
    tell(f"Verifying {name}. Ctrl-C stops watching, not the verification.")
    again = f"waybill sync differences {name}"
    stopped = f"it goes on. Stop it with: waybill sync verify {name} --cancel"
    with Following(client, ("syncs", name, "verification"), again, stopped) as following:
        while state["open"] and state["open"]["id"] == id:
            state = following.next(_doing(state))
    if id and id not in [one["id"] for one in (state["last"], state["unfinished"]) if one]:
        raise CommandError(
            "conflict", f"Another verification took its place. Next: waybill sync verify {name}"
        )
    return state


def _doing(state: Json) -> str:
    run = state["run"]
    if not run or run["ended_at"] or not run["started_at"]:
        return "Waiting for its turn: the sync's other runs go first."
    why = run["last_attempt_failure"]["what_happened"] if run["last_attempt_failure"] else ""
    return f"Waiting. {why}" if run["next_try_at"] else str(state["open"]["summary"])


def _result(client: Client, state: Json, everything: bool) -> Reply:
    name, last = state["sync"], state["last"]
    found = client.pages("syncs", name, "differences", limit=None if everything else _SHOWN)
    hints = []
    if last["held"]:
        hints.append(f"If the source is right: waybill sync verify {name} --repair --allow-removal")
    elif last["remaining"] and last["purpose"] != "repair":
        hints.append(f"To mend them: waybill sync verify {name} --repair")
    if state["undecided"]:
        hints.append(
            f"Decide on those since the backup: waybill sync decide {name} --withdraw ID... --keep-rest"
        )
    return Reply(last | {"differences": found}, _lines(last, found), "\n".join(hints), not last["remaining"])


def _lines(last: Json, found: list[Json]) -> Iterator[Line]:
    yield f"{last['summary'][:-1]}, {show.when(last['ended_at'])}."
    figures = (*_COUNTS, *(key for key in ("in_flight", "mended") if last[key]))
    yield from facts(*((key, f"{last[key]:,}") for key in figures))
    if last["held"]:
        yield Styled(f"Withdrawals without an opt-out wait for you, since {last['held']}.", YELLOW)
    rows = (
        [
            one["kind"],
            one["record_id"] or "",
            one["destination_id"] or "",
            one["cause"],
            ", ".join(one["fields"]),
            "mended" * one["mended"],
        ]
        for one in found
    )
    title = "Differences" + show.first_of(len(found), sum(last[key] for key in _COUNTS))
    yield from show.section(title, table(["kind", "record", "id there", "cause", "fields", ""], rows))
    causes = {one["cause"]: f"{one['why']} {one['remedy']}" for one in found if not one["mended"]}
    yield from show.section("Causes", facts(*causes.items()))
