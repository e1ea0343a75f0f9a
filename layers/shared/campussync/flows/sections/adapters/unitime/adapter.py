"""Reads UniTime's export, sends what differs, and reads again until the export shows each change."""

import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import groupby

from lxml import etree

from campussync.core import batches
from campussync.core.batches import Rejected
from campussync.core.errors import PermanentError
from campussync.core.guards import identities
from campussync.flows.sections.adapters.unitime import planning, readiness, snapshot
from campussync.flows.sections.adapters.unitime.catalog import Catalog
from campussync.flows.sections.adapters.unitime.classes import Context
from campussync.flows.sections.adapters.unitime.client import Exchange
from campussync.flows.sections.adapters.unitime.elements import Element
from campussync.flows.sections.adapters.unitime.instructors import HiddenInstructors
from campussync.flows.sections.adapters.unitime.offerings import Change
from campussync.flows.sections.adapters.unitime.settings import Place, Session, UniTimeSettings
from campussync.flows.sections.adapters.unitime.snapshot import Snapshot
from campussync.flows.sections.domain.differences import Difference
from campussync.flows.sections.domain.models import Batch, Holding, Key, Receipt, Section, Written
from campussync.flows.sections.target import Fence, Target

_NEW_OFFERINGS_PER_REQUEST = 25
_MOST_SENDS = 3  # An offering may have to be offered first, and linked to its partners last.
_ROUND_SECONDS = 30
"""How long an export serves for comparing, and how long requests go on before they are read back."""
_LONGEST_ROUND_SECONDS = 120
_FRESH_SECONDS = 1
"""An import undoes what a timetabler did to its offering since the export, so an older export is not merged into."""


class UniTime(Target[UniTimeSettings]):
    settings_model = UniTimeSettings
    batch_size = 500
    takes_whole_courses = True
    adopts = True

    @contextmanager
    def connect(self) -> Iterator[None]:
        self.exchange = Exchange(self.settings)
        self._rooms: dict[Session, Element] = {}
        self._contexts: dict[Session, Context | None] = {}
        with self.exchange.http:
            yield

    def identity(self) -> str:
        return identities.of_service(self.exchange.url)

    def probe(self) -> str | None:
        return readiness.examine(self.exchange, self.settings)

    def place(self, key: Key, section: Section | Holding) -> Place:
        return self.settings.place_of(key, section)

    def sections_in(self, term: str, campuses: Collection[str]) -> Mapping[Key, Holding]:
        found: dict[Key, Holding] = {}
        for session, campus in {self.settings.session_of(term, each): each for each in sorted(campuses)}.items():
            context = self._read(session)
            # Where several campuses share a session, a class's own is unknown.
            is_shared = sum(self.settings.session_of(term, each) == session for each in campuses) > 1
            for offering in context.snapshot.offerings.values() if context else ():
                holding = Holding(None, *snapshot.controlling_course(offering), campus=None if is_shared else campus)
                ids = (each.get("id", "") for each in snapshot.classes_of(offering))
                found |= {key: holding for key in map(Key.from_id, filter(snapshot.is_ours, ids)) if key.term == term}
        return found

    def compare(self, batch: Batch) -> list[Difference]:
        return [each for change in self._plan(replace(batch, may_overwrite=True)) for each in change.differences]

    def preview(self, batch: Batch) -> Written:
        changes = self._plan(batch)
        return _outcome(batch, changes, changes)

    def write(self, batch: Batch, fence: Fence) -> Written:
        receipts = dict(batch.receipts)
        batch = replace(batch, receipts=receipts)
        sent: dict[Place, list[bytes]] = defaultdict(list)
        errors: dict[Place, Rejected] = {}
        first: list[Change] = []
        while True:
            self._contexts = {session: each for session, each in self._contexts.items() if _age(each) < _ROUND_SECONDS}
            started = time.monotonic()
            changes = self._plan(batch)
            # A plan asks again about every offering that still waits, so a slow one is not repeated as soon.
            seconds = min(max(_ROUND_SECONDS, 4 * (time.monotonic() - started)), _LONGEST_ROUND_SECONDS)
            first = first or changes
            for change in changes:
                _give_up_if_stuck(change, sent[change.place], errors.get(change.place))
            fence.accept(_settled(batch, changes))
            if not (waiting := [change for change in changes if change.document is not None]):
                written = _outcome(batch, first, changes)
                untouched = {key for change in changes if not sent[change.place] for key in change.keys}
                written.lost = {key: how for key, how in written.lost.items() if key not in untouched}
                return written
            for group in self._fresh_requests(batch, waiting, seconds):
                for change in group:
                    sent[change.place].append(_serialized(change))
                if group[0].document is not None:
                    errors |= {
                        change.place: error
                        for change, error in batches.isolate(group, lambda part: self._send(part, fence, receipts))
                    }

    def _fresh_requests(self, batch: Batch, waiting: list[Change], seconds: float) -> Iterator[list[Change]]:
        """One round of requests. An offering that exists is merged anew if its export has aged meanwhile."""
        planned, latest, ends = dict(self._contexts), dict(self._contexts), time.monotonic() + seconds
        for group in _requests(waiting):
            session = group[0].place.session
            if not group[0].is_new and _age(latest[session]) > _FRESH_SECONDS:
                latest[session] = self._read_to_send(session, planned[session])
            self._contexts.pop(session, None)
            if (context := latest[session]) and context is not planned[session] and not group[0].is_new:
                yield [planning.plan_again(batch, context, group[0])]
            else:
                yield group
            if time.monotonic() > ends:
                return

    def _send(self, changes: Sequence[Change], fence: Fence, receipts: dict[Key, Sequence[Receipt]]) -> None:
        """After an error the log proves nothing, as UniTime reports changes that it has rolled back."""
        merges = [each for change in changes for each in change.classes.values() if each.is_new or each.changes]
        session, in_doubt = changes[0].place.session, {each.key: each.receipt_while_sending() for each in merges}
        documents = [each for change in changes for each in (change.document, change.deletion) if each is not None]
        with fence.request(self.settings.timeout, in_doubt):
            error = self.exchange.send(session, documents, with_links=changes[0].with_links)
        if not error and (timeless := [each.id for each in merges if each.unassigns]):
            with fence.request(self.settings.timeout, in_doubt):
                error = self.exchange.unassign(session, timeless)
        for each in merges:
            elsewhere = [receipt for receipt in receipts.get(each.key, ()) if receipt.place != each.place]
            receipts[each.key] = [*elsewhere, in_doubt[each.key] if error else each.receipt_once_sent()]
        if error:
            raise error

    def _plan(self, batch: Batch) -> list[Change]:
        return planning.plan(batch, self.settings, self._read)

    def _read(self, session: Session) -> Context | None:
        if session not in self._contexts:
            self._contexts[session] = None
            if (offerings := self.exchange.export(session, "offerings")) is not None:
                found = Snapshot(offerings, partial(self._export, session))
                self._contexts[session] = self._context(session, found, self._catalog(session), None)
        return self._contexts[session]

    def _read_to_send(self, session: Session, planned: Context | None) -> Context:
        """The offerings come last. Work after them would delay the import, and age them into another export."""
        catalog, preferences = self._catalog(session), self._export(session, "preferences")
        found = Snapshot(
            self._export(session, "offerings"),
            lambda kind: preferences if kind == "preferences" else self._export(session, kind),
        )
        return self._context(session, found, catalog, planned.hidden if planned else None)

    def _catalog(self, session: Session) -> Catalog:
        if session not in self._rooms:
            self._rooms[session] = self._export(session, "roomSharing")
        # The setup is read each time, because an import adds date patterns.
        return Catalog(self._export(session, "sessionSetup"), self._rooms[session])

    def _context(
        self, session: Session, found: Snapshot, catalog: Catalog, earlier: HiddenInstructors | None
    ) -> Context:
        timetable = partial(self._export, session, "timetable")
        hidden = HiddenInstructors(found, timetable, self.exchange.class_info, earlier)
        return Context(self.settings, self.scope, catalog, found, hidden)

    def _export(self, session: Session, kind: str) -> Element:
        if (export := self.exchange.export(session, kind)) is None:
            raise PermanentError(f"UniTime did not export the {kind} of {' '.join(session)}.")
        return export


