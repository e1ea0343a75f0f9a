"""Which source and ODS the flow works with, as the ledger remembers them. `pairing` is what they know of each other."""

from campussync.core import identities
from campussync.core.database import Connection
from campussync.core.errors import Halt
from campussync.flows.ods import relations
from campussync.flows.ods.models import FLOW
from campussync.flows.ods.sources import SourceReader


def configured(reader: SourceReader, target: Connection) -> dict[str, str]:
    found = {"source": reader.identity(), "target": relations.identity(target)}
    if found["source"] == found["target"]:
        raise Halt("ods.source and ods.target are the same database.")
    return found


def require_same(ledger: Connection, reader: SourceReader, target: Connection, *, pin: bool) -> dict[str, str]:
    found = configured(reader, target)
    identities.require_same(ledger, FLOW, found, pin=pin)
    return found
