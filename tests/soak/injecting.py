"""Deals the faults, restarts, disasters and drills of one soak.

The seed decides what is tried, and in which order. What each fault meets is up to the machine's timing.
"""

import time
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle
from random import Random

from tests.soak import disasters
from tests.soak.chaos import Chaos
from tests.soak.record import DRILLS, FAULTS

_FAULTS_AT_ONCE = 16
_ENGINE, _POSTGRES = "engine killed", "PostgreSQL restarted"
_FAULTS_PER_RESTART = {_ENGINE: 250, _POSTGRES: 100}
_FAULTS_PER_DISASTER = 500
_SECONDS_BETWEEN_DRILLS = 12
_SECONDS_WITHOUT_A_FAULT = 240


class Injector:
    def __init__(self, plan, rig, drivers, reconfigure):
        self._plan, self._rig, self._drivers, self._record = plan, rig, drivers, rig.record
        self._chance, self._injected = Random(plan.seed), rig.record.counts[FAULTS]
        self._kinds = Chaos(rig, drivers, plan.hurry).kinds()
        self._drills = {flow: drills for flow, driver in drivers.items() if (drills := driver.drills())}
        self._drills["all"] = {"change of configuration": reconfigure}
        self._faults, self._drilling, self._drilled_at = {}, {}, {}
        self._unbegun = set()
        """Drills that have had no turn yet. A short soak waits for them, as one cut-over can outlast its faults."""
        self._last_struck = time.monotonic()

    def run(self, must_stop):
        """`must_stop` is asked between faults."""
        drills = {name: drill for each in self._drills.values() for name, drill in each.items()}
        if self._plan.only in (*disasters.KINDS, *drills):
            while not (must_stop() or self._has_enough()):
                self._alone(self._plan.only, drills)
            return
        with ThreadPoolExecutor(_FAULTS_AT_ONCE + len(self._drills)) as self._pool:
            try:
                self._deal(must_stop)
            except BaseException:
                self._rig.is_abandoned = True
                raise
        self._collect()
        if self._plan.hurry and not self._plan.only:
            self._restart(_ENGINE)

    def _alone(self, kind, drills):
        if kind in drills:
            self._count(kind, drills[kind]() and "the operator")
            time.sleep(0.5)
        else:
            assert self._restart(kind), "these flows have nothing for it to strike"

    def _deal(self, must_stop):
        only = self._plan.only
        deck = cycle([only]) if only else _dealt(self._kinds, self._chance)
        restarts = [] if only else _timetable(self._plan, self._chance)
        turns = {} if only or not self._plan.drills else {lane: cycle(drills) for lane, drills in self._drills.items()}
        self._unbegun = {name for lane in turns for name in self._drills[lane]}
        while True:
            self._collect()
            due = restarts[0][1] if restarts and self._injected.total() >= restarts[0][0] else None
            if must_stop() or (self._has_enough() and not due and not self._unbegun):
                return
            if due and due not in disasters.KINDS:
                self._restart(restarts.pop(0)[1])
            elif due and not self._drilling:  # A restore would undo half of a drill.
                if not self._faults:
                    self._restart(restarts.pop(0)[1])
            elif len(self._faults) < (1 if only else _FAULTS_AT_ONCE) and not self._has_enough():
                kind = next(deck)
                fault = self._rig.undisturbed(self._kinds[kind][1])
                self._faults[self._pool.submit(fault, Random(self._chance.random()))] = kind
            for lane in () if due else turns:
                self._begin_a_drill(lane, turns[lane])
            is_idle = time.monotonic() - self._last_struck > _SECONDS_WITHOUT_A_FAULT
            assert self._has_enough() or not is_idle, "no fault finds anything to strike"
            time.sleep(0.05)

    def _has_enough(self):
        return self._injected.total() >= self._plan.faults

    def _begin_a_drill(self, lane, turns):
        rested = self._record.seconds() - self._drilled_at.get(lane, -_SECONDS_BETWEEN_DRILLS)
        if lane not in self._drilling and rested >= _SECONDS_BETWEEN_DRILLS:
            self._unbegun.discard(name := next(turns))
            self._record.log(f"drill begun: {name}")
            self._drilling[lane] = name, self._pool.submit(self._rig.undisturbed(self._drills[lane][name]))

    def _collect(self):
        for fault in [fault for fault in self._faults if fault.done()]:
            self._count(self._faults.pop(fault), fault.result())
        for lane, (name, drill) in list(self._drilling.items()):
            if drill.done():
                del self._drilling[lane]
                self._drilled_at[lane] = self._record.seconds()
                self._record.log(f"drill ended: {name}")
                self._record.count(DRILLS, name, bool(drill.result()))

    def _restart(self, kind):
        self._record.log(f"begun: {kind}")
        struck = True
        if kind in disasters.KINDS:
            struck = disasters.Disasters(self._rig, self._drivers).strike(kind)
        elif kind == _ENGINE:
            self._rig.kill_engine()
        else:
            self._rig.restart_postgres(crash=self._injected[kind] % 2 == 0)
        self._count(kind, struck and "every flow")
        return struck

    def _count(self, kind, struck):
        if not struck:
            return
        self._record.count(FAULTS, kind)
        self._record.count("What they struck", struck)
        if kind not in disasters.KINDS:  # What moved during one of those, moved in peace.
            self._record.note_fault()
        self._last_struck, total = time.monotonic(), self._injected.total()
        is_news = total % 100 == 0 or kind in (_ENGINE, *disasters.KINDS)
        (self._record.say if is_news else self._record.log)(f"fault {total}: {kind}: {struck}")


def _dealt(kinds, chance):
    """As from a shuffled deck, so that even a short soak tries every kind."""
    deck = [kind for kind, (weight, _) in kinds.items() for _ in range(weight)]
    while True:
        yield from chance.sample(deck, len(deck))


def _timetable(plan, chance):
    """The restarts and disasters, each with the number of faults that come before it."""
    counts = {kind: max(1, plan.faults // every) for kind, every in _FAULTS_PER_RESTART.items()}
    if not plan.hurry:
        counts |= dict.fromkeys(disasters.KINDS, max(1, plan.faults // _FAULTS_PER_DISASTER))
    return sorted(
        ((number + chance.uniform(0.3, 0.7)) / count * plan.faults, kind)
        for kind, count in counts.items()
        for number in range(count)
        if not (plan.hurry and kind == _ENGINE)
    )
