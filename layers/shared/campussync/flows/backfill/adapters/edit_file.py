"""Reads a file of subject edits into queue records, as the Subject Management API would write them."""

import gzip
import re
import zlib
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from functools import lru_cache, partial
from typing import IO, Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, model_validator
from pydantic.alias_generators import to_camel
from pydantic_core import from_json, to_json

from campussync.core.errors import BadInput
from campussync.core.models import Arguments, parse, plain_name
from campussync.flows.backfill.domain.models import NewRecord
from campussync.flows.backfill.domain.rules import TERM
from campussync.flows.backfill.domain.subjects import Subject

MAX_EDITS = 250_000
MAX_LINE = 100_000
_FAULTS_TO_NAME = 10


def _capitals(value: Any) -> Any:
    return value.strip().upper() if isinstance(value, str) else value


def _term(value: str) -> str:
    if not re.fullmatch(TERM, value):
        raise ValueError("must be a year and FA, JA, SP or SU, such as 2028FA")
    return value


class Line(Arguments):
    process_type: Annotated[
        Literal["DE", "BD", "SR", "SD", "MR", "MS", "PMS", "PCS"] | None, BeforeValidator(_capitals)
    ] = None
    term: Annotated[str, BeforeValidator(_capitals), AfterValidator(_term)] | None = None
    backfill_cis: bool = True
    previous: Subject | None = None
    new: Subject | None = None

    @model_validator(mode="after")
    def _has_a_subject(self) -> "Line":
        if not (self.new or (self.previous and self.process_type in ("DE", "BD", "SR", "SD"))):
            raise ValueError('needs "new" or, to delete a proposal, "previous" and "processType": "DE"')
        return self


_NAMES = {plain_name(name): name for name in Line.model_fields}


def read(file: IO[str], default_term: str, details: Iterable[str] = ()) -> Iterator[NewRecord]:
    """The file's records. If any line is wrong, it ends by raising BadInput, which names the first few.

    `details` are the further fields that have a column in CIS.
    """
    faults, count = [], 0
    fields = frozenset([*map(to_camel, Subject.model_fields), *details])
    try:
        for number, text in enumerate(iter(partial(file.readline, MAX_LINE), ""), 1):
            if len(text) == MAX_LINE or number > 2 * MAX_EDITS or (count := count + bool(text.strip())) > MAX_EDITS:
                raise BadInput(f"Line {number}: a file may have {MAX_EDITS:,} edits of {MAX_LINE:,} characters each.")
            if count == 1 and re.match(r"\s*(\[\s*(\{|$)|\{\s*$)", text):
                raise BadInput("Nothing was queued: put one edit on each line, as `jq -c '.[]'` does for an array.")
            try:
                if text.strip():
                    yield _record(text, default_term, fields)
            except BadInput as error:
                faults.append(f"line {number}: {error}")
                if len(faults) == _FAULTS_TO_NAME:
                    break
    except UnicodeDecodeError:
        raise BadInput("Nothing was queued: the file is not UTF-8 text. Save it as UTF-8.") from None
    except (gzip.BadGzipFile, zlib.error, EOFError):
        raise BadInput("Nothing was queued: gzipped is not a whole gzip file.") from None
    if faults:
        raise BadInput("\n  ".join(["Nothing was queued:", *faults]))


def _require_no_misspelling(side: str, subject: Subject | None, fields: frozenset[str]) -> None:
    """Unknown fields pass through, so a misspelt one would leave its subject without a state, relatives or units."""
    for name, value in ((subject and subject.model_extra) or {}).items():
        is_state = name == "status" and str(value).strip().lower() in ("approved", "proposed")
        meant = "state" if is_state else _nearest_field(name[:80], fields)
        if subject and meant and plain_name(meant) not in map(plain_name, subject.model_fields_set):
            raise BadInput(f"{side}: unknown field {name[:80]!r}; did you mean {meant!r}?")


@lru_cache(maxsize=1024)
def _nearest_field(name: str, fields: frozenset[str]) -> str | None:
    known = {plain_name(each): each for each in fields}
    return None if name in known else next((known[each] for each in get_close_matches(name, known, 1, 0.85)), None)


def _record(text: str, default_term: str, fields: frozenset[str]) -> NewRecord:
    try:
        data = from_json(text.strip(), allow_inf_nan=False)
    except ValueError as error:
        raise BadInput(f"is not one JSON object on one line ({str(error).replace('line 1 ', '')})") from None
    if not isinstance(data, dict):
        raise BadInput("must be a JSON object, one edit to a line")
    given = {_NAMES.get(plain_name(name), name): value for name, value in data.items() if value not in (None, "", {})}
    line = parse(Line, given)
    subjects = [subject for subject in (line.new, line.previous) if subject]
    for side in ("previous", "new"):
        _require_no_misspelling(side, getattr(line, side), fields)
    previous, new = (to_json(given[side]).decode() if side in given else None for side in ("previous", "new"))
    return NewRecord(
        subject_key=subjects[0].subject_key,
        subject_type=subjects[0].subject_type,
        process_type=line.process_type,
        backfill_cis="Y" if line.backfill_cis else "N",
        term=line.term or default_term,
        previous_data=previous,
        new_data=new,
        keys=sorted({key for subject in subjects for key in subject.named_keys()}),
    )
