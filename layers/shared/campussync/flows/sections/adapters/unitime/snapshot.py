"""An academic session's offerings, as UniTime exported them at one time."""

import re
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import cache, cached_property

from lxml import etree

from campussync.core.errors import PermanentError
from campussync.flows.sections.adapters.unitime.elements import Element

_OUR_ID = re.compile("[^- ]{1,4}-[^-]*-[0-9]{1,9}-[^-]*-[^-]*")

Name = tuple[str, str, str, str]
"""A class's subject, course number, type and suffix, by which the other exports know it."""


def is_ours(class_id: str) -> bool:
    return _OUR_ID.fullmatch(class_id) is not None


def classes_of(offering: Element) -> Iterator[Element]:
    """An exam names classes too."""
    return offering.iterfind("config//class")


def controlling_course(offering: Element) -> tuple[str, str]:
    return next(course_of(each) for each in offering.iterfind("course") if each.get("controlling") == "true")


def course_of(course: Element) -> tuple[str, str]:
    return course.get("subject", ""), course.get("courseNbr", "")


def name_of(course: tuple[str, str], class_: Element) -> Name:
    return *course, class_.get("type", ""), class_.get("suffix", "")


class Snapshot:
    def __init__(self, export: Element, other_export: Callable[[str], Element]) -> None:
        """`other_export` gives an export of the same session by its type."""
        self.taken_at = time.monotonic()
        self._export, self._other_export = export, other_export
        self._export_preferences = cache(lambda: other_export("preferences"))
        self.offerings = {
            course_of(course): each for each in export.iterfind("offering") for course in each.iterfind("course")
        }
        self.types = {each.get("type", "") for each in export.iterfind("offering/config//subpart")}
        self.agrees_with = cache(self._agrees_with)

    def own_date_pattern(self, class_id: str) -> str | None:
        return next((each.get("pattern") for each in self._preferences[0].get(class_id, ())), None)

    def own_time_patterns(self, class_id: str) -> dict[str, list[Element]]:
        """Each with the times that are marked in it. The one that an import adds has none."""
        own = (pref for each in self._preferences[0].get(class_id, ()) for pref in each.iterfind("timePref"))
        return {each.get("pattern", ""): each.findall("pref") for each in own}

    def links(self, class_id: str) -> list[frozenset[str]]:
        """The classes of each Meet With preference that this one is in."""
        return self._preferences[1].get(class_id, [])

    def may_have_enrolments(self, offering: Element, class_: Element) -> bool:
        if (enrolled := self._enrolled) is None:
            return True
        names = {name_of(course_of(course), class_) for course in offering.iterfind("course")}
        return class_.get("id") in enrolled or not names.isdisjoint(enrolled)

    def names_one_class(self, class_id: str) -> bool:
        """An import of the timetable takes it for an external id or else a class's name, anywhere in the session."""
        return self._classes_called[class_id] == 1

    def _agrees_with(self, other: "Snapshot", course: tuple[str, str]) -> bool:
        """Whether both show this course's offering, and show it alike."""
        ours, theirs = self.offerings.get(course), other.offerings.get(course)
        return ours is not None and theirs is not None and etree.tostring(ours) == etree.tostring(theirs)

    @cached_property
    def shows_meetings(self) -> bool:
        """A stock UniTime exports none."""
        return self._export.find("offering/config//meeting") is not None

    @cached_property
    def _classes_called(self) -> Counter[str]:
        return Counter(
            called
            for offering in self._export.iterfind("offering")
            for each in classes_of(offering)
            for called in {each.get("id", ""), " ".join(name_of(controlling_course(offering), each))}
        )

    @cached_property
    def _enrolled(self) -> set[str | Name] | None:
        """The classes that have students, by external id or else by name. None if the export is too large, say."""
        try:
            export = self._other_export("studentEnrollments")
        except PermanentError:
            return None
        return {each.get("externalId") or name_of(course_of(each), each) for each in export.iterfind("student/class")}

    @cached_property
    def has_instructor_without_id(self) -> bool:
        """In any department of the session."""
        return not all(each.get("externalId", "").strip() for each in self._export_preferences().iterfind("instructor"))

    @cached_property
    def _preferences(self) -> tuple[dict[str, list[Element]], dict[str, list[frozenset[str]]]]:
        """Each class's own, and its links. An import can clear both, and the export of offerings has neither."""
        by_name = {
            name_of(controlling_course(offering), each): each.get("id", "")
            for offering in self.offerings.values()
            for each in classes_of(offering)
        }

        def id_of(class_: Element) -> str:
            name = name_of((class_.get("subject", ""), class_.get("course", "")), class_)
            return external if is_ours(external := class_.get("externalId", "")) else by_name.get(name, "")

        export, own, links = self._export_preferences(), defaultdict(list), defaultdict(list)
        for preference in export.iterfind("department/distributionPref[@type='MEET_WITH']"):
            for class_id in (group := frozenset(map(id_of, preference.iterfind("class")))):
                links[class_id].append(group)
        for class_ in export.xpath("class[@pattern or timePref]"):
            own[id_of(class_)].append(class_)
        return own, links
