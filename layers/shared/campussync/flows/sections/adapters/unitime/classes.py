"""Merges one section into its class, changing only the fields that are PeopleSoft's."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from campussync.core.batches import Rejected
from campussync.flows.sections.adapters.unitime import elements, meetings, schedule, snapshot
from campussync.flows.sections.adapters.unitime.catalog import Catalog, Room
from campussync.flows.sections.adapters.unitime.elements import Element
from campussync.flows.sections.adapters.unitime.instructors import HiddenInstructors
from campussync.flows.sections.adapters.unitime.schedule import Assignment, Booking, Schedule
from campussync.flows.sections.adapters.unitime.settings import Place, UniTimeSettings
from campussync.flows.sections.adapters.unitime.snapshot import Snapshot
from campussync.flows.sections.domain.differences import Difference, Kind
from campussync.flows.sections.domain.models import CANCELLED, Key, Receipt, Rejection, Scope, Section

_CLOSED = ("stopped", "tentative")


@dataclass(frozen=True)
class Context:
    """What a merge knows of one academic session."""

    settings: UniTimeSettings
    scope: Scope
    catalog: Catalog
    snapshot: Snapshot
    hidden: HiddenInstructors


@dataclass
class ClassMerge:
    context: Context
    place: Place
    key: Key
    section: Section
    element: Element
    """It is changed in place."""
    receipt: Receipt | None
    is_new: bool
    differences: list[Difference] = field(default_factory=list)
    rejection: Rejection | None = None
    """Something of this class alone cannot be sent. The rest of it, and of its offering, can."""
    sends_schedule: bool = False
    is_linked: bool = False

    def merge(self) -> None:
        section, element = self.section, self.element
        is_cancelled = section.status == CANCELLED
        was_cancelled = element.get("cancelled") == "true"
        self.schedule = self._schedule(is_cancelled)
        if element.get("limit") != "inf":
            self._set("capacity", "limit", section.capacity or 0)
        self._set("cancelled", "cancelled", is_cancelled)
        # A timetabler may close a class too, so only one that we closed is opened again.
        if section.status in _CLOSED or (self._remembers("closed") and not is_cancelled):
            self._set("open_to_students", "studentScheduling", section.status not in _CLOSED)
        self._merge_schedule(must_send=self.is_new or was_cancelled != is_cancelled)
        self._merge_instructors()

    def merge_links(self, group: frozenset[str], unnamed: frozenset[str]) -> frozenset[str] | None:
        """`group` has the classes of its combination. Return them if UniTime has to be told."""
        group = group if len(group) > 1 else frozenset()
        self.is_linked = bool(group)
        if not (group or self._remembers("linked")):
            return None
        present = [] if self.is_new else self.context.snapshot.links(self.id)
        if present == ([group] if group else []):
            return None
        self._note("meets_with", ", ".join(sorted(group)), "; ".join(", ".join(sorted(each)) for each in present))
        if len(group & unnamed) < 2:
            return group
        detail = (
            f"Its import finds partners by external id only. In UniTime, add Meet With for {', '.join(sorted(group))}."
        )
        self.rejection = Rejection("UniTime cannot link classes that were adopted.", detail)
        return None

    @property
    def id(self) -> str:
        return self.element.get("id", "")

    @property
    def unassigns(self) -> bool:
        return self.sends_schedule and self.schedule.has_lost_its_time

    @property
    def changes(self) -> list[Difference]:
        return [each for each in self.differences if each.kind == "different"]

    def final_receipt(self) -> Receipt:
        is_closed = self.section.status in _CLOSED or (self.schedule.is_cancelled and self._remembers("closed"))
        return Receipt(
            self.place, self.schedule.digest(), {"id": self.id, "closed": is_closed, "linked": self.is_linked}
        )

    def receipt_while_sending(self) -> Receipt:
        """It must be true whether or not the request takes effect."""
        memo = dict(self.final_receipt().memo)
        memo |= {name: True for name in ("closed", "linked") if self._remembers(name)}
        before = self.receipt.digest if self.receipt else ""
        is_in_doubt = self.sends_schedule or schedule.SENT in (before or "")
        return Receipt(self.place, None if is_in_doubt else before, memo)

    def receipt_once_sent(self) -> Receipt:
        before = self.receipt.digest if self.receipt else ""
        digest = self.schedule.digest(is_read_back=False) if self.sends_schedule else before
        return self.receipt_while_sending()._replace(digest=digest)

    def _schedule(self, is_cancelled: bool) -> Schedule:
        context, bookings = self.context, []
        owned = frozenset() if self.is_new else context.scope.target_owns  # A new class starts with PeopleSoft's.
        for meeting in self.section.meetings:
            room = context.catalog.room_for(meeting, context.settings.rooms)
            try:
                bookings.append(schedule.booking_of(meeting, room, context.catalog))
            except Rejected as fault:
                if not (is_cancelled or "times" in owned):
                    name = f"{self.place.subject} {self.place.number} {self.key.section}"
                    raise Rejected(fault.cause, f"{name}: {fault.detail}") from None
        wanted = tuple(filter(None, bookings))
        if unknown := {room for each in wanted for room in each.rooms} - context.catalog.rooms:
            if is_cancelled:
                wanted = ()
            elif "rooms" not in owned:
                self.rejection = Rejection("UniTime does not know its room.", _rooms(sorted(unknown)))
        return Schedule(wanted, is_cancelled, Assignment.of(self.element, context.catalog), owned, context.catalog)

    def _merge_schedule(self, *, must_send: bool) -> None:
        plan = self.schedule
        shown = plan.shown.booking if plan.shown else None
        times, rooms = (
            (_times(plan.bookings), _times([shown] if shown else [])),
            (_rooms(plan.rooms()), _rooms(shown.rooms if shown else ())),
        )
        if not plan.is_cancelled:
            if "times" in plan.target_owns and not plan.times_agree():
                self._note("times", *times, "targetOwned")
            if "rooms" in plan.target_owns and not plan.rooms_agree():
                self._note("rooms", *rooms, "targetOwned")
        is_in_step = plan.is_in_step(self.receipt, has_our_id=snapshot.is_ours(self.id))
        if not (is_in_step or (must_send and plan.is_cancelled)):
            has_other_room = "rooms" not in plan.target_owns and not plan.rooms_agree()
            if has_other_room:
                self._note("rooms", *rooms)
            if not (has_other_room and plan.times_agree()):
                self._note("times", *times)
        if (must_send or not is_in_step) and not self.rejection:
            self._send_schedule()
        elif is_in_step and not plan.is_cancelled and "times" not in plan.target_owns:
            self._note_single_meetings()

    def _note_single_meetings(self) -> None:
        if self.context.snapshot.shows_meetings and any(edits := meetings.edits(self.schedule, self.element)):
            self._note("meetings", *edits, "targetOwned")

    def _send_schedule(self) -> None:
        element, sent = self.element, self.schedule.elements()
        if self.schedule.has_lost_its_time and not self.context.snapshot.names_one_class(self.id):
            detail = f"It could mistake another class for {self.id}. Remove that class's assignment in UniTime."
            self.rejection = Rejection("An import cannot take away its class's time.", detail)
            return
        for time in (each for each in sent if each.tag == "time" and not self.is_new):
            if lost := self.schedule.keep_time_preferences(time, self.context.snapshot.own_time_patterns(self.id)):
                detail = (
                    f"Its time does not fit {' or '.join(lost)}. In UniTime, add a time preference that fits to "
                    f"{self.id}, or clear that class's time preferences."
                )
                self.rejection = Rejection("An import would clear its class's time preferences.", detail)
                return
        self.sends_schedule = True
        elements.remove(element, *schedule.TAGS)
        element.extend(sent)
        if element.get("nbrRooms") == "0" and element.xpath("room | location | meeting[@room or @location]"):
            element.set("nbrRooms", "1")

    def _merge_instructors(self) -> None:
        """One with a responsibility, such as an assistant, was added in UniTime and stays."""
        wanted = {each.person_id: each for each in sorted(self.section.instructors, key=lambda each: each.role == "PI")}
        present = [each for each in self.element.iterfind("instructor") if not each.get("responsibility")]
        # UniTime may be set to drop an id's leading zeros.
        theirs = {each.get("id", "").lstrip("0"): each.get("lead") == "true" for each in present}
        ours = {elements.text(person).strip().lstrip("0"): each.role == "PI" for person, each in wanted.items()}
        if theirs == ours:
            return
        self._note("instructors", _people(ours), _people(theirs))
        for each in present:
            self.element.remove(each)
        for person, instructor in sorted(wanted.items()):
            names = {"fname": instructor.first_name, "lname": instructor.last_name}
            elements.new(
                "instructor", self.element, id=person, lead=instructor.role == "PI", share=100 // len(wanted), **names
            )

    def _set(self, name: str, attribute: str, value: object) -> None:
        if (before := self.element.get(attribute, "")) != (after := elements.text(value)):
            self._note(name, after, before)
            self.element.set(attribute, after)

    def _note(self, name: str, ours: str, theirs: str, kind: Kind = "different") -> None:
        self.differences.append(Difference(self.key, name, ours, theirs, kind))

    def _remembers(self, name: str) -> bool:
        return bool(self.receipt and self.receipt.memo.get(name))


def _times(bookings: Iterable[Booking]) -> str:
    return "; ".join(map(str, bookings))


def _rooms(rooms: Iterable[Room]) -> str:
    return ", ".join(map(" ".join, rooms))


def _people(is_lead: dict[str, bool]) -> str:
    return ", ".join(person + " (lead)" * lead for person, lead in sorted(is_lead.items()))
