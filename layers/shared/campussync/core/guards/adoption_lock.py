"""While a flow's systems are being adopted, nothing else is, and the configuration stays as it is."""

from collections.abc import Iterator
from contextlib import contextmanager

from campussync.core.database import Connection, one
from campussync.core.errors import Conflict

_LOCK = "hashtext('campussync.adoption')"


@contextmanager
def held(ledger: Connection) -> Iterator[None]:
    """The session holds it, since adopting commits in steps."""
    if not one(ledger.execute(f"SELECT pg_try_advisory_lock({_LOCK})"))[0]:
        raise Conflict("Nothing was changed: an adoption or a push is under way. Look again when it has ended.")
    try:
        yield
    finally:
        if not ledger.closed:
            ledger.execute(f"SELECT pg_advisory_unlock({_LOCK})")


def keep_out(ledger: Connection) -> None:
    """Until this transaction ends. It waits for an adoption that is under way."""
    ledger.execute(f"SELECT pg_advisory_xact_lock({_LOCK})")
