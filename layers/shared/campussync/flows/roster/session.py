"""A run's connection to its target, and the context that it lends the target."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from functools import cached_property
from threading import RLock
from typing import Any

from campussync.core.database import Connection
from campussync.core.http import Unavailable
from campussync.core.runs import leases
from campussync.flows.roster import mirror
from campussync.flows.roster.domain.changes import Membership, unpack
from campussync.flows.roster.domain.hierarchy import changes_groups
from campussync.flows.roster.domain.records import (
    EQUALS,
    GROUPS,
    LINK,
    MEMBERSHIPS,
    PERSONS,
    Change,
    Group,
    Members,
    Person,
    Renames,
    decode,
)
from campussync.flows.roster.locking import Worker, fenced
from campussync.flows.roster.store import Plan, decoded
from campussync.flows.roster.targets import Context, Target

_LINK_MARK = f"\t{LINK}{EQUALS}"
_MOST_GROUPS_SINGLY = 100


def _links(lists: Mapping[str, Members]) -> dict[str, str]:
    return {each.member: key for key in lists for each in unpack(lists[key]) if each.role == LINK and each.active}


def connect(worker: Worker, plan: Plan) -> Target[Any]:
    return worker.settings.open_target(Session(worker, plan))


class Session(Context):
    def __init__(self, worker: Worker, plan: Plan) -> None:
        self._worker, self._plan = worker, plan
        self.timezone = worker.step.configuration.site.timezone
        self.deletes_people = plan.removal == "delete"
        self.is_repair = plan.action == "reconcile"
        self._lock = RLock()
        self._unanswered: list[datetime] = []
        self._groups: dict[str, Group | None] = {}
        self._groups_as_of: int | None = None
        self._has_every_group = False

    @property
    def notes(self) -> Mapping[str, Any]:  # type: ignore[override]
        return self._plan.memo

    def remember(self, **notes: Any) -> None:
        with self._lock:
            self._save(memo=self._plan.memo | notes)

    def forget(self) -> None:
        with self._lock:
            self._save(memo={})

    def check(self, seconds: float = 0) -> None:
        with self._lock:
            self._worker.step.check()
        self._worker.step.deadline.require(seconds)

    @contextmanager
    def request(self, timeout: float) -> Iterator[None]:
        self.check(timeout)
        over_at = datetime.now(UTC) + timedelta(seconds=timeout + 1)
        with self._lock:
            self._unanswered.append(over_at)
            self._save(quiet_at=max(self._unanswered))
        try:
            yield
        except Unavailable:
            self._answered(over_at)
            raise
        self._answered(over_at)

    def _answered(self, over_at: datetime) -> None:
        with self._lock:
            self._unanswered.remove(over_at)
            self._save(quiet_at=max(self._unanswered, default=None))

    def _save(self, **values: Any) -> None:
        with self._worker.writing():
            self._plan.update(self._worker.ledger, **values)

    @contextmanager
    def transaction(self, database: Connection) -> Iterator[None]:
        if database.execute("SELECT WHERE to_regclass('campussync.fences') IS NULL").rowcount:
            leases.create_fences(database)
        self._worker.lease.raise_fence(database)
        with fenced(database, self._worker.lease):
            yield

    def group(self, group_id: str) -> Group | None:
        with self._lock:
            as_of = self._plan.applied_to if changes_groups(self._plan.applied_to >> 32) else None
            if self._groups_as_of != as_of:
                self._groups, self._groups_as_of, self._has_every_group = {}, as_of, False
            if group_id not in self._groups and not self._has_every_group:
                wants_all = len(self._groups) >= _MOST_GROUPS_SINGLY
                found = mirror.groups(self._worker.ledger, self._plan, None if wants_all else group_id)
                self._groups |= {group_id: None} | found
                self._has_every_group = wants_all
            return self._groups.get(group_id)

    def is_leaving(self, group_id: str) -> bool:
        in_the_end = self._groups_in_the_end.get(group_id)
        return bool(self.group(group_id)) and not (in_the_end and in_the_end.active)

    def was_open(self, group_id: str) -> bool:
        return bool(self._query("was_open", key=group_id))

    def persons(self, ids: Collection[str]) -> Mapping[str, Person]:
        rows = self._query("of_other_feeds", feed="", kind=PERSONS, keys=list(ids)) if ids else []
        return {key: decode(PERSONS, value) for key, value in rows}

    def roles_of(self, person_id: str) -> Mapping[str, Sequence[Membership]]:
        lists = self._members_in_the_end(None, f"{person_id}\t")
        found = {key: [each for each in unpack(lists[key]) if each.member == person_id] for key in lists}
        return {key: roles for key, roles in found.items() if roles}

    def handles(self, kind: str, ids: Sequence[str]) -> Mapping[str, str]:
        return dict(self._query("handles", kind=kind, keys=list(ids)))

    def children(self, group_id: str) -> Sequence[str]:
        return self._children.get(group_id, ())

    @cached_property
    def _children(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for key, group in self._groups_in_the_end.items():
            found[group.parent].append(key)
        return found

    @cached_property
    def _groups_in_the_end(self) -> dict[str, Group]:
        groups = {key: decode(GROUPS, value) for key, value in self._query("of_kind", kind=GROUPS, key=None, mark="")}
        for change in self._pending(GROUPS):
            groups.pop(change.old_key or change.key, None)
            groups |= {change.key: change.after} if change.after else {}
        renames = Renames({}, self._new_ids)
        return {key: renames.group(group) for key, group in groups.items()} if self._new_ids else groups

    def in_term(self, term_id: str) -> Mapping[str, Group]:
        groups, found = self._groups_in_the_end, dict[str, Group]()
        keys = [key for key, group in groups.items() if (group.term or group.parent) == term_id]
        while keys:
            found |= {key: groups[key] for key in keys}
            keys = [each for key in keys for each in self.children(key) if not groups[each].term and each not in found]
        return {key: group for key, group in found.items() if group.is_taught}

    def cross_lists(self) -> Mapping[str, str]:
        return self._cross_lists

    @cached_property
    def _cross_lists(self) -> dict[str, str]:
        return _links(self._members_in_the_end(None, _LINK_MARK))

    def former_cross_lists(self) -> Mapping[str, str]:
        return self._former_cross_lists

    @cached_property
    def _former_cross_lists(self) -> dict[str, str]:
        rows = self._query("of_kind", kind=MEMBERSHIPS, key=None, mark=_LINK_MARK)
        return _links({key: decode(MEMBERSHIPS, value) for key, value in rows})

    def members(self, group_id: str) -> Sequence[Membership]:
        return unpack(self._members_in_the_end(group_id, "")[group_id])

    def _members_in_the_end(self, key: str | None, mark: str) -> dict[str, Members]:
        """Of one group, or of all whose text has this mark."""
        lists, renames = defaultdict[str, Members](dict), Renames({}, self._new_ids)
        for group, value in self._query("of_kind", kind=MEMBERSHIPS, key=key, mark=mark):
            members = decode(MEMBERSHIPS, value)
            lists[self._new_ids.get(group, group)] |= renames.members(members)
        for change in self._pending(MEMBERSHIPS, key, mark):
            for seat in change.drops:
                lists[change.key].pop(seat, None)
            lists[change.key] |= change.puts
        return lists

    @cached_property
    def _new_ids(self) -> dict[str, str]:
        return {change.old_key: change.key for change in self._pending(GROUPS) if change.old_key}

    def _pending(self, kind: str, key: str | None = None, mark: str = "") -> list[Change]:
        """A repair changes nothing in the mirror."""
        values = {"run_id": self._plan.run_id, "after": self._plan.applied_to, "kind": kind, "key": key, "mark": mark}
        return [] if self.is_repair else list(decoded(self._query("pending", **values)).values())

    def _query(self, name: str, **values: Any) -> list[Any]:
        with self._lock:
            return self._worker.ledger.execute(mirror.SQL[name], values, prepare=False).fetchall()
