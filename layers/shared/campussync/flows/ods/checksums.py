"""Checksums of groups of rows, which the source and the ODS compute alike.

Rows are grouped by a hash of their key, so one pass narrows scattered changes as well as clustered ones.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from campussync.core.database import Connection
from campussync.flows.ods.domain.models import Column, Shape
from campussync.flows.ods.relations import quote

Sums = dict[int, tuple[int, int]]
"""Each group's number of rows, and the total of their hashes."""
MODULUS = 2**62
_BYTES_PER_GROUP = 4096
_MOST_GROUPS = 2**17
"""More would narrow better, but no longer fit in the processor's cache."""
_DIRECT = {
    "integer": "hashint4extended({0}, {1})",
    "smallint": "hashint2extended({0}, {1})",
    "bigint": "hashint4extended(({0} >> 32)::int, hashint8extended({0}, {1}))",
    "numeric(": "hashint4extended(({0} < 0)::int, hash_numeric_extended({0}, {1} * 8))",
}
"""Writing a value as text is slow. A type's own hash is not, but may leave out a part, such as the sign."""


class Hashes(NamedTuple):
    """PostgreSQL's SQL for two bigints, made from a row that is called r."""

    key: str
    row: str
    total: str = f"(sum({{}}) % {MODULUS})::bigint"
    """The aggregate for a group's rows."""


def own_hashes(shape: Shape) -> Hashes:
    """The fastest, which only another PostgreSQL shares. The last keeps rows that exchange a value from cancelling."""
    return Hashes(_hash(shape.key), f"hashint4extended(0, {_hash(shape.columns)})")


@dataclass(frozen=True)
class Grouping:
    shape: Shape
    hashes: Hashes
    groups: int
    """A power of two."""

    @classmethod
    def for_size(cls, shape: Shape, hashes: Hashes, size: float) -> "Grouping":
        wanted = min(int(size // _BYTES_PER_GROUP), _MOST_GROUPS - 1) if shape.key else 0
        return cls(shape, hashes, 1 << wanted.bit_length())

    def sums(self, database: Connection, rows: str) -> Sums:
        """`rows` is a SELECT of the shape's columns. Call it in a transaction."""
        total = self.hashes.total.format(self.hashes.row)
        database.execute("SET LOCAL work_mem = '128MB'")
        query = f"SELECT {self.group}, count(*), {total} FROM ({rows}) AS r GROUP BY 1"
        found = database.execute(query, binary=True, prepare=False)  # Prepared, a condition would keep its 'today'.
        sums = {group: (count, total) for group, count, total in found.fetchall()}
        database.execute("SET LOCAL work_mem TO DEFAULT")
        return sums

    def only(self, rows: str, groups: Collection[int]) -> str:
        return f"SELECT * FROM ({rows}) AS r WHERE {self.among(groups)}"

    def among(self, groups: Collection[int]) -> str:
        """A condition on a row that is called r."""
        return f"{self.group} = ANY ('{{{','.join(map(str, groups))}}}'::bigint[])" if groups else "false"

    @property
    def group(self) -> str:
        return f"(({self.hashes.key}) & {self.groups - 1})" if self.groups > 1 else "0::bigint"


def _hash(columns: Sequence[Column]) -> str:
    return " # ".join(f"coalesce({_hash_of(column, seed)}, 0)" for seed, column in enumerate(columns, 1))


def _hash_of(column: Column, seed: int) -> str:
    value = f"r.{quote(column.name)}"
    has_fixed_scale = column.type.startswith("numeric(") and column.type.endswith(")")
    if direct := _DIRECT.get("numeric(" if has_fixed_scale else column.type):
        return direct.format(value, seed)
    if column.type == "bpchar":  # The cast would drop its trailing spaces.
        value = f"ROW({value})"
    return f'hashtextextended({value}::text COLLATE "C", {seed})'
