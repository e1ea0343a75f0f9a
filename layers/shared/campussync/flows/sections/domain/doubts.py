"""Terms whose state in the target is in doubt, as after an adoption, until `verify --repair` settles it."""

from collections.abc import Mapping
from typing import Any

DOUBTED = "unverified"
"""The kind of their problems."""


def need_repair(standing: Mapping[str, Any]) -> bool:
    """Of what the operation `sections.standing` gives."""
    return any(each["kind"] == DOUBTED for each in standing["problems"])
