"""The target on Oracle, beside a site's own CIS."""

import json
import re
import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import TypeAdapter
from pydantic_core import to_json

from campussync.core.database import load_queries
from campussync.core.database.dialects import Rejected, oracle_text
from campussync.core.database.dialects.source import Row
from campussync.core.errors import CampusSyncError, PermanentError, TransientError
from campussync.flows.backfill.adapters.base import STATUSES, Target
from campussync.flows.backfill.adapters.errors import commits_by_itself, cut_off, partly_committed, refused, uncallable
from campussync.flows.backfill.domain.models import Locked, Mark, NewRecord, Precedence, Record, Refused
from campussync.flows.backfill.settings import PROCEDURES, BackfillSettings

if TYPE_CHECKING:
    from campussync.core.database.dialects.oracle import Oracle

SQL = {
    name: text
    for part in ("record", "queue", "verify")
    for name, text in load_queries(__file__, f"oracle/{part}").items()
}

_LONGEST_NOTE = 1000  # In characters, so that it fits a VARCHAR2(4000).
_WRITERS_KEY = "campussync,enqueue"  # No subject's number holds a comma.
_NO_SAVEPOINT, _DOES_NOT_COMPILE = 1086, 6550
# What would meet any record: a missing or invalid object, or a missing grant.
_NOT_THE_RECORDS_FAULT = (904, 942, 1031, 4045, 4063, 4067, 4098, 6508, _DOES_NOT_COMPILE, 41900)
# These count anywhere in an error, since a procedure's handler or a link may have wrapped them.
_NO_QUOTA = re.compile(r"ORA-0(1536|1950)")
_BROKEN_LINK = re.compile(r"ORA-(01017|02019|02085|28000|28001)")
_LINK_IS_DOWN = re.compile(r"ORA-(0(1033|1034|1089|2020|2049|2050|2068|3113|3114|3135|3150)|12[156]\d\d|285\d\d)")
_LOCKED = re.compile(r"ORA-(00054|30006)")
_OUTPUT_TYPES = {"text": "VARCHAR2(32767)", "error": "VARCHAR2(32767)", "number": "NUMBER", "date": "DATE"}
_is_true = TypeAdapter(bool).validate_python


def installation(*, with_queue: bool) -> list[str]:
    parts = ("queue", "order") if with_queue else ("order",)
    text = "".join((Path(__file__).parent / f"sql/oracle/install_{part}.sql").read_text("utf-8") for part in parts)
    statements = oracle_text.statements(re.sub(r"^--.*\n", "", text, flags=re.MULTILINE))
    # ORA-00955 and ORA-01408 say that the name is taken, or that those columns have an index.
    return [
        oracle_text.tolerating(each, 955, 1408) if re.match("CREATE (TABLE|INDEX|PROCEDURE)", each) else each
        for each in statements
    ]


def script() -> str:
    return oracle_text.script(installation(with_queue=False))


