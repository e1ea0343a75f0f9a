"""Works out what each offering of a batch needs, from UniTime's export."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping

from campussync.flows.sections.adapters.unitime import matching
from campussync.flows.sections.adapters.unitime.classes import Context
from campussync.flows.sections.adapters.unitime.matching import Match
from campussync.flows.sections.adapters.unitime.offerings import Change, OfferingMerge
from campussync.flows.sections.adapters.unitime.settings import Place, Session, UniTimeSettings
from campussync.flows.sections.domain import differences
from campussync.flows.sections.domain.models import CANCELLED, Batch, Key, Receipt, Section

LARGEST_COMBINATION = 300
"""UniTime wants each class to list all of its partners, so the document grows with the square of this."""

Read = Callable[[Session], Context | None]
"""None for a session that UniTime lacks."""


def plan(batch: Batch, settings: UniTimeSettings, read: Read) -> list[Change]:
    changes = list(_changes(batch, settings, read, staying=()))
    # A class leaves its old offering only if the new one can take it.
    homeless = {
        key
        for change in changes
        for key in change.plan.rejected.keys() & change.plan.created
        if any(receipt.place != change.place for receipt in batch.receipts.get(key, ()))
    }
    return list(_changes(batch, settings, read, homeless)) if homeless else changes


def plan_again(batch: Batch, context: Context, earlier: Change) -> Change:
    """What one offering of the batch needs according to a later export."""
    staying = batch.sections.keys() - set(earlier.keys)
    [change] = _changes(batch, context.settings, lambda _: context, staying, earlier.place)
    return change


def _changes(
    batch: Batch, settings: UniTimeSettings, read: Read, staying: Collection[Key], only: Place | None = None
) -> Iterator[Change]:
    wanted: dict[Place, dict[Key, Section]] = defaultdict(dict)
    gone: dict[Place, list[Key]] = defaultdict(list)
    for key, section in sorted(batch.sections.items()):
        wanted[place := settings.place_of(key, section)][key] = section
        for receipt in batch.receipts.get(key, ()):
            if receipt.place != place and key not in staying:
                gone[Place(*receipt.place)].append(key)
    for key, holding in batch.deletions.items():
        for place in [Place(*each.place) for each in batch.receipts.get(key, ())] or [settings.place_of(key, holding)]:
            gone[place].append(key)
    places = sorted(_with_partners(only, wanted) if only else wanted.keys() | gone.keys())
    for session in [only.session] if only else sorted({place.session for place in places}):
        here = [place for place in places if place.session == session]
        if context := read(session):
            matches = [matching.match(context, place, wanted[place], gone[place], batch.receipts) for place in here]
            yield from _of_session(context, matches, only, may_overwrite=batch.may_overwrite)
            continue
        for place in here:
            change = Change(place, list(wanted[place]), differences=list(map(differences.missing, wanted[place])))
            change.plan.created = set(change.keys)
            change.reject(
                "UniTime has no such academic session.",
                f"There is no such academic session as {' '.join(session)}. Check `sessions`.",
            )
            yield change


def _with_partners(place: Place, wanted: Mapping[Place, Mapping[Key, Section]]) -> set[Place]:
    """This offering, and those that have a section combined with one of its own."""
    combinations = {each.cross_list for each in wanted.get(place, {}).values() if each.cross_list}
    return {place} | {
        other for other, sections in wanted.items() if any(s.cross_list in combinations for s in sections.values())
    }


def _of_session(context: Context, matches: list[Match], only: Place | None, *, may_overwrite: bool) -> Iterator[Change]:
    own = [each for each in matches if each.controlling_course == each.place[3:]]
    combinations: dict[str, dict[Key, str]] = defaultdict(dict)
    for match in own:
        for key, section in match.sections.items():
            if section.cross_list and section.status != CANCELLED:
                combinations[section.cross_list][key] = match.class_ids.get(key, key.id)
    groups = {key: group for each in combinations.values() for group in [frozenset(each.values())] for key in each}
    unnamed = frozenset(class_id for match in own for class_id in match.unnamed)
    for match in (each for each in matches if only in (None, each.place)):
        if match.controlling_course != match.place[3:]:
            yield _cross_listed(match)
        elif any(len(groups.get(key, ())) > LARGEST_COMBINATION for key in match.sections):
            change = OfferingMerge(context, match, {}, unnamed).run()
            cause = f"Its UniTime offering has a class in a combination of more than {LARGEST_COMBINATION} sections."
            change.reject(cause, "Divide the combination in PeopleSoft.")
            yield change
        else:
            change = OfferingMerge(context, match, groups, unnamed).run(may_overwrite=may_overwrite)
            if (
                not may_overwrite
                and change.document is not None
                and (how := change.plan.lost | change.plan.overwritten)
            ):
                key = next(iter(how))
                command = f"campussync sections resync --term {key.term} --allow-overwrites {len(how)} --reason ..."
                detail = f"Section {key.section}: {how[key]} Make the two agree, or run `{command}`."
                change.reject("Its offering has a class that was made in UniTime, and that differs.", detail)
            yield change


def _cross_listed(match: Match) -> Change:
    """This course shares another's classes in UniTime, and they follow that course's sections."""
    change = Change(match.place, list(match.sections))
    shared = {key for key in match.class_ids if match.sections[key].cross_list}
    change.receipts = dict.fromkeys(shared, Receipt(match.place))
    if others := match.sections.keys() - shared:
        course = " ".join(match.controlling_course)
        change.differences = list(map(differences.missing, others))
        detail = f"Combine it in PeopleSoft with the same section of {course}, or end the cross-list in UniTime."
        change.reject(f"Its course is cross-listed under {course} in UniTime.", detail, others)
    return change
