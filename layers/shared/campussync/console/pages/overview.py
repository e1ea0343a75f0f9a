"""How all the flows stand, how one does, and the decisions that are the same for each."""

from typing import Any

from campussync import flows
from campussync.console import extension
from campussync.console.visit import Done, Page, Route, Visit
from campussync.core.errors import NotFound


def overview(visit: Visit) -> Page:
    statuses = visit.stack.call("flows.status")
    # A few of each, so that a flow which runs every minute does not crowd out the others.
    latest = [run for status in statuses for run in status["recentRuns"][:2]]
    latest.sort(key=lambda run: run["startedAt"], reverse=True)
    return Page("overview", {"statuses": statuses, "latest": latest})


def _status(visit: Visit) -> Any:
    [status] = visit.stack.call("flows.status", flow=visit.path["flow"])
    return status


def flow(visit: Visit) -> Page:
    status = _status(visit)
    return Page("flow", {"status": status, "links": extension.of(status["flow"]).links})


def pause_or_resume(visit: Visit) -> Done:
    choice = visit.choice("pause", "resume")
    seen = {"pausedAt": visit.form.get("pausedAt") or None} if choice == "resume" else {"wasPaused": False}
    result = visit.stack.call(f"flows.{choice}", flow=visit.path["flow"], reason=visit.reason(), **seen)
    return Done(f"/flows/{result['flow']}", "Paused, until you resume it." if result["paused"] else "It may run again.")


def recovery(visit: Visit) -> Page:
    name = flows.manifest(visit.path["flow"]).name
    pages = extension.of(name)
    effect = pages.forms["adopt"].purpose if "adopt" in pages.forms else pages.adoption
    return Page("adopt", {"flow": name, "effect": effect, **visit.stack.call("flows.adoption", flow=name)})


def adopt(visit: Visit) -> Done:
    name, seen = flows.manifest(visit.path["flow"]).name, visit.form.get("seen", "")
    adopted = visit.stack.call("flows.adopt", flow=name, seen=seen, reason=visit.reason())
    if run_id := adopted["runId"] or extension.of(name).after_adoption(visit):
        return Done(f"/runs/{run_id}")
    return Done(f"/flows/{name}", "Adopted. The flow goes on with its systems as they now are.")


def problem(visit: Visit) -> Page:
    for status in visit.stack.call("flows.status"):
        for each in status["problems"]:
            if each["id"] == visit.path["id"]:
                return Page("problem", {"flow": status["flow"], "problem": each})
    raise NotFound("That problem no longer stands.")


def dismiss(visit: Visit) -> Done:
    visit.stack.call("flows.dismiss", id=visit.path["id"], what=visit.form.get("what"), reason=visit.reason())
    return Done("/", "Dismissed. It returns if it is found again.")


ROUTES = [
    Route("/", overview),
    Route("/flows/{flow}", flow, pause_or_resume),
    Route("/flows/{flow}/adopt", recovery, adopt),
    Route("/problems/{id}", problem, dismiss),
]
