"""Merges a course's sections into its offering as UniTime has it, so that what timetablers added survives."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field

from lxml import etree

from campussync.core.batches import Rejected
from campussync.flows.sections.adapters.unitime import elements, keeping, schedule, snapshot, structure
from campussync.flows.sections.adapters.unitime.catalog import STOCK_TYPES
from campussync.flows.sections.adapters.unitime.classes import ClassMerge, Context
from campussync.flows.sections.adapters.unitime.elements import Element
from campussync.flows.sections.adapters.unitime.matching import Match
from campussync.flows.sections.adapters.unitime.settings import Place
from campussync.flows.sections.domain import differences
from campussync.flows.sections.domain.differences import Difference
from campussync.flows.sections.domain.models import Key, Receipt, Rejection, Written

_LONGEST_ID = 40


@dataclass
class Change:
    """What one offering needs."""

    place: Place
    keys: Sequence[Key]
    document: Element | None = None
    """None if nothing is to be sent."""
    deletion: Element | None = None
    """It follows the document, which empties the offering: UniTime fails to delete one that has enrolments."""
    is_new: bool = False
    with_links: bool = False
    classes: dict[Key, ClassMerge] = field(default_factory=dict)
    differences: list[Difference] = field(default_factory=list)
    plan: Written = field(default_factory=Written)
    receipts: dict[Key, Receipt] = field(default_factory=dict)
    """For its sections, once they are right."""

    @property
    def differing(self) -> set[Key]:
        return {each.key for each in self.differences if each.kind == "different"}

    def reject(self, cause: str, detail: str | None, keys: Sequence[Key] | set[Key] | None = None) -> None:
        self.document = None
        self.plan.rejected |= dict.fromkeys(self.keys if keys is None else keys, Rejection(cause, detail or ""))


class OfferingMerge:
    def __init__(
        self, context: Context, match: Match, groups: Mapping[Key, frozenset[str]], unnamed: frozenset[str]
    ) -> None:
        """`groups` has the classes of each section's combination, and `unnamed` those with no external id."""
        self._context, self._match, self._groups, self._unnamed = context, match, groups, unnamed
        self._place, self._sections = match.place, match.sections
        self._change = Change(match.place, [*match.sections, *match.leaving], is_new=match.offering is None)
        self._links: dict[str, frozenset[str]] = {}

    def run(self, *, may_overwrite: bool = False) -> Change:
        change, match = self._change, self._match
        change.differences += [differences.missing(key) for key in self._sections if key not in match.class_ids]
        change.differences += map(differences.surplus, match.leaving)
        change.plan.created = self._sections.keys() - match.class_ids.keys()
        change.plan.kept = match.unmatched
        try:
            if change.keys:
                self._merge(self._start(), may_overwrite=may_overwrite)
        except Rejected as fault:
            change.reject(fault.cause, fault.detail)
            known = change.differing
            change.differences += [
                Difference(key, "offering", fault.detail or "", "") for key in change.keys if key not in known
            ]
        return change

    def _start(self) -> Element:
        place, present = self._place, self._match.offering
        if place.subject not in self._context.catalog.subjects:
            raise Rejected("UniTime does not know its subject.", f"There is no subject area {place.subject}.")
        if present is not None:
            offering = deepcopy(present)
            elements.remove(offering, "exam")  # An import without any leaves them alone.
            offering.attrib.pop("action", None)
            return offering
        if not place.number or len(place.id) > _LONGEST_ID:
            raise Rejected("UniTime cannot take its course number.", f"{place.subject} {place.number}")
        # An export that failed half-way still comes with HTTP 200. This action keeps an unseen offering's classes.
        offering = elements.new("offering", id=place.id, offered=True, action="create-if-not-exists")
        elements.new("course", offering, subject=place.subject, courseNbr=place.number, controlling=True)
        return offering

    def _merge(self, offering: Element, *, may_overwrite: bool) -> None:
        change, match = self._change, self._match
        if offering.get("offered") == "false":  # The export hides its classes until it is offered.
            offering.set("offered", "true")
            change.document = offering
            return
        classes = list(snapshot.classes_of(offering))
        by_id = {each.get("id", ""): each for each in classes}
        subparts_before = {config: _subparts(config) for config in offering.iterfind("config")}
        staying = self._spare_enrolled(offering, by_id, may_overwrite=may_overwrite)
        leaving = [by_id[class_id] for key, class_id in match.leaving.items() if key not in staying]
        shrunk = set(map(structure.config_of, leaving))
        found = {key: by_id[class_id] for key, class_id in match.class_ids.items()}
        for class_ in found.values():
            self._context.hidden.reveal(match.controlling_course, class_)
        is_tidied = False
        if offering.get("id") == self._place.id:  # A class that changed its type has left its old subpart empty.
            for config in set(map(structure.config_of, found.values())):
                is_tidied |= structure.remove_empty_subparts(config)
        for key in sorted(self._sections, key=lambda key: (self._sections[key].component != "LEC", key)):
            self._merge_class(key, offering, found)
        structure.remove_classes(leaving)
        self._merge_title(offering)
        self._judge_adoption()
        if not (change.differing - staying or is_tidied):
            return
        if len(by_id) < len(classes):
            detail = "An import would delete one. Give each its own suffix."
            raise Rejected("Two classes in its offering have one id.", detail)
        self._finish(offering, shrunk, subparts_before)
        change.document = offering

    def _spare_enrolled(self, offering: Element, by_id: Mapping[str, Element], *, may_overwrite: bool) -> set[Key]:
        """The sections whose classes should go, but stay."""
        plan, has_students = self._change.plan, self._context.snapshot.may_have_enrolments
        enrolled = {key: id_ for key, id_ in self._match.leaving.items() if has_students(offering, by_id[id_])}
        if may_overwrite:
            plan.lost |= dict.fromkeys(enrolled, "Its class is deleted with its enrolments.")
            return set()
        plan.rejected |= {key: keeping.for_enrolments(key, class_id) for key, class_id in enrolled.items()}
        return set(enrolled)

    def _finish(self, offering: Element, shrunk: set[Element], subparts_before: Mapping[Element, list[bytes]]) -> None:
        """`shrunk` has the configurations that have lost classes."""
        emptied = [config for config in shrunk if config.find("class") is None]
        if len(emptied) == len(offering.findall("config")) and len(offering.findall("course")) == 1:
            self._change.deletion = deletion = deepcopy(offering)
            elements.remove(deletion, "config")
            deletion.set("action", "delete")
        structure.remove_emptied_configs(offering, emptied)
        merges = self._change.classes.values()
        changed = {each.element for each in merges if each.is_new or each.changes}
        resized = shrunk | {structure.config_of(each.element) for each in merges if _is_resized(each)}
        untouched = []
        for config in offering.iterfind("config"):
            if config in resized:
                structure.update_limit(config)
            self._update_minutes(config)
            if subparts_before.get(config) == _subparts(config):
                elements.remove(config, "subpart")
                if config not in shrunk and changed.isdisjoint(config.iter("class")):
                    untouched.append(config)
            structure.put_changed_last(config, changed)
        for config in untouched:  # An import leaves alone the classes of a configuration that lists none.
            elements.remove(config, "class")
        self._keep_instructors(offering)
        if not self._context.settings.replace_limit_ranges:
            keeping.require_no_hidden_range(offering, {*self._match.class_ids.values(), *self._match.leaving.values()})
        self._repeat_the_rest(offering)

    def _merge_class(self, key: Key, offering: Element, found: dict[Key, Element]) -> None:
        section, change, is_new = self._sections[key], self._change, key not in found
        type_ = self._context.settings.type_of(section)
        if is_new:
            found[key] = self._add_class(key, type_, offering, found)
        merge = ClassMerge(self._context, self._place, key, section, found[key], self._match.receipts.get(key), is_new)
        if (before := found[key].get("type", "")) != type_:
            self._retype(found[key], type_)
            merge.differences.append(Difference(key, "component", type_, before))
        merge.merge()
        if (group := merge.merge_links(self._groups.get(key, frozenset()), self._unnamed)) is not None:
            self._links[merge.id] = group
        change.classes[key], change.receipts[key] = merge, merge.final_receipt()
        if not is_new:
            change.differences += merge.differences
        if merge.rejection:
            change.plan.rejected[key] = merge.rejection

    def _add_class(self, key: Key, type_: str, offering: Element, found: Mapping[Key, Element]) -> Element:
        sections = self._sections
        if len(key.id) > _LONGEST_ID or elements.words(key.id) != key.id:
            raise Rejected("UniTime cannot take the id of a class in its offering.", repr(key.id))
        config = structure.main_config(offering, found.values())
        if (subpart := structure.subpart_of(config, type_)) is None:
            alike = [each for each in sections if sections[each].component == sections[key].component]
            lectures = [structure.lecture_of(each, sections) for each in alike]
            above = found.get(lectures[0]) if lectures[0] and all(lectures) else None
            nest = None if above is None else structure.subpart_of(config, above.get("type", ""))
            subpart = self._add_subpart(config if nest is None else nest, type_)
        partners = [found[each] for each in structure.linked(key, sections) if each in found]
        parent = structure.parent_for(subpart, partners, f"{type_} {key.section}")
        return elements.new("class", parent, id=key.id, type=type_, suffix=key.section)

    def _add_subpart(self, parent: Element, type_: str) -> Element:
        context = self._context
        if type_ not in STOCK_TYPES | context.snapshot.types | set(context.settings.components.values()):
            detail = f"There is no instructional type {type_}. Map the component in `components`."
            raise Rejected("UniTime does not know a component of its offering.", detail)
        return elements.new("subpart", parent, type=type_, minPerWeek=0)

    def _retype(self, class_: Element, type_: str) -> None:
        config = structure.config_of(class_)
        subpart = structure.subpart_of(config, type_)
        is_nested = elements.parent_of(class_) is not config or class_.find("class") is not None
        if is_nested or (subpart is not None and elements.parent_of(subpart) is not config):
            detail = f"Make {class_.get('id')} a {type_} in UniTime."
            raise Rejected("A nested class in its offering has changed its component.", detail)
        if subpart is None:
            self._add_subpart(config, type_)
        class_.set("type", type_)

    def _merge_title(self, offering: Element) -> None:
        first = min(self._sections, default=None)
        if not (first and (title := elements.words(self._sections[first].title or ""))):
            return
        [course] = offering.xpath("course[@controlling='true']")
        if (before := course.get("title", "")) != title:
            course.set("title", title)
            if not self._change.is_new:
                self._change.differences.append(Difference(first, "title", title, before))

    def _judge_adoption(self) -> None:
        change, match = self._change, self._match
        is_first_contact = not (change.is_new or match.receipts or match.class_ids.keys() - match.adopting)
        for key in self._sections:
            found = [each for each in change.differences if each.key == key and each.kind == "different"]
            if key not in match.adopting:
                found = [each for each in found if is_first_contact and each.field == "title" and each.target]
            how = " ".join(
                f"{each.field}: {each.target or 'none'} becomes {each.peoplesoft or 'none'}." for each in found
            )
            if any(each.target and not each.peoplesoft for each in found):
                change.plan.lost[key] = how
            elif found:
                change.plan.overwritten[key] = how
            elif key in match.adopting:
                change.plan.adopted.add(key)

    def _update_minutes(self, config: Element) -> None:
        """UniTime finds a time pattern by its subpart's minutes. They stay while they fit any class."""
        ours = [each for each in self._change.classes.values() if structure.config_of(each.element) is config]
        for subpart in config.iter("subpart"):
            alike = [each for each in ours if each.element.get("type") == subpart.get("type")]
            minutes = {sum(b.minutes * len(b.days) for b in each.schedule.bookings) for each in alike} - {0}
            is_retimed = any(each.sends_schedule and "times" not in each.schedule.target_owns for each in alike)
            if is_retimed and minutes and int(subpart.get("minPerWeek", "0")) not in minutes:
                subpart.set("minPerWeek", str(max(minutes)))

    def _keep_instructors(self, offering: Element) -> None:
        match, hidden, plan = self._match, self._context.hidden, self._change.plan
        if match.offering is None:
            return
        course, keys = match.controlling_course, {class_id: key for key, class_id in match.class_ids.items()}
        exported = {each.get("id"): each for each in snapshot.classes_of(match.offering)}
        sent = {each.get("id", ""): each for each in snapshot.classes_of(offering) if each.get("id") in exported}
        if at_risk := [class_id for class_id in sent if hidden.any_without_id(course, exported[class_id])]:
            detail = (
                f"An import would remove that instructor from {', '.join(sorted(at_risk))}, so the offering is not "
                "sent, even with --allow-overwrites. In UniTime, give the instructor an external id, or take them off."
            )
            if match.adopting or not match.receipts:
                for key in {keys.get(class_id, self._change.keys[0]) for class_id in at_risk}:
                    plan.lost[key] = f"{plan.lost.get(key, '')} {plan.overwritten.pop(key, '')} {detail}".strip()
            raise Rejected("A class in its offering has an instructor with no external id.", detail)
        for class_id in sent.keys() - keys.keys():
            hidden.reveal(course, sent[class_id])

    def _repeat_the_rest(self, offering: Element) -> None:
        """Say again what the import would clear if it were left out, and leave out what it would rewrite."""
        context, change = self._context, self._change
        rescheduled = {each.element for each in change.classes.values() if each.sends_schedule}
        created = {each.element for each in change.classes.values() if each.is_new}
        change.with_links = bool(self._links) or change.is_new
        for class_ in snapshot.classes_of(offering):
            class_id = class_.get("id", "")
            class_.set("nbrRooms", class_.get("nbrRooms", "1"))
            class_.attrib.pop("displayInScheduleBook", None)
            if class_ not in rescheduled:
                elements.remove(class_, *schedule.TAGS)
            if class_ not in created and not class_.xpath("time | meeting"):
                self._repeat_date_pattern(class_, context.snapshot.own_date_pattern(class_id))
            if change.with_links:
                self._write_links(class_, [] if class_ in created else context.snapshot.links(class_id))

    def _write_links(self, class_: Element, present: list[frozenset[str]]) -> None:
        class_id = class_.get("id", "")
        groups = [self._links[class_id]] if class_id in self._links else present
        if len(groups) > 1:
            detail = f"An import would delete those of {class_id}. Merge them in UniTime."
            raise Rejected("A class in its offering has several Meet With preferences.", detail)
        for partner in sorted(groups[0] - {class_id}) if groups else ():
            elements.new("meetsWith", class_, id=partner)

    def _repeat_date_pattern(self, class_: Element, name: str | None) -> None:
        catalog = self._context.catalog
        if name and name != catalog.default_pattern:
            if not (dates := catalog.dates_of(name)):
                detail = f"An import would clear the pattern {name} of {class_.get('id')}. Give it one with dates."
                raise Rejected("A class in its offering has a set of alternative date patterns.", detail)
            class_.extend(schedule.date_elements(dates))


def _subparts(config: Element) -> list[bytes]:
    return [etree.tostring(each) for each in config.iterfind("subpart")]


def _is_resized(merge: ClassMerge) -> bool:
    return any(each.field in ("capacity", "cancelled", "component") for each in merge.changes)
