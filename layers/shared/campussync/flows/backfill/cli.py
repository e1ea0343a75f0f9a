"""`campussync backfill`"""

import base64
import zlib
from typing import Annotated, Any, BinaryIO, Literal

import typer

from campussync import display
from campussync.cli import output, running
from campussync.cli.options import AsJson, DryRun, Reason, StackName, group
from campussync.client import Stack
from campussync.core.errors import BadInput, NotFound

app = group("Port queued subject edits into CIS, in order.")

Record = Annotated[int, typer.Argument(metavar="ID", min=1, help="The record's subject_backfill_queue_id.")]
_LARGEST_FILE = 250 * 2**20
_LARGEST_UPLOAD = 4 * 2**20  # In base64, it still fits in Lambda's 6 MB.


@app.command()
def enqueue(
    file: Annotated[typer.FileBinaryRead, typer.Argument(metavar="FILE", help="JSON lines, or - for standard input.")],
    dry_run: DryRun = False,
    stack: StackName = None,
    as_json: AsJson = False,
) -> None:
    """Queue subject edits, as the Subject Management API does. If any line is wrong, none is queued.

    Each line is like {"previous": null, "new": {"subjectKey": "6.1010", "title": "Programming"}}

    Example: campussync backfill enqueue edits.jsonl
    """
    result = Stack(stack).call("backfill.enqueue", gzipped=_packed(file), dryRun=dry_run)
    if as_json:
        output.print_json(result)
    elif ids := result["ids"]:
        output.say(f"Queued {len(ids):,}, as {f'records {ids[0]} to' if ids[1:] else 'record'} {ids[-1]}.")
    else:
        output.say(f"Edits in the file: {result['enqueued']:,}. Nothing was queued.")


def _packed(file: BinaryIO) -> str:
    packer, packed, size = zlib.compressobj(wbits=31), bytearray(), 0
    while len(packed) <= _LARGEST_UPLOAD and size <= _LARGEST_FILE and (block := file.read(2**20)):
        packed += packer.compress(block)
        size += len(block)
    packed += packer.flush()
    if len(packed) > _LARGEST_UPLOAD or size > _LARGEST_FILE:
        raise BadInput(
            "Nothing was queued: the file is over 250 MB, or 4 MB when compressed. "
            "Split it, and queue the parts in order."
        )
    return base64.b64encode(packed).decode()


@app.command()
def run(
    record: Annotated[
        int | None, typer.Option("--id", metavar="N", min=1, help="Only this record, whatever its year.")
    ] = None,
    dry_run: DryRun = False,
    stack: StackName = None,
    as_json: AsJson = False,
) -> None:
    """Apply every record that is ready. It is always safe to run again.

    Example: campussync backfill run --id 42
    """
    running.conclude(running.run(Stack(stack), "backfill", "run", id=record, dryRun=dry_run), as_json)


@app.command()
def verify(stack: StackName = None, as_json: AsJson = False) -> None:
    """Compare each subject in CIS with the last edit that was applied to it. It changes nothing.

    Example: campussync backfill verify
    """
    running.conclude(running.run(Stack(stack), "backfill", "verify"), as_json)


@app.command()
def blocked(
    chain: Annotated[int, typer.Option(metavar="N", min=0, help="How many records to list behind each cause.")] = 20,
    stack: StackName = None,
    as_json: AsJson = False,
) -> None:
    """Show each root cause, with the chain of records that wait behind it.

    Example: campussync backfill blocked --chain 100
    """
    causes = Stack(stack).call("backfill.blocked", chain=chain)
    if as_json:
        output.print_json(causes)
    else:
        print_causes(causes)


def print_causes(causes: list[dict[str, Any]]) -> None:
    if not causes:
        output.say("Nothing is blocked.")
    for cause in causes:
        output.say(f"Record {cause['id']} ({cause['subject']}), {cause['state']}: {display.cell(cause['why'])}")
        for link in cause["chain"]:
            output.say(f"  record {link['id']} ({link['subject']}) waits on {link['on']} for record {link['behind']}")
        if unlisted := cause["blocked"] - len(cause["chain"]):
            output.say(f"  and {unlisted:,} more")
        if cause["command"]:
            output.say(f"  To release: {cause['command']}")


