"""Previewing syncs as they are, or as a file would make them."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from waybill_cli import rules, show
from waybill_cli.client import Client
from waybill_cli.commands import bulk
from waybill_cli.commands.creating import described
from waybill_cli.errors import CommandError
from waybill_cli.grammar import Args, Argument, Commands, Reply, flag
from waybill_cli.show import Json
from waybill_cli.terminal import Line, Progress, Span, facts, table, tell

commands = Commands()

_AT_ONCE = 8
_OF_ONE_SYNC = ("not_found", "preview_timeout", "invalid")


class _Wanted(NamedTuple):
    workspace: str | None
    name: str
    make: Callable[[], Json]


@commands.client(
    "sync preview",
    bulk.NAMES,
    bulk.STATE,
    bulk.SEARCH,
    Argument(
        "-f --file", "try the rules of a file or folder, and apply nothing", metavar="PATH", action="append"
    ),
    flag("--clear-dropped", "first make the draft clear the fields that its mapping no longer sends"),
)
def preview(client: Client, args: Args) -> Reply:
    """Show what syncs would do, and the digest to publish. Sends nothing.

    Without a name it previews every sync, or each that the file would change.
    It exits 1 if a preview finds an error.

    waybill sync preview newsletter
    waybill sync preview -f waybill.yaml
    waybill sync preview --state draft --workspace '*' --json > previews.json
    """
    if (args.names or args.file) and (args.state or args.search):
        args.parser.error("--state and --search go with neither names nor --file")
    if args.file and args.clear_dropped:
        args.parser.error("--clear-dropped changes a draft; with --file, add the lines to the file instead")
    wanted = _of_files(client, args) if args.file else _as_stored(client, args)
    alone = len(wanted) == 1 and bulk.single(client, args.names)
    previews = _make_all(wanted, refusals_too=not alone)
    scope = "*" if len({one["workspace"] for one in previews}) > 1 else client.workspace
    lines = show.apart(_preview(one, scope) for one in previews)
    hint = _after(previews, scope, bool(args.file))
    return Reply(previews[0] if alone else previews, lines, hint, ok=all(one["digest"] for one in previews))


def _as_stored(client: Client, args: Args) -> list[_Wanted]:
    return [
        _stored(client, one, args.clear_dropped)
        for one in bulk.chosen(client, args.names, state=args.state, search=args.search)
    ]


def _stored(client: Client, id: str, clear: bool) -> _Wanted:
    workspace, _, name = id.rpartition("/")
    within = client.within(workspace or client.workspace)

    def make() -> Json:
        found: Json = within.post("syncs", name, "preview")
        if clear and found["left_behind"]:
            tell(within.post("syncs", name, "clear-dropped", fields=found["left_behind"])["message"])
            found = within.post("syncs", name, "preview")
        return found

    return _Wanted(within.workspace, name, make)


def _of_files(client: Client, args: Args) -> list[_Wanted]:
    from waybill_cli.files import Files

    files = Files(client, args, without_secrets=True)
    for file in files.all:  # a preview needs neither their secrets nor the right to change them
        file.content |= {"channels": None, "requires_approval": None}
    plan = files.post("bulk", "apply", dry_run=True, keep_live=True, keep_secrets=True)
    pending = {one["name"]: one["rule"] for one in plan["to_publish"]}
    unsaved = {(one["workspace"], one["name"]) for one in plan["connections"] if one["result"] != "unchanged"}
    written = {
        (file.content.get("workspace") or plan["workspaces"][0]["name"], name): connection
        for file in files.all
        for name, connection in (file.content.get("connections") or {}).items()
    }
    syncs = {f"{one['workspace']}/{one['name']}": one for one in plan["syncs"]}
    waiting = {id: one["note"] for id, one in syncs.items() if one["result"] == "waiting"}
    if absent := set(args.names) - syncs.keys() - {one["name"] for one in plan["syncs"]}:
        raise CommandError(
            "not_found", f"The files have no sync {show.some(sorted(absent))}. Check the name."
        )

    def wanted(id: str, workspace: str, name: str) -> _Wanted:
        if id in waiting:
            return _Wanted(workspace, name, partial(_cannot_be_tried, waiting[id]))
        within = client.within(workspace)
        # Otherwise the file has the published rule, whatever draft or request the sync has now.
        rule = pending.get(id) or within.get("syncs", name)["publication"]["rule"]
        ends = (rule[end]["connection"] for end in ("source", "destination"))
        connections = {end: written[workspace, end] for end in ends if (workspace, end) in unsaved}
        return _Wanted(
            workspace, name, partial(within.post, "try", name=name, rule=rule, connections=connections)
        )

    return [
        wanted(id, one["workspace"], one["name"])
        for id, one in syncs.items()
        if ({id, one["name"]} & set(args.names) if args.names else id in pending or id in waiting)
    ]


def _cannot_be_tried(why: str) -> Json:
    raise CommandError("not_found", why)


def _make_all(wanted: list[_Wanted], *, refusals_too: bool) -> list[Json]:
    from concurrent.futures import ThreadPoolExecutor

    def make(one: _Wanted) -> Json:
        try:
            return one.make()
        except CommandError as error:
            if not (refusals_too and error.code in _OF_ONE_SYNC):
                raise  # it would be the same for all
            return {"workspace": one.workspace, "sync": one.name, "digest": None, **error.as_json()}

    previews: list[Json] = []
    progress, pool = Progress(), ThreadPoolExecutor(_AT_ONCE)
    try:
        if len(wanted) == 1:  # in this thread, so that Ctrl-C need not wait for it
            progress.show(f"Previewing {wanted[0].name}...")
            return [make(wanted[0])]
        for found in pool.map(make, wanted):
            previews.append(found)
            progress.show(f"Previewed {len(previews):,} of {len(wanted):,}")
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        progress.clear()
    return previews


def _after(previews: list[Json], scope: str | None, of_files: bool) -> str:
    if not previews and of_files:
        return "Each rule of the files is published already. To preview one all the same, name it."
    if not previews:
        return "There is no sync to preview. Add one with: waybill apply -f FILE"
    if not of_files and (lacking := [one for one in previews if one.get("missing")]):
        where = f"-w {lacking[0]['workspace']} " if scope == "*" else ""
        return f"To create what is missing: waybill {where}sync create-missing {lacking[0]['sync']}"
    if broken := [show.name(one, scope, "sync") for one in previews if not one["digest"]]:
        then = "" if of_files else " apply the file,"
        return f"Fix the errors of {show.some(broken)},{then} and preview again."
    if of_files:
        return "Nothing was applied. To put this in force: waybill apply -f FILE --publish"
    if len(previews) > 1 or scope == "*":
        return "To publish them all, save this with --json, then: waybill sync publish --from FILE"
    [one] = previews
    hints = [f"Publish it with: waybill sync publish {one['sync']} --digest {one['digest']}"]
    hints += ["To send the older records too, add --send-older."] * bool(one["older"])
    hints += ["To clear the old values, preview it with --clear-dropped first."] * bool(one["left_behind"])
    return "\n".join(hints)


def _preview(found: Json, scope: str | None) -> Iterator[Line]:
    yield show.heading(f"Preview of {show.name(found, scope, 'sync')}")
    if "error" in found:
        yield from show.findings([{"level": "error", "message": found["error"]["message"]}])
        return
    yield from show.findings(found["findings"])
    yield from show.section("Waybill can create", map(described, found["missing"]))
    rows = map(
        _sample, sorted(found["samples"], key=lambda one: (one["decision"], one["effects"]), reverse=True)
    )
    yield from show.section("Samples", table(["record", "decision", "person", "address", ""], rows))
    yield from show.section("Changes", rules.difference(found["difference"] or [], "previewed"))
    if not found["digest"]:
        return
    covers = f"all {show.count(found['read'], 'record')} of the source"
    if not found["whole"]:
        total = "" if found["total"] is None else f"{found['total']:,} "
        covers = f"only {found['read']:,} of the source's {total}records; the run goes through all"
    yield ""
    yield from facts(
        ("This covers", covers),
        ("A run would count", show.counts(found["counts"])),
        ("Digest", found["digest"]),
    )


def _sample(sample: Json) -> list[Span]:
    what = sample["reason"] or _pairs(sample["data"])
    what += f" (from {_pairs(sample['inputs'])})" if sample["inputs"] else ""
    effects = ", ".join(sample["effects"])
    return [sample["id"], show.state(sample["decision"]), effects, sample["address"] or "", what]


def _pairs(values: Json) -> str:
    text = " ".join(f"{key}={show.value(value)}" for key, value in values.items())
    return text if len(text) <= 100 else f"{text[:97]}..."
