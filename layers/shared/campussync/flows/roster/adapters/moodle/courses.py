"""Classes as Moodle courses."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from campussync.flows.roster.adapters.moodle import rules
from campussync.flows.roster.adapters.moodle.api import Api, Fields
from campussync.flows.roster.adapters.moodle.categories import Categories
from campussync.flows.roster.adapters.moodle.settings import PLACEHOLDERS, MoodleSettings, placeholders
from campussync.flows.roster.targets import BOTH_IDS, Context, Group, GroupChange, Rejected

_LOOK_UP = "core_course_get_courses_by_field"
_DATES = {"startdate": "begin", "enddate": "end"}

Rows = list[tuple[str, Fields]]
Failures = list[tuple[str, Rejected]]


class Course(NamedTuple):
    id: int
    idnumber: str
    fullname: str
    shortname: str
    categoryid: int
    visible: int
    startdate: int
    enddate: int
    enrollmentmethods: list[str]
    """Those that are on, both in the course and for the site."""


def timestamps(context: Context, begin: str, end: str) -> tuple[int, int]:
    first, last = context.span(begin, end)
    return int(first.timestamp()) if first else 0, int(last.timestamp()) if last else 0


class Courses:
    def __init__(self, api: Api, settings: MoodleSettings, context: Context) -> None:
        self._api, self._settings, self._context = api, settings, context
        self.categories = Categories(api, context)
        self._known: dict[str, Course | None] = {}
        self.empty: set[int] = set()
        """Those that were just made, and in which nobody has been enrolled since."""

    def find(self, keys: Iterable[str]) -> dict[str, Course]:
        wanted = list(dict.fromkeys(keys))
        unknown = [key for key in wanted if key not in self._known]
        answers = self._api.read_many(_LOOK_UP, [{"field": "idnumber", "value": key} for key in unknown], 50)
        for key, answer in zip(unknown, answers, strict=True):
            self._known[key] = next((_course(key, each) for each in answer["courses"]), None)
        return {key: course for key in wanted if (course := self._known[key])}

    def get(self, key: str) -> Course | None:
        return self.find([key]).get(key)

    def as_group(self, course: Course, wanted: Group) -> Group:
        title, code = self._names(course.idnumber, wanted)
        is_as_named = course.shortname in (code, _with_id(code, course.idnumber))
        dates = self._dates(wanted, self._context.term_of(wanted), course.startdate)
        # A date that the feed does not give the class itself is Moodle's own.
        days: Fields = {
            field: self._day(getattr(course, name))
            for name, field in _DATES.items()
            if getattr(wanted, field) and self._day(getattr(course, name)) != self._day(dates[name])
        }
        return self.categories.placed(wanted, course.categoryid)._replace(
            **days,
            title=wanted.title if course.fullname == title else course.fullname,
            code=wanted.code if is_as_named else course.shortname,
            # Where courses begin hidden, it is for their teachers to show them.
            active=bool(course.visible) or (wanted.active and self._settings.new_courses == "hidden"),
        )

    def _names(self, key: str, group: Group) -> tuple[str, str]:
        patterns = self._settings.title, self._settings.short_name
        term = self._context.term_of(group) if "{term" in "".join(patterns) else None
        values = {"id": key, "title": group.title, "code": group.code}
        values |= {"term": term.title if term else "", "term_code": term.code if term else ""}
        title, code = (rules.title(each.format_map(values).replace("()", "").strip(" -:,/")) for each in patterns)
        return (
            rules.title(group.title) if patterns[0] == "{title}" else title or key,
            rules.title(group.code) if patterns[1] == "{code}" else code or key,
        )

    def _dates(self, group: Group, term: Group | None, start_otherwise: int) -> Fields:
        """A class's own dates, or else its term's. Moodle takes no end without a start."""
        start, end = timestamps(self._context, group.begin or (term.begin if term else ""), group.end)
        if term and not end and term.end >= group.begin:
            end = timestamps(self._context, "", term.end)[1]
        start = start or start_otherwise
        return {"startdate": min(start, end - 86399) if end else start, "enddate": end}

    def _day(self, moment: int) -> str:
        return str(datetime.fromtimestamp(moment, ZoneInfo(self._context.timezone)).date()) if moment else ""

    def _today(self) -> int:
        return timestamps(self._context, str(datetime.now(ZoneInfo(self._context.timezone)).date()), "")[0]

    def create(self, groups: Mapping[str, Group]) -> Failures:
        rows, failed = Rows(), Failures()
        for key, group in groups.items():
            row: Fields = dict(zip(("fullname", "shortname"), self._names(key, group), strict=True), idnumber=key)
            row["visible"] = int(group.active and self._settings.new_courses == "visible")
            try:
                row["categoryid"] = self.categories.of(group) or self._settings.category
                rows.append((key, row | self._dates(group, self._context.term_of(group), self._today())))
            except Rejected as error:
                failed.append((key, error))
        return failed + self._send("core_course_create_courses", rows)

    def update(self, changes: Sequence[GroupChange]) -> Failures:
        """Each of these has a course, under its id or its old one."""
        rows, failed = Rows(), Failures()
        for change in changes:
            found, old = self.get(change.id), self.get(change.old_id) if change.old_id else None
            try:
                if not (course := found or old) or (found and old and change.before):
                    raise Rejected(BOTH_IDS)
                wanted = self._changed(change, course).items()
                if row := {name: value for name, value in wanted if value not in (None, getattr(course, name))}:
                    dates = {name: value for name, value in wanted if "enddate" in row and name == "startdate"}
                    rows.append((change.id, {"id": course.id, **row, **dates}))
                    self._known.pop(course.idnumber, None)
            except Rejected as error:
                failed.append((change.id, error))
        return failed + self._send("core_course_update_courses", rows)

    def _changed(self, change: GroupChange, course: Course) -> Fields:
        if not (group := change.after):
            return {"visible": 0}
        fields = change.fields | ({"id"} if change.old_id else set())
        row: Fields = {"idnumber": change.id, "categoryid": self.categories.moved(change, self._settings.category)}
        patterns = self._settings.title, self._settings.short_name
        names = zip(("fullname", "shortname"), ("title", "code"), patterns, self._names(change.id, group), strict=True)
        for name, own_field, pattern, value in names:
            if fields & {own_field, *(PLACEHOLDERS[each] for each in placeholders(pattern))}:
                row[name] = value
        if "active" in fields and not (group.active and self._settings.new_courses == "hidden" and not change.before):
            row["visible"] = int(group.active)
        if fields & {"begin", "end", "term"}:
            dates = self._dates(group, self._context.term_of(group), course.startdate or self._today())
            was = change.before or group._replace(begin="", end="", term="")
            old = self._dates(was, self._context.term_of(was), course.startdate or self._today())
            # A date that the feed has not changed keeps whatever a teacher made of it.
            for name, field in _DATES.items():
                is_changed = dates[name] != old[name] or (field in fields and getattr(group, field))
                row[name] = dates[name] if is_changed else getattr(course, name)
            if row["enddate"] and not 0 != row["startdate"] <= row["enddate"]:
                row |= dates
        return row

    def follow_term(self, change: GroupChange) -> Failures:
        """Move the courses that still have a term's old dates to its new ones."""
        rows = Rows()
        classes = self._context.in_term(change.id)
        for key, course in self.find(classes).items():
            old, new = (self._dates(classes[key], term, course.startdate) for term in (change.before, change.after))
            if new != old == {"startdate": course.startdate, "enddate": course.enddate}:
                rows.append((key, {"id": course.id, **new}))
        return [(change.id, error) for _, error in self._send("core_course_update_courses", rows)]

    def _send(self, function: str, rows: Rows) -> Failures:
        """A short name must be unique in Moodle, and a class's code need not be."""
        named = [(key, row) for key, row in rows if "shortname" in row]
        calls = [{"field": "shortname", "value": row["shortname"]} for _, row in named]
        taken = set()
        for (key, row), answer in zip(named, self._api.read_many(_LOOK_UP, calls, 50), strict=True):
            if row["shortname"] in taken or any(each["id"] != row.get("id") for each in answer["courses"]):
                row["shortname"] = _with_id(row["shortname"], key)
            taken.add(row["shortname"])
        for key, _ in rows:
            self._known.pop(key, None)

        def note_created(answer: Any) -> None:
            # It has no participants yet, so its enrolment methods do not matter.
            by_name = {row["shortname"]: (key, row) for key, row in named}
            for made in answer if isinstance(answer, list) else ():
                key, row = by_name[made["shortname"]]
                self._known[key] = _course(key, row | made)
                self.empty.add(made["id"])

        # Each new course renumbers the others of the site, so these calls go one at a time.
        failed = self._api.write(function, "courses", rows, note_created)
        # On MySQL, names that differ only in case or accents clash as well.
        clashing = {key for key, error in failed if getattr(error, "code", "") == "shortnametaken"}
        again = [(key, row | {"shortname": _with_id(row["shortname"], key)}) for key, row in named if key in clashing]
        return [each for each in failed if each[0] not in clashing] + self._api.write(function, "courses", again)


def _with_id(code: str, key: str) -> str:
    suffix = rules.title(f" [{key}]")
    return rules.title(code, rules.MAX_TITLE - len(suffix)) + suffix


def _course(key: str, found: Fields) -> Course:
    hidden: Fields = {
        "idnumber": key,
        "categoryid": 0,
        "visible": 1,
        "startdate": 0,
        "enddate": 0,
        "enrollmentmethods": [],
    }
    return Course(*((hidden | found)[name] for name in Course._fields))
