"""The flow's rows in the ledger: the messages of a run's current round, when mail was sent, and what differed."""

from datetime import datetime
from typing import Literal, NamedTuple

from psycopg.types.json import Json

from campussync.core.database import Connection, load_queries, one
from campussync.flows.backfill.domain.models import Message

SQL = load_queries(__file__, "store")


def replace_round(ledger: Connection, run_id: str, messages: list[Message]) -> None:
    """Any message of the last round that SQS still has will find nothing to do."""
    with ledger.transaction():
        ledger.execute(SQL["drop_messages"], {"run_id": run_id})
        rows = [(run_id, message.number, message.task, Json(message.partitions)) for message in messages]
        ledger.cursor().executemany(SQL["add_message"], rows)


def take(ledger: Connection, run_id: str, numbers: list[int]) -> list[Message]:
    """Those of these messages that still have work in them."""
    return [Message(*row) for row in ledger.execute(SQL["take_messages"], {"run_id": run_id, "numbers": numbers})]


def take_unclaimed(ledger: Connection, run_id: str, besides: list[int]) -> list[Message]:
    """Some messages of the round that no consumer has received yet."""
    return [Message(*row) for row in ledger.execute(SQL["take_unclaimed"], {"run_id": run_id, "numbers": besides})]


def report(ledger: Connection, run_id: str, numbers: list[int], state: Literal["sent", "working", "done"]) -> None:
    ledger.execute(SQL["report_messages"], {"run_id": run_id, "numbers": numbers, "state": state})


def outstanding(ledger: Connection, run_id: str) -> tuple[int, float]:
    """How many messages are not done, and for how many seconds no consumer has been heard from."""
    count, silence = one(ledger.execute(SQL["outstanding"], {"run_id": run_id}))
    return count, float(silence)


def close_round(ledger: Connection, run_id: str) -> bool:
    """Drop the run's messages, unless a consumer is still at work on one."""
    if ledger.execute(SQL["being_worked"], {"run_id": run_id}).rowcount:
        return False
    ledger.execute(SQL["drop_messages"], {"run_id": run_id})
    return True


def mails_this_hour(ledger: Connection) -> int:
    """Nobody else can send one until the transaction ends."""
    ledger.execute(SQL["forget_old_mails"], prepare=False)
    return ledger.execute("SELECT FROM backfill_mails").rowcount


def note_mail(ledger: Connection) -> None:
    ledger.execute("INSERT INTO backfill_mails DEFAULT VALUES")


class Difference(NamedTuple):
    how: str
    run_id: str
    at: datetime


def last_difference(ledger: Connection, key: str) -> Difference | None:
    """What the latest verify found wrong with this subject."""
    return next(map(Difference._make, ledger.execute(SQL["last_difference"], {"key": key})), None)