def _age(context: Context | None) -> float:
    return 0 if context is None else time.monotonic() - context.snapshot.taken_at


def _requests(changes: list[Change]) -> Iterator[list[Change]]:
    """An offering that exists goes alone. If it failed, the next one's commit would delete its unreached classes."""
    yield from ([change] for change in changes if not change.is_new)
    for _, of_session in groupby((change for change in changes if change.is_new), lambda change: change.place.session):
        new = list(of_session)
        yield from (new[at : at + _NEW_OFFERINGS_PER_REQUEST] for at in range(0, len(new), _NEW_OFFERINGS_PER_REQUEST))


def _serialized(change: Change) -> bytes:
    return b"" if change.document is None else etree.tostring(change.document)


def _give_up_if_stuck(change: Change, sent: list[bytes], error: Rejected | None) -> None:
    if change.document is None:
        return
    unexplained = change.differing - change.plan.rejected.keys()
    # With nothing else to send, a class that is rejected by itself does not make its offering go again and again.
    if not unexplained and change.differing and (sent or not _has_sendable_change(change)):
        change.document = None
    elif error:
        change.reject(error.cause, f"{change.place.subject} {change.place.number}: {error.detail}", unexplained)
    elif len(sent) >= _MOST_SENDS or _serialized(change) in sent:
        wrong = [each for each in change.differences if each.key in unexplained]
        detail = " ".join(
            f"{each.key.section} {each.field}: {each.target or 'none'}, not {each.peoplesoft or 'none'}."
            for each in wrong
        )
        change.reject("UniTime accepted its offering, but does not show the change.", detail, unexplained)


def _has_sendable_change(change: Change) -> bool:
    return any(
        each.field not in ("rooms", "times", "meets_with") for each in change.differences if each.kind == "different"
    )


def _settled(batch: Batch, changes: list[Change]) -> dict[Key, Receipt | None]:
    unsettled = {key for change in changes for key in (*change.differing, *change.plan.rejected)}
    receipts = dict.fromkeys(batch.deletions) | {
        key: each for change in changes for key, each in change.receipts.items()
    }
    return {key: receipt for key, receipt in receipts.items() if key not in unsettled}


def _outcome(batch: Batch, first: list[Change], last: list[Change]) -> Written:
    """What differed at first, less what is rejected in the end."""
    rejected = {key: why for change in last for key, why in change.plan.rejected.items()}
    changed = {key for change in first for key in change.differing} - rejected.keys()
    written = Written(changed & batch.sections.keys(), changed & batch.deletions.keys(), rejected)
    for plan in (change.plan for change in first):
        written.created |= plan.created - rejected.keys()
        written.adopted |= plan.adopted - rejected.keys()
        if batch.may_overwrite:
            written.overwritten |= plan.overwritten
            written.lost |= plan.lost
        written.kept += plan.kept
    return written
