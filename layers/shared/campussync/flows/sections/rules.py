"""What to write, and what a write would destroy."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from campussync.flows.sections.models import Batch, Holding, Key, Outline, Section
from campussync.flows.sections.settings import SectionsSettings

CANCELLED = "cancelled"
_STATUSES = {"A": "active", "S": "stopped", "T": "tentative", "X": CANCELLED}


def status(class_stat: str | None) -> str:
    """A site's own code passes through."""
    return _STATUSES.get(class_stat or "", class_stat or "unknown")


def sought(text: str) -> tuple[int | None, set[Key]]:
    """The class number or the keys that a person may mean. They may leave out capitals and leading zeros."""
    if number := re.fullmatch(r"#?0*([0-9]{1,9})", text):
        return int(number[1]), set()
    if not re.fullmatch(r"[^-]+-[^-]+-[0-9]{1,9}-[^-]+-[^-]+", text):
        return None, set()
    keys = {Key.from_id(text), Key.from_id(text.upper())}
    keys |= {key._replace(course_id=key.course_id.zfill(6)) for key in keys}
    return None, keys | {key._replace(section=key.section.zfill(width)) for key in keys for width in (2, 3, 4)}


def outline(section: Section) -> Outline:
    return Outline(section.campus, section.status == CANCELLED, bool(section.meetings))


@dataclass(frozen=True)
class Losses:
    deleted: frozenset[Key]
    emptied: frozenset[Key]
    """Sections that still run, but would lose every meeting, or be deleted and made anew."""

    def __len__(self) -> int:
        return len(self.deleted) + len(self.emptied)


def losses(current: Mapping[Key, Outline], held: Mapping[Key, Holding], settings: SectionsSettings) -> Losses:
    """A section leaves the target when PeopleSoft drops it, or moves it to a campus outside the filter.

    One that the target holds under such a campus is not ours to touch, so narrowing the filter deletes nothing.
    """
    deleted, emptied = set(), set()
    for key, holding in held.items():
        now = current.get(key)
        if now is None or not settings.covers_campus(now.campus):
            if settings.covers_campus(holding.campus):
                deleted.add(key)
        elif holding.has_meetings and not (now.has_meetings or now.is_cancelled):
            emptied.add(key)
    return Losses(frozenset(deleted), frozenset(emptied))


def may_be_lost(now: Outline | None, settings: SectionsSettings) -> bool:
    """Whether `losses` could count this section, whatever the target holds."""
    return now is None or not (settings.covers_campus(now.campus) and now.has_meetings)


def plan(
    current: Mapping[Key, Section], held: Mapping[Key, Holding], settings: SectionsSettings
) -> tuple[Batch, Losses]:
    lost = losses({key: outline(section) for key, section in current.items()}, held, settings)
    sections = {key: section for key, section in current.items() if settings.covers_campus(section.campus)}
    return Batch(sections, {key: held[key] for key in lost.deleted}), lost


def sharing(rooms: Mapping[Key, set[str]]) -> list[list[Key]]:
    """Each group of two or more sections that rooms connect, directly or through one another."""
    users = defaultdict(set)
    for key, its_rooms in rooms.items():
        for room in its_rooms:
            users[room].add(key)
    groups, left = [], set(rooms)
    while left:
        group = [left.pop()]
        for key in group:  # It grows as it is read.
            joining = left.intersection(user for room in rooms[key] for user in users.pop(room, ()))
            left -= joining
            group += joining
        groups.append(group)
    return [sorted(group) for group in groups if len(group) > 1]
