"""Units as Canvas accounts, and terms. Neither is ever removed, since that would take its courses."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from campussync.flows.roster.adapters.canvas.imports import Row
from campussync.flows.roster.adapters.canvas.part import Part, swallowed
from campussync.flows.roster.targets import NO_PARENT, Found, Group, GroupChange, Refusal


class Structure(Part):
    def _look_up(self, groups: Mapping[str, Group]) -> dict[str, Any]:
        looks = {"term": self.holdings.term, "unit": self.holdings.account}
        return self.holdings.ask(lambda key: looks[groups[key].type](key), groups)

    def read(self, expected: Mapping[str, Group]) -> dict[str, Found[Group]]:
        found = self._look_up(expected)
        below = [key for key in found if expected[key].type == "unit" and expected[key].parent]
        parents = self.holdings.ask(lambda key: self._parent(found[key]), below)
        groups = {key: self.placed(expected[key], parents.get(key))._replace(title=found[key]["name"]) for key in found}
        return {
            key: Found(
                self.dated(group, found[key]["start_at"], found[key]["end_at"]) if group.type == "term" else group
            )
            for key, group in groups.items()
        }

    def write(self, changes: Sequence[GroupChange]) -> list[Refusal]:
        groups = {change.id: change.after for change in changes if change.after}
        found = self._look_up(groups)
        built = [
            item
            for change in changes
            if change.after
            for item in (self._term if change.after.type == "term" else self._account)(change, found.get(change.id))
        ]
        refusals = self.imports.run(built, "structure")
        refused = {refusal.id for refusal in refusals}
        sent = {row.key: row.cells for row in built if isinstance(row, Row) and row.key not in refused}
        now = self._look_up({key: groups[key] for key in sent})
        for key, cells in sent.items():
            if key not in now:
                refusals.append(Refusal(key, "Canvas accepted the account or term, but does not have it."))
            elif now[key]["name"] != cells["name"]:
                refusals.append(swallowed(key, ["name"]))
            elif key in found and (self._parent(now[key]) or "") != cells["parent_account_id"]:
                refusals.append(swallowed(key, ["parent account"]))
        return refusals

    def _term(self, change: GroupChange, term: Any) -> Iterator[Row | Refusal]:
        group, key = change.record, change.id
        dates = self.dates(group.begin, group.end)
        if not term:
            yield Row("terms", {"term_id": key, "name": group.title, "status": "active"} | dates, key)
            return
        # A row would erase the term's integration id, which Canvas does not show.
        values = {"title": ("name", group.title), "begin": ("start_at", dates["start_date"])}
        values["end"] = "end_at", dates["end_date"]
        edits = {f"enrollment_term[{name}]": value for field, (name, value) in values.items() if field in change.fields}
        if edits and not self.api.put(f"{self.api.account}/terms/{term['id']}", edits):
            yield Refusal(key, "Canvas refused to edit the term. The token needs the right manage_account_settings.")

    def _account(self, change: GroupChange, account: Any) -> Iterator[Row | Refusal]:
        group, key, fields = change.record, change.id, change.fields
        if account and not fields & {"title", "parent"}:
            return
        parent = self._parent(account) if account and "parent" not in fields else self.context.unit_above(group)
        if parent is None:
            yield Refusal(key, NO_PARENT)
            return
        name = account["name"] if account and "title" not in fields else group.title
        cells = {"account_id": key, "parent_account_id": parent, "name": name, "status": "active"}
        yield Row("accounts", cells | {"integration_id": (account or {}).get("integration_id") or ""}, key)

    def _parent(self, account: Any) -> str | None:
        """Its SIS id, "" for the root account, or None if a row cannot name it."""
        if account["parent_account_id"] == account["root_account_id"]:
            return ""
        return self.api.get(f"accounts/{account['parent_account_id']}").get("sis_account_id") or None
