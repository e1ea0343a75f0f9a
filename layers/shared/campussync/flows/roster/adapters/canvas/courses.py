"""Courses and classes, each a Canvas course with one section of the same id, or else the section that Canvas had."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime

from campussync.flows.roster.adapters.canvas.api import by_sis_id
from campussync.flows.roster.adapters.canvas.enrolments import HAS_SECTION, canvas_role, new_section
from campussync.flows.roster.adapters.canvas.holdings import LISTED_STATES, Course, Section, enrolment
from campussync.flows.roster.adapters.canvas.imports import Row
from campussync.flows.roster.adapters.canvas.part import Part, swallowed
from campussync.flows.roster.targets import NO_PARENT, OWN_PLACE, Answer, Found, Group, GroupChange, Refusal

_UNPUBLISHED = "the course was reopened unpublished, because no student has ever entered it."
_STILL_CONCLUDED = (
    "The course is concluded and may be a draft, which an import would publish. "
    "Reopen it in Canvas, or give the token the right manage_courses_publish."
)
_NOT_MOVED_BACK = "The account or term that the course was in has no SIS id, so move it back in Canvas."
_OBSTACLE = (
    "a Canvas course has imported enrolments in a section without a SIS id, from which nobody could be dropped. "
    "In Canvas, give that section the SIS id of its course"
)


class Courses(Part):
    def read(self, expected: Mapping[str, Group]) -> dict[str, Found[Group]]:
        courses = self.holdings.courses(expected)
        sections = self.holdings.sections([key for key in expected if key not in courses])
        found = {key: expected[key]._replace(title=section.title) for key, section in sections.items()}
        for key, course in courses.items():
            # A draft is as closed as a removal leaves it.
            is_open = expected[key].active if course.status == "unpublished" else course.status == "active"
            group = self.placed(expected[key], course.account, course.term)
            if self._takes_dates(expected[key]):
                group = self.dated(group, course.start, course.end)
            found[key] = group._replace(title=course.title, code=course.code, active=is_open)
        return {key: Found(group) for key, group in found.items()}

    def obstacles(self, keys: Sequence[str]) -> Iterator[str]:
        def is_stranded(key: str) -> bool:
            listed = self.api.pages(f"{by_sis_id('courses', 'course', key)}/enrollments")
            return any(each.get("sis_import_id") and not each.get("sis_section_id") for each in listed)

        sections = self.holdings.sections(keys)
        found = self.holdings.ask(is_stranded, [key for key in keys if key not in sections])
        if stranded := [key for key in found if found[key]]:
            yield f"{_OBSTACLE} ({', '.join(stranded[:3])}{', ...' * (len(stranded) > 3)})"

    def write(self, changes: Sequence[GroupChange]) -> Answer:
        keys, answer = [change.id for change in changes], Answer()
        courses, sections = self.holdings.courses(keys), self.holdings.sections(keys)
        changes = list(map(self._with_inherited_term, changes))
        term_ids = {change.id: self.context.term_id_of(change.after) for change in changes if change.after}
        terms = self.holdings.ask(self.holdings.term, set(term_ids.values()) - {""})

        def build(change: GroupChange) -> list[Row | Refusal]:
            term = term_ids.get(change.id)
            lacks_term = bool(term) and term not in terms
            return list(self._rows(change, courses.get(change.id), sections.get(change.id), lacks_term, answer))

        # Reopening a course or renaming its section takes requests of its own, and an undo may have thousands.
        built = [item for items in self.api.each(build, changes) for item in items]
        answer.refusals += self.imports.run(built)
        refused = {refusal.id for refusal in answer.refusals}
        answer.refusals += self._read_back([r for r in built if isinstance(r, Row) and r.key not in refused], courses)
        answer.handles = {key: HAS_SECTION for key in term_ids if key in sections or key not in courses}
        return answer

    def _rows(
        self, change: GroupChange, course: Course | None, section: Section | None, lacks_term: bool, answer: Answer
    ) -> Iterator[Row | Refusal]:
        key, group = change.id, change.record
        if not (course or section):
            if not change.after:
                return
            change = change._replace(fields=frozenset(Group._fields))
        # Canvas passes over an unknown term without a word.
        has_no_term = lacks_term and "term" in change.fields
        if has_no_term or ("parent" in change.fields and self.context.unit_above(group) is None):
            yield Refusal(key, NO_PARENT)
            return
        if course or not section:
            yield from self._course_rows(change, course, answer)
        if not (course or section):
            yield new_section(key, group.title)
        # A section that someone has given a name of its own keeps it.
        follows = section and section.title != group.title and (not course or section.title == course.title)
        if follows and "title" in change.fields:
            yield from self._renamed_section(key, group.title, is_whole_group=not course)

    def _with_inherited_term(self, change: GroupChange) -> GroupChange:
        """A course whose parent is a term, or is in one, may change its term by moving."""
        before, after = change.before, change.after
        if "parent" in change.fields and before and after:
            moves = self.context.term_id_of(before) != self.context.term_id_of(after)
            return change._replace(fields=change.fields | {"term"}) if moves else change
        return change

    def _course_rows(self, change: GroupChange, course: Course | None, answer: Answer) -> Iterator[Row | Refusal]:
        key, group, fields = change.id, change.record, change.fields
        was = course.status if course else "unpublished"
        is_open = bool(change.after) and (group.active if "active" in fields else was != "completed")
        if is_open and was == "completed":
            yield from (reopening := self._reopen(key, answer))
            if any(isinstance(item, Refusal) for item in reopening):
                return
        cells = {
            "course_id": key,
            "short_name": course.code if course and "code" not in fields else group.code,
            "long_name": course.title if course and "title" not in fields else group.title,
            "integration_id": course.integration_id if course else "",
            # "active" leaves a draft as it is, while concluding would let its students read it.
            "status": "active" if is_open or was == "unpublished" else "completed",
        }
        if "parent" in fields and (account := self.context.unit_above(group)):
            cells["account_id"] = account
        if "term" in fields and (term := self.context.term_id_of(group)):
            cells["term_id"] = term
        if any(getattr(group, name) == OWN_PLACE for name in fields & {"parent", "term"}):
            yield Refusal(key, _NOT_MOVED_BACK)
        yield Row("courses", cells | self._dates(change, course), key)

    def _takes_dates(self, group: Group) -> bool:
        """Any date of a course's own overrides the access dates of its term."""
        return self.settings.course_dates or not self.context.term_id_of(group)

    def _dates(self, change: GroupChange, course: Course | None) -> dict[str, str]:
        group, before = change.record, change.before
        is_adopted = any(each and each.term.startswith(OWN_PLACE) for each in (before, group))
        if not change.fields & ({"begin", "end"} if is_adopted else {"begin", "end", "term"}):
            return {}
        if self._takes_dates(group) and (group.begin or group.end):
            dates = self.dates(group.begin, group.end, "<delete>")
            if course and "term" not in change.fields:
                kept = {"begin": ("start_date", course.start), "end": ("end_date", course.end)}
                dates |= dict(cell for name, cell in kept.items() if name not in change.fields and cell[1])
            return dates
        if not (course and before):
            return {}
        # Dates that the feed once gave would otherwise stay in force, and go stale.
        old = self.dates(before.begin, before.end)
        were_ours = _is_same(old["start_date"], course.start) and _is_same(old["end_date"], course.end)
        return self.dates("", "", "<delete>") if were_ours and any(old.values()) else {}

    def _reopen(self, key: str, answer: Answer) -> list[Row | Refusal]:
        """An import publishes a concluded course, and leaves its enrolments completed."""
        path = by_sis_id("courses", "course", key)
        listed = list(self.api.pages(f"{path}/enrollments", query=LISTED_STATES))
        was_entered = any(each["type"] == "StudentEnrollment" and each.get("last_activity_at") for each in listed)
        if not (was_entered or self.context.was_open(key)):
            if not self.api.put(path, {"course[event]": "claim"}):
                return [Refusal(key, _STILL_CONCLUDED)]
            answer.warnings.append(Refusal(key, _UNPUBLISHED))
        rows: list[Row | Refusal] = []
        for section in {each.get("sis_section_id") for each in listed} - {None}:
            seats = {(m.member, canvas_role(self.settings, m.role)) for m in self.context.members(section) if m.active}
            for each in listed:
                one = enrolment(each)
                if each.get("sis_section_id") == section and one.status == "completed" and one[1:3] in seats:
                    cells = {"section_id": section, "user_id": one.member, "role": one.role, "status": "active"}
                    dates = {"start_date": each.get("start_at") or "", "end_date": each.get("end_at") or ""}
                    rows.append(Row("enrollments", cells | dates, key))
        return rows

    def _renamed_section(self, key: str, title: str, is_whole_group: bool) -> Iterator[Row | Refusal]:
        """A row moves the section to the course that it names, and sets its dates and integration id."""
        section = self.holdings.section(key) or {}
        dates = {"start_date": section.get("start_at") or "", "end_date": section.get("end_at") or ""}
        would_restrict = any(dates.values()) and not section.get("restrict_enrollments_to_section_dates")
        if section.get("sis_course_id") and not would_restrict:
            cells = {"course_id": section["sis_course_id"], "integration_id": section.get("integration_id") or ""}
            yield Row("sections", new_section(key, title).cells | cells | dates, key)
        elif is_whole_group:
            yield Refusal(key, "An import cannot rename this section without changing its course or dates.")

    def _read_back(self, rows: list[Row], before: Mapping[str, Course]) -> Iterator[Refusal]:
        """Canvas skips a sticky field without a word."""
        sent = {row.key: row.cells for row in rows if row.file == "courses"}
        courses = self.holdings.courses(sent)
        for key, cells in sent.items():
            if key not in courses:
                yield Refusal(key, "Canvas accepted the course, but does not have it.")
            elif key in before and (kept := _differences(cells, courses[key])):
                yield swallowed(key, kept)
        names = {row.key: row.cells["name"] for row in rows if row.file == "sections" and row.key not in sent}
        for key, section in self.holdings.sections(names).items():
            if section.title != names[key]:
                yield swallowed(key, ["name"])


def _differences(cells: Mapping[str, str], course: Course) -> list[str]:
    agrees = {
        "name": cells["long_name"] == course.title,
        "code": cells["short_name"] == course.code,
        "status": (cells["status"] == "completed") == (course.status == "completed"),
        "account": cells.get("account_id", course.account) == course.account,
        "term": cells.get("term_id", course.term) == course.term,
        "dates": _is_same(cells.get("start_date", course.start), course.start)
        and _is_same(cells.get("end_date", course.end), course.end),
    }
    return [name for name in agrees if not agrees[name]]


def _is_same(one: str, other: str) -> bool:
    first, second = (text not in ("", "<delete>") and datetime.fromisoformat(text) for text in (one, other))
    return first == second
