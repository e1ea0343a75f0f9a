"""A change as people read it: what it does in the LMS, field by field."""

import csv
from collections.abc import Iterator, Mapping
from functools import lru_cache
from types import SimpleNamespace
from typing import Any, Literal, get_args

from pydantic_core import to_json
from typing_extensions import TypedDict

from campussync.core.masking import HIDDEN
from campussync.core.spreadsheet import safe_cell
from campussync.flows.roster.domain.changes import membership
from campussync.flows.roster.domain.cut_over import as_sent
from campussync.flows.roster.domain.ownership import Ownership
from campussync.flows.roster.domain.records import (
    GROUPS,
    KINDS,
    MEMBERSHIPS,
    PERSONS,
    Change,
    Effect,
    Kind,
    Label,
    label,
)
from campussync.flows.roster.domain.tally import Tally


class FieldChange(TypedDict):
    field: str
    before: str | bool | None
    after: str | bool | None


class Row(TypedDict):
    kind: Kind
    action: Literal["insert", "update", "delete"]
    """What it does to the mirror, and so how it is counted."""
    effect: Effect
    record: str
    maskedRecord: str
    refused: bool
    fields: list[FieldChange]


_csv_line = csv.writer(SimpleNamespace(write=str)).writerow  # It gives back what `write` does.
_ORDER = get_args(Effect)
_OF_FOUND: tuple[Effect, ...] = ("overwrite", "link", "restore", "adopt")


def effects(tally: Tally, removal: str) -> dict[tuple[Kind, Effect], int]:
    """How many rows a plan has of each sort, the most harmful first."""
    found: dict[tuple[Kind, Effect], int] = {}
    for kind, counts in tally.of.items():
        had = {name: counts[name] for name in _OF_FOUND}
        numbers: dict[Effect, int] = had | {
            "update": counts["updated"] - counts["suspended"],
            "create": counts["inserted"] - sum(had.values()),
        }
        numbers[_closing(kind, "suspend")] = counts["suspended"]
        removes = _closing(kind, "drop" if kind == MEMBERSHIPS else removal)
        numbers[removes] = numbers.get(removes, 0) + counts["deleted"]
        found |= {(kind, effect): number for effect, number in numbers.items() if number}
    # People lose all access before any lose a single class.
    return {sort: found[sort] for sort in sorted(found, key=lambda sort: _rank(*sort))}


def _rank(kind: Kind, effect: Effect) -> tuple[int, int]:
    return _ORDER.index("drop" if (kind, effect) == (MEMBERSHIPS, "suspend") else effect), KINDS.index(kind)


def _closing(kind: Kind, how: Any) -> Effect:
    effect: Effect = "archive" if kind == GROUPS else how
    return effect


def rows(change: Change, removal: str, owner: Ownership[Any]) -> Iterator[Row]:
    """One row for a person or group, and one for each membership that changes."""
    sent = as_sent(change, owner)
    if change.kind != MEMBERSHIPS:
        before, after = (record._asdict() if record else dict[str, Any]() for record in (sent.before, sent.after))
        if before and after and change.old_key:
            before, after = {"id": change.old_key} | before, {"id": change.key} | after
        closes = _closing(change.kind, "suspend" if change.after else removal) if change.closes else None
        effect = change.effect or closes or ("update" if change.before else "create")
        name, fields = label(change.kind, change.key), _fields(before, after)
        yield _row(change.kind, name, change.before, change.after, effect, change.is_refused, fields)
        return
    for seat in sorted([*change.puts, *change.drops]):
        was, wanted, old = change.before.get(seat), change.after.get(seat), sent.before.get(seat)
        effect, fields = _of_seat(bool(was), old, sent.after.get(seat))
        if change.found and not old and (rival := change.displaced.get(seat.partition("\t")[0])):
            sides = membership(rival, sent.before[rival]), membership(seat, sent.after[seat])
            effect, fields = "overwrite", _fields(*(side._asdict() for side in sides))
        is_refused = change.is_refused and change.applied.get(seat) != wanted
        yield _row(MEMBERSHIPS, label(MEMBERSHIPS, change.key, seat), was, wanted, effect, is_refused, fields)


@lru_cache(4096)
def _of_seat(is_mirrored: bool, before: str | None, after: str | None) -> tuple[Effect, list[FieldChange]]:
    """Most of a plan's memberships have the same terms, so their rows share one list of fields."""
    old, new = (membership("\t", terms)._asdict() if terms else {} for terms in (before, after))
    effect: Effect
    if is_mirrored:
        effect = "drop" if not new else "suspend" if old and old["active"] and not new["active"] else "update"
    else:
        effect = "create" if not old else "adopt" if old == new else "overwrite"
    return effect, _fields(old, new)


def _fields(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[FieldChange]:
    return [
        {"field": field, "before": old.get(field), "after": new.get(field)}
        for field in new or old
        if old.get(field, "") != new.get(field, "")
    ]


def _row(
    kind: Kind, name: Label, was: Any, wanted: Any, effect: Effect, is_refused: bool, fields: list[FieldChange]
) -> Row:
    return {
        "kind": kind,
        "action": "update" if was and wanted else "insert" if wanted else "delete",
        "effect": effect,
        "record": name,
        "maskedRecord": name.masked,
        "refused": is_refused,
        "fields": fields,
    }


def masked(row: Row) -> Row:
    """Of a person, only the role and the status are left."""
    hidden = row.copy()
    hidden["record"] = row["maskedRecord"]
    if row["kind"] == PERSONS:
        hidden["fields"] = [each if each["field"] in ("role", "active") else _hidden(each) for each in row["fields"]]
    return hidden


def _hidden(field: FieldChange) -> FieldChange:
    return {"field": field["field"], "before": field["before"] and HIDDEN, "after": field["after"] and HIDDEN}


def csv_lines(row: Row) -> str:
    """One for each field."""
    cells = row["effect"], row["kind"], safe_cell(row["record"]), row["refused"], ""
    start: str = _csv_line(cells).removesuffix("\r\n")
    ends = [_csv_end(each["field"], each["before"], each["after"]) for each in row["fields"]]
    return start + start.join(ends or [_csv_end("", "", "")])


@lru_cache(1024)
def _csv_end(*cells: str | bool | None) -> str:
    return str(_csv_line(map(safe_cell, cells)))


def line(row: Row) -> str:
    fields = ", ".join([_described(each["field"], each["before"], each["after"]) for each in row["fields"]])
    return f"{row['effect']} {row['record']}{' (refused)' * row['refused']}{fields and ': '}{fields}"


@lru_cache(1024)
def _described(field: str, *values: str | bool | None) -> str:
    return f"{field} " + " -> ".join(to_json(value).decode() for value in values if value is not None)