@app.command()
def show(
    subject: Annotated[str, typer.Argument(metavar="SUBJECT", help="A subject number.")],
    limit: Annotated[int, typer.Option(metavar="N", min=1, help="How many of its latest records.")] = 50,
    stack: StackName = None,
    as_json: AsJson = False,
) -> None:
    """Answer "why is my change not in CIS?".

    Example: campussync backfill show 6.1010
    """
    found = Stack(stack).call("backfill.show", subject=subject, limit=limit)
    if not (found["cis"] or found["records"]):
        raise NotFound(f"{found['subject']} is not in CIS, and no edit of it has reached the queue.")
    if as_json:
        output.print_json(found)
        return
    details = {name: value for name, value in (found["cis"] or {}).items() if value is not None}
    output.say(
        f"In CIS: {display.cell(details)}" if details else f"No subject in CIS has the number {found['subject']}."
    )
    if found["difference"]:
        output.say(f"But the last verify found: {found['difference']}")
    if found["records"]:
        output.print_table(found["records"], ["id", "subject", "term", "queuedAt", "state", "why", "command"])


@app.command()
def retry(record: Record, reason: Reason, stack: StackName = None, as_json: AsJson = False) -> None:
    """Make a failed, skipped or unrecognised record ready again. The next run applies it, and then the chain behind it.

    Example: campussync backfill retry 42 --reason "corrected the number"
    """
    _print_decision(Stack(stack).call("backfill.retry", id=record, reason=reason), as_json)


@app.command()
def skip(record: Record, reason: Reason, stack: StackName = None, as_json: AsJson = False) -> None:
    """Leave a record out of CIS. The next run applies the chain behind it.

    Example: campussync backfill skip 42 --reason "entered by mistake"
    """
    _print_decision(Stack(stack).call("backfill.skip", id=record, reason=reason), as_json)


def _print_decision(record: dict[str, Any], as_json: bool) -> None:
    if as_json:
        output.print_json(record)
    else:
        output.say(f"Record {record['id']} is now {record['state']}. {record['why']}")
        output.say("What waited for it goes with the next scheduled run, or `campussync backfill run`.")


@app.command()
def digest(stack: StackName = None, as_json: AsJson = False) -> None:
    """Mail the digest of errors now."""
    running.conclude(running.run(Stack(stack), "backfill", "digest"), as_json)


@app.command()
def install(
    reason: Reason = "Setting up the backfill",
    sql: Annotated[bool, typer.Option("--sql", help="Print the SQL for an empty database, and run nothing.")] = False,
    dialect: Annotated[
        Literal["postgresql", "oracle"], typer.Option(help="With --sql. Oracle's adds to a queue that exists.")
    ] = "postgresql",
    stack: StackName = None,
    as_json: AsJson = False,
) -> None:
    """Create the queue and a working CIS in the configured database.

    Beside a queue that exists, it adds only what keeps the records in order. It replaces no table or procedure.
    """
    if sql:
        from campussync.flows.backfill.adapters import oracle, postgresql

        output.say(oracle.script() if dialect == "oracle" else postgresql.script())
        return
    result = Stack(stack).call("backfill.install", reason=reason)
    if as_json:
        output.print_json(result)
    else:
        what = "the queue and CIS" if result["createdCis"] else "what keeps the existing queue in order"
        output.say(f"Installed {what} in {result['database']}.")


@app.command()
def adopt(reason: Reason, stack: StackName = None, as_json: AsJson = False) -> None:
    """Go on with the configured CIS database, after a move, a restore or a second stack.

    CIS's queue says what has been applied, so nothing is applied twice. Queue again any edit that a restore lost.
    """
    output.print_systems(Stack(stack).call("backfill.adopt", reason=reason), as_json)
    if not as_json:
        output.say("If CIS was restored, it has lost the edits that were queued since its backup: queue them again.")
