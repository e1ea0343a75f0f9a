"""Finds sections by id, class number or name, and says where each stands."""

from campussync.core import remedies
from campussync.core.calls import Call
from campussync.core.errors import PermanentError, TransientError
from campussync.core.health import Hit, problems
from campussync.core.remedies import Remedy
from campussync.flows.sections import store
from campussync.flows.sections.domain.models import FLOW, Holding, Key
from campussync.flows.sections.domain.search import Sought, sought
from campussync.flows.sections.replication import systems, terms
from campussync.flows.sections.settings import SectionsSettings

_MOST = 50
_SYNC = remedies.start_run(FLOW, "sync")


def search(call: Call, text: str) -> list[Hit]:
    """While a system is out of reach, it raises unless a parked section answers the question."""
    if (wanted := sought(text)) == Sought():
        return []
    hits = {}
    for row in store.parked(call.ledger, wanted, _MOST):
        why = f"{row['section']}, class {row['classNumber']}. {row['cause']}"
        id_, whole = row["id"], f"{why} {row['detail']}"
        hits[id_] = Hit("section", id_, "parked", whole, _SYNC, row["runId"], row["since"], id_, why)
    try:
        found = _in_systems(call, wanted)
    except (PermanentError, TransientError):
        if not hits:
            raise
        found = []
    return [*hits.values(), *(hit for hit in found if hit.key not in hits)]


def _in_systems(call: Call, wanted: Sought) -> list[Hit]:
    settings = call.configuration.settings(FLOW, SectionsSettings)
    with systems.connect(call.ledger, settings) as connected:
        source, state, keys = connected.source, connected.state, set(wanted.keys)
        if (number := wanted.class_number) is not None:
            keys = state.keys_with_class_number(number) | source.keys_with_class_number(number)
        if course := wanted.course:
            named = state.keys_with_course_name(course.name) | source.keys_with_course_name(course.name)
            keys = {key for key in named if course.has_section(key.section)}
        held, current = state.of(keys), source.sections(keys)
        known = held | {key: section.holding() for key, section in current.items()}
        differing = store.differing_fields(call.ledger, keys)
        hits, poller = [], store.poller_state(call.ledger)
        for key in sorted(sorted(known), key=lambda key: key.term, reverse=True)[:_MOST]:
            if settings.covers_term(key.term) and settings.covers_campus(known[key].campus):
                stands = _standing(key, held.get(key), key in current, source.count_audit_of(key), differing.get(key))
                if stands[0] == "waiting" and poller.trouble:
                    why = f"{stands[1]} The poller is stopped. {poller.trouble_message}"
                    stands = "waiting", why, problems.from_json(poller.trouble_remedy) or remedies.doctor(FLOW)
            else:
                stands = "filtered", "Its term or campus is outside the configured filters.", None
            detail = f"{store.label(key, known[key])}, class {known[key].class_number}. {stands[1]}"
            hits.append(Hit("section", key.id, stands[0], detail, stands[2], masked_key=key.id, masked_detail=detail))
        removals = {Key.from_id(each.id): each for each in store.removals(call.ledger, wanted)[:_MOST]}
        # One that is there under another class number or name was not removed.
        for key in state.of(removals).keys() | known.keys():
            removals.pop(key, None)
    return [*hits, *map(_removed, removals.values())]


def _removed(removal: store.Removal) -> Hit:
    detail = f"{removal.label}, class {removal.class_number}. It was deleted from the scheduling system."
    return Hit("section", removal.id, "removed", detail, None, removal.run_id, removal.at, removal.id, detail)


def _standing(
    key: Key, holding: Holding | None, exists: bool, audit_rows: int, differing: str | None
) -> tuple[str, str, Remedy | None]:
    resync = remedies.start_run(FLOW, "resync", "--term", key.term, term=key.term)
    if audit_rows:
        return "waiting", f"Audit rows that wait: {audit_rows:,}.", _SYNC
    if not holding:
        return "missing", "PeopleSoft has it, and no audit row will send it.", resync
    if not exists:
        return "stale", "PeopleSoft no longer has it.", resync
    if differing:
        return "different", f"The last verify found a difference in: {differing}.", terms.repair(key.term)
    combined = f" It is in the combination {holding.cross_list}." if holding.cross_list else ""
    return "delivered", f"No change waits.{combined}", None
