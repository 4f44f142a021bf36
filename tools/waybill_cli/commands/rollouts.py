"""Bringing a template's version to its workspaces, and taking it back."""

from collections.abc import Iterator

from waybill_cli import show
from waybill_cli.client import Client
from waybill_cli.commands.common import LIMIT, listing
from waybill_cli.commands.creating import offers
from waybill_cli.commands.templates import VERSION
from waybill_cli.following import Following
from waybill_cli.grammar import Args, Argument, Commands, Reply, flag
from waybill_cli.show import Json
from waybill_cli.terminal import RED, Line, Span, Styled, facts, table, tell

commands = Commands()

_ID = Argument("id", "the rollout", metavar="ID")
_WAIT = flag("--wait", "show progress until it ends; exit 1 if it halts")
_FIGURES = ("updated", "under_way", "left_out", "failed")
_POLL_SECONDS = 0.3, 5.0
"""Each look counts all of its workspaces."""


@commands.client(
    "rollout start",
    Argument("template", "the template", metavar="TEMPLATE"),
    _WAIT,
    VERSION,
    flag("--allow-removal", "go on where the version takes unusually many people off a list"),
    Argument("--skip", "leave this workspace out; may be repeated", metavar="WORKSPACE", action="append"),
)
def start(client: Client, args: Args) -> Reply:
    """Bring a template's newest version to one workspace, then a tenth, then the rest.

    Each is previewed, published and run. One that is paused, edited, or fails its preview is left out.
    It halts when a run fails, or before unusually many people are withdrawn.

    waybill rollout start standard --wait
    """
    body = {"version": args.version, "allow_removal": args.allow_removal, "skip": args.skip}
    return _begun(client, client.post("rollouts", template=args.template, **body), args)


@commands.client(
    "rollout list", Argument("template", "only this template's", metavar="TEMPLATE", nargs="?"), LIMIT
)
def list_(client: Client, args: Args) -> Reply:
    """List rollouts, newest first.

    waybill rollout list standard
    """
    found = client.pages("rollouts", limit=args.limit, template=args.template)
    rows = (
        [one["id"], _purpose(one), show.state(one["state"]), show.when(one["created_at"]), one["by"]]
        for one in found
    )
    empty = "There are no rollouts. Start one with: waybill rollout start TEMPLATE"
    return listing(found, ["rollout", "of", "state", "started", "by"], rows, empty)


@commands.client("rollout show", _ID, _WAIT)
def show_(client: Client, args: Args) -> Reply:
    """Show a rollout's waves, and each workspace that was left out, with why.

    waybill rollout show 019b7c1e5a2f3c9d4e10 --wait
    """
    rollout = client.get("rollouts", args.id)
    return _report(client, _wait(client, rollout) if args.wait else rollout, args)


@commands.client("rollout halt", _ID)
def halt(client: Client, args: Args) -> Reply:
    """Bring the version to no further workspace. Those that have it keep it.

    waybill rollout halt 019b7c1e5a2f3c9d4e10
    """
    rollout = client.post("rollouts", args.id, "halt")
    return Reply(rollout, [rollout["message"]], _next_step(rollout))


@commands.client(
    "rollout undo", _ID, flag("--wait", "show progress until it ends; exit 1 unless all went back")
)
def undo(client: Client, args: Args) -> Reply:
    """Halt a rollout, and take the workspaces that it changed back to the versions that they had.

    That is a rollout of its own, in one wave.

    waybill rollout undo 019b7c1e5a2f3c9d4e10 --wait
    """
    return _begun(client, client.post("rollouts", args.id, "undo"), args)


def _begun(client: Client, rollout: Json, args: Args) -> Reply:
    if args.wait:
        return _report(client, _wait(client, rollout), args)
    return Reply(rollout, [rollout["message"]], _next_step(rollout))


