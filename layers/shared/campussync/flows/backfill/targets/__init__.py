"""The databases that can hold the queue and CIS."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, cast

from campussync.core import dialects
from campussync.core.dialects.postgresql import PostgreSQL
from campussync.flows.backfill.settings import BackfillSettings
from campussync.flows.backfill.targets.base import Target
from campussync.flows.backfill.targets.oracle import OracleTarget
from campussync.flows.backfill.targets.postgresql import PostgresTarget

if TYPE_CHECKING:
    from campussync.core.dialects.oracle import Oracle

__all__ = ["ROLE", "Target", "borrow"]

ROLE = "CIS database"


@contextmanager
def borrow(settings: BackfillSettings) -> Iterator[Target]:
    with dialects.borrow(settings.database, f"the {ROLE}") as source:
        if isinstance(source, PostgreSQL):
            yield PostgresTarget(source.connection, settings)
        else:
            yield OracleTarget(cast("Oracle", source), settings)
