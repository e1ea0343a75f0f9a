"""What an operator has let one run destroy or overwrite."""

from collections.abc import Mapping
from typing import Any, Literal

from campussync.core.database import Connection
from campussync.core.fingerprints import fingerprint
from campussync.core.runs import Run
from campussync.flows.sections.domain.models import Key
from campussync.flows.sections.store import SQL

Kind = Literal["allowDeletions", "allowOverwrites"]
Harms = Mapping[Key, str]
"""What would happen to each section."""

_OPTIONS: dict[Kind, str] = {"allowDeletions": "--allow-deletions", "allowOverwrites": "--allow-overwrites"}


class Allowances:
    """A run that names the holds which it answers may do only what they found. Any other is limited by number alone."""

    def __init__(self, ledger: Connection, run: Run, deletions_used: int) -> None:
        self._ledger = ledger
        self._given = {kind: run.parameters.get(kind, 0) for kind in _OPTIONS}
        self.left = dict(self._given)
        self.spend(deletions_used)
        self._holds: list[str] | None = run.parameters.get("seen")
        self._seen = None if self._holds is None else _found_by(ledger, self._holds)

    def cover(self, kind: Kind, harms: Harms) -> bool:
        return len(harms) <= self.left[kind] and (self._seen is None or _spelt(harms) <= self._seen)

    def spend(self, deletions: int) -> None:
        self.left["allowDeletions"] = max(0, self.left["allowDeletions"] - deletions)

    def needed_for(self, kind: Kind, harms: Harms) -> dict[str, Any]:
        """A run's arguments, with the name of this hold last in `seen`."""
        found = sorted(_spelt(harms))
        name = fingerprint(found)[:12]
        self._ledger.execute(SQL["note_hold"], {"name": name, "harms": found})
        needed = {each: count for each, count in (self._given | {kind: len(harms)}).items() if count}
        # Another guard may have held it before. To drop that consent would send the operator back and forth.
        earlier = [each for each in self._holds or () if each != name and "allowOverwrites" in needed]
        return needed | {"seen": [*earlier, name]}


def harms_of(ledger: Connection, hold: str) -> Harms:
    return {Key.from_id(id_): harm for id_, harm in (each.split("\t", 1) for each in _found_by(ledger, [hold]))}


def as_options(needed: Mapping[str, Any]) -> list[str]:
    counts = [(option, str(needed[kind])) for kind, option in _OPTIONS.items() if kind in needed]
    return [word for pair in (*counts, *(("--seen", name) for name in needed["seen"])) for word in pair]


def _found_by(ledger: Connection, holds: list[str]) -> set[str]:
    return {harm for [harm] in ledger.execute(SQL["harms_of_holds"], {"names": holds})}


def _spelt(harms: Harms) -> set[str]:
    return {f"{key.id}\t{harm}" for key, harm in harms.items()}
