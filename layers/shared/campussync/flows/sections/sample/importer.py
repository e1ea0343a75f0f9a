"""The sample UniTime's import. It fails, and does damage, wherever UniTime 4.8 was seen to."""

from copy import deepcopy
from dataclasses import dataclass, field
from datetime import date
from itertools import count

from lxml import etree

from campussync.flows.sections.sample.session import FULL_TERM, SCHEDULE, Element, Session, dates_of

_TYPES = ("Lec", "Rec", "Prsn", "Lab", "LabP", "Stdo", "Dist", "Clin", "Expr", "Res", "Ind", "Pso")
_UIDS = count(1)


class Skipped(Exception):
    """The log notes it, and the import goes on with the next offering."""


class Fatal(Exception):
    """HTTP 500. The offerings before this one stay committed."""


@dataclass
class Import:
    session: Session
    root: Element
    subjects: set[str]
    buildings: set[str]
    locked: set[str]
    """Offerings whose rows the database will not give up."""
    log: list[str] = field(default_factory=list)
    missing_rooms: set[str] = field(default_factory=set)

    def run(self) -> list[str]:
        offerings, rolls_back = self.session.offerings, False
        self._named = {each.get("id") for each in self.session.classes() if not each.get("unnamed")}
        for position, sent in enumerate(self.root, 1):
            self._reached: set[str | None] = set()
            name = self._find(sent)
            try:
                merged = self._merge(sent, name)
            except Skipped as error:
                self.log += [f"Not Loading 'offering' Error: {error}", etree.tostring(sent, encoding="unicode")]
                # A database error also undoes the deletions, unless a later offering ends that transaction.
                rolls_back = name in self.locked
                if name in offerings and not (rolls_back and position == len(self.root)):
                    self._delete_unreached(offerings[name])
                continue
            self.log.append(f"Changes for instructional offering: {name}")
            if rolls_back:
                rolls_back = False
            elif merged is None:
                offerings.pop(name, None)
            else:
                offerings[name] = merged
        present = {each.get("id") for each in self.session.classes()}
        self.session.links = {kept for group in self.session.links if len(kept := frozenset(group & present)) > 1}
        if self.root.get("incremental") != "true":
            for name in offerings.keys() - {self._find(each) for each in self.root}:
                del offerings[name]
        missing = ["Missing Locations", *sorted(self.missing_rooms)] if self.missing_rooms else []
        return [*self.log, f"Records Changed: {len(self.root)}", *missing]

    def _find(self, sent: Element) -> str:
        """By external id, or else by course. One without an external id is stored under a number."""
        if (name := sent.get("id")) in self.session.offerings:
            return name
        courses = {(each.get("subject"), each.get("courseNbr")) for each in sent.iterfind("course")}
        for stored, offering in self.session.offerings.items():
            if courses & {(each.get("subject"), each.get("courseNbr")) for each in offering.iterfind("course")}:
                if name and not stored.isdecimal():
                    raise Fatal("persistent instance references an unsaved transient instance of CourseOffering")
                return stored
        return name or str(next(_UIDS))

    def _merge(self, sent: Element, name: str) -> Element | None:
        old, new = self.session.offerings.get(name), deepcopy(sent)
        action = new.attrib.pop("action", None)
        if action == "delete":
            if old is not None and old.xpath(".//class[@enrolled > 0]"):
                raise Fatal("persistent instance references an unsaved transient instance of CourseOffering")
            return None
        if any(each.get("subject") not in self.subjects for each in new.iterfind("course")):
            raise Skipped('Cannot invoke "SubjectArea.getSubjectAreaAbbreviation()" because it is null')
        if any(each.get("type") not in _TYPES for each in new.iter("subpart")):
            raise Fatal("not-null property references a null or transient value: SchedulingSubpart.itype")
        new.set("id", name)
        if old is not None and (action == "create-if-not-exists" or new.find("config") is None):
            etree.strip_elements(new, "config")
            new.extend(deepcopy(old).findall("config"))
        else:
            self._merge_configs(new, old, name)
        return new

    def _merge_configs(self, new: Element, old: Element | None, name: str) -> None:
        before = {} if old is None else {each.get("name"): each for each in deepcopy(old).iterfind("config")}
        [course] = new.xpath("course[@controlling='true']")
        for config in new.iterfind("config"):
            if config.find("subpart") is None and config.get("name") not in before:
                raise Skipped('The return value of "InstrOfferingConfig.getSchedulingSubparts()" is null')
            earlier = before.get(config.get("name"), etree.Element("config"))
            classes = {each.get("id"): each for each in earlier.iter("class")}
            for class_ in config.iter("class"):
                label = f"{course.get('subject')} {course.get('courseNbr')} {class_.get('type')} {class_.get('suffix')}"
                self._merge_class(class_, classes.get(class_.get("id", label)), label)
                if name in self.locked:
                    raise Skipped("could not execute batch [Lock wait timeout exceeded; try restarting transaction]")
            if config.find("class") is None:
                self._reached |= {each.get("uid") for each in classes.values()}
            for tag in ("subpart", "class"):  # An empty list leaves things as they are.
                config.extend([] if config.find(tag) is not None else earlier.findall(tag))

    def _merge_class(self, class_: Element, old: Element | None, label: str) -> None:
        is_unnamed = class_.get("id") is None if old is None else old.get("unnamed")
        class_.attrib.update({"id": label, "unnamed": "true"} if is_unnamed else {})
        self._named |= set() if is_unnamed else {class_.get("id")}
        self._reached.add(None if old is None else old.get("uid"))
        class_.set("uid", str(next(_UIDS)) if old is None else old.attrib["uid"])
        for name, default in (("cancelled", "false"), ("studentScheduling", "true")):
            class_.set(name, class_.get(name, default))
        if old is not None and old.get("hidesInstructors"):
            class_.set("hidesInstructors", "true")
        # UniTime may find an unnamed time pattern by itself. The sample never does.
        before = {} if old is None else dict(old.items())
        kept = {
            "enrolled": True,
            "timePref": all(
                each.get("timePattern") in before.get("timePref", "").split(",") for each in class_.iterfind("time")
            ),
            "marked": True,
            "minLimit": class_.get("limit") == before.get("minLimit"),
            "droppedDate": not class_.xpath("time | meeting"),
        }
        class_.attrib.update({name: before[name] for name, is_kept in kept.items() if is_kept and name in before})
        for instructor in class_.iterfind("instructor"):
            if not instructor.get("id", "").strip():
                raise Skipped("For element 'instructor' a 'id' is required")
            instructor.attrib.update(
                {"lname": instructor.get("lname", "Unknown Name"), "lead": instructor.get("lead", "true")}
            )
        self._link(class_)
        dates = set[date]().union(*map(dates_of, class_.iterfind("date")))
        pattern = next(iter(class_.xpath("time/@datePattern")), dates and self.session.pattern_of(dates))
        class_.attrib.update({"pattern": pattern} if pattern else {})
        booked = self._book(class_, pattern or FULL_TERM)
        if class_.get("nbrRooms") is None:
            rooms = len(class_.xpath("room | location")) if class_.find("time") is not None else None
            class_.set("nbrRooms", str(rooms) if rooms is not None else "1" if old is None else old.attrib["nbrRooms"])
        if not booked:  # The class goes on showing its last time, even if its bookings are gone.
            for each in list(class_.iterchildren(*SCHEDULE)):
                class_.remove(each)
            class_.extend([] if old is None else list(old.iterchildren(*SCHEDULE)))
        if booked is None:
            class_.set("booked", "0" if old is None else old.attrib["booked"])
        else:
            class_.set("booked", str(0 if class_.get("cancelled") == "true" else booked))

    def _book(self, class_: Element, pattern: str) -> int | None:
        """The number of its meetings, or None if the document gives it no time."""
        times, total = class_.findall("meeting") or class_.findall("time"), 0
        for each in times:
            start, end = each.attrib["startTime"], each.attrib["endTime"]
            if "0000" != end <= start:
                raise Skipped(f"Invalid time '{start}' must be before ({end}).")
            dates = dates_of(each) if each.get("startDate") else self.session.patterns[pattern]
            total += sum("MTWRFSU"[day.weekday()] in each.attrib["days"].replace("Th", "R") for day in dates)
        for each in class_.xpath("room | meeting[@building] | location"):
            if each.get("building") not in self.buildings:
                self.missing_rooms.add(
                    " ".join(each.attrib.pop(name, "") for name in ("building", "roomNbr", "room", "name"))
                )
                if each.tag != "meeting":
                    class_.remove(each)
        return total if times else None

    def _link(self, class_: Element) -> None:
        own, partners = class_.attrib["id"], set(class_.xpath("meetsWith/@id"))
        for each in class_.findall("meetsWith"):
            class_.remove(each)
        if self.root.get("useMeetsWith") == "true" and (group := frozenset({own, *partners})) not in self.session.links:
            self.session.links = {each for each in self.session.links if own not in each}
            if partners and partners <= self._named:
                self.session.links.add(group)

    def _delete_unreached(self, offering: Element) -> None:
        for class_ in list(offering.iter("class")):
            if class_.get("uid") not in self._reached and (parent := class_.getparent()) is not None:
                parent.remove(class_)
                self.log.append(f"Deleted: {class_.get('id')}")


def import_timetable(session: Session, root: Element) -> list[str]:
    """Only for classes that are given no time."""
    listed = root.xpath("class/@id")
    for class_ in session.classes():
        if class_.get("id") in listed or root.get("action") != "update":
            class_[:] = [each for each in class_ if each.tag not in SCHEDULE]
            class_.set("booked", "0")
    return ["Importing assignments..."]
