"""Shows that the soak can fail: it is run on a copy of the project from which one safeguard has been removed."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from campussync import project


class Safeguard(NamedTuple):
    flow: str
    """The one flow that is driven."""
    fault: str
    faults: int
    """The kind of fault that it guards against, and how many of them are injected."""
    promise: str
    """The kind of violation that its removal must bring."""
    file: str
    text: str
    replacement: str


SAFEGUARDS = {
    "in-doubt": Safeguard(
        "transcripts",
        "service failed after committing",
        12,
        "twice",
        "flows/transcripts/adapters/services.py",
        'return CallResult("in doubt", str(error)',
        'return CallResult("turned away", str(error)',
    ),
    "known-good-answer": Safeguard(
        "transcripts",
        "tick repeated",
        40,
        "lost",
        "flows/transcripts/domain/answers.py",
        "if reply.status == 204 or (reply.status in _DONE and says_sent and not _complains(fields)):",
        "if reply.ok:",
    ),
    "sendable-status": Safeguard(
        "transcripts",
        "tick repeated",
        6,
        "different",
        "flows/transcripts/domain/records.py",
        "if not (status in settings.sendable_statuses or is_our_own):",
        "if False:",
    ),
    "batch-replay": Safeguard(
        "transcripts",
        "ledger restored",
        1,
        "twice",
        "flows/transcripts/recovery.py",
        "        _replay(ledger, settings)\n",
        "",
    ),
    "lost-report": Safeguard(
        "transcripts",
        "ledger restored",
        1,
        "lost",
        "flows/transcripts/sql/store.sql",
        "AND (NOT reported OR sent_at <",
        "AND (NOT reported OR false AND sent_at <",
    ),
    "sending-mark": Safeguard(
        "transcripts",
        "worker killed",
        60,
        "twice",
        "flows/transcripts/sql/store.sql",
        "SET state = 'unknown', cause = 'Its worker died",
        "SET state = 'failed', cause = 'Its worker died",
    ),
    "one-transaction": Safeguard(
        "backfill",
        "connection cut",
        25,
        "lost",
        "flows/backfill/adapters/scripts.py",
        "values), *map(self._call",
        'values), "COMMIT; BEGIN", *map(self._call',
    ),
    "plan-check": Safeguard(
        "backfill",
        "message repeated",
        25,
        "twice",
        "flows/backfill/adapters/sql/postgresql/pipeline.sql",
        "(SELECT count(*) FROM advanced) = cardinality($3)",
        "(SELECT count(*) FROM advanced) >= 0",
    ),
    "key-spelling": Safeguard(
        "backfill",
        "worker frozen",
        10,
        "lost",
        "flows/backfill/domain/order.py",
        "map(normal_key, (entry.subject_key",
        "map(str, (entry.subject_key",
    ),
    "backfill-counter": Safeguard(
        "backfill",
        "target restored",
        1,
        "unnoticed",
        "flows/backfill/systems.py",
        "{ROLE: InCis(cis)}",
        "{}",
    ),
    "applied-check": Safeguard(
        "backfill",
        "message repeated",
        15,
        "lost",
        "flows/backfill/workers/processor.py",
        'record.state == "ready" or',
        'record.state in ("ready", "applied") or',
    ),
    "turn-check": Safeguard(
        "backfill",
        "message repeated",
        25,
        "out of order",
        "flows/backfill/domain/order.py",
        "    for key, last_applied, _ in places:",
        "    return None\n    for key, last_applied, _ in places:",
    ),
    "ods-commit-first": Safeguard(
        "ods",
        "connection cut",
        25,
        "lost",
        "flows/ods/publishing/publisher.py",
        "                publication.complete(found, swaps)",
        "                for shape, handles in publication.purge:\n"
        "                    context.reader.source.delete_from_log(context.reader.log(shape), handles)\n"
        "                publication.complete(found, swaps)",
    ),
    "ods-all-tables-at-once": Safeguard(
        "ods",
        "tick repeated",
        3,
        "torn",
        "flows/ods/publishing/moments.py",
        "for name, logged in counts.items():",
        "for name, logged in [each for each in counts.items() if each[1]][:1]:",
    ),
    "sections-commit-first": Safeguard(
        "sections",
        "connection cut",
        20,
        "lost",
        "flows/sections/replication/audit.py",
        "        replicator.carry(batch)\n",
        "        _acknowledge(replicator, [handle for key in batch for handle in rows.pop(key, ())])\n"
        "        replicator.carry(batch)\n",
    ),
    "sections-one-consumer": Safeguard(
        "sections",
        "second stack",
        1,
        "unnoticed",
        "flows/sections/replication/systems.py",
        "continuity.Guard(self.ledger, FLOW, found, copies)",
        "continuity.Guard(self.ledger, FLOW, found)",
    ),
    "sections-repair": Safeguard(
        "sections",
        "target restored",
        1,
        "lost",
        "flows/sections/steps/verify.py",
        "            _repair(step, term, found)\n",
        "",
    ),
    "exact-purge": Safeguard(
        "ods",
        "tick repeated",
        10,
        "lost",
        "core/database/dialects/postgresql.py",
        'f"DELETE FROM {log.table} WHERE {among(handles)}"',
        "f\"DELETE FROM {log.table} WHERE ctid <= '{max((handle[1] for handle in handles), key=eval)}'\"",
    ),
    "fence": Safeguard(
        "sections",
        "worker frozen",
        20,
        "out of order",
        "core/runs/leases.py",
        'if not database.execute(SQL["check_fence"], asdict(self)).rowcount:',
        "if False:",
    ),
    "resend-batch": Safeguard(
        "roster",
        "connection cut",
        25,
        "lost",
        "flows/roster/applying/batches.py",
        "    total = Tally(plan.planned)",
        "    plan.update(worker.ledger, applied_to=plan.sent_to)\n    total = Tally(plan.planned)",
    ),
    "roster-replay": Safeguard(
        "roster",
        "ledger restored",
        1,
        "lost",
        "flows/roster/recovery.py",
        "missing.append(entry)",
        "pass",
    ),
    "oldest-first": Safeguard(
        "roster",
        "worker frozen",
        15,
        "lost",
        "flows/roster/sources/inbox.py",
        "return sorted(found)",
        "return sorted(found, reverse=True)",
    ),
    "deletion-limit": Safeguard(
        "roster",
        "connection cut after a commit",
        15,
        "destroyed",
        "core/guards/limits.py",
        "if self.percent == 100:",
        "if True:",
    ),
    "ledger-counter": Safeguard(
        "roster",
        "ledger restored",
        1,
        "unnoticed",
        "core/guards/counters.py",
        "Break.OWNER_RESTORED if mark.value > after.sent else None",
        "None",
    ),
    "target-counter": Safeguard(
        "sections", "target restored", 1, "unnoticed", "core/guards/continuity.py", ", **self.copies}", "}"
    ),
    "one-stack": Safeguard(
        "sections", "second stack", 1, "unnoticed", "core/guards/continuity.py", ", **self.copies}", "}"
    ),
    "sweeper": Safeguard(
        "ods",
        "execution stopped",
        3,
        "left running",
        "operations/lifecycle.py",
        'if status == "RUNNING" or (',
        "if status or (",
    ),
    "redaction": Safeguard(
        "ods",
        "connection cut",
        8,
        "leaked",
        "core/failures.py",
        "raise (Transient if is_retryable(cause) else Permanent)(message) from None",
        "raise",
    ),
    "detail-for-operators": Safeguard(
        "transcripts",
        "connection cut in an API call",
        8,
        "leaked",
        "api/gateway.py",
        "shows_detail=is_signed and for_operators",
        "shows_detail=True",
    ),
    "ending-status": Safeguard(
        "ods",
        "execution stopped",
        10,
        "false success",
        "operations/lifecycle.py",
        "status = run.stopping_as or (",
        "status = (",
    ),
    "health-from-problems": Safeguard(
        "transcripts",
        "execution stopped",
        10,
        "false health",
        "operations/status.py",
        '"needs you" if status.needs or status.silent else "recovering" if found else "ok"',
        '"ok"',
    ),
    "true-moment": Safeguard(
        "ods",
        "worker killed",
        40,
        "false health",
        "flows/ods/publishing/publisher.py",
        "Moment(context.now())",
        "Moment(context.now().replace(year=2100))",
    ),
    "ods-check": Safeguard(
        "ods",
        "ods tampering",
        8,
        "false success",
        "flows/ods/verifying/verifying_tables.py",
        "if checked.agrees:",
        "if True:",
    ),
    "sections-check": Safeguard(
        "sections",
        "sections tampering",
        1,
        "false success",
        "flows/sections/steps/verify.py",
        "for term in _terms(step, settings):",
        "for term in []:",
    ),
    "backfill-check": Safeguard(
        "backfill",
        "backfill tampering",
        1,
        "false success",
        "flows/backfill/steps/verify.py",
        "settled.items() if how}",
        "settled.items() if False}",
    ),
    "exchange-check": Safeguard(
        "transcripts",
        "transcripts tampering",
        3,
        "false success",
        "flows/transcripts/sql/store.sql",
        "AND (NOT reported OR sent_at <",
        "AND (NOT reported OR false AND sent_at <",
    ),
    "drift-stands": Safeguard(
        "roster",
        "roster tampering",
        2,
        "false health",
        "flows/roster/finalize.py",
        "if left := different - repaired:",
        "if left := 0:",
    ),
    "cut-over-hold": Safeguard(
        "roster",
        "roster cut-over and undo",
        1,
        "destroyed",
        "flows/roster/domain/cut_over.py",
        "if number and (not total or",
        "if False and (not total or",
    ),
    "undo-to-what-was-found": Safeguard(
        "roster",
        "roster cut-over and undo",
        1,
        "lost",
        "flows/roster/planning/undoing.py",
        "was = change.before or change.found",
        "was = change.before",
    ),
    "newest-snapshot": Safeguard(
        "ods",
        "ods snapshot and restore",
        4,
        "false success",
        "flows/ods/snapshots/__init__.py",
        "return name or ours[0]",
        "return name or ours[-1]",
    ),
    "freeze-one-snapshot": Safeguard(
        "ods",
        "ods freeze",
        40,
        "torn",
        "flows/ods/freezing.py",
        "ISOLATION LEVEL REPEATABLE READ",
        "ISOLATION LEVEL READ COMMITTED",
    ),
}


def mutated(safeguard):
    """The text of its file without it."""
    source = (project.PACKAGE / safeguard.file).read_text(encoding="utf-8")
    assert source.count(safeguard.text) == 1, f"{safeguard.file} no longer has exactly one {safeguard.text!r}"
    return source.replace(safeguard.text, safeguard.replacement)


def is_caught(name, seed):
    safeguard, root = SAFEGUARDS[name], project.root()
    with tempfile.TemporaryDirectory(prefix="campussync-mutant-") as scratch:
        copy = Path(scratch)
        for folder in ("layers", "functions", "statemachines"):
            shutil.copytree(root / folder, copy / folder, ignore=shutil.ignore_patterns("__pycache__"))
        for template in root.glob("template*.yaml"):
            shutil.copy(template, copy)
        package = copy / project.PACKAGE.relative_to(root)
        (package / safeguard.file).write_text(mutated(safeguard), encoding="utf-8")
        options = f"--seed {seed} --faults {safeguard.faults} --flows {safeguard.flow} --hurry"
        result = subprocess.run(
            [sys.executable, "-m", "tests.soak", *options.split(), "--only", safeguard.fault, "--evidence", scratch],
            env=os.environ | {"PYTHONPATH": str(package.parent)},
            cwd=root,
            stdout=subprocess.PIPE,
            text=True,
        )
    caught = [line for line in result.stdout.splitlines() if line.startswith(f"VIOLATION {safeguard.promise}:")]
    print(f"Without {name}: {caught[0][:200]}" if caught else f"Without {name}: NOT CAUGHT\n{result.stdout}")
    return bool(caught)
