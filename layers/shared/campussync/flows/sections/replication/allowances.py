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
        self._seen: set[str] | None = None
        if (names := run.parameters.get("seen")) is not None:
            self._seen = {harm for [harm] in ledger.execute(SQL["harms_of_holds"], {"names": names})}

    def cover(self, kind: Kind, harms: Harms) -> bool:
        return len(harms) <= self.left[kind] and (self._seen is None or _spelt(harms) <= self._seen)

    def spend(self, deletions: int) -> None:
        self.left["allowDeletions"] = max(0, self.left["allowDeletions"] - deletions)

    def needed_for(self, kind: Kind, harms: Harms) -> dict[str, Any]:
        """A run's arguments. They repeat this run's own, or two holds would send the operator back and forth."""
        found = sorted(_spelt(harms) | (self._seen or set()))
        name = fingerprint(found)[:12]
        self._ledger.execute(SQL["note_hold"], {"name": name, "harms": found})
        needed = self._given | {kind: len(harms)}
        return {each: count for each, count in needed.items() if count} | {"seen": [name]}


def as_options(needed: Mapping[str, Any]) -> list[str]:
    return [
        *(f"{option} {needed[kind]}" for kind, option in _OPTIONS.items() if kind in needed),
        f"--seen {needed['seen'][0]}",
    ]


def _spelt(harms: Harms) -> set[str]:
    return {f"{key.id} {harm}" for key, harm in harms.items()}
