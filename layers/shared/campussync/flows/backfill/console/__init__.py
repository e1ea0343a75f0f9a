"""The console's pages for subject edits."""

from collections.abc import Mapping
from typing import Any

from campussync.console.extension import Form, Label, Link, MenuItem, Pages
from campussync.console.visit import Done, Page, Route, Visit
from campussync.core.errors import Conflict

_CAUSES_SHOWN = 100
_CHAIN_SHOWN = 25


def backfill_errors(visit: Visit) -> Page:
    causes = visit.stack.call("backfill.blocked", chain=_CHAIN_SHOWN)
    causes.sort(key=lambda cause: -cause["blocked"])
    return Page("backfill", {"causes": causes[:_CAUSES_SHOWN], "total": len(causes)})


def decide_cause(visit: Visit) -> Done:
    return Done("/backfill", _decide(visit, visit.form.get("id")))


def one_record(visit: Visit) -> Page:
    return Page("backfill_record", {"record": visit.stack.call("backfill.record", id=visit.path["id"])})


def decide_record(visit: Visit) -> Done:
    return Done(f"/backfill/records/{visit.path['id']}", _decide(visit, visit.path["id"]))


def _decide(visit: Visit, record_id: object) -> str:
    choice, seen = visit.choice("retry", "skip"), visit.form.get("seen", "")
    try:
        record = visit.stack.call(f"backfill.{choice}", id=record_id, seen=seen, reason=visit.reason())
    except Conflict as changed:  # It may no longer be on the page.
        now = visit.stack.call("backfill.record", id=record_id)
        raise Conflict(f"{changed} It is now {now['state']}. {now['why']}") from None
    return f"Record {record['id']} is now {record['state']}. What waited goes with the next run."


def install(visit: Visit) -> Done:
    result = visit.stack.call("backfill.install", reason=visit.reason())
    return Done("/flows/backfill", f"Installed in {result['database']}.")


def _hit_page(hit: Mapping[str, Any]) -> str:
    return f"/backfill/records/{hit['key'].partition(' ')[0]}"


PAGES = Pages(
    routes=[
        Route("/backfill", backfill_errors, decide_cause),
        Route("/backfill/records/{id}", one_record, decide_record),
        Route("/backfill/install", lambda visit: Page("backfill_install"), install),
    ],
    links=[Link("Verify…", "/start/backfill/verify"), Link("Install…", "/backfill/install")],
    hit_page=_hit_page,
    menu=[MenuItem("Decide", "Backfill errors", "/backfill", "b")],
    forms={
        "run": Form("Apply every subject edit that is ready, in order. It is always safe to run again."),
        "verify": Form("Compare each subject in CIS with the last edit that was applied to it. It changes nothing."),
        "digest": Form("Mail the digest of errors now."),
    },
    labels={
        "id": Label("Record", "Only this queue record, whatever its year."),
    },
    adoption=(
        "The backfill goes on with the CIS database as it now is. Its queue says what has been applied, so nothing "
        "is applied twice. If it was restored, queue again the edits that were made after the backup."
    ),
    run_links=lambda run: (
        [Link("Retry or skip", "/backfill")] if run["counts"].get("failed") or run["counts"].get("blocked") else []
    ),
)
