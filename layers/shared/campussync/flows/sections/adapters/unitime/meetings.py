"""How a class's single meetings differ from its section's time. PeopleSoft cannot express such edits, so they stay."""

from collections.abc import Collection

from campussync.flows.sections.adapters.unitime import elements
from campussync.flows.sections.adapters.unitime.catalog import Room, on_days
from campussync.flows.sections.adapters.unitime.elements import Element
from campussync.flows.sections.adapters.unitime.schedule import Schedule

_NAMED = 3


def edits(plan: Schedule, class_: Element) -> tuple[str, str]:
    """The meetings that only PeopleSoft has, and those that only UniTime has, of a class that is otherwise in step."""

    def spelt(day: object, start: str | None, end: str | None, room: Room) -> str:
        return " ".join([f"{day} {start}-{end}", *(() if "rooms" in plan.target_owns else room)])

    bookings = plan.bookings
    if plan.shown and len(bookings) == 1:  # It may be on an alternate-weeks pattern.
        bookings = (bookings[0]._replace(dates=plan.shown.booking.dates),)
    wanted = {
        spelt(day, each.start, each.end, room)
        for each in bookings
        for day in on_days(each.dates, each.days)
        for room in each.rooms or [()]
    }
    booked = {
        spelt(elements.day(each, "startDate"), each.get("startTime"), each.get("endTime"), _room(each))
        for each in class_.iterfind("meeting")
    }
    return _some(wanted - booked), _some(booked - wanted)


def _room(meeting: Element) -> Room:
    return tuple(filter(None, map(meeting.get, ("building", "room", "location"))))


def _some(meetings: Collection[str]) -> str:
    more = [f"{len(meetings) - _NAMED} more"] if len(meetings) > _NAMED else []
    return "; ".join([*sorted(meetings)[:_NAMED], *more])
