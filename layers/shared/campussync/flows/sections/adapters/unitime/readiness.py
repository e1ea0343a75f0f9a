"""For the doctor: whether UniTime lets the login see what its export of offerings leaves out."""

from campussync.core.batches import Rejected
from campussync.core.errors import PermanentError
from campussync.flows.sections.adapters.unitime.client import Exchange
from campussync.flows.sections.adapters.unitime.settings import Session, UniTimeSettings

_NO_MEETINGS = (
    "For verify to list edits to single meetings, set UniTime's property tmtbl.export.classMeetings to true. "
    "That makes each export about 13 times as large, and slows every change."
)
_MOST_CLASSES_WITH_MEETINGS = 5000
"""About half of what fits in the largest export."""


def examine(exchange: Exchange, settings: UniTimeSettings) -> str | None:
    """UniTime looks a class up before it checks the permission, so the question has to be about a real one."""
    exchange.probe()
    sessions = [settings.session_of(term, None) for term in sorted(settings.sessions, reverse=True)]
    for session in sessions or [Session("", "", "")]:
        timetable = exchange.nearest_export(session, "timetable")
        if timetable is None or (class_ := timetable.find("class")) is None:
            continue
        try:
            exchange.class_info(class_.get("id", ""))
        except Rejected as refusal:
            raise PermanentError(f"UniTime does not list a class's instructors. {refusal.detail}") from None
        hides_meetings = timetable.xpath("//time") and not timetable.xpath("//meeting")
        return _NO_MEETINGS if hides_meetings and len(timetable) <= _MOST_CLASSES_WITH_MEETINGS else None
    return "No class was found on which to try the permission Api Retrieve Class Info."
