"""Which of a source table's columns may be copied."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field

from campussync.flows.ods.domain.models import Shape


@dataclass(frozen=True)
class Selection:
    """What the configuration says of one table. Columns are named in lower case."""

    excluded: frozenset[str] = frozenset()
    accepted: frozenset[str] = frozenset()
    only: frozenset[str] = frozenset()
    hashed: frozenset[str] = frozenset()
    where: str | None = None
    hash_key: str | None = None
    """A reference to the secret."""
    secret_elsewhere: frozenset[str] = frozenset()
    """A table that a pattern has picked up may be someone's copy of one with exclusions."""
    resembles: str | None = None
    """Another table, of which this new one has every column, and whose rows or columns are not all copied."""

    @property
    def secret(self) -> frozenset[str]:
        """The columns whose values must not reach the ODS."""
        return self.excluded | self.hashed

    def is_secret(self, column: str) -> bool:
        return column in self.secret or (bool(self.only) and column not in self.only)

    def held_back(self, shape: Shape) -> list[str]:
        return [] if self.only else sorted(shape.excluded.keys() - self.excluded)

    def hides_more_than_it_names(self, shape: Shape) -> bool:
        return bool(self.where or self.only or self.held_back(shape))

    def known_after(self, shape: Shape) -> list[str]:
        """The columns that someone has decided about, once the table has this shape in the ODS."""
        return [*(column.name.lower() for column in shape.columns), *sorted(self.excluded)]


@dataclass(frozen=True)
class LeftOut:
    """Contains the name of each column that stays at the source."""

    selection: Selection
    known: Callable[[], Collection[str] | None]
    """What `Selection.known_after` last gave, or None for a new table."""
    unreadable: Collection[str] = ()
    generated_from: Mapping[str, Collection[str]] = field(default_factory=dict)

    def __contains__(self, column: object) -> bool:
        selection = self.selection
        if column in selection.excluded:
            return True
        if selection.only or column in selection.hashed:
            return column not in selection.only | selection.hashed
        is_namesake = column in selection.secret_elsewhere
        is_in_doubt = (is_namesake or bool(selection.secret)) and column not in selection.accepted
        if not (is_in_doubt or column in self.unreadable):
            return False
        if (known := self.known()) is None:
            made_from = self.generated_from.get(str(column), ())
            return is_in_doubt and (is_namesake or not selection.secret.isdisjoint(made_from))
        return column not in known
