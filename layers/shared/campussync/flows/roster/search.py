"""Where one person or group stands: waiting, rejected, imported or removed."""

from collections.abc import Iterator
from itertools import islice

from campussync.core import remedies
from campussync.core.calls import Call
from campussync.core.database import Connection, load_queries
from campussync.core.health import Hit
from campussync.core.masking import mask
from campussync.flows.roster import store
from campussync.flows.roster.domain import previews, spelling
from campussync.flows.roster.domain.ownership import Ownership
from campussync.flows.roster.domain.records import MEMBERSHIPS, PERSONS, Change, decode, label

SQL = load_queries(__file__, "search")

_MOST_MATCHES, _MOST_HITS = 10, 500


def search(call: Call, text: str) -> list[Hit]:
    text = text.removeprefix("<").removesuffix(">") or text  # An address as mail shows it.
    former = _former_holders(call.ledger, text)
    keys = dict.fromkeys([text, *keys_named(call.ledger, text, _MOST_MATCHES), *former])
    hits: list[Hit] = []
    for key in keys:
        hits += [former[key]] if key in former else []
        hits += islice(_hits(call.ledger, key, is_typed=key.casefold() == text.casefold()), _MOST_HITS)
        if len(hits) >= _MOST_HITS:
            break
    return hits[:_MOST_HITS]


def _former_holders(ledger: Connection, text: str) -> dict[str, Hit]:
    """From the changes that plans keep for undo, so for as long as their runs are kept."""
    pattern, found = spelling.pattern(text), {}
    values = {"part": pattern, "whole": f"^{pattern}$", "limit": _MOST_MATCHES}
    for key, feed, run_id, by, at in ledger.execute(SQL["former"], values, prepare=False):
        name, detail = label(PERSONS, key), f"feed {feed}, had this username or address"
        found[key] = Hit(PERSONS, name, "changed", detail, store.review(run_id), by, at, name.masked, detail)
    return found


def keys_named(ledger: Connection, text: str, limit: int) -> list[str]:
    """By SIS id, username or address, or by words of a name, code or title, however accented. Whole matches first."""
    if not (words := spelling.words(text)):
        return []
    patterns = {
        "whole": f"^{spelling.pattern(text)}$",
        "longest": spelling.pattern(max(words, key=len)),
        "name_words": [spelling.word_pattern(word) for word in words],
        "title_words": [spelling.word_pattern(word, may_go_on=len(word) > 2 and word.isalpha()) for word in words],
    }
    return [key for [key] in ledger.execute(SQL["keys"], patterns | {"limit": limit}, prepare=False)]


def _hits(ledger: Connection, key: str, *, is_typed: bool) -> Iterator[Hit]:
    values = {"text": key}

    def shown(name: str, masked: str | None, *, is_own: bool = True) -> str | None:
        """An id that was typed is no secret from whoever typed it. A group's members are."""
        return name if is_typed and is_own else masked

    for run_id, state, removal, at, is_refused, kind, own, before, after, old in ledger.execute(SQL["waiting"], values):
        for row in _about(key, Change(kind, own, decode(kind, before), decode(kind, after), old), removal):
            masked = shown(row["record"], row["maskedRecord"], is_own=(kind == MEMBERSHIPS) != (own == key))
            effect = f"{'The LMS refused to' if is_refused else 'The plan would'} {row['effect']} it."
            if state == "preview":
                effect = f"The last reconcile found that the LMS differs. A repair would {row['effect']} it."
            yield Hit(
                kind,
                row["record"],
                "refused" if is_refused else "different" if state == "preview" else state,
                effect,
                store.review(run_id),
                run_id,
                at,
                masked,
                effect,
            )
    for run_id, record, cause, detail, masked in ledger.execute(SQL["problems"], values):
        why = f"{cause} {detail or ''}".strip()
        yield Hit(
            "problem", record, "reported", why, remedies.show_run(run_id), run_id, None, shown(record, masked), cause
        )
    for kind, own, feed, value, run_id in ledger.execute(SQL["mirrored"], values):
        for row in _about(key, Change(kind, own, decode(kind, None), decode(kind, value))):
            masked = shown(row["record"], row["maskedRecord"], is_own=(kind == MEMBERSHIPS) != (own == key))
            yield Hit(kind, row["record"], "imported", f"feed {feed}", None, run_id, None, masked, f"feed {feed}")
    for kind, feed, new_key, run_id, at, by in ledger.execute(SQL["removed"], values):
        name, state = label(kind, key), "renamed" if new_key else "removed"
        detail, masked = (
            f"feed {feed}" + (f", now {each}" if new_key else "") for each in (new_key, mask(new_key or ""))
        )
        yield Hit(kind, name, state, detail, store.review(run_id), by, at, shown(name, name.masked), masked)


def _about(key: str, change: Change, removal: str = "suspend") -> Iterator[previews.Row]:
    if change.kind == MEMBERSHIPS and change.key != key:
        start, lists = f"{key}\t", (change.before, change.after)
        before, after = ({seat: each[seat] for seat in each if seat.startswith(start)} for each in lists)
        change = Change(MEMBERSHIPS, change.key, before, after)
    return previews.rows(change, removal, Ownership())
