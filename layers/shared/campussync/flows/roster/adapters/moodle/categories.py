"""Schools and departments as Moodle's course categories."""

from collections.abc import Sequence
from functools import cached_property

from campussync.flows.roster.adapters.moodle import rules
from campussync.flows.roster.adapters.moodle.api import Api, Fields
from campussync.flows.roster.targets import BOTH_IDS, NO_PARENT, OWN_PLACE, Context, Group, GroupChange, Rejected


class Categories:
    def __init__(self, api: Api, context: Context) -> None:
        self._api, self._context = api, context

    @cached_property
    def _all(self) -> list[Fields]:
        return sorted(self._api.read("core_course_get_categories"), key=lambda each: (each["parent"] != 0, each["id"]))

    @cached_property
    def _by_id(self) -> dict[str, Fields]:
        return {each["idnumber"]: each for each in self._all if each.get("idnumber")}

    def read(self, key: str, wanted: Group) -> Group | None:
        if not (found := self._by_id.get(key)):
            return None
        seen = self.placed(wanted, found["parent"])
        return seen if found["name"] == rules.title(wanted.title) else seen._replace(title=found["name"])

    def placed(self, wanted: Group, category: int) -> Group:
        """With the category that it is in, where the feed names another school or department."""
        unit = self._context.unit_above(wanted)
        if not unit or self._by_id.get(unit, {}).get("id") == category:
            return wanted
        own = next((key for key, each in self._by_id.items() if each["id"] == category), "")
        return wanted._replace(parent=OWN_PLACE + own)

    def of(self, group: Group) -> int | None:
        """The category that the feed puts a group in, if it does. Those that <orgunit> names are made as needed."""
        if (unit := self._context.unit_above(group)) == "":
            parent = None
            for name in filter(None, group.org_unit.split("\t") if group.is_taught else ()):
                parent = self._named(rules.title(name), parent)
            return parent
        if unit and (category := self._by_id.get(unit)):
            return int(category["id"])
        raise Rejected(NO_PARENT)

    def _named(self, name: str, parent: int | None) -> int:
        for each in self._all:
            if each["name"] == name and parent in (None, each["parent"]):
                return int(each["id"])
        row: Fields = {"name": name, "parent": parent or 0}
        [made] = self._api.call("core_course_create_categories", {"categories": [row]}, writes=True)
        self._all.append(row | {"id": made["id"]})
        return int(made["id"])

    def moved(self, change: GroupChange, top: int) -> int | None:
        """Where a group moves to. One that the feed has never placed stays where it is in Moodle."""
        before, after = change.before, change.record
        if "parent" in change.fields and after.parent == OWN_PLACE:
            raise Rejected("Its former category has no ID number, so move it back in Moodle.")
        was_placed = before and (before.org_unit or self._context.unit_above(before) != "")
        if "parent" in change.fields and (before or self._context.unit_above(after) != ""):
            if was_placed or self._context.unit_above(after) != "":
                return self.of(after) or top
        elif "org_unit" in change.fields and before and before.org_unit and after.org_unit:
            return self.of(after)
        return None

    def write(self, changes: Sequence[GroupChange]) -> list[tuple[str, Rejected]]:
        new, known, failed = [], [], []
        for change in changes:
            found, old = self._by_id.get(change.id), self._by_id.get(change.old_id or "")
            row: Fields = {"idnumber": change.id, "name": rules.title(change.record.title)}
            try:
                if found and old and change.before:
                    raise Rejected(BOTH_IDS)
                if not (found := found or old):
                    new.append((change.id, row | {"parent": self.of(change.record) or 0}))
                    continue
                row |= {"name": row["name"] if "title" in change.fields else None, "parent": self.moved(change, 0)}
                if row := {name: value for name, value in row.items() if value not in (None, found[name])}:
                    known.append((change.id, {"id": found["id"], **row}))
            except Rejected as error:
                failed.append((change.id, error))
        failed += self._api.write("core_course_update_categories", "categories", known)
        failed += self._api.write("core_course_create_categories", "categories", new)
        if new or known:
            del self._all, self._by_id
        return failed
