"""`verify` compares each term with what the target really holds, and can repair it through the guards."""

import time
from collections.abc import Collection
from itertools import chain

from campussync.core import runs
from campussync.core.errors import Hold, PermanentError
from campussync.core.health import comparisons, problems
from campussync.core.health.problems import Problem
from campussync.core.runs import steps
from campussync.core.runs.steps import Outcome, Step
from campussync.flows.sections import store
from campussync.flows.sections.domain.arguments import VerifyArguments
from campussync.flows.sections.domain.doubts import DOUBTED
from campussync.flows.sections.domain.models import FLOW, Key
from campussync.flows.sections.replication import capture_health, comparison, systems, terms
from campussync.flows.sections.replication.comparison import Comparison
from campussync.flows.sections.replication.replicator import Replicator
from campussync.flows.sections.settings import SectionsSettings
from campussync.flows.sections.steps import locking

_LEASE_SECONDS = 0.5  # A repair then lets the poller in.
_LONGEST_GRACE = 30


def verify(step: Step) -> Outcome:
    locking.require_reason(step)
    settings, hold = step.settings(SectionsSettings), None
    for term in _terms(step, settings):
        if term in (done := step.checkpoint or []):
            continue
        try:
            _verify_term(step, settings, term)
        except Hold as held:  # One term's hold leaves the others to be checked.
            step.check()
            hold = hold or held
        else:
            step.save([*done, term])
    if hold:
        raise hold
    return steps.done()


def _terms(step: Step, settings: SectionsSettings) -> list[str]:
    """Those that the target was given, and any later one, which a load without triggers may have added."""
    ledger = step.ledger
    with systems.connect(ledger, settings) as connected:
        connected.continuity.check()
        if not step.run.is_dry:
            capture_health.watch(ledger, connected.source, settings)
        if term := step.arguments(VerifyArguments).term:
            return [term]
        given, retired = terms.given(ledger).keys() | connected.state.terms(), terms.retired(ledger)
        later = {term for term in connected.source.terms() if settings.terms or (given and term > max(given))}
    chosen = sorted(filter(settings.covers_term, (given | later) - retired))
    if not (chosen or step.run.requested_by == runs.SCHEDULE):
        raise PermanentError("No term has been loaded yet. Name one with --term.")
    if not step.run.is_dry:
        comparisons.keep_only(ledger, FLOW, chosen)
        store.keep_differences(ledger, chosen)
        for kind in (DOUBTED, terms.DIFFERENT):
            problems.keep_only(ledger, FLOW, kind, chosen)
    return chosen


def _verify_term(step: Step, settings: SectionsSettings, term: str) -> None:
    with systems.connect(step.ledger, settings) as connected:
        found = comparison.of_term(step, settings, connected, term)
        is_busy = connected.source.count_audit(1)
    if suspects := found.keys("different"):
        # A change that is on its way is no difference, so the poller is given the time to deliver it.
        if is_busy and store.is_polling(step.ledger):
            time.sleep(min(2 * settings.poll_interval, _LONGEST_GRACE))
        found.replace(suspects, _look_again(step, settings, suspects, found))
    remaining = found.keys("different")
    try:
        if step.arguments(VerifyArguments).repair:
            _repair(step, term, found)
            if remaining and not step.run.is_dry:
                remaining &= _look_again(step, settings, remaining, found).keys("different")
    except Hold:
        _record(step, settings, term, found, remaining)
        raise
    _record(step, settings, term, found, remaining)


def _look_again(step: Step, settings: SectionsSettings, keys: Collection[Key], earlier: Comparison) -> Comparison:
    """A new connection, so that nothing which the target has cached is believed."""
    with systems.connect(step.ledger, settings) as connected:
        return comparison.of_keys(step, settings, connected, sorted(keys), earlier.strays)


def _repair(step: Step, term: str, found: Comparison) -> None:
    keys, done = sorted(found.keys("different", "outdated") | found.unrecorded), 0

    def carry(replicator: Replicator) -> bool:
        nonlocal done
        replicator.strays = found.strays
        if not done:
            replicator.check_repair(term, chain.from_iterable(found.differences.values()))
            replicator.survey(keys)
        ends = time.monotonic() + _LEASE_SECONDS
        while done < len(keys):
            replicator.carry(batch := keys[done : done + replicator.target.batch_size])
            done += len(batch)
            if replicator.lease and time.monotonic() > ends:
                break
        return done < len(keys)

    if keys:
        locking.with_lease(step, carry)


def _record(step: Step, settings: SectionsSettings, term: str, found: Comparison, remaining: set[Key]) -> None:
    ledger, run, different = step.ledger, step.run, len(found.keys("different"))
    repaired = different - len(remaining)
    counts = {"compared": found.compared, "different": different, "repaired": repaired}
    counts |= {"targetOwned": len(found.keys("targetOwned")), "outdated": len(found.keys("outdated"))}
    with systems.connect_target(ledger, settings) as destination, ledger.transaction():
        runs.add_counts(ledger, run.id, counts)
        if run.is_dry:
            return
        store.replace_differences(ledger, term, found.differences, found.labels, remaining)
        comparisons.record(ledger, FLOW, term, run.id, different=different, repaired=repaired)
        # A parked section is a problem already, with its own cause.
        if unexplained := len(remaining - store.parked_keys(ledger)):
            besides = ", besides those that are parked" if unexplained < len(remaining) else ""
            what = f"Sections of term {term} that differ between PeopleSoft and the target{besides}: {unexplained:,}."
            problems.clear(ledger, FLOW, DOUBTED, [term])
            problems.note(ledger, FLOW, Problem(terms.DIFFERENT, term, what, terms.repair(term), run_id=run.id))
        else:
            terms.note_whole(ledger, destination.state, term)
