"""Finds the rows in which a table of the ODS differs from the source. Verify and compare capture both use it."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from campussync.core.database import load_queries, one
from campussync.flows.ods import relations, row_hashes
from campussync.flows.ods.checksums import Grouping, Sums, own_hashes
from campussync.flows.ods.context import Context
from campussync.flows.ods.domain import rules
from campussync.flows.ods.domain.models import Bound, Shape
from campussync.flows.ods.publishing import applying
from campussync.flows.ods.publishing.applying import Batch
from campussync.flows.ods.relations import names, quote

SQL = load_queries(__file__, "narrowing")
_MOST_HASHES = 1_000_000
"""They are written into statements."""


class TooLarge(Exception):
    """It differs, and without a key is too large to compare row by row."""


@dataclass(frozen=True)
class Checked:
    """One range of a table, summed on both sides."""

    context: Context
    grouping: Grouping
    relation: str
    low: Bound
    high: Bound
    ours: Sums
    theirs: Sums | None
    """None if the source has no checksums, so that all its rows must be read."""

    @property
    def rows(self) -> int:
        return sum(count for count, _ in self.ours.values())

    @property
    def agrees(self) -> bool:
        return self.ours == self.theirs

    def fetch(self, into: str) -> Batch | None:
        """Make a batch that would mend the range. None if none is needed after all."""
        reader, target, shape = self.context.reader, self.context.target, self.grouping.shape
        if not shape.key:
            return self._fetch_whole(into)
        ours = _select(shape, self.relation, self.low, self.high)
        if self.theirs is None:
            rows = reader.rows(shape, self.low, self.high)
        else:
            unlike = {group for group, _ in self.ours.items() ^ self.theirs.items()}
            ours, rows = (
                self.grouping.only(ours, unlike),
                reader.grouped_rows(self.grouping, self.low, self.high, unlike),
            )
        applying.receive(target, shape, rows, with_existence=False, into="theirs")
        values = (quote(c.name) for c in shape.columns)
        keys = {quote(column.name) for column in shape.key}
        parts = {
            "values": ", ".join(f"coalesce(b.{v}, t.{v}) AS {v}" if v in keys else f"b.{v}" for v in values),
            "first": quote(shape.key[0].name),
            "same_key": f"({names(shape.key, 't.')}) = ({names(shape.key, 'b.')})",
        }
        target.execute(SQL["unlike"].format(into=into, ours=ours, **parts))
        return Batch(f"pg_temp.{into}") if relations.has_rows(target, f"pg_temp.{into}") else None

    def _fetch_whole(self, into: str) -> Batch | None:
        reader, target, shape = self.context.reader, self.context.target, self.grouping.shape
        is_sure = self.theirs is not None and self.grouping.hashes == own_hashes(shape)
        if is_sure and rules.is_too_large_to_merge(shape):
            raise TooLarge
        if is_sure:
            return fetch_without_key(self.context, shape, self.relation, self.rows, into)
        applying.receive(target, shape, reader.rows(shape, None, None), with_existence=False, into=into)
        if self.grouping.sums(target, f"TABLE pg_temp.{into}") == self.ours:
            return None
        if rules.is_too_large_to_merge(shape):
            raise TooLarge
        return Batch(f"pg_temp.{into}")


def check(context: Context, shape: Shape, relation: str, low: Bound = None, high: Bound = None) -> Checked:
    """Call it while writing to the ODS, in a snapshot of the source."""
    [size] = one(context.target.execute("SELECT pg_relation_size(%s)", [relation]))
    size = min(size, context.settings.chunk_mb * 2**20) if low or high else size
    grouping = Grouping.for_size(shape, context.reader.hashes(shape), size)
    with ThreadPoolExecutor(1) as beside:  # Both servers work at once.
        ours = beside.submit(grouping.sums, context.target, _select(shape, relation, low, high))
        theirs = context.reader.checksum(grouping, low, high)
    return Checked(context, grouping, relation, low, high, ours.result(), theirs)


def fetch_without_key(context: Context, shape: Shape, relation: str, rows: int, into: str) -> Batch:
    """Make a batch that would mend a table of about so many rows. If it can, it leaves out those that agree."""
    if unlike := _unlike_hashes(context, shape, relation, rows):
        grouping, (ours, theirs) = row_hashes.grouping(shape), unlike
        wanted, within = context.reader.grouped_rows(grouping, None, None, theirs), grouping.among(ours)
    else:
        wanted, within = context.reader.rows(shape, None, None), "true"
    applying.receive(context.target, shape, wanted, with_existence=False, into=into)
    return Batch(f"pg_temp.{into}", within)


def _unlike_hashes(context: Context, shape: Shape, relation: str, rows: int) -> tuple[list[int], list[int]] | None:
    """Ours and the source's. None if they cannot be listed, or are too many."""
    if not (list_theirs := context.reader.lister(shape)):
        return None
    ours, theirs = list[int](), list[int]()
    with ThreadPoolExecutor(1) as beside:
        for listing in row_hashes.Listing.covering(shape, rows):
            here = beside.submit(listing.read, context.target, f"TABLE {relation}")
            there = list_theirs(listing)
            for hash_, is_ours in row_hashes.unlike(here.result(), there):
                (ours if is_ours else theirs).append(hash_)
                if len(ours) + len(theirs) > _MOST_HASHES:
                    return None
    return ours, theirs


def _select(shape: Shape, relation: str, low: Bound, high: Bound) -> str:
    return f"SELECT * FROM {relation} WHERE {relations.between([column.name for column in shape.key], low, high)}"
