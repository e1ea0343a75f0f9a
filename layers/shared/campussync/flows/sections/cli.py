"""`campussync sections`"""

import csv
import sys
from contextlib import suppress
from typing import Annotated, Any

import typer

from campussync.cli import output, running
from campussync.cli.options import AsJson, DryRun, Reason, StackName, group
from campussync.client import Stack
from campussync.core.errors import BadInput, FlowStopped, NotFound
from campussync.core.spreadsheet import safe_cell
from campussync.flows.sections.domain import doubts

app = group("Carry PeopleSoft's section changes to a scheduling system.")


def _allowance(what: str) -> Any:
    return typer.Option(metavar="N", min=0, show_default=False, help=f"Let up to N {what}, as a held run says to.")


AllowDeletions = Annotated[int, _allowance("sections go, be cancelled or be emptied")]
AllowOverwrites = Annotated[
    int, _allowance("classes that were made or rescheduled in the target take PeopleSoft's values")
]
Seen = Annotated[
    list[str] | None, typer.Option(metavar="HOLD", help="Allow only what this hold found. Its message names it.")
]
Why = Annotated[str | None, typer.Option("--reason", help="Why. Required with either --allow option.")]
AnyTerm = Annotated[str | None, typer.Option(metavar="STRM", help="Only this term.")]
AsCsv = Annotated[bool, typer.Option("--csv", help="Print the list as CSV.")]

_DIFFERENCE = ["term", "section", "classNumber", "field", "peoplesoft", "target", "state"]
_HELD = ["term", "section", "classNumber", "would"]
_DIFFERENCES_SHOWN = 20


def _run(
    stack: str | None,
    action: str,
    deletions: int,
    overwrites: int,
    seen: list[str] | None,
    reason: str | None,
    **arguments: Any,
) -> running.Report:
    if (deletions or overwrites) and not (reason or arguments["dryRun"]):
        raise BadInput(f"--allow-{'deletions' if deletions else 'overwrites'} is a decision, so it needs --reason.")
    allowed = {"allowDeletions": deletions, "allowOverwrites": overwrites, "seen": seen or None}
    return running.run(Stack(stack), "sections", action, reason, **allowed, **arguments)


@app.command()
def sync(
    allow_deletions: AllowDeletions = 0,
    allow_overwrites: AllowOverwrites = 0,
    seen: Seen = None,
    reason: Why = None,
    dry_run: DryRun = False,
    stack: StackName = None,
    as_json: AsJson = False,
) -> None:
    """Carry every change that waits in the audit table, and retry parked sections. The poller does so unasked.

    Example: campussync sections sync --dry-run
    """
    running.conclude(_run(stack, "sync", allow_deletions, allow_overwrites, seen, reason, dryRun=dry_run), as_json)


@app.command()
def resync(
    term: Annotated[str, typer.Option(metavar="STRM", help="PeopleSoft's term code.")],
    allow_deletions: AllowDeletions = 0,
    allow_overwrites: AllowOverwrites = 0,
    seen: Seen = None,
    reason: Why = None,
    dry_run: DryRun = False,
    stack: StackName = None,
    as_json: AsJson = False,
) -> None:
    """Load a whole term, or put right whatever differs in it.

    Example: campussync sections resync --term 2268
    """
    report = _run(stack, "resync", allow_deletions, allow_overwrites, seen, reason, term=term, dryRun=dry_run)
    running.conclude(report, as_json)


@app.command()
def verify(
    term: AnyTerm = None,
    repair: Annotated[bool, typer.Option("--repair", help="Put right what differs, through the usual guards.")] = False,
    as_csv: AsCsv = False,
    allow_deletions: AllowDeletions = 0,
    allow_overwrites: AllowOverwrites = 0,
    seen: Seen = None,
    reason: Why = None,
    stack: StackName = None,
    as_json: AsJson = False,
) -> None:
    """Compare PeopleSoft with what the scheduling system really holds. It exits 1 if differences remain.

    Example: campussync sections verify --term 2268 --csv > differences.csv
    """
    _refuse_both(as_csv, as_json)
    report = _run(
        stack, "verify", allow_deletions, allow_overwrites, seen, reason, term=term, repair=repair, dryRun=False
    )
    if as_csv:
        if report["status"] != "failed":
            _print_csv(Stack(stack).call("sections.differences", term=term, limit=1_000_000), _DIFFERENCE)
        output.note(f"sections run {report['runId']}: {report['status']}. {report['errorMessage']}".strip())
        raise typer.Exit(running.EXIT_CODES[report["status"]])
    if not as_json and (report["counts"].get("different") or report["counts"].get("targetOwned")):
        rows = Stack(stack).call("sections.differences", term=term, limit=_DIFFERENCES_SHOWN + 1)
        output.print_table(rows[:_DIFFERENCES_SHOWN], _DIFFERENCE)
        if rows[_DIFFERENCES_SHOWN:]:
            output.say("`campussync sections differences` lists them all.")
    running.conclude(report, as_json)


