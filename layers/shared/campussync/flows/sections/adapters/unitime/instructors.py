"""The instructors that UniTime's export leaves out, and that an import deletes unless it repeats them.

The export has none for a class whose Display Instructors is off, and never one who lacks an external id.
"""

from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property
from typing import Any, Self

from campussync.core.batches import Rejected
from campussync.flows.sections.adapters.unitime import elements, snapshot
from campussync.flows.sections.adapters.unitime.elements import Element
from campussync.flows.sections.adapters.unitime.snapshot import Snapshot

Info = dict[str, Any]
"""An object in a reply of UniTime's class-info service, which leaves out what is null."""


class HiddenInstructors:
    """Each class costs a request, so only those that can hide someone are asked about."""

    def __init__(
        self,
        exported: Snapshot,
        export_timetable: Callable[[], Element],
        class_info: Callable[[str], Info],
        earlier: Self | None = None,
    ) -> None:
        """`earlier` saves an export of the timetable. Only its classes' ids are used again, never its answers."""
        self._earlier = earlier
        self._exported, self._export_timetable, self._class_info = exported, export_timetable, cache(class_info)

    def reveal(self, course: tuple[str, str], class_: Element) -> None:
        """Give a class that shows no instructor those that it has."""
        if class_.find("instructor") is None:
            for each in filter(_external_id, self._of(course, class_)):
                given = {"share": each.get("percentShare"), "responsibility": each.get("responsibility")}
                elements.new("instructor", class_, id=_external_id(each), lead=bool(each.get("lead")), **given)

    def any_without_id(self, course: tuple[str, str], class_: Element) -> bool:
        """An import finds an instructor by external id alone, so no document that has this class keeps such a one."""
        return self._exported.has_instructor_without_id and not all(map(_external_id, self._of(course, class_)))

    def _of(self, course: tuple[str, str], class_: Element) -> list[Info]:
        name = snapshot.name_of(course, class_)
        if self._earlier and self._exported.agrees_with(self._earlier._exported, course):
            with suppress(Rejected):  # The class may have been deleted, and made again just as it was.
                return self._ask(self._earlier._unique_ids[name], class_.get("id", ""))
        return self._ask(self._unique_ids[name], class_.get("id", ""))

    def _ask(self, unique_ids: list[str], class_id: str) -> list[Info]:
        found = list(map(self._class_info, unique_ids))
        if len(found) > 1:  # Sections of two PeopleSoft sessions may share a suffix.
            ids = [{each.get("classExternalId") or "" for each in info["course"]} for info in found]
            wanted = class_id if any(class_id in each for each in ids) else ""
            found = [info for info, each in zip(found, ids, strict=True) if wanted in each]
        if len(found) != 1:
            detail = f"Its timetable has {len(found)} classes like {class_id}. Give each class its own suffix."
            raise Rejected("UniTime did not list the instructors of a class in its offering.", detail)
        return list(found[0].get("instructors", ()))

    @cached_property
    def _unique_ids(self) -> dict[snapshot.Name, list[str]]:
        """The service takes the database's id of a class, which the export of offerings lacks."""
        found = defaultdict(list)
        for each in self._export_timetable().iter("class"):
            found[snapshot.name_of(snapshot.course_of(each), each)].append(each.get("id", ""))
        return found


def _external_id(instructor: Info) -> str:
    return str(instructor.get("externalId", "")).strip()
