"""The public interface of a scheduling system. A site's own target imports all that it needs from here.

Most subclass `RecordTarget`. The class is registered under the entry point `campussync.sections.targets`, and the
entry's name is its `kind` in the configuration. `campussync.flows.sections.contract` tests one.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import ClassVar, Generic, Protocol, TypeVar

from campussync.core.config.secrets import reveal
from campussync.core.config.settings import Secret, ServiceUrl
from campussync.core.database import Connection
from campussync.core.errors import PermanentError, TransientError
from campussync.core.models import Strict
from campussync.flows.sections.domain import differences
from campussync.flows.sections.domain.differences import Difference
from campussync.flows.sections.domain.models import (
    Batch,
    Holding,
    Instructor,
    Key,
    Meeting,
    Receipt,
    Rejection,
    Scope,
    Section,
    Written,
)

__all__ = [
    "Batch",
    "Difference",
    "Fence",
    "Holding",
    "Instructor",
    "Key",
    "Meeting",
    "PermanentError",
    "Receipt",
    "RecordTarget",
    "Rejection",
    "Scope",
    "Secret",
    "Section",
    "ServiceUrl",
    "Target",
    "TargetSettings",
    "TransientError",
    "Written",
    "reveal",
]

ENTRY_POINTS = "campussync.sections.targets"


class TargetSettings(Strict):
    """The `target` table of the configuration. A target's own keys are the fields of its subclass."""

    kind: str


Settings = TypeVar("Settings", bound=TargetSettings)


class Fence(Protocol):
    """Keeps a worker that has stalled from writing after its successor has begun."""

    def check(self, database: Connection) -> None:
        """For a target that is a PostgreSQL database with fences: call it inside each write transaction."""

    def request(self, seconds: float, receipts: Mapping[Key, Receipt]) -> AbstractContextManager[None]:
        """Around each call that writes these sections, and that takes at most this long.

        The receipts are stored first. If the call may still be under way when the block ends, no one writes
        until twice `seconds` has passed.
        """

    def accept(self, receipts: Mapping[Key, Receipt | None]) -> None:
        """These sections were read back and are right. Each one's receipts are replaced by this one, or by none."""


class Target(ABC, Generic[Settings]):
    """Raise TransientError for an outage and PermanentError for what needs a person. Neither loses a change."""

    settings_model: ClassVar[type[TargetSettings]] = TargetSettings
    batch_size: ClassVar[int] = 200
    takes_whole_courses: ClassVar[bool] = False
    """With each section, a batch then has the others of its course. Combined sections always come together."""
    adopts: ClassVar[bool] = False
    """It matches sections to records that others made, so a first write of each is planned beforehand."""

    def __init__(self, settings: Settings, scope: Scope) -> None:
        self.settings, self.scope = settings, scope

    def connect(self) -> AbstractContextManager[object]:
        """Every other method is called inside this block."""
        return nullcontext()

    @abstractmethod
    def identity(self) -> str:
        """Which installation this is, such as its host name. If it changes, the flow is held. It holds no secret."""

    def probe(self) -> str | None:
        """For the doctor: raise unless it looks ready for a write. It changes nothing, and may give a remark."""
        self.compare(Batch({}))
        return None

    def prepare(self) -> None:
        """Create whatever a write needs. It is never called for a dry run, a comparison or the doctor."""

    def place(self, key: Key, section: Section | Holding) -> tuple[str, ...]:
        """Where the section belongs. Moving it elsewhere counts as a deletion, for the guard."""
        return ()

    @abstractmethod
    def sections_in(self, term: str, campuses: Collection[str]) -> Mapping[Key, Holding]:
        """Each section of this term that campussync put there. `campuses` are those that PeopleSoft has in it."""

    @abstractmethod
    def compare(self, batch: Batch) -> list[Difference]:
        """How what the system really holds differs from the batch. It changes nothing."""

    @abstractmethod
    def preview(self, batch: Batch) -> Written:
        """What `write` would do. It changes nothing."""

    @abstractmethod
    def write(self, batch: Batch, fence: Fence) -> Written:
        """On return, each section of the batch is right in the system, or is among the rejected."""


class RecordTarget(Target[Settings]):
    """A system that keeps a record for each section. Only what differs is saved, and each save is read back."""

    timeout: ClassVar[float] = 60
    """The longest that one `save` can take, in seconds."""
    ignored_fields: ClassVar[Collection[str]] = ()
    """Those of `differences.FIELDS` that the system does not keep."""

    @abstractmethod
    def read(self, keys: Collection[Key]) -> Mapping[Key, Section]:
        """Those of these sections that the system holds now, with meetings and instructors in order."""

    @abstractmethod
    def keys_in(self, term: str) -> Collection[Key]:
        """Leave out records that campussync did not make: `verify` deletes any of these that PeopleSoft lacks."""

    @abstractmethod
    def save(self, sections: Mapping[Key, Section], deletions: Collection[Key]) -> Mapping[Key, Rejection]:
        """Create or replace each section, and remove the deletions. Return those that were refused, with why."""

    def sections_in(self, term: str, campuses: Collection[str]) -> Mapping[Key, Holding]:
        return {key: section.holding() for key, section in self.read(self.keys_in(term)).items()}

    def compare(self, batch: Batch) -> list[Difference]:
        return self._differences(batch, self.read([*batch.sections, *batch.deletions]))

    def preview(self, batch: Batch) -> Written:
        return _planned(batch, self.compare(batch))

    def write(self, batch: Batch, fence: Fence) -> Written:
        held = self.read([*batch.sections, *batch.deletions])
        plan = _planned(batch, self._differences(batch, held))
        if not (plan.upserted or plan.deleted):
            return plan
        sent = Batch(
            {
                key: differences.respecting_owner(batch.sections[key], held.get(key), self.scope)
                for key in plan.upserted
            },
            {key: batch.deletions[key] for key in plan.deleted},
        )
        with fence.request(self.timeout, {key: Receipt(self.place(key, each)) for key, each in sent.sections.items()}):
            rejected = dict(self.save(sent.sections, plan.deleted))
        for each in self.compare(sent):
            if each.kind != "targetOwned":
                detail = f"Its {each.field} should be {each.peoplesoft!r}, and is {each.target!r}."
                rejected.setdefault(each.key, Rejection("The target accepted it, but does not show it.", detail))
        return Written(plan.upserted - rejected.keys(), plan.deleted - rejected.keys(), rejected)

    def _differences(self, batch: Batch, held: Mapping[Key, Section]) -> list[Difference]:
        return [each for each in differences.of_batch(batch, held, self.scope) if each.field not in self.ignored_fields]


def _planned(batch: Batch, found: list[Difference]) -> Written:
    keys = {each.key for each in found if each.kind != "targetOwned"}
    return Written(keys & batch.sections.keys(), keys & batch.deletions.keys())
