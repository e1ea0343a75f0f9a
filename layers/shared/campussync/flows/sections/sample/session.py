"""One academic session of the sample UniTime: its calendar, its rooms, and what it exports.

It shares no code with the adapter, so that it cannot share its mistakes.
"""

from collections.abc import Iterable, Iterator
from copy import deepcopy
from dataclasses import dataclass, field
from datetime import date, timedelta

from lxml import etree

Element = etree._Element

FULL_TERM = "Full Term"
SCHEDULE = ("date", "time", "room", "location", "meeting")
PRIVATE = (
    "uid",
    "booked",
    "pattern",
    "unnamed",
    "hidesInstructors",
    "timePref",
    "marked",
    "enrolled",
    "minLimit",
    "droppedDate",
)
"""Attributes of a stored class that stand for UniTime's database. The export of offerings has none of them.

`timePref` lists the time patterns in which it has preferences, and `marked` is the time marked there, such as
"MW 1000", or empty for none. `minLimit` makes its limit a range, and `droppedDate` is a meeting that was cancelled.
"""


def days_between(first: date, last: date) -> set[date]:
    return {first + timedelta(offset) for offset in range((last - first).days + 1)}


def dates_of(element: Element) -> set[date]:
    return days_between(*(date(*map(int, element.attrib[name].split("/"))) for name in ("startDate", "endDate")))


def add(parent: Element, tag: str, **attributes: object) -> Element:
    texts = {name: f"{value:%Y/%m/%d}" if isinstance(value, date) else str(value) for name, value in attributes.items()}
    return etree.SubElement(parent, tag, texts)


