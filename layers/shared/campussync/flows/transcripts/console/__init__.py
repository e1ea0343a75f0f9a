"""The console's pages for transcripts that may not have arrived."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import urlencode

from campussync.console.extension import Form, Label, MenuItem, Pages, Run
from campussync.console.visit import Done, Page, Route, Visit
from campussync.console.wording import plural
from campussync.core.errors import BadInput

_PAGE_SIZE = 200
_MOST_AT_ONCE = 20_000  # Their ids and versions must fit in one request.


def unknown_transcripts(visit: Visit) -> Page:
    counts, college = visit.stack.call("transcripts.unknown_counts"), visit.query.get("college")
    college = college if college in counts else None
    place = visit.place(counts[college] if college else sum(counts.values()), _PAGE_SIZE)
    transfers = visit.stack.call("transcripts.unknown", homeCollege=college, offset=place.offset, limit=_PAGE_SIZE)
    was_ticked, versions = visit.form.getall("ids", []), {row["id"]: row["version"] for row in transfers}
    ticked = [each for each in was_ticked if versions.get(each) == visit.form.get(f"seen {each}")]
    values = {
        "ticked": ticked,
        "sent_again": [each for each in was_ticked if each in versions and each not in ticked],
        "gone": [each for each in was_ticked if each not in versions],
    }
    return Page("transcripts", {"transfers": transfers, "counts": counts, "college": college, "place": place} | values)


def resolve_ticked(visit: Visit) -> Done:
    if not (ids := visit.form.getall("ids", [])):
        raise BadInput("Tick the transfers that you have checked.")
    return _resolve(visit, {each: visit.form.get(f"seen {each}", "") for each in ids})


def _versions(visit: Visit) -> dict[str, str]:
    found = visit.stack.call("transcripts.unknown", homeCollege=visit.query.get("college"), limit=_MOST_AT_ONCE)
    return {row["id"]: row["version"] for row in found}


def all_unknown(visit: Visit) -> Page:
    return Page("transcripts_all", {"versions": _versions(visit), "most": _MOST_AT_ONCE})


def resolve_all(visit: Visit) -> Done:
    visit.require_seen(versions := _versions(visit), "the list of unknown transfers")
    return _resolve(visit, versions)


def _resolve(visit: Visit, seen: dict[str, str]) -> Done:
    """By their ids and versions, so that no transfer is decided in a state that the page did not show."""
    arrived, reason = visit.choice("arrived", "lost") == "arrived", visit.reason()
    result = visit.stack.call("transcripts.resolve", ids=list(seen), seen=seen, delivered=arrived, reason=reason)
    then = "tells the Exchange" if arrived else "delivers them"
    message = f"Resolved {plural(result['resolved'], 'transfer')}. The next send for those dates {then}."
    college = visit.query.get("college")
    return Done(f"/transcripts?{urlencode({'college': college} if college else {})}", message)


def correction(visit: Visit) -> Page:
    typed = visit.query.get("id", "").strip()
    found = visit.stack.call("transcripts.show", transfer=typed) if typed else []
    return Page("transcripts_correct", {"typed": typed, "transfers": found})


def correct(visit: Visit) -> Done:
    transfer = visit.form.get("id", "")
    seen = {transfer: visit.form.get("seen", "")}
    visit.stack.call("transcripts.resolve", ids=[transfer], seen=seen, delivered=False, reason=visit.reason())
    return Done("/transcripts", "Corrected. The next send for its date delivers it.")


def decisions(visit: Visit, run: Run) -> Page | None:
    if not run["counts"].get("unknown") or run.get("dryRun"):
        return None
    decided = visit.stack.call("transcripts.decided", runId=run["runId"])
    again = f"/start/transcripts/send?{urlencode(run['scope'])}"
    is_settled = not (decided["unknown"] or run["counts"].get("failed"))
    return Page("transcripts_run", decided | {"again": again, "is_settled": is_settled})


def _hit_page(hit: Mapping[str, Any]) -> str | None:
    return f"/transcripts/correct?{urlencode({'id': hit['key']})}" if hit["state"] == "delivered" else None


PAGES = Pages(
    routes=[
        Route("/transcripts", unknown_transcripts, resolve_ticked),
        Route("/transcripts/all", all_unknown, resolve_all),
        Route("/transcripts/correct", correction, correct),
    ],
    menu=[MenuItem("Decide", "Unknown transcripts", "/transcripts", "t")],
    forms={
        "send": Form("Deliver each transcript that has not been delivered. It is always safe to run again."),
    },
    labels={
        "teachingSchoolMISCode": Label("Teaching college", "Its MIS code, such as 001."),
        "afterDate": Label("From", "Transfers on or after this date."),
        "beforeDate": Label("To", "Transfers on or before this date."),
    },
    adoption="Transcripts that may have been sent since the ledger's backup become unknown, and are not sent again.",
    hit_page=_hit_page,
    run_panel=decisions,
    outcomes=("delivered", "skipped", "failed", "unknown"),
)
