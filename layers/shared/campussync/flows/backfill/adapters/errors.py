"""What a procedure's failure means for its record, in every dialect."""

from campussync.core.errors import PermanentError
from campussync.flows.backfill.domain.models import CutOff, PartlyCommitted, Refused


def commits_by_itself(procedure: str, detail: str | None = None) -> PermanentError:
    problem = f"{procedure} commits by itself, which would part a record's effects from its status."
    return PermanentError(f"{problem} Take out its COMMIT or ROLLBACK, or name a copy without one.", detail=detail)


def partly_committed(procedure: str, detail: str | None) -> PartlyCommitted:
    return PartlyCommitted(
        f"{procedure} commits by itself, so CIS may have some or all of this edit. Take out the call that commits. "
        "Then skip the record if CIS has it all, or undo the part and retry.",
        detail=detail,
    )


_IN_WORDS = {
    "InvalidTextRepresentation": "a field has the wrong kind of value, such as a word where units need a number",
    "NumericValueOutOfRange": "a number is too large for its column",
    "StringDataRightTruncation": "a text is too long for its column",
    "UntranslatableCharacter": "a text holds a character that CIS cannot keep, such as NUL",
}


def uncallable(procedure: str, why: str, detail: str | None) -> PermanentError:
    return PermanentError(f"{procedure} cannot be called ({why}). `campussync doctor` may say why.", detail=detail)


def cut_off(procedure: str, seconds: int) -> CutOff:
    return CutOff(
        f"{procedure} did not answer in {seconds} s, so it was cut off and the edit rolled back. "
        "Find what it waits for, or raise call_timeout in [backfill]."
    )


def refused(procedure: str, own_words: str | None, why: str, detail: str | None) -> Refused:
    """Only a procedure's own words are meant for people. The server's may quote a whole row."""
    message = own_words or f"{procedure} could not store the edit ({_IN_WORDS.get(why, why)})."
    return Refused(message[:500], detail=f"{procedure}: {detail}")
