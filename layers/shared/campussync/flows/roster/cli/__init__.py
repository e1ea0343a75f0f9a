"""`campussync roster`"""

import sys
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, Literal, NoReturn

import typer

from campussync import display
from campussync.cli import output, running
from campussync.cli.options import AsJson, DryRun, OptionalReason, Reason, StackName, group
from campussync.client import Stack
from campussync.core.errors import BadInput
from campussync.flows.roster.cli import plans, roster_files

app = group("Import people, groups and memberships into an LMS.")

File = Annotated[
    Path, typer.Argument(metavar="FILE", help="IMS Enterprise XML (plain, .gz or .zip), or a OneRoster zip or folder.")
]
RunId = Annotated[str, typer.Argument(metavar="RUN")]
Feed = Annotated[str | None, typer.Option(metavar="NAME", help="Needed if there are several and none is `default`.")]
_PREVIEW_ROWS = 200


@app.command()
def check(
    file: File,
    records: Annotated[bool, typer.Option("--records", help="Print each normalised record as a JSON line.")] = False,
    username_type: Annotated[str | None, typer.Option(metavar="TYPE", help="As the feed's username_type.")] = None,
    date_order: Annotated[Literal["mdy", "dmy"] | None, typer.Option(help="As the feed's date_order.")] = None,
    encoding: Annotated[str | None, typer.Option(help="As the feed's encoding.")] = None,
    target: Annotated[
        str | None,
        typer.Option(metavar="KIND", help="Apply this target's rules. Default: the one in ./campussync.toml."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Read a file and count its records. It needs no stack and changes nothing.

    Example: campussync roster check roster.xml.gz --json
    """
    from pydantic_core import to_json

    from campussync.flows.roster.sources.checking import Check
    from campussync.flows.roster.sources.values import Reading

    checked = Check(Reading(username_type, date_order, encoding=encoding), *roster_files.rules(target))
    with roster_files.opened(file) as stream:
        found = checked.run(stream, describe=records)
        while some := list(islice(found, 1000)):
            print(b"\n".join(to_json(record, ensure_ascii=True) for record in some).decode())
    summary = checked.summary()
    if as_json and not records:
        output.print_json(summary)
        return
    counts = {name: summary[name] for name in ("persons", "groups", "memberships", "rejected")}
    for line in (f"{summary['format']}: {display.describe_counts(counts)}", *summary["warnings"]):
        (output.note if records else output.say)(line)


@app.command("import")
def import_file(
    file: File,
    feed: Feed = None,
    partial: Annotated[bool, typer.Option("--partial", help="Remove only what the file says to remove.")] = False,
    dry_run: DryRun = False,
    stack: StackName = None,
    as_json: AsJson = False,
) -> None:
    """Import a file. A harmful plan is held before anything is applied.

    Example: campussync roster import roster.xml --dry-run
    """
    target = Stack(stack)
    place = roster_files.upload(target, file, feed)
    _conclude(
        target, running.run(target, "roster", "import", **place, partial=partial, dryRun=dry_run), as_json, dry_run
    )


@app.command()
def plan(
    run_id: RunId,
    limit: Annotated[int | None, typer.Option(min=1, help="Show only this many changes.")] = None,
    kind: Annotated[Literal["persons", "groups", "memberships"] | None, typer.Option(help="Only these.")] = None,
    effect: Annotated[str | None, typer.Option(help="Only those that do this, such as suspend or overwrite.")] = None,
    search: Annotated[str | None, typer.Option(metavar="TEXT", help="Only those with this in an id or field.")] = None,
    refused: Annotated[bool, typer.Option("--refused", help="Only what the LMS refused.")] = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV, a line for each field.")] = False,
    stack: StackName = None,
    as_json: AsJson = False,
) -> None:
    """Show what a run changes, field by field, the most harmful first.

    Example: campussync roster plan r0123456789ab --limit 50
    """
    order = "applied" if as_json else "harm"
    filters = {"order": order, "kind": kind, "effect": effect, "search": search, "refused": refused}
    if as_csv:
        sys.stdout.writelines(plans.as_csv(Stack(stack), run_id, limit, **filters))
        return
    pages = plans.pages(Stack(stack), run_id, limit, as_text=not as_json, **filters)
    first = next(pages)
    if as_json:
        every = [first, *pages]
        output.print_json(every[-1] | {"rows": [row for page in every for row in page["rows"]]})
        return
    output.say(
        f"Run {first['runId']}, feed {first['feed']}: {first['state']}. {display.describe_counts(first['counts'])}"
    )
    if first["state"] == "held":
        approval = "`roster approve` applies it; " if first["canBeApproved"] else ""
        output.say(f"It is held because {first['heldBecause']}. {approval}`roster reject` drops it.")
    _print_effects(first)
    _print_rows(first)
    for page in pages:
        _print_rows(page)


@app.command()
def approve(run_id: RunId, reason: Reason, stack: StackName = None, as_json: AsJson = False) -> None:
    """Apply exactly the plan of a held run. A stale plan is refused.

    Example: campussync roster approve r0123456789ab --reason "end of term"
    """
    target = Stack(stack)
    _conclude(target, running.follow(target, target.call("roster.approve", runId=run_id, reason=reason)), as_json)


@app.command()
def reject(run_id: RunId, reason: Reason, stack: StackName = None, as_json: AsJson = False) -> None:
    """Drop a held plan, the rest of an interrupted one, or the retry of a run's refused records.

    Example: campussync roster reject r0123456789ab --reason "the export was cut short"
    """
    result = Stack(stack).call("roster.reject", runId=run_id, reason=reason)
    output.print_result(result, as_json, f"Run {result['runId']}: dropped {result['dropped']}.")


@app.command()
def undo(
    run_id: RunId,
    reason: OptionalReason = None,
    dry_run: DryRun = False,
    stack: StackName = None,
    as_json: AsJson = False,
) -> None:
    """Return to the state before a feed's latest import, through the same guards.

    Example: campussync roster undo r0123456789ab --reason "wrong term"
    """
    target = Stack(stack)
    _conclude(target, running.run(target, "roster", "undo", reason, runId=run_id, dryRun=dry_run), as_json, dry_run)


@app.command()
def reconcile(
    feed: Feed = None,
    repair: Annotated[bool, typer.Option("--repair", help="Put back what was imported.")] = False,
    reason: OptionalReason = None,
    dry_run: DryRun = False,
    stack: StackName = None,
    as_json: AsJson = False,
) -> None:
    """Find where the LMS differs from what was imported.

    Example: campussync roster reconcile --repair
    """
    target = Stack(stack)
    report = running.run(target, "roster", "reconcile", reason, feed=feed, repair=repair, dryRun=dry_run)
    _conclude(target, report, as_json, dry_run or not repair)


@app.command()
def reset_filter(
    reason: Reason,
    feed: Feed = None,
    disown: Annotated[bool, typer.Option("--disown", help="Never remove what the next file omits.")] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False,
    stack: StackName = None,
    as_json: AsJson = False,
) -> None:
    """Forget what a feed has imported. The LMS is untouched, and the next file is applied whole.

    Example: campussync roster reset-filter --reason "the LMS was rebuilt"
    """
    if not yes:
        omitted = "stay in the LMS for good" if disown else "be removed once you approve"
        output.note(f"The next file will be a first import, and what it omits will {omitted}. Go on? [y/N]")
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise BadInput("Nothing was changed. Answer y, or pass --yes.")
    result = Stack(stack).call("roster.reset_filter", feed=feed, disown=disown, reason=reason)
    forgotten = display.describe_counts(result["forgotten"]) or "nothing"
    output.print_result(result, as_json, f"The feed {result['feed']} forgot {forgotten}.")


@app.command()
def feeds(stack: StackName = None, as_json: AsJson = False) -> None:
    """List the feeds: where their files land, what they have imported, and which run can be undone."""
    found = Stack(stack).call("roster.feeds")
    if as_json:
        output.print_json(found)
    else:
        output.print_table(found, ["name", "mode", "dropAt", "lastFileAt", "undoableRunId", "mirrored"])


@app.command()
def adopt(reason: Reason, stack: StackName = None, as_json: AsJson = False) -> None:
    """Go on after the LMS has moved, a restore of it or the ledger, or a second stack. It changes no roster."""
    output.print_systems(Stack(stack).call("roster.adopt", reason=reason), as_json)
    output.note("Next, `campussync roster reconcile --repair` makes the LMS equal to the latest file.")


def _conclude(stack: Stack, report: running.Report, as_json: bool, is_preview: bool = False) -> NoReturn:
    has_changes = any(any(count.values()) for count in report["counts"].values() if isinstance(count, dict))
    if not as_json and has_changes and report["status"] != "failed" and (is_preview or report["status"] == "held"):
        page = next(
            plans.pages(stack, report["runId"], _PREVIEW_ROWS if is_preview else 10, as_text=True, order="harm")
        )
        _print_effects(page)
        _print_rows(page)
        if page["next"]:
            output.say(f"... `campussync roster plan {report['runId']}` shows them all.")
    if not as_json and report["status"] in ("succeeded", "partial"):
        for problem in stack.call("runs.show", runId=report["runId"])["problems"]:
            first = problem["examples"][0]
            output.say(f"{problem['count']:,} x {problem['cause']} First: {first['record']} {first['detail'] or ''}")
    running.conclude(report, as_json)


def _print_effects(page: dict[str, Any]) -> None:
    if effects := ", ".join(f"{each['effect']} {each['count']:,} {each['kind']}" for each in page["effects"]):
        output.say(f"Planned: {effects}.")


def _print_rows(page: dict[str, Any]) -> None:
    if page["lines"]:
        output.say("\n".join(page["lines"]))
