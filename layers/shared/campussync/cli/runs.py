"""`campussync runs`"""

from typing import Annotated, Any

import typer

from campussync import display
from campussync.cli import output, running
from campussync.cli.options import AsJson, Reason, StackName
from campussync.client import Stack

app = typer.Typer(rich_markup_mode=None)
RunId = Annotated[str, typer.Argument(metavar="RUN")]


@app.callback(invoke_without_command=True)
def recent(
    context: typer.Context,
    flow: Annotated[str | None, typer.Option(help="Only this flow's runs.")] = None,
    status: Annotated[str | None, typer.Option(help="running, succeeded, partial, held or failed.")] = None,
    limit: int = 20,
    stack: StackName = None,
    as_json: AsJson = False,
) -> None:
    """List the latest runs, or look into one."""
    if context.invoked_subcommand:
        context.default_map = {context.invoked_subcommand: {"stack": stack, "as_json": as_json}}
        return
    found = Stack(stack).call("runs.list", flow=flow, status=status and status.lower(), limit=limit)
    if as_json:
        output.print_json(found)
    else:
        output.print_table(found, ["runId", "flow", "action", "status", "startedAt", "requestedBy", "counts"])


@app.command()
def show(run_id: RunId, stack: StackName = None, as_json: AsJson = False) -> None:
    """Show a run's stages, and its problems grouped by cause."""
    run = Stack(stack).call("runs.show", runId=run_id)
    if as_json:
        output.print_json(run)
    else:
        print_run(run)


def print_run(run: dict[str, Any]) -> None:
    running.print_report(run)
    asked = f": {display.cell(run['parameters'])}" if run["parameters"] else ""
    output.say(f"  {run['action']} requested by {run['requestedBy']}{asked}")
    if run["status"] == "running":
        output.say(f"  {display.cell(run['progress'])}")
    if run["errorDetail"]:
        output.say(f"\n{run['errorDetail']}")
    output.say()
    output.print_table(run["stages"], ["name", "startedAt", "endedAt"])
    for problem in run["problems"]:
        output.say(f"\n{problem['count']:,} x {problem['cause']}")
        output.print_table(problem["examples"], ["record", "detail"])


@app.command()
def watch(run_id: RunId, stack: StackName = None, as_json: AsJson = False) -> None:
    """Follow a run until it ends."""
    target = Stack(stack)
    running.conclude(running.follow(target, target.call("runs.watch", runId=run_id)["report"]), as_json)


@app.command()
def abort(run_id: RunId, reason: Reason, stack: StackName = None, as_json: AsJson = False) -> None:
    """Stop a run. Its workers finish what they have in hand, and it ends as failed."""
    target = Stack(stack)
    report = running.follow(target, target.call("runs.abort", runId=run_id, reason=reason))
    (output.print_json if as_json else running.print_report)(report)
