"""What a run must do about a table, given what the source and the ODS say of it."""

from collections.abc import Iterable

from campussync.flows.ods.domain.models import Copy, Shape
from campussync.flows.ods.domain.selection import Selection

_MERGE_WHOLE_UP_TO = 2**30
TOO_SLOW = "its changes take too long to apply in one step"


def hold(shape: Shape | None, copy: Copy | None, selection: Selection) -> str | None:
    """Why nothing may be read from this table until someone has looked."""
    if shape is None:
        return "The source has no such table. The ODS keeps what it has; bring it back, or take it out of ods.tables."
    if selection.resembles:
        return (
            f"It may be a backup or a detached partition of {selection.resembles}, with rows or columns that are to "
            f"stay at the source. Add !{shape.name} to ods.tables or, to copy it, its name in full."
        )
    if copy and copy.added_columns:
        return (
            f"Its column {copy.added_columns[0]} was added in the ODS, where a reload would lose it. "
            "Move it to a table or view of your own, and drop it."
        )
    excluded = selection.excluded
    if missing := sorted(excluded - shape.excluded.keys()):
        return f"Its excluded column {missing[0]} is not at the source, and may have been renamed. Correct ods.exclude."
    were_at = {position: name for name, position in (copy.excluded if copy else {}).items() if name in excluded}
    others = {column.name: column.position for column in shape.columns}
    for name, position in (others | {name: shape.excluded[name] for name in selection.held_back(shape)}).items():
        if was := were_at.get(position):
            return (
                f"Its column {name} stands where the excluded {was} stood, and may be the same one renamed. "
                f"Add {name} to ods.exclude; if it is harmless, then run `campussync ods restage {shape.name}` "
                "and take it out again."
            )
    return _misfit(shape, selection) or (shape.flaw if shape.columns else "All of its columns are excluded.")


def _misfit(shape: Shape, selection: Selection) -> str | None:
    columns = {column.name.lower() for column in shape.columns}
    if missing := sorted((selection.only | selection.hashed) - columns - selection.excluded):
        return f"Its column {missing[0]} is not at the source, and may have been renamed. Correct ods.table."
    return None


def lookalikes(new: Iterable[Shape], guarded: Iterable[Shape]) -> dict[str, str]:
    """Each new table that has every column of a guarded one, with that one's name."""

    def columns(shape: Shape) -> set[str]:
        return {*shape.excluded, *(column.name.lower() for column in shape.columns)}

    originals = {shape.name: columns(shape) for shape in guarded}
    return {
        shape.name: name
        for shape in new
        for name, wanted in originals.items()
        if name != shape.name and wanted <= columns(shape)
    }


def reload_reason(shape: Shape, copy: Copy | None, captured: bool) -> str | None:
    """Why the log is not enough to bring the ODS's copy up to date."""
    if copy is None:
        return "it has not been loaded"
    if not copy.exists:
        return "it is missing from the ODS"
    if copy.reload_why:
        return copy.reload_why
    if copy.is_altered:
        return "its columns were changed in the ODS"
    is_same = copy.fingerprint == shape.fingerprint or copy.file_fingerprint == shape.file_fingerprint
    if not (captured and is_same):
        return "its structure, storage or capture changed at the source, or its settings did"
    return None


def comparison_reason(shape: Shape, copy: Copy | None, captured: bool) -> str | None:
    """Why a table's changes are found by comparing it, although the configuration asks for triggers."""
    if shape.changes_unlogged:
        return "it is a view" if shape.is_view else "its `where` may read more than the row"
    if shape.triggers_are_off:
        return "its triggers are disabled at the source"
    if not captured and copy and copy.may_not_capture:
        return "its capture is missing or was altered, and the login may not install it"
    return None


def is_too_large_to_merge(shape: Shape) -> bool:
    """A table without a key is compared whole with the source whenever it changes, which must fit in a step."""
    return not shape.key and shape.size > _MERGE_WHOLE_UP_TO


def is_mass_loss(before: int, after: int) -> bool:
    """Over half of its rows, unless they are few. A small table counts only if it is emptied."""
    return 2 * after < before and (before - after >= 100 or (after <= 0 and before >= 10))


def is_as_approved(shown: int, after: int) -> bool:
    """Allows for ordinary work at the source since the loss was reported."""
    return after >= 0.9 * shown