def _wait(client: Client, rollout: Json) -> Json:
    id, (pause, longest_pause) = rollout["id"], _POLL_SECONDS
    tell(f"Watching rollout {id}. Ctrl-C stops watching, not the rollout.")
    again = f"waybill rollout show {id} --wait"
    stopped = f"the rollout goes on. Stop it with: waybill rollout halt {id}"
    with Following(client, ("rollouts", id), again, stopped, rollout_id=id) as following:
        while rollout["state"] == "running":
            rollout = following.next(_doing(rollout), pause := min(pause * 1.05, longest_pause))
    return rollout


def _doing(rollout: Json) -> str:
    waves = rollout["waves"]
    wave = next((one["number"] for one in waves if one["state"] == "running"), None)
    return f"Wave {wave} of {len(waves)}: {_figures(rollout)}" if wave else "Finding its workspaces"


def _report(client: Client, rollout: Json, args: Args) -> Reply:
    members, counts = client.pages("rollouts", rollout["id"], "workspaces"), rollout["counts"]
    stuck = rollout["undoes"] and (counts["left_out"] or counts["failed"])
    ok = not args.wait or (rollout["state"] == "done" and not stuck)
    return Reply(rollout | {"workspaces": members}, _lines(rollout, members), _next_step(rollout), ok)


def _lines(rollout: Json, members: list[Json]) -> Iterator[Line]:
    yield from facts(
        ("Rollout", f"{rollout['id']}, {_purpose(rollout)}"),
        ("State", show.state(rollout["state"])),
        ("Why", rollout["why"] and Styled(rollout["why"], RED)),
        ("Started", f"{show.when(rollout['created_at'])} by {rollout['by']}"),
        ("Undoes", rollout["undoes"]),
        ("Undone by", rollout["undone_by"]),
        ("Workspaces", _figures(rollout)),
    )
    waves: Iterator[list[Span]] = (
        [str(one["number"]), show.state(one["state"]), *(f"{one[key]:,}" for key in ("size", *_FIGURES))]
        for one in rollout["waves"]
    )
    headings = ["wave", "state", "planned", *(key.replace("_", " ") for key in _FIGURES)]
    yield from show.section("Waves", table(headings, waves))
    for title, left_out in (("Left out", True), ("Worth a look", False)):
        rows = (
            [
                one["workspace"],
                str(one["before"] if left_out else one["after"]),
                show.state(one["stage"]),
                one["why"],
            ]
            for one in members
            if one["left_out"] == left_out and one["why"]
        )
        yield from show.section(title, table(["workspace", "version", "outcome", "why"], rows))
    yield from offers([(one["workspace"], *found) for one in members for found in one["missing_in"].items()])
    yield from show.section(
        "What to do", facts(*{one["stage"]: one["what_to_do"] for one in members}.items())
    )


def _purpose(rollout: Json) -> str:
    return f"{'undo of ' * bool(rollout['undoes'])}version {rollout['version']} of {rollout['template']}"


def _figures(rollout: Json) -> str:
    rest = "waiting" if rollout["state"] == "running" else "not reached"
    more = {key.replace("_", " "): rollout["counts"][key] for key in _FIGURES[1:]}
    more |= {rest: rollout["waiting"], "had it already": rollout["already"]}
    parts = (f"{count:,} {what}" for what, count in more.items() if count)
    return ", ".join([f"{rollout['counts']['updated']:,} updated", *parts])


def _next_step(rollout: Json) -> str:
    id = rollout["id"]
    if rollout["state"] == "running":
        return f"Follow it with: waybill rollout show {id} --wait"
    if rollout["state"] == "done" or rollout["undone_by"]:
        return ""
    if rollout["undoes"]:
        return f"To go on: waybill rollout undo {rollout['undoes']} --wait"
    options = [
        f"--version {rollout['version']}",
        *["--allow-removal"] * rollout["allow_removal"],
        *(f"--skip {name}" for name in rollout["skip"]),
    ]
    again = f"To go on: waybill rollout start {rollout['template']} {' '.join(options)} --wait"
    return f"To go back: waybill rollout undo {id} --wait\n{again}"