@app.command()
def differences(term: AnyTerm = None, as_csv: AsCsv = False, stack: StackName = None, as_json: AsJson = False) -> None:
    """List what each term's latest verify found, including the fields that the scheduling system owns."""
    _refuse_both(as_csv, as_json)
    rows = Stack(stack).call("sections.differences", term=term, limit=1_000_000)
    if rows or as_csv or as_json:
        _print(rows, _DIFFERENCE, as_csv, as_json)
    else:
        output.say("No verify has left a difference to list.")


@app.command()
def held(
    hold: Annotated[str, typer.Argument(help="As the hold's message gives it, after --seen.")],
    as_csv: AsCsv = False,
    stack: StackName = None,
    as_json: AsJson = False,
) -> None:
    """List the sections that a hold found, and what going ahead would do to each."""
    _refuse_both(as_csv, as_json)
    _print(Stack(stack).call("sections.held", hold=hold), _HELD, as_csv, as_json)


def _print(rows: list[dict[str, Any]], columns: list[str], as_csv: bool, as_json: bool) -> None:
    if as_csv:
        _print_csv(rows, columns)
    elif as_json:
        output.print_json(rows)
    else:
        output.print_table(rows, columns)


def _refuse_both(as_csv: bool, as_json: bool) -> None:
    if as_csv and as_json:
        raise BadInput("Give --csv or --json, not both.")


def _print_csv(rows: list[dict[str, Any]], shown: list[str]) -> None:
    columns = ["id", *shown]
    csv.writer(sys.stdout).writerows([columns, *([safe_cell(row[name]) for name in columns] for row in rows)])


@app.command()
def capture_sql(
    grant_to: Annotated[str, typer.Option(metavar="USER", help="campussync's database login.")] = "campussync",
    schema: Annotated[str | None, typer.Option(metavar="NAME", help="The schema of the class tables.")] = None,
    dialect: Annotated[str | None, typer.Option(metavar="NAME", help="The make of database.")] = None,
    extra: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Grant what this extra needs too.")] = None,
    suspend: Annotated[bool, typer.Option("--suspend", help="Print the script that turns the triggers off.")] = False,
    resume: Annotated[bool, typer.Option("--resume", help="Print the script that turns them on again.")] = False,
    stack: StackName = None,
    as_json: AsJson = False,
) -> None:
    """Print the audit table, its grants and its triggers, for PeopleSoft's DBA to run.

    It needs no stack. With --stack, the schema, dialect and extras default to those of that stack.

    Example: campussync sections capture-sql --schema sysadm --grant-to campussync > capture.sql
    """
    from campussync.core.models import parse
    from campussync.flows.sections.peoplesoft import capture

    if suspend and resume:
        raise BadInput("Give --suspend or --resume, not both.")
    purpose = "suspend" if suspend else "resume" if resume else "install"
    request = {
        "grantTo": grant_to,
        "sourceSchema": schema,
        "dialect": dialect,
        "extras": extra or [],
        "purpose": purpose,
    }
    if stack:
        result = Stack(stack).call("sections.capture_sql", **request)
    else:
        result = {"sql": capture.script(parse(capture.CaptureArguments, request))}
    output.print_result(result, as_json, result["sql"])


@app.command()
def show(
    section: Annotated[str, typer.Argument(metavar="ID", help="A class number, a section's id, or 'BIOL 101 003'.")],
    stack: StackName = None,
    as_json: AsJson = False,
) -> None:
    """Show where a section stands, and why.

    Example: campussync sections show 10001
    """
    if not (hits := Stack(stack).call("sections.search", text=section)):
        raise NotFound(
            "No such section was found. Give a class number, an id such as 2268-001000-1-1-002, "
            "or a name such as 'BIOL 101 002'."
        )
    if as_json:
        output.print_json(hits)
    else:
        output.print_table(hits, ["key", "state", "detail", "command"])


@app.command()
def parked(stack: StackName = None, as_json: AsJson = False) -> None:
    """List the sections that the target rejected. Once the cause is gone, `sync` retries them at once."""
    rows = Stack(stack).call("sections.parked", limit=100_000)
    if as_json:
        output.print_json(rows)
    elif rows:
        output.print_table(rows, ["id", "section", "classNumber", "attempts", "nextTryAt", "cause", "detail"])
    else:
        output.say("No section is parked.")


@app.command()
def adopt(reason: Reason, stack: StackName = None, as_json: AsJson = False) -> None:
    """Go on with the configured systems as they now are, after a restore or a move, and repair the loaded terms."""
    output.print_systems(Stack(stack).call("sections.adopt", reason=reason), as_json)
    if not doubts.need_repair(Stack(stack).call("sections.standing")):
        return
    with suppress(FlowStopped):  # The problem stands until a paused flow can be verified.
        report = running.run(Stack(stack), "sections", "verify", repair=True)
        if not as_json:
            running.print_report(report)
        raise typer.Exit(running.EXIT_CODES[report["status"]])