class OracleTarget(Target):
    source: "Oracle"

    def __init__(self, source: "Oracle", settings: BackfillSettings) -> None:
        self.source, self.settings = source, settings
        self.procedures = {role: settings.procedure(role) for role in PROCEDURES}

    def _rows(self, name: str, /, **values: Any) -> list[Row]:
        return [tuple(record.values()) for record in self._records(name, **values)]

    def _records(self, name: str, /, **values: Any) -> list[dict[str, Any]]:
        return list(map(converted, self.source.records(SQL[name], _bound(values))))

    def _change(self, name: str, /, **values: Any) -> int:
        return self.source.execute(SQL[name], _bound(values))

    def identity(self) -> str:
        [(schema,)] = self._rows("schema")
        return f"{schema} in {self.source.identity()}"

    def is_installed(self) -> bool:
        return self.source.may("SELECT", "subject_backfill_state")

    def install(self) -> bool:
        """CIS's own tables and procedures are the site's, so they are never created here."""
        try:
            self.source.define(installation(with_queue=not self.source.may("SELECT", "subject_backfill_queue")))
        except Rejected as refusal:
            advice = (
                "Installing takes CREATE TABLE, CREATE VIEW and a quota and, for a new queue, CREATE SEQUENCE and "
                "CREATE PROCEDURE. Beside a queue that exists, its owner can instead run what "
                "`campussync backfill install --sql --dialect oracle` prints."
            )
            raise PermanentError(f"{refusal} {advice}", detail=refusal.detail) from None
        return False

    def missing_procedures(self) -> list[str]:
        missing = []
        for role, (name, _) in self.procedures.items():
            try:
                self.source.execute(self._block("compile_call", role, "NULL"))
            except Rejected:
                missing.append(name)
        return missing

    def enqueue(self, records: Iterable[NewRecord]) -> list[int]:
        remaining, all_ids = iter(records), []
        with self.source.transaction():
            self.lock_keys([_WRITERS_KEY])  # Two writers would commit their ids out of order.
            while page := list(islice(remaining, 500)):
                rows = [{name: value for name, value in each._asdict().items() if name != "keys"} for each in page]
                ids = self.source.insert_many(SQL["insert_record"], rows)
                used = [{"id": id, "key": key} for id, each in zip(ids, page, strict=True) for key in each.keys]
                self.source.execute_many(SQL["insert_used_key"], used)
                all_ids += ids
        return all_ids

    @contextmanager
    def transaction(self) -> Iterator[None]:
        try:
            with self.source.transaction(self.settings.call_timeout):
                yield
        except TransientError as error:
            if _LOCKED.match(error.detail or ""):
                raise Locked("Another transaction in CIS holds a lock that it needs.", detail=error.detail) from None
            raise

    @contextmanager
    def attempt(self) -> Iterator[None]:
        self.source.execute("SAVEPOINT attempt")
        try:
            yield
            # A deferred constraint would otherwise fail the commit, too late to blame the record.
            self._write("CIS", "SET CONSTRAINTS ALL IMMEDIATE", {})
        except Refused:
            try:
                self.source.execute("ROLLBACK TO SAVEPOINT attempt")
            except Rejected as refusal:
                if refusal.code == _NO_SAVEPOINT:
                    raise partly_committed("One of CIS's procedures", refusal.detail) from None
                raise
            raise

    def claim(self, ids: Sequence[int]) -> dict[int, Record]:
        locked = [record_id for record_id in ids if self._rows("lock_record", id=record_id)]
        return {record_id: Record(*row) for record_id in locked for row in self._rows("claim", id=record_id)}

    def precedence(self, ids_by_key: Mapping[str, int], besides: Sequence[int] = ()) -> dict[str, Precedence]:
        """Nothing is pipelined here, so the keys are all one record's."""
        rows = self._rows("precedence", id=max(ids_by_key.values(), default=0), keys=list(ids_by_key))
        return {row[0]: Precedence(*row) for row in rows}

    def mark(self, marks: Sequence[Mark]) -> None:
        for each in marks:
            outcome = {"status": STATUSES[each.state], "detail": each.detail, "applied_keys": list(each.applied_keys)}
            self._change("mark", id=each.id, **outcome, **each.note._asdict())

    def lock_keys(self, keys: Collection[str]) -> None:
        """Always in one order, so workers cannot deadlock."""
        self.source.execute_many(SQL["lock_key"], [{"key": key} for key in sorted(keys)])

    def call(self, role: str, **values: str | int | None) -> None:
        name, parameters = self.procedures[role]
        binds = {f"the_{value}": values[value] for value in parameters}
        self._write(name.upper(), self._block("call", role, ":the_{}"), binds)

    def _block(self, statement: str, role: str, argument: str) -> str:
        """PL/SQL that calls a procedure, with a variable for each OUT parameter."""
        name, parameters = self.procedures[role]
        arguments = [f"{parameter} => {argument.format(value)}" for value, parameter in parameters.items()]
        variables, checks = [], []
        for number, (parameter, kind) in enumerate(self.settings.outputs(role).items()):
            variable = f"output_{number}"
            arguments.append(f"{parameter} => {variable}")
            variables.append(f"{variable} {_OUTPUT_TYPES[kind]};")
            if kind == "error":
                checks.append(SQL["check_output"].format(variable=variable, name=name.upper()))
        parts = {"arguments": ", ".join(arguments), "variables": " ".join(variables), "checks": " ".join(checks)}
        declaration = f"DECLARE {parts['variables']}" if variables else ""
        return SQL[statement].format(name=name, declaration=declaration, **parts)

    def _write(self, name: str, statement: str, binds: dict[str, Any]) -> None:
        started = time.monotonic()
        try:
            self.source.execute(statement, binds)
        except Rejected as refusal:
            raise blame(name, refusal) from None
        except TransientError:
            # The driver reports its timeout as one of several errors, by whether the session survived it.
            if time.monotonic() - started >= self.settings.call_timeout:
                raise cut_off(name, self.settings.call_timeout) from None
            raise


def blame(procedure: str, refusal: Rejected) -> CampusSyncError:
    words, code = refusal.detail or "", f"ORA-{refusal.code:05}"
    if "ORA-00034 in effect" in words:  # Our own check after the call.
        return partly_committed(procedure, words)
    if "ORA-00034" in words:  # Anywhere in them: a handler may have wrapped it in an error of its own.
        return commits_by_itself(procedure, words)
    if found := _NO_QUOTA.search(words):
        return PermanentError(f"{procedure} has no quota left in a tablespace ({found[0]}). Raise it.", detail=words)
    if found := _BROKEN_LINK.search(words):
        return PermanentError(f"{procedure} uses a database link that is set up wrongly ({found[0]}).", detail=words)
    if found := _LINK_IS_DOWN.search(words):
        return TransientError(f"{procedure} uses a database link that does not answer ({found[0]}).", detail=words)
    if not refusal.code or refusal.code in _NOT_THE_RECORDS_FAULT:
        return uncallable(procedure, code if refusal.code else "the driver refused", words)
    raised = re.match(r"ORA-20\d{3}: (.*?)(?=\nORA-|\Z)", words, flags=re.DOTALL)
    return refused(procedure, raised[1].strip() if raised else None, code, words)


def _bound(values: dict[str, Any]) -> dict[str, Any]:
    """A list goes as one JSON array, because an IN list stops at 1,000."""
    notes = {name: values[name][:_LONGEST_NOTE] for name in ("message", "detail") if values.get(name)}
    return {name: json.dumps(value) if isinstance(value, list) else value for name, value in values.items()} | notes


def converted(record: dict[str, Any]) -> dict[str, Any]:
    """Oracle's SQL has no arrays and no booleans, and the driver drops time zones, so times are fetched in UTC."""
    record = {name: v.replace(tzinfo=UTC) if isinstance(v, datetime) else v for name, v in record.items()}
    # The driver parses a column of the JSON type or with an IS JSON check, and gives bytes for any other BLOB.
    for name in record.keys() & {"previous_data", "new_data", "keys"}:
        if isinstance(value := record[name], bytes):
            record[name] = value.decode(errors="replace")
        elif not isinstance(value, str | None):
            record[name] = to_json(value).decode()
    if "keys" in record:
        archived = record.pop("archived_keys", None)
        record["keys"] = archived.split(",") if archived else sorted(json.loads(record["keys"] or "[]"))
    if "title" in record:
        record["title"] = record["title"] or ""
    return record | {flag: _is_true(record[flag]) for flag in ("mailed", "active") if record.get(flag) is not None}
