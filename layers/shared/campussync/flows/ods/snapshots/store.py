"""What any way of keeping snapshots must do."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from datetime import datetime


@dataclass(frozen=True)
class Snapshot:
    name: str
    taken_at: datetime


class SnapshotStore(ABC):
    database: str

    @abstractmethod
    def snapshots(self) -> list[Snapshot]:
        """The finished snapshots of this database that this stack took, and no others."""

    @abstractmethod
    def take(self, name: str) -> bool:
        """Begin the snapshot unless it has begun, and say whether it is finished."""

    @abstractmethod
    def delete(self, name: str) -> None: ...

    @abstractmethod
    def has_database(self, name: str) -> bool: ...

    @abstractmethod
    def restore(self, snapshot: str, name: str, run_id: str) -> bool:
        """Like `take`, for a new database. It refuses a name that anything but this run has taken."""

    def newest_first(self) -> list[Snapshot]:
        return sorted(self.snapshots(), key=lambda snapshot: snapshot.taken_at, reverse=True)
