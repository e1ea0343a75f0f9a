"""The console's pages for parked and held sections, and for what verify found."""

from contextlib import suppress
from typing import get_args

from campussync.console.extension import Form, Label, Link, MenuItem, Pages, Run, consent_of
from campussync.console.visit import Page, Route, Visit
from campussync.core.errors import FlowStopped
from campussync.flows.sections.domain import doubts
from campussync.flows.sections.domain.losses import Loss

_ROWS = 200
_ALLOWANCES = ("allowDeletions", "allowOverwrites")
_IMPERSONAL = (
    *("section", "class_number", "subject", "catalog_number", "title", "component", "status", "capacity", "campus"),
    *("location", "cross_list", "times", "rooms", "meetings", "cancelled", "open_to_students", "meets_with"),
)
"""The fields whose values are shown under masking. Any other, such as one of a site's own target, may name a person."""


def parked_sections(visit: Visit) -> Page:
    return Page("sections", {"sections": visit.stack.call("sections.parked", limit=_ROWS), "limit": _ROWS})


def differences(visit: Visit) -> Page:
    rows = visit.stack.call("sections.differences", limit=_ROWS)
    return Page("section_differences", {"rows": rows, "limit": _ROWS, "impersonal": _IMPERSONAL})


def held_sections(visit: Visit) -> Page:
    hold = visit.path["hold"]
    [status] = visit.stack.call("flows.status", flow="sections")
    consents = [(action, consent_of(each, action)) for each in status["needs"] for action in PAGES.forms]
    asking = next((each for each in consents if each[1].get("seen", [])[-1:] == [hold]), None)
    rows = visit.stack.call("sections.held", hold=hold)
    return Page("section_hold", {"hold": hold, "rows": rows, "asking": asking, "losses": get_args(Loss)})


def _holds_shown(visit: Visit) -> dict[str, list[str]]:
    """Those that this kind of run would go ahead with."""
    [status] = visit.stack.call("flows.status", flow="sections")
    consents = (consent_of(each, visit.path["action"].lower()) for each in status["needs"])
    return {"seen": [name for each in consents for name in each.get("seen", ())]}


def _form(purpose: str) -> Form:
    return Form(purpose, consent=_ALLOWANCES, state=_holds_shown)


def _repair(visit: Visit) -> str | None:
    with suppress(FlowStopped):  # The problem stands until a paused flow can be verified.
        if doubts.need_repair(visit.stack.call("sections.standing")):
            verify = {"flow": "sections", "action": "verify", "arguments": {"repair": True}}
            return str(visit.stack.call("runs.start", **verify, reason=visit.reason())["runId"])
    return None


def run_links(run: Run) -> list[Link]:
    links = {
        "parked": Link("Parked sections", "/sections"),
        "different": Link("Differences", "/sections/differences"),
        "targetOwned": Link("Differences", "/sections/differences"),
    }
    return list(dict.fromkeys(link for count, link in links.items() if run["counts"].get(count)))


PAGES = Pages(
    routes=[
        Route("/sections", parked_sections),
        Route("/sections/differences", differences),
        Route("/sections/held/{hold}", held_sections),
    ],
    menu=[MenuItem("Look up", "Parked sections", "/sections", "p")],
    forms={
        "sync": _form("Carry every change that waits, and retry parked sections."),
        "resync": _form("Load a whole term, or put right whatever differs in it."),
        "verify": _form("Compare PeopleSoft with what the scheduling system really holds."),
    },
    labels={
        "term": Label("Term", "PeopleSoft's term code, such as 2268."),
        "repair": Label("Repair", "Put right what differs, through the usual guards."),
        "allowDeletions": Label("Allow deletions", "Let this many of the held sections go, be cancelled or emptied."),
        "allowOverwrites": Label("Allow overwrites", "Let this many of the held classes in the target be changed."),
    },
    links=[Link("Differences", "/sections/differences")],
    run_links=run_links,
    after_adoption=_repair,
    adoption=(
        "The flow takes PeopleSoft and the scheduling system as they now are, and shuts out any other stack. A verify "
        "then repairs each term. If the flow is not held, the terms that are missing from the target stay gone."
    ),
)
