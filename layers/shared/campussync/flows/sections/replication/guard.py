"""Holds a write that would destroy too much of a term, or overwrite what people entered in the target."""

from collections import Counter
from collections.abc import Iterable

from campussync.core import remedies, runs
from campussync.core.database import one
from campussync.core.errors import Hold
from campussync.core.remedies import Remedy
from campussync.core.runs.steps import Step
from campussync.flows.sections import store
from campussync.flows.sections.adapters.state import TargetState
from campussync.flows.sections.domain.differences import Difference
from campussync.flows.sections.domain.losses import Losses
from campussync.flows.sections.domain.models import FLOW, Key, Written
from campussync.flows.sections.replication import capture_health, terms
from campussync.flows.sections.replication.allowances import Allowances, Harms, Kind, as_options
from campussync.flows.sections.settings import SectionsSettings
from campussync.flows.sections.store import SQL

_EXAMPLES = 50


def tally(losses: Losses) -> dict[str, int]:
    """As a run's counts name them."""
    kinds = Counter(losses.values())
    deleted, cancelled = kinds["be deleted"], kinds["be cancelled"]
    return {"deleted": deleted, "cancelled": cancelled, "emptied": len(losses) - deleted - cancelled}


class Guard:
    def __init__(self, step: Step, settings: SectionsSettings, state: TargetState) -> None:
        self._ledger, self._settings, self._state = step.ledger, settings, state
        self._run = run = runs.get(step.ledger, step.run.id)
        self._allowances = Allowances(step.ledger, run, sum(run.counts.get(name, 0) for name in tally({})))
        self.allows_overwrites = self._allowances.left["allowOverwrites"] > 0

    def check(self, losses: Losses) -> None:
        """The last hour's losses count too, or a job that deletes one section at a time would pass."""
        if self._allowances.cover("allowDeletions", losses):
            return
        for term, count in _by_term(losses).items():
            deleted, others = one(self._ledger.execute(SQL["recent_losses"], {"term": term}))
            total = self._state.count(term, self._settings.campuses) + deleted
            if self._settings.deletion_limit.is_exceeded(count + deleted + others, total):
                raise self._too_many(losses, term, deleted + others, total)

    def record(self, losses: Losses) -> None:
        """Call it for losses that took effect. An operator's consent starts the hour afresh."""
        deleted = _by_term(key for key, loss in losses.items() if loss == "be deleted")
        statement = SQL["forgive_losses" if self._allowances.cover("allowDeletions", losses) else "note_losses"]
        for term, count in _by_term(losses).items():
            self._ledger.execute(statement, {"term": term, "deleted": deleted[term], "emptied": count - deleted[term]})
        self._allowances.spend(len(losses))

    def check_cut_over(self, plan: Written) -> None:
        if self._allowances.cover("allowOverwrites", changes := plan.lost | plan.overwritten):
            return
        command, review = self._go_ahead("allowOverwrites", changes)
        raise Hold(
            f"The scheduling system already has some of these classes. {len(plan.adopted):,} would be adopted as "
            f"they are, {len(plan.overwritten):,} overwritten and {len(plan.created):,} created, and "
            f"{len(plan.lost):,} would lose a time, room, instructor or enrolments. Correct PeopleSoft, set "
            f"`target_owns` or, if this is intended, run `{command}`.",
            detail="\n".join(f"{key.id}: {how}" for key, how in list(changes.items())[:_EXAMPLES]),
            remedy=review,
        )

    def check_repair(self, term: str, found: Iterable[Difference]) -> None:
        """Rooms and times that differ for no known cause may be the schedulers' work, which PeopleSoft lacks."""
        ledger = self._ledger
        scheduled = [each for each in found if each.kind == "different" and each.field in ("rooms", "times")]
        keys = set(self._state.of({each.key for each in scheduled if each.target} - store.parked_keys(ledger)))
        harms = dict.fromkeys(keys, "be rescheduled")
        if self._allowances.cover("allowOverwrites", harms):
            return
        # Those that PeopleSoft would only blank are losses, which `check` counts.
        replaced = keys & {each.key for each in scheduled if each.target and each.peoplesoft}
        total = self._state.count(term, self._settings.campuses)
        is_mass = self._settings.deletion_limit.is_exceeded(len(replaced), total)
        if terms.may_have_edits(ledger, term) or (is_mass and not capture_health.may_have_missed_changes(ledger, term)):
            if not self._run.is_dry:
                terms.note_edits(ledger, term)
            command, review = self._go_ahead("allowOverwrites", harms)
            raise Hold(
                f"A repair of term {term} would overwrite the scheduling system's rooms or times in {len(keys):,} of "
                f"{total:,} sections. `campussync sections differences` lists them. If schedulers set them, set "
                f"`target_owns`. If PeopleSoft is right, run `{command}`.",
                remedy=Remedy((FLOW, "differences"), "See what differs", "/sections/differences", review.consent),
            )

    def _too_many(self, losses: Losses, term: str, earlier: int, total: int) -> Hold:
        kinds = Counter(loss for key, loss in losses.items() if key.term == term)
        after = f", after {earlier:,} in the last hour" if earlier else ""
        command, review = self._go_ahead("allowDeletions", losses)
        return Hold(
            f"Sections of term {term} would {' or '.join(kind for kind, _ in kinds.most_common())}: "
            f"{kinds.total():,} of {total:,}{after}. Put them back in PeopleSoft or, if this is intended, run "
            f"`{command}`.",
            detail=f"They include {', '.join(key.id for key in sorted(losses)[:_EXAMPLES])}.",
            remedy=review,
        )

    def _go_ahead(self, kind: Kind, harms: Harms) -> tuple[str, Remedy]:
        """The command that would do these harms, and where to review them. A poller's is `sync`."""
        action, asked = "sync" if self._run.action == "poll" else self._run.action, self._run.parameters
        scope = {name: asked[name] for name in ("term", "repair") if asked.get(name)}
        words = [*(["--term", scope["term"]] if "term" in scope else []), *["--repair"] * ("repair" in scope)]
        needed = self._allowances.needed_for(kind, harms)
        command = remedies.start_run(FLOW, action, *words, *as_options(needed)).command()
        hold = needed["seen"][-1]
        review = Remedy((FLOW, "held", hold), "Review the sections", f"/sections/held/{hold}", {action: scope | needed})
        return f"{command} --reason ...", review


def _by_term(keys: Iterable[Key]) -> Counter[str]:
    return Counter(key.term for key in keys)
