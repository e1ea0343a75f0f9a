"""What waits in the transcripts flow, and whether its services can be reached."""

import asyncio
from datetime import UTC, date, datetime
from functools import partial

from campussync.core.calls import Call
from campussync.core.database import one
from campussync.core.health import Health, Hit, Waiting, problems
from campussync.core.health.doctor import Check, same_systems
from campussync.core.health.problems import Problem
from campussync.core.masking import mask
from campussync.core.remedies import Remedy
from campussync.flows.transcripts import operations, recovery
from campussync.flows.transcripts.domain.models import FLOW, SendArguments
from campussync.flows.transcripts.settings import TranscriptsSettings


def waiting(call: Call) -> Waiting:
    """The transfers that wait for a decision, and those that a decision has left for a run to send."""
    query = "SELECT count(*), min(sent_at) FROM transcript_transfers WHERE state = 'unknown'"
    count, oldest = one(call.ledger.execute(query))
    resolve = Remedy((FLOW, "show", "--unknown"), "Resolve them", "/transcripts")
    found = [Problem("unknown", "transfers", f"{_transcripts(count)} may or may not have arrived.", resolve)]
    check = partial(recovery.check, call.ledger, call.configuration.settings(FLOW, TranscriptsSettings))
    found = [*problems.foreseen(FLOW, check, "No transcript can be sent."), *(found if count else [])]
    for college, lost, first, last in call.ledger.execute(operations.SQL["awaiting_run"]):
        what = f"{_transcripts(lost)} of college {college} did not arrive, and must be sent again."
        found.append(Problem("to send", f"college {college}", what, _send(college, first, last)))
    return Waiting(count, oldest, found)


def _transcripts(count: int) -> str:
    return f"{count:,} transcript{'' if count == 1 else 's'}"


def _send(college: str, first: date, last: date) -> Remedy:
    window = {"teachingSchoolMISCode": college, "afterDate": str(first), "beforeDate": str(last)}
    return SendArguments.model_validate(window).remedy()


def search(call: Call, text: str) -> list[Hit]:
    """Transfers with this id, or of the student with this CCCID."""
    return [_hit(row, text) for row in operations.show(call, operations.ShowArguments(transfer=text, student=text))]


def _hit(row: operations.Transfer, typed: str) -> Hit:
    key, college, day = row["id"], row["teachingSchoolMISCode"], row["transferDate"]
    remedy = None
    if row["state"] == "unknown":
        remedy = Remedy((FLOW, "resolve", key, "--reason", "...", "--delivered"), "Resolve them", "/transcripts")
    elif row["state"] in ("failed", "left out") and college and day:
        remedy = _send(college, day, day)
    cccid = row["cccid"] or ""
    detail, masked = (
        f"Student {student}, from college {college} to {row['homeSchoolMISCode']}. {row['cause'] or ''}".strip()
        for student in (cccid, cccid if cccid.lower() == typed.strip().lower() else mask(cccid))
    )
    return Hit("transfer", key, row["state"], detail, remedy, row["runId"], row["sentAt"], key, masked)


def checks(call: Call) -> list[Check]:
    """Checks the token, the Exchange's list and the way to eTranscript. It sends no transcript."""
    settings = call.configuration.settings(FLOW, TranscriptsSettings)
    return [
        same_systems(FLOW, partial(recovery.check, call.ledger, settings)),
        Check(
            "Token and the Exchange's list",
            lambda: asyncio.run(_list_a_page(settings)),
            "Check token_url, client_id, client_secret and exchange_url, and the functions' route to them.",
        ),
        Check(
            "eTranscript answers",
            lambda: asyncio.run(_reach_etranscript(settings)),
            "Check etranscript_url, and the functions' route to it.",
        ),
    ]


async def _list_a_page(settings: TranscriptsSettings) -> None:
    # Imported here to keep the HTTP client out of every other operation's start-up.
    from campussync.flows.transcripts.adapters import services
    from campussync.flows.transcripts.adapters.paging import Cursor

    today = str(datetime.now(UTC).date())
    window = SendArguments.model_validate({"teachingSchoolMISCode": "ZZ1", "afterDate": today, "beforeDate": today})
    async with services.connect(settings) as connected:
        await connected.transfers(window).read(Cursor(size=1), 1)


async def _reach_etranscript(settings: TranscriptsSettings) -> None:
    from campussync.flows.transcripts.adapters.async_client import AsyncHttpClient

    async with AsyncHttpClient("eTranscript", timeout=10) as client:
        await client.send("OPTIONS", settings.etranscript_url)


HEALTH = Health(waiting, checks, search)
