"""The console's pages for what the ODS holds."""

from urllib.parse import quote

from campussync.console.extension import Form, Label, Link, MenuItem, Pages, Run
from campussync.console.visit import Page, Route, Visit
from campussync.flows.ods.console import catalog


def _notes(visit: Visit, run: Run) -> Page:
    """Those of other kinds are among the run's problems."""
    notes = visit.stack.call("ods.notes", runId=run["runId"])
    return Page("ods_notes", {"notes": [note for note in notes if note["kind"] == "note"]})


PAGES = Pages(
    routes=[
        Route("/catalog", catalog.contents),
        Route("/catalog/freezes", catalog.freezes),
        Route("/catalog/snapshots", catalog.snapshots),
        Route("/catalog/{name}", catalog.one_entry),
    ],
    menu=[MenuItem("Look up", "ODS catalog", "/catalog", "c")],
    forms={
        "refresh": Form("Bring the source's changes to the tables, composites and materialized views."),
        "restage": Form("Install capture at the source, and create the tables in the ODS. It empties nothing."),
        "reload": Form("Copy tables afresh, while readers go on using the old ones."),
        "adopt": Form("Pair the configured source and ODS, shut out the source's old consumer, and reload everything."),
        "verify": Form("Compare each table with the source, and each composite with its definition."),
        "freeze": Form("Copy tables and composites from one moment into a schema that nothing later changes."),
        "approve": Form(
            "Let tables that are held for it lose most of their rows, and refresh.",
            button="Approve the loss",
            consent=("tables",),
            state=lambda visit: {"rowsLeft": visit.stack.call("ods.losses")},
            labels={"tables": Label("Tables", "Those that may lose their rows, with commas between.")},
        ),
        "snapshot": Form("Take a snapshot, then delete the oldest beyond those that are kept."),
        "restore": Form("Restore a snapshot into a new database. The ODS itself is not touched."),
        "uninstall": Form(
            "Remove campussync's own objects from the ODS for good. The data stays, and stops changing.",
            button="Uninstall for good",
            consent=("confirm",),
        ),
    },
    labels={
        "tables": Label("Tables", "Such as saturn.stvterm, saturn.sfrstcr. Empty means all."),
        "repair": Label("Repair", "Put right what differs."),
        "name": Label("Name", "Such as fall_2026. The copies go in the schema freeze_fall_2026."),
        "confirm": Label(
            "Database", "Type the name of the ODS's database, as this cannot be undone.", is_required=True
        ),
        "budgeted": Label("Within the time limit", "Stop after ods.verify_minutes, and go on from there next time."),
        "snapshot": Label("Snapshot", "Its name. Empty means the newest."),
        "to": Label("New database", "Its name."),
    },
    links=[Link("Catalog", "/catalog")],
    hit_page=lambda hit: f"/catalog/{quote(hit['key'])}" if hit["at"] else None,
    run_links=lambda run: (
        [Link("What needs you now", "/flows/ods")] if run["problems"] and not run.get("dryRun") else []
    ),
    run_panel=_notes,
)
