"""The commands that span flows: status, doctor, search, pause, resume and audit."""

from typing import Annotated, Any

import typer

from campussync import flows
from campussync.cli import output
from campussync.cli.client import Stack
from campussync.cli.options import AsJson, OptionalReason, StackName

app = typer.Typer()

_FLOW_HELP = ", ".join(flows.NAMES)
Flow = Annotated[str, typer.Argument(help=_FLOW_HELP, autocompletion=lambda: list(flows.NAMES))]
AnyFlow = Annotated[
    str | None, typer.Argument(help=f"Only one of {_FLOW_HELP}.", autocompletion=lambda: list(flows.NAMES))
]


@app.command()
def status(flow: AnyFlow = None, stack: StackName = None, as_json: AsJson = False) -> None:
    """Show each flow's health, and the command for whatever needs you."""
    found = Stack(stack).call("flows.status", flow=flow)
    if as_json:
        output.print_json(found)
        return
    output.print_table(found, ["flow", "health", "running", "freshAt", "backlog", "oldestWaitingAt", "nextRunAt"])
    for each in found:
        for need in each["needs"]:
            output.say(f"\n{each['flow']} needs you: {need['what']}\n    {need['command']}")
        for silence in each["silent"]:
            output.say(f"\n{each['flow']} is silent: {silence}\n    campussync doctor {each['flow']}")
        for trouble in each["recovering"]:
            output.say(f"\n{each['flow']} will try again by itself: {trouble}")


@app.command()
def doctor(flow: AnyFlow = None, stack: StackName = None, as_json: AsJson = False) -> None:
    """Check configuration, secrets, connections, grants, triggers and tokens, from where the functions run."""
    findings = Stack(stack).call("flows.doctor", flow=flow)
    output.print_result(findings, as_json, "\n".join(map(_describe_finding, findings)))
    raise typer.Exit(0 if all(finding["ok"] for finding in findings) else 1)


def _describe_finding(finding: dict[str, Any]) -> str:
    heading = f"{finding['flow']}: {finding['check']}"
    if finding["ok"]:
        return f"ok    {heading}" + (f" ({finding['detail']})" if finding["detail"] else "")
    return f"FAIL  {heading}\n      {finding['detail']}\n      Fix: {finding['fix']}"


@app.command()
def search(
    text: Annotated[str, typer.Argument(metavar="ID", help="Of a student, transfer, subject or section.")],
    stack: StackName = None,
    as_json: AsJson = False,
) -> None:
    """Find where a record is in every flow, why it waits, and the command that frees it.

    Example: campussync search AAA0042
    """
    found = Stack(stack).call("flows.search", text=text)
    if as_json:
        output.print_json(found)
        return
    for flow, cause in found["unsearched"].items():
        output.note(f"{flow} could not be searched: {cause}")
    for hit in found["hits"]:
        lines = (f"{hit['flow']}: {hit['kind']} {hit['key']} is {hit['state']}", hit["detail"], hit["command"])
        output.say("\n    ".join(filter(None, lines)))
    if not found["hits"]:
        output.say("No flow knows that id.")


@app.command()
def pause(flow: Flow, reason: OptionalReason = None, stack: StackName = None, as_json: AsJson = False) -> None:
    """Start no run of a flow, and hold those under way after their current batch.

    Example: campussync pause ods --reason "Banner upgrade"
    """
    result = Stack(stack).call("flows.pause", flow=flow, reason=reason)
    output.print_result(result, as_json, "{flow} is paused until `campussync resume {flow}`.".format_map(result))


@app.command()
def resume(flow: Flow, reason: OptionalReason = None, stack: StackName = None, as_json: AsJson = False) -> None:
    """Let a paused flow run again."""
    output.print_result(Stack(stack).call("flows.resume", flow=flow, reason=reason), as_json, f"{flow} may run again.")


@app.command()
def audit(limit: int = 50, stack: StackName = None, as_json: AsJson = False) -> None:
    """List who did what and why."""
    entries = Stack(stack).call("flows.audit", limit=limit)
    if as_json:
        output.print_json(entries)
    else:
        rows = (entry | {"subject": output.cell(entry["subject"])[:100]} for entry in entries)
        output.print_table(rows, ["at", "actor", "operation", "reason", "subject"])
