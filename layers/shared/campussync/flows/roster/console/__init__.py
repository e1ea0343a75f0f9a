"""The console's pages for held rosters and their plans."""

import shutil
import tempfile
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

from campussync.console import describing
from campussync.console.extension import FileField, Form, Label, Link, MenuItem, Pages, Run
from campussync.console.visit import Done, Download, Page, Route, Upload, Visit
from campussync.console.wording import summary
from campussync.core.errors import BadInput
from campussync.flows.roster.cli import plans, roster_files

_CHANGES_SHOWN = 100


def held_rosters(visit: Visit) -> Page:
    return Page("rosters", {"plans": visit.stack.call("roster.held")})


def _filters(visit: Visit) -> dict[str, Any]:
    """The text of a search stays out of the address, and so out of the browser's history."""
    kind, _, effect = visit.query.get("only", "").partition("-")
    search = visit.notes.read(visit.query.get("search"))
    filters = {"kind": kind, "effect": effect, "refused": "refused" in visit.query, "search": search}
    return {"order": "harm"} | {name: value for name, value in filters.items() if value}


def roster_plan(visit: Visit) -> Page:
    place, filters = {name: visit.query.get(name) for name in ("section", "position", "skip")}, _filters(visit)
    plan = visit.stack.call(
        "roster.plan", runId=visit.path["run"], limit=_CHANGES_SHOWN, masked=not visit.reveals, **place, **filters
    )
    counts = describing.counts({"flow": "roster", "counts": plan["counts"]})
    return Page("roster_plan", {"plan": plan, "counts": counts, "filters": filters})


def download_plan(visit: Visit) -> Download:
    parts = plans.as_csv(visit.stack, visit.path["run"], None, masked=not visit.reveals, **_filters(visit))
    return Download("roster-plan.csv", parts)


def decide_roster(visit: Visit) -> Done:
    run_id = visit.path["run"]
    if "find" in visit.form:
        query = {name: visit.query[name] for name in ("only", "refused", "reveal") if name in visit.query}
        query |= {"search": visit.notes.keep(text)} if (text := visit.form["find"].strip()) else {}
        return Done(f"/rosters/{quote(run_id)}?{urlencode(query)}")
    choice = visit.choice("approve", "reject")
    result = visit.stack.call(f"roster.{choice}", runId=run_id, reason=visit.reason(), seen=_seen(visit, "seen"))
    if choice == "approve":
        return Done(f"/runs/{result['runId']}", "Approved. This run applies exactly that plan.")
    return Done("/rosters", f"Rejected run {result['runId']}: dropped {result['dropped']}.")


def feeds(visit: Visit) -> Page:
    return Page("roster_feeds", {"feeds": visit.stack.call("roster.feeds")})


def reset_feed(visit: Visit) -> Done:
    feed = visit.choice(*(each["name"] for each in visit.stack.call("roster.feeds")))
    seen, disown = _seen(visit, f"seen-{feed}"), "disown" in visit.form
    visit.stack.call("roster.reset_filter", feed=feed, reason=visit.reason(), seen=seen, disown=disown)
    return Done("/roster-feeds", f"The feed {feed} has forgotten what it imported.")


def _seen(visit: Visit, field: str) -> str:
    """A form that names no state is stale, since its page offered no such decision."""
    return visit.form.get(field) or "nothing"


def _run_panel(visit: Visit, run: Run) -> Page | None:
    """What became of a held plan, and the way to undo an import."""
    if run["status"] == "running" or not summary(run["counts"]):
        return None
    try:
        plan = visit.stack.call("roster.plan", runId=run["runId"], limit=1)
    except BadInput:  # It ended before it had a plan, or the flow has been turned off.
        return None
    return Page("roster_run", {"plan": plan, "is_settled": run["status"] == "held" and plan["state"] != "held"})


def _upload(visit: Visit, upload: Upload, arguments: dict[str, Any]) -> dict[str, Any]:
    if "key" in arguments:
        raise BadInput("Give a file or an object key, not both.")
    name = "".join(each if each.isascii() and (each.isalnum() or each in ".-") else "_" for each in upload.name)
    with tempfile.TemporaryDirectory(prefix="campussync-upload-") as folder:
        path = Path(folder) / (name[-100:].lstrip(".") or "roster")
        with path.open("wb") as copy:
            shutil.copyfileobj(upload.file, copy)
        return roster_files.upload(visit.stack, path, arguments.get("feed"))


def _run_links(run: Run) -> list[Link]:
    planned_by = run["parameters"]["runId"] if run["action"] == "approve" else run["runId"]
    return [Link("Review the changes", f"/rosters/{planned_by}")] if summary(run["counts"]) else []


_FILE = FileField("IMS Enterprise XML (plain, .gz or .zip), or a OneRoster zip.", _upload)

PAGES = Pages(
    routes=[
        Route("/rosters", held_rosters),
        Route("/rosters/{run}", roster_plan, decide_roster),
        Route("/rosters/{run}/changes.csv", download_plan),
        Route("/roster-feeds", feeds, reset_feed),
    ],
    menu=[MenuItem("Decide", "Held rosters", "/rosters", "h")],
    forms={
        "import": Form("Import a file. A harmful plan is held before anything is applied.", _FILE),
        "undo": Form("Return to the state before a feed's latest import, through the same guards."),
        "reconcile": Form("Find where the LMS differs from what was imported."),
    },
    labels={
        "key": Label("S3 key", "In place of a file. With neither, the run takes the file that has waited longest."),
        "feed": Label("Feed", "Needed if there are several and none is named default."),
        "partial": Label("Partial", "Remove only what the file says to remove."),
        "runId": Label("Run", "The import to undo."),
        "minutes": Label("Time limit", "In minutes. The next run with a limit goes on from where this one stops."),
        "repair": Label("Repair", "Put right what differs."),
    },
    adoption=(
        "The roster takes the LMS and the ledger as they now are, and shuts out any other stack. "
        "Imports that a restored ledger has lost are read again from their backups. "
        "Nothing is written to the LMS until you reconcile with repair."
    ),
    links=[Link("Feeds", "/roster-feeds")],
    only_plans=lambda run: run["action"] == "reconcile" and not run["scope"].get("repair"),
    count_names={"deleted": "removed"},
    run_links=_run_links,
    run_panel=_run_panel,
)
