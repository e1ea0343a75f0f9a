"""A form for each kind of run, made from the schema of its arguments. The operation does the validating."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from campussync.console import extension
from campussync.console.extension import Label
from campussync.console.wording import words
from campussync.core.errors import BadInput, CampusSyncError

_INPUTS = {"boolean": "checkbox", "integer": "number", "array": "list", "date": "date"}


class Field(NamedTuple):
    name: str
    label: str
    hint: str
    input: str
    is_required: bool


def label(argument: str, flow: str) -> Label:
    return extension.of(flow).labels.get(argument) or Label(words(argument).capitalize())


def fields(flow: str, action: str, schema: Mapping[str, Any]) -> list[Field]:
    """Every argument but `dryRun` and `reason`, which every form has, and those that name a state."""
    found, own = [], extension.of(flow).forms[action].labels
    for name, described in schema["properties"].items():
        typed, shown = described.get("anyOf", [described])[0], own.get(name) or label(name, flow)
        kind = _INPUTS.get(typed.get("format", typed.get("type")), "text")
        is_required = shown.is_required or name in schema.get("required", ())
        if typed.get("type") != "object":  # No one types these: see `Form.state`.
            found.append(Field(name, shown.text, shown.hint or described.get("description", ""), kind, is_required))
    return [field for field in found if field.name not in ("dryRun", "reason", "seen")]


def arguments(shown: list[Field], form: Mapping[str, str]) -> dict[str, Any]:
    given: dict[str, Any] = {"dryRun": True} if form.get("dryRun") else {}
    for field in shown:
        if typed := form.get(field.name, "").strip():
            given[field.name] = typed.replace(",", " ").split() if field.input == "list" else typed
    return given


def faults(shown: list[Field], refusal: CampusSyncError | None) -> dict[str, str]:
    """What is wrong with each field, in the form's order. Empty if the refusal is about anything else too."""
    wrong = refusal.fields if isinstance(refusal, BadInput) else {}
    found = {field.name: wrong[field.name] for field in shown if field.name in wrong}
    return found if len(found) == len(wrong) else {}
