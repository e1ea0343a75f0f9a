"""What an import would destroy although PeopleSoft has no say in it: enrolments, and ranges of class limits."""

from collections.abc import Collection

from campussync.core.batches import Rejected
from campussync.flows.sections.adapters.unitime import snapshot
from campussync.flows.sections.adapters.unitime.elements import Element
from campussync.flows.sections.domain.models import Key, Rejection


def for_enrolments(key: Key, class_id: str) -> Rejection:
    command = f"campussync sections verify --term {key.term} --repair --allow-overwrites 1 --reason ..."
    detail = (
        f"{class_id} has students, or UniTime's export of enrolments could not be read. It goes once they have been "
        f"moved. To delete it with them, run `{command}`."
    )
    return Rejection("Deleting its class would delete enrolments in UniTime.", detail)


def require_no_hidden_range(document: Element, of_sections: Collection[str]) -> None:
    """An import keeps a range only if it is given the minimum, and no export has that, or shows that there is one."""
    theirs = [
        class_id
        for each in snapshot.classes_of(document)
        if (class_id := each.get("id", "")) not in of_sections
        and not snapshot.is_ours(class_id)
        and each.get("limit") not in ("0", "inf")
    ]
    if theirs:
        detail = (
            f"PeopleSoft has no section for {', '.join(sorted(theirs))}, and UniTime does not say whether a class's "
            "limit is a range. Move such classes to a configuration of their own or, if you use no ranges, set "
            "`replace_limit_ranges = true` for the target."
        )
        raise Rejected("An import could replace a range of limits in its offering.", detail)
