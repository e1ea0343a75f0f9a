"""A class's times, dates and rooms.

They are sent only when they must change, because an import replaces the class's bookings and can clear its time
preferences. The export shows just one time for a class, and derives its end. So a digest records
what was sent, together with what the export then showed.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date, time, timedelta
from functools import cache
from hashlib import sha256
from typing import NamedTuple, Self

from campussync.core.batches import Rejected
from campussync.flows.sections.adapters.unitime import elements
from campussync.flows.sections.adapters.unitime.catalog import WEEK, Catalog, Room, on_days, room_of, runs
from campussync.flows.sections.adapters.unitime.elements import Element
from campussync.flows.sections.domain.differences import describe_time
from campussync.flows.sections.domain.models import Meeting, Ownable, Receipt

TAGS = ("time", "date", "room", "location", "meeting")
SENT = "sent"
"""Stands in a digest for what the export shows, until it has been read again."""


class Booking(NamedTuple):
    days: str
    start: str
    end: str
    dates: frozenset[date]
    rooms: tuple[Room, ...]

    @property
    def minutes(self) -> int:
        return (_minutes(self.end) or 1440) - _minutes(self.start)

    def __str__(self) -> str:
        dates = sorted(on_days(self.dates, self.days))
        when = f" {dates[0]} to {dates[-1]} ({len(dates)} meetings)" if dates else ""
        return f"{self.days} {self.start[:2]}:{self.start[2:]}-{self.end[:2]}:{self.end[2:]}{when}"


class Assignment(NamedTuple):
    """What the export shows."""

    booking: Booking
    date_pattern: str | None
    time_pattern: str | None

    @classmethod
    def of(cls, class_: Element, catalog: Catalog) -> Self | None:
        if (shown := class_.find("time")) is None:
            return None
        days = shown.get("days", "").replace("Th", "R").replace("Su", "U")
        rooms = tuple(sorted(map(room_of, class_.iterchildren("room", "location"))))
        pattern = shown.get("datePattern")
        booking = Booking(days, shown.get("startTime", ""), shown.get("endTime", ""), catalog.dates_of(pattern), rooms)
        return cls(booking, pattern, shown.get("timePattern"))


def booking_of(meeting: Meeting, room: Room | None, catalog: Catalog) -> Booking | None:
    """None if it never meets. It raises Rejected for what would make UniTime stop half-way through the offering."""
    if not (meeting.is_timed and meeting.start_time and meeting.end_time):
        return None
    first, last, fault = meeting.start_date, meeting.end_date, None
    booking = Booking(
        meeting.days, _slot(meeting.start_time), _slot(meeting.end_time), frozenset(), (room,) if room else ()
    )
    if booking.minutes <= 0 or (first and last and last < first):
        fault = "ends before it starts"
    elif first and last and not catalog.first_day <= first <= last <= catalog.last_day:
        fault = f"is outside the academic session's dates, {catalog.first_day} to {catalog.last_day}"
    if fault:
        raise Rejected(
            "A meeting in its offering has a time that UniTime cannot take.", f"{describe_time(meeting)} {fault}."
        )
    dates = catalog.open_dates(first, last, meeting.days)
    return booking._replace(dates=dates) if on_days(dates, meeting.days) else None


@dataclass(frozen=True)
class Schedule:
    bookings: tuple[Booking, ...]
    """PeopleSoft's."""
    is_cancelled: bool
    shown: Assignment | None
    target_owns: frozenset[Ownable]
    catalog: Catalog

    def digest(self, *, is_read_back: bool = True) -> str:
        """Of a class that is known to be right, or that has just been sent. A part that is not ours is blank."""
        shown = self.shown.booking if self.shown else None
        wanted_times = [(*each[:3], _date_digest(each.dates, each.days)) for each in self.bookings]
        shown_times = shown and (shown.days, shown.start, _date_digest(shown.dates, shown.days))
        parts = {
            "times": (wanted_times, shown_times),
            "rooms": ([b.rooms for b in self.bookings], shown and shown.rooms),
        }
        texts = [
            f"{_hash(ours)}/{_hash(theirs) if is_read_back else SENT}" if self._is_ours(name) else ""
            for name, (ours, theirs) in parts.items()
        ]
        return ":".join(["cancelled" if self.is_cancelled else "running", *texts])

    @property
    def has_lost_its_time(self) -> bool:
        return bool(self.shown and not self.bookings and self._is_ours("times"))

    def is_in_step(self, receipt: Receipt | None, *, has_our_id: bool) -> bool:
        if self.has_lost_its_time:
            return False
        if receipt and receipt.digest is None and "id" in receipt.memo:  # A request's outcome is unknown.
            return False
        state, *known = ((receipt and receipt.digest) or "").split(":")
        if not known and self.is_cancelled:  # A class that the first release cancelled may still have its bookings.
            return not (has_our_id and self.shown)
        now, *right = self.digest().split(":")
        if known and state != now:
            return False
        _, *sent = self.digest(is_read_back=False).split(":")
        checks = [(self.times_agree, self._shows_the_times), (self.rooms_agree, self._shows_the_rooms)]
        return all(
            (before == after or (before == once_sent and is_shown())) if before else agrees()
            for before, after, once_sent, (agrees, is_shown) in zip(known or ("", ""), right, sent, checks, strict=True)
            if after
        )

    def times_agree(self) -> bool:
        if not self.shown or len(self.bookings) != 1:
            return not (self.shown or self.bookings)
        [wanted], shown = self.bookings, self.shown.booking
        present = self.shown.date_pattern or self.catalog.default_pattern
        return wanted[:3] == shown[:3] and self.catalog.pattern_for(wanted.dates, wanted.days, present) == present

    def rooms_agree(self) -> bool:
        return self.rooms() == (self.shown.booking.rooms if self.shown else ())

    def rooms(self) -> tuple[Room, ...]:
        return tuple(sorted({room for booking in self.bookings for room in booking.rooms}))

    def elements(self) -> list[Element]:
        """Without a time in the document, UniTime would leave the bookings as they are, even on cancelling."""
        shown = self.shown.booking if self.shown else None
        echo = [shown] if shown and shown.minutes > 0 and shown.end < "2400" and shown.dates else []
        bookings = list(self.bookings)
        if "times" in self.target_owns or (self.is_cancelled and not (shown and bookings)):
            bookings = echo
        elif "rooms" in self.target_owns:
            bookings = [each._replace(rooms=shown.rooms if shown else ()) for each in bookings]
        if len(bookings) == 1:
            return self._one_time(bookings[0])
        if any(len(each.rooms) > 1 for each in bookings):
            detail = "UniTime's export does not say which meeting has which room. Leave it one room, or none."
            raise Rejected("A class in its offering has several times, and several rooms that are UniTime's.", detail)
        if bookings or not shown or self.has_lost_its_time:
            return [element for booking in bookings for element in _meetings(booking)]
        # A meeting whose one date is not on its day replaces all the bookings by none.
        day = self.catalog.first_day
        other = WEEK[(day + timedelta(1)).weekday()]
        return [elements.new("meeting", days=other, startTime="0800", endTime="0900", startDate=day, endDate=day)]

    def keep_time_preferences(self, sent: Element, own: Mapping[str, Sequence[Element]]) -> list[str]:
        """An import clears a class's `own` unless this `time` has one of their patterns. Return what it would lose."""
        if sent.get("timePattern") in own:
            return []
        booking = Booking(sent.get("days", ""), sent.get("startTime", ""), sent.get("endTime", ""), frozenset(), ())
        shapes, shown = self.catalog.time_patterns, self.shown
        for name, marks in own.items():
            stays = shown and shown.time_pattern == name and shown.booking[:3] == booking[:3]
            is_exactly = any((each.get("days"), each.get("time", "").zfill(4)) == booking[:2] for each in marks)
            if stays or (is_exactly and name not in shapes) or shapes.get(name) == (len(booking.days), booking.minutes):
                sent.set("timePattern", name)
                return []
        # One pattern with nothing marked is what an import leaves. It says only how often and how long the class met.
        return sorted(own) if len(own) > 1 or any(own.values()) else []

    def _one_time(self, booking: Booking) -> list[Element]:
        """A `time` is matched to UniTime's time patterns, which `meeting` is not."""
        shown = self.shown
        pattern = self.catalog.pattern_for(booking.dates, booking.days, shown.date_pattern if shown else None)
        # UniTime clears a class's time preferences if it finds no pattern, so one that still fits is named.
        fits = shown and (len(shown.booking.days), shown.booking.minutes) == (len(booking.days), booking.minutes)
        time_pattern = shown.time_pattern if shown and fits and shown.time_pattern != "Exact Time" else None
        return [
            *([] if pattern else date_elements(booking.dates)),
            elements.new("time", None, **_times(booking), datePattern=pattern, timePattern=time_pattern),
            *(
                elements.new("room", building=room[0], roomNbr=room[1])
                if room[1:]
                else elements.new("location", name=room[0])
                for room in booking.rooms
            ),
        ]

    def _shows_the_times(self) -> bool:
        """Whether the export shows all that it can of what was sent."""
        if not (self.shown and self.bookings):
            return not (self.shown or self.bookings)
        shown = self.shown.booking
        days = {WEEK[day.weekday()] for each in self.bookings for day in on_days(each.dates, each.days)}
        return set(shown.days) == days and shown.start in {each.start for each in self.bookings}

    def _shows_the_rooms(self) -> bool:
        return not self.bookings or self.rooms_agree()

    def _is_ours(self, part: str) -> bool:
        return not (self.is_cancelled or part in self.target_owns)


def date_elements(dates: frozenset[date]) -> list[Element]:
    return [elements.new("date", startDate=first, endDate=last) for first, last in runs(dates)]


def _meetings(booking: Booking) -> list[Element]:
    """One for each stretch between holidays, since UniTime books every date that it is given."""
    room = booking.rooms[0] if booking.rooms else ()
    where = dict(zip(("building", "room") if room[1:] else ("location",), room, strict=False))
    return [
        elements.new("meeting", None, **_times(booking), startDate=first, endDate=last, **where)
        for first, last in runs(booking.dates)
    ]


def _times(booking: Booking) -> dict[str, str]:
    return {"days": booking.days, "startTime": booking.start, "endTime": booking.end}


def _slot(moment: time) -> str:
    """UniTime rounds down to five minutes."""
    return f"{moment.hour:02}{moment.minute - moment.minute % 5:02}"


def _minutes(slot: str) -> int:
    return int(slot[:2]) * 60 + int(slot[2:])


@cache
def _date_digest(dates: frozenset[date], days: str) -> str:
    return _hash(sorted(each.toordinal() for each in on_days(dates, days)))


def _hash(value: object) -> str:
    return sha256(repr(value).encode()).hexdigest()[:16]
