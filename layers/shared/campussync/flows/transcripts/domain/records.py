"""What a row of the Exchange's list is: sendable, already sent, withheld, faulty, or not this run's."""

from collections.abc import Mapping
from hashlib import sha256
from types import MappingProxyType
from typing import Any
from zoneinfo import ZoneInfo

from campussync.flows.transcripts.domain import exact_json, spellings
from campussync.flows.transcripts.domain.answers import FAILURE_STATUSES, quotable, status_of
from campussync.flows.transcripts.domain.models import Listed, SendArguments
from campussync.flows.transcripts.settings import TranscriptsSettings

MAX_RECORD_BYTES = 2**20


def classify(
    row: Any,
    window: SendArguments,
    settings: TranscriptsSettings,
    zone: ZoneInfo,
    failed: Mapping[str, bool] = MappingProxyType({}),
) -> Listed:
    """`failed` has the transfers that the ledger knows did not arrive, and whether each was once called delivered."""
    record, names = row if isinstance(row, dict) else {}, settings.fields
    transfer_id, student = _identifier(record.get(names.id)), _identifier(record.get(names.student))
    teaching, home = _college(record.get(names.teaching_college)), _college(record.get(names.home_college))
    day = spellings.record_day(record.get(names.date), zone)
    key = transfer_id or f"(no id {sha256(ascii(row).encode()).hexdigest()[:12]})"

    def listed(**verdict: Any) -> Listed:
        return Listed(key, student, home, day, **verdict)

    is_elsewhere = teaching and teaching != window.college
    if is_elsewhere or (day and not window.after_date <= day <= window.before_date):
        asked = f"college {window.college}" if is_elsewhere else f"{window.after_date} to {window.before_date}"
        cause = f"Left out: the run was for {asked}."
        left_out = listed(outcome="foreign", cause=cause, left_out_id=key, teaching_college=teaching)
        return left_out._replace(transfer_id=f"(college {teaching}) {key}")  # It must not displace a row of ours.

    status = status_of(record, names.status)
    # The Exchange shows what we last told it, and that is no reason to hold back what did not arrive.
    is_our_own = key in failed and (status in FAILURE_STATUSES or (failed[key] and status in settings.sent_statuses))
    if status in settings.sent_statuses and not is_our_own:
        return listed(already_sent=True)
    if status in settings.ignored_statuses:
        return listed(outcome="skipped", cause=f"Its status, {quotable(status)}, is in ignored_statuses.")
    if not (transfer_id and student and teaching and home and day):
        needed = (names.id, names.student, names.teaching_college, names.home_college, names.date)
        values = (transfer_id, student, teaching, home, day)
        lacking = ", ".join(name for name, value in zip(needed, values, strict=True) if not value)
        return listed(outcome="failed", cause=f"The record has no valid {lacking}.")
    if not (status in settings.sendable_statuses or is_our_own):
        advice = "Add it to sendable_statuses to send such transfers, or to sent_statuses or ignored_statuses."
        cause = f"Not sent, as its status is {quotable(status)}. {advice}"
        shown = "".join(filter(str.isprintable, status[:200]))
        return listed(
            outcome="failed", cause=cause, withheld=True, withheld_as=shown, shows_failure=status in FAILURE_STATUSES
        )
    if (text := exact_json.write(row)) is None:
        return listed(outcome="failed", cause="The record holds NaN, an infinity or broken Unicode.")
    if len(text) > MAX_RECORD_BYTES:
        return listed(outcome="failed", cause="The record is larger than 1 MB.")
    return listed(record=text.decode())


def _identifier(value: Any) -> str | None:
    text = str(value).strip() if type(value) in (str, int) else ""
    # An id becomes a segment of the status URL, where dots alone would change the path.
    return text if text.strip(".") and len(text) <= 200 and text.isprintable() else None


def _college(value: Any) -> str | None:
    """An Exchange that keeps its codes as numbers drops the zeros of 001."""
    try:
        return spellings.college(str(value).strip().zfill(3) if str(value).strip().isdecimal() else value)
    except ValueError:
        return None