@dataclass
class Session:
    campus: str
    term: str
    year: str
    first_day: date
    offerings: dict[str, Element] = field(default_factory=dict)
    links: set[frozenset[str]] = field(default_factory=set)
    exports_meetings: bool = False

    def __post_init__(self) -> None:
        self.classes_end = self.first_day + timedelta(111)
        self.holidays = {self.first_day + timedelta(offset) for offset in (14, 49, 50, 93, 94, 95, 96)}
        weeks = {FULL_TERM: (0, 110), "Week 1-8": (0, 54), "Week 9-16": (56, 110)}
        self.patterns = {
            name: days_between(*(self.first_day + timedelta(offset) for offset in ends)) - self.holidays
            for name, ends in weeks.items()
        }

    def classes(self) -> Iterator[Element]:
        return (each for offering in self.offerings.values() for each in offering.iter("class"))

    def pattern_of(self, dates: set[date]) -> str:
        name = next((name for name, each in self.patterns.items() if each == dates), f"import - {len(self.patterns)}")
        self.patterns[name] = dates
        return name

    def export(self, kind: str, subjects: Iterable[str], buildings: Iterable[str]) -> Element:
        root = etree.Element(kind, campus=self.campus, year=self.year, term=self.term)
        if kind == "offerings":
            root.extend(map(self._exported, self.offerings.values()))
        elif kind == "timetable":
            self._timetable(root)
        elif kind == "sessionSetup":
            self._set_up(root, subjects)
        elif kind == "roomSharing":
            for building in buildings:
                for number in (*range(1, 1000), "B12"):
                    add(root, "location", building=building, roomNbr=number)
        elif kind == "preferences":
            self._preferences(root)
        elif kind == "studentEnrollments":
            self._enrolments(root)
        return root

    def _exported(self, stored: Element) -> Element:
        offering = deepcopy(stored)
        if offering.get("offered") == "false":
            etree.strip_elements(offering, "config")
        for class_ in offering.iter("class"):
            meetings, pattern = class_.findall("meeting"), class_.get("pattern", FULL_TERM)
            single = list(self._single_meetings(class_))
            if meetings:  # They show as one time, on all of their days, in all of their rooms.
                days = "".join(day for day in "MTWRFSU" if any(day in each.get("days", "") for each in meetings))
                add(class_, "time", days=days, startTime=meetings[-1].get("startTime"), endTime="2355")
                for building, number in {(each.get("building"), each.get("room")) for each in meetings} - {
                    (None, None)
                }:
                    add(class_, "room", building=building, roomNbr=number)
            for time in class_.iterfind("time"):
                time.set("days", time.get("days", "").replace("R", "Th"))
                time.attrib.pop("datePattern", None)
                time.attrib.update({} if pattern == FULL_TERM else {"datePattern": pattern})
            if class_.get("nbrRooms") == "1":
                del class_.attrib["nbrRooms"]
            for instructor in class_.xpath("instructor[not(@id) or ../@hidesInstructors]"):
                class_.remove(instructor)
            class_[:] = [*(each for each in class_ if each.tag not in ("meeting", "date")), *single]
        etree.strip_attributes(offering, *PRIVATE)
        return offering

    def _single_meetings(self, class_: Element) -> Iterator[Element]:
        if not self.exports_meetings or class_.get("booked") == "0":
            return
        in_room = [{"building": each.get("building"), "room": each.get("roomNbr")} for each in class_.iterfind("room")]
        for each in class_.findall("meeting") or class_.findall("time"):
            dates = dates_of(each) if each.get("startDate") else self.patterns[class_.get("pattern", FULL_TERM)]
            given = {name: each.get(name) for name in ("startTime", "endTime", "building", "room") if each.get(name)}
            for day in sorted(dates):
                is_held = "MTWRFSU"[day.weekday()] in each.attrib["days"].replace("Th", "R")
                if is_held and str(day) != class_.get("droppedDate"):
                    for room in in_room or [{}]:
                        yield add(etree.Element("class"), "meeting", startDate=day, endDate=day, **given | room)

    def _enrolments(self, root: Element) -> None:
        for offering in self.offerings.values():
            [course] = offering.xpath("course[@controlling='true']")
            for each in offering.xpath(".//class[@enrolled > 0]"):
                name = {"subject": course.get("subject"), "courseNbr": course.get("courseNbr")}
                name |= {} if each.get("unnamed") else {"externalId": each.get("id")}
                add(add(root, "student"), "class", **name, type=each.get("type"), suffix=each.get("suffix"))

    def _timetable(self, root: Element) -> None:
        for offering in self.offerings.values():
            for course in offering.iterfind("course"):
                name = {"subject": course.get("subject"), "courseNbr": course.get("courseNbr")}
                for each in offering.iter("class"):
                    own = {"id": each.get("uid"), "type": each.get("type"), "suffix": each.get("suffix")}
                    add(root, "class", **name, **own).extend(
                        [*map(deepcopy, each.findall("time")), *self._single_meetings(each)]
                    )

    def _set_up(self, root: Element, subjects: Iterable[str]) -> None:
        first, end, month = self.first_day, self.classes_end + timedelta(7), timedelta(31)
        dates = {"startDate": first, "classEndDate": self.classes_end, "endDate": end}
        holidays = add(
            add(root, "session", **dates, eventStartDate=first - month, eventEndDate=end + month), "holidays"
        )
        for day in sorted(self.holidays):
            add(holidays, "holiday", date=day)
        areas, patterns = add(root, "subjectAreas"), add(root, "datePatterns")
        for subject in subjects:
            add(areas, "subjectArea", abbreviation=subject)
        time_patterns = add(root, "timePatterns")
        for count, minutes in ((2, 50), (3, 50), (2, 75)):
            add(time_patterns, "timePattern", name=f"{count} x {minutes}", nbrMeetings=count, minsPerMeeting=minutes)
        for name, days in self.patterns.items():
            pattern = add(patterns, "datePattern", name=name, type="Standard", default=str(name == FULL_TERM).lower())
            for day in sorted(days):
                add(pattern, "dates", fromDate=day, toDate=day)

    def _preferences(self, root: Element) -> None:
        names = {}
        for offering in self.offerings.values():
            [course] = offering.xpath("course[@controlling='true']")
            for class_ in offering.iter("class"):
                name = {"subject": course.get("subject"), "course": course.get("courseNbr")}
                name |= {"type": class_.get("type"), "suffix": class_.get("suffix")}
                names[class_.get("id")] = name = name | (
                    {} if class_.get("unnamed") else {"externalId": class_.get("id")}
                )
                dates = {"pattern": class_.get("pattern")} if class_.get("pattern") else {}
                own = add(root, "class", **name, **dates)
                for pattern in filter(None, class_.get("timePref", "").split(",")):
                    preference = add(own, "timePref", pattern=pattern)
                    if marked := class_.get("marked", "M 0800").split():
                        add(preference, "pref", days=marked[0], time=marked[1], level=-1)
        for person in {each.get("id") for class_ in self.classes() for each in class_.iterfind("instructor")}:
            add(root, "instructor", **({"externalId": person} if person else {}))
        department = add(root, "department")
        for group in self.links:
            preference = add(department, "distributionPref", type="MEET_WITH")
            for class_id in sorted(group & names.keys()):
                add(preference, "class", **names[class_id])
