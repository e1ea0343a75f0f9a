"""What people, groups and enrolments have in common."""

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from campussync.flows.roster.adapters.canvas.api import Api
from campussync.flows.roster.adapters.canvas.holdings import Holdings
from campussync.flows.roster.adapters.canvas.imports import Imports, Row
from campussync.flows.roster.adapters.canvas.settings import CanvasSettings
from campussync.flows.roster.targets import BOTH_IDS, OWN_PLACE, Context, Group, RecordChange, Refusal


class Part:
    def __init__(self, api: Api, holdings: Holdings, settings: CanvasSettings, context: Context) -> None:
        self.api, self.holdings, self.settings, self.context = api, holdings, settings, context
        self.imports = Imports(api, context, settings.override_sticky)

    def rename(
        self, changes: Sequence[RecordChange[Any]], nouns: Callable[[Any], list[str]], read: Callable[[Any], Any]
    ) -> list[Refusal]:
        """In an import of its own: were a new id refused, the row under that id would make a duplicate."""
        renamed = [change for change in changes if change.old_id]
        rows = [
            Row("change_sis_id", {"old_id": str(change.old_id), "new_id": change.id, "type": noun}, change.id)
            for change in renamed
            for noun in nouns(change.record)
        ]
        failed = {refusal.id: refusal.detail for refusal in self.imports.run(rows, "renames")}
        # If the old id is gone, this is a repeat, or Canvas never had it.
        left = read({change.old_id: change.record for change in renamed if change.id in failed and change.before})
        return [Refusal(change.id, BOTH_IDS, failed[change.id]) for change in renamed if change.old_id in left]

    def placed(self, expected: Group, account: str | None, term: str | None = None) -> Group:
        """With the account and term that Canvas has, where the feed names another."""
        places = {"parent": (self.context.unit_above(expected), account)}
        places["term"] = self.context.term_id_of(expected), term
        own: dict[str, Any] = {
            name: OWN_PLACE + seen
            for name, (wanted, seen) in places.items()
            if seen is not None and wanted and seen != wanted
        }
        return expected._replace(**own)

    def dated(self, expected: Group, start: str | None, end: str | None) -> Group:
        """With the days that Canvas has. A date that the feed does not give is Canvas's own."""
        return expected._replace(begin=expected.begin and self.day(start), end=expected.end and self.day(end))

    def day(self, moment: str | None) -> str:
        zone = ZoneInfo(self.context.timezone)
        return datetime.fromisoformat(moment).astimezone(zone).date().isoformat() if moment else ""

    def dates(self, begin: str, end: str, blank: str = "") -> dict[str, str]:
        moments = (moment.isoformat() if moment else blank for moment in self.context.span(begin, end))
        return dict(zip(("start_date", "end_date"), moments, strict=True))


def swallowed(key: str, fields: Iterable[str], member: str | None = None, role: str | None = None) -> Refusal:
    cause = (
        f"Canvas accepted the change but kept its own {' and '.join(sorted(fields))}, as it does once someone has "
        "edited that in Canvas. Change it there, or set override_sticky."
    )
    return Refusal(key, cause, None, member, role)
