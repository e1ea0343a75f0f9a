"""Each row's hash, by which two copies of a table with no key are compared without sending its rows."""

import struct
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from campussync.core.database import Connection
from campussync.flows.ods.checksums import Grouping, Hashes, own_hashes
from campussync.flows.ods.domain.models import Shape

Packed = dict[int, bytes]
"""Hashes, eight bytes each, in packs that are small enough for the processor's cache."""
_PACKS = 1024
_ROWS_AT_ONCE = 4_000_000


def grouping(shape: Shape) -> Grouping:
    """A group for each hash."""
    row = own_hashes(shape).row
    return Grouping(shape, Hashes(key=row, row=row), 2**63)


@dataclass(frozen=True)
class Listing:
    """The hashes of one share of a table's rows. Equal rows are in the same share."""

    shape: Shape
    number: int
    among: int

    @classmethod
    def covering(cls, shape: Shape, rows: int) -> list["Listing"]:
        among = 1 + rows // _ROWS_AT_ONCE
        return [cls(shape, number, among) for number in range(among)]

    def read(self, database: Connection, rows: str) -> Packed:
        """`rows` is a SELECT of the shape's columns. Call it in a transaction."""
        query = f"""
            SELECT hash & {_PACKS - 1}, string_agg(int8send(hash), '')
            FROM (SELECT {grouping(self.shape).group} AS hash FROM ({rows}) AS r OFFSET 0) AS hashed
            WHERE (hash & {_PACKS - 1}) % {self.among} = {self.number} GROUP BY 1
        """
        database.execute("SET LOCAL enable_sort = off")  # The planner expects few rows to be in the share.
        packed: Packed = dict(database.execute(query, binary=True, prepare=False).fetchall())
        database.execute("SET LOCAL enable_sort TO DEFAULT")
        return packed


def unlike(ours: Packed, theirs: Packed) -> Iterator[tuple[int, bool]]:
    """The hashes that the two sides do not have equally often: once for each side that has it, and whether ours."""
    for pack in ours.keys() | theirs.keys():
        here, there = (_unpacked(side.get(pack, b"")) for side in (ours, theirs))
        if (len(here), sum(here)) != (len(there), sum(there)):
            counts = Counter(here)
            for hash_, count in counts.items() ^ Counter(there).items():
                yield hash_, counts[hash_] == count


def like_any(shape: Shape, rows: str) -> str:
    """A condition on a row that is called r. It holds if the row is one of `rows`, and for hardly any other."""
    row = own_hashes(shape).row
    return f"{row} IN (SELECT {row} FROM ({rows}) AS r)"


def _unpacked(packed: bytes) -> tuple[int, ...]:
    return struct.unpack(f">{len(packed) // 8}q", packed)
