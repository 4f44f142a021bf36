"""What needs a person, and where they are told."""

import shlex
from collections.abc import Iterator

from waybill_cli import show
from waybill_cli.client import Client
from waybill_cli.commands.common import DRY_RUN, LIMIT, SETTINGS, done, listing, settings, would
from waybill_cli.errors import CommandError
from waybill_cli.grammar import Args, Argument, Commands, Reply, flag
from waybill_cli.show import Json
from waybill_cli.terminal import Line, Span, columns, facts, table

commands = Commands()

_ALERTS_SHOWN = 5
_CHANNEL = Argument("name", "the channel", metavar="NAME")
_PLATFORM = flag("--platform", "the platform team's, which hear of every workspace")


@commands.client("status")
def status(client: Client, args: Args) -> Reply:
    """Answer "is anything stuck?".

    waybill status --workspace '*'
    """
    overview = client.get("overview")
    return Reply(overview, _overview(overview, client), _first_aid(overview, client))


@commands.client(
    "alert list",
    Argument("--sync", "only this sync's alerts", metavar="NAME"),
    Argument("--cause", "only alerts with this failure, or of this kind", metavar="NAME"),
    flag("--resolved", "include alerts that are over"),
    LIMIT,
)
def list_alerts(client: Client, args: Args) -> Reply:
    """List open alerts, each with what to do.

    waybill alert list
    waybill alert list --cause connection_unauthorized --workspace '*'
    """
    alerts = client.pages(
        "alerts", limit=args.limit, sync=args.sync, cause=args.cause, resolved=args.resolved
    )
    empty = "No open alerts. See where new ones go with: waybill channel list"
    if args.sync or args.cause:
        empty = "No alert matches. See them all with: waybill alert list"
    return Reply(alerts, show.alerts(alerts), "" if alerts else empty)


@commands.client("channel list", _PLATFORM, LIMIT)
def list_channels(client: Client, args: Args) -> Reply:
    """List where alerts are sent.

    waybill channel list --platform
    """
    channels = client.pages("channels", limit=args.limit, platform=args.platform)
    rows = ([show.name(one, client.workspace), one["type"], one["target"], one["error"]] for one in channels)
    nobody = (
        "The platform team has no channel." if args.platform else "This workspace has no channel of its own."
    )
    empty = f"{nobody} See how to add one with: waybill channel add --help"
    return listing(channels, ["name", "type", "reaches", "last error"], rows, empty)


@commands.client(
    "channel add",
    _CHANNEL,
    Argument("type", "its kind", choices=("webhook", "slack", "email")),
    SETTINGS,
    _PLATFORM,
)
def add_channel(client: Client, args: Args) -> Reply:
    """Send alerts to a webhook, to Slack or by email.

    waybill channel add team slack 'url=${SLACK_URL}'
    waybill channel add pager webhook url=https://example.com/alerts 'secret=${HOOK_SECRET}' --platform
    waybill channel add mail email host=smtp.example.com from=waybill@example.com to=ops@example.com
    """
    body: Json = settings(args.settings) | {"name": args.name, "type": args.type, "platform": args.platform}
    if "to" in body:
        body["to"] = [address.strip() for address in body["to"].split(",")]
    channel = client.send("POST", "channels", body=body)
    hint = f"Try it with: waybill channel test {args.name}{' --platform' * args.platform}"
    return Reply(channel, [f"Alerts now go to {args.name}."], hint)


@commands.client("channel test", _CHANNEL, _PLATFORM)
def test_channel(client: Client, args: Args) -> Reply:
    """Send a test alert, and say whether it arrived.

    waybill channel test team
    """
    return done(client.post("channels", args.name, "test", platform=args.platform))


@commands.client("channel remove", _CHANNEL, _PLATFORM, DRY_RUN)
def remove_channel(client: Client, args: Args) -> Reply:
    """Stop sending alerts to a channel.

    waybill channel remove team
    """
    if not args.dry_run:
        return done(client.delete("channels", args.name, platform=args.platform))
    if not any(one["name"] == args.name for one in client.pages("channels", platform=args.platform)):
        raise CommandError(
            "not_found", f"There is no channel {args.name}. See them with: waybill channel list"
        )
    return would(f"Would stop sending alerts to {args.name}.")


def _overview(overview: Json, client: Client) -> Iterator[Line]:
    def row(sync: Json) -> list[Span]:
        pause = sync["pause"]
        cause = sync.get("alert") or (None if pause["by"] else pause["failure"])
        return [show.name(sync, client.workspace), cause["what_happened"] if cause else f"By {pause['by']}."]

    def cause_row(cause: Json) -> list[Span]:
        outlook = "passes by itself" if cause["outage"] else "needs a person"
        return [cause["name"], f"{cause['syncs']:,}", show.when(cause["since"]), outlook]

    runners, oldest = overview["runners"], overview["oldest_wait_seconds"]
    states = ", ".join(f"{number:,} {state}" for state, number in overview["syncs"].items() if number)
    yield from facts(
        ("Syncs", states or "none"),
        ("Runners", "unknown, since Redis does not answer" if runners is None else str(runners)),
        (
            "Queued runs",
            f"{overview['queued']:,}" + (f", the oldest for {show.span(oldest)}" if oldest else ""),
        ),
        ("Open alerts", f"{overview['open_alerts']:,}"),
    )
    totals = overview["syncs"]["paused"], overview["failing_count"], overview["stale_count"]
    for part, total in zip(("paused", "failing", "stale"), totals, strict=True):
        rows = [row(sync) for sync in overview[part]]
        yield from show.section(part.capitalize() + show.first_of(len(rows), total), columns(rows))
    if overview["open_alerts"] > _ALERTS_SHOWN:
        causes = table(["cause", "syncs", "since", ""], map(cause_row, overview["causes"]))
        yield from show.section("Alerts", causes)
    else:
        yield from show.section("Alerts", show.alerts(overview["alerts"]))


def _first_aid(overview: Json, client: Client) -> str:
    if overview["runners"] == 0:
        return "No runner is present, so nothing runs. Start one with: waybill serve runner"
    if overview["open_alerts"] > _ALERTS_SHOWN and overview["causes"]:
        where = f" -w {shlex.quote(client.workspace)}" if client.workspace else ""
        return f"Start with: waybill{where} alert list --cause {overview['causes'][0]['name']} --limit 10"
    if stuck := overview["paused"] + overview["failing"] + overview["stale"]:
        where = f" -w {stuck[0]['workspace']}" if client.workspace == "*" else ""
        return f"Start with: waybill{where} sync show {stuck[0]['name']}"
    return "" if any(overview["syncs"].values()) else "Add a sync with: waybill apply -f FILE"
