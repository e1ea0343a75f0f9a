"""One soak: write the sources and inject faults, then stop, act as an operator would, and judge."""

import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from random import Random

from tests.soak.claims import Claims
from tests.soak.drivers import DRIVERS
from tests.soak.injecting import Injector
from tests.soak.record import Record
from tests.soak.rig import Rig

_SECONDS_TO_GO_QUIET = 240


@dataclass(frozen=True)
class Plan:
    seed: int = 1
    faults: int = 2000
    minutes: float | None = None
    """Inject no more after this long."""
    flows: tuple[str, ...] = tuple(DRIVERS)
    lms: str = "database"
    scheduling: str = "database"
    hurry: bool = False
    """Take every silent worker for dead at once, kill the engine only at the end, and restore nothing."""
    drills: bool = True
    only: str | None = None
    """Just this kind of fault or drill, one at a time."""


class Soak:
    def __init__(self, plan, folder, evidence):
        self.plan, self.record = plan, Record(plan.seed, evidence)
        self.rig = Rig(folder, self.record)
        self.drivers = {flow: DRIVERS[flow](self.rig, Random(f"{plan.seed} {flow}"), plan) for flow in plan.flows}
        self._claims = {driver: Claims(driver) for driver in self.drivers.values()}
        self._chores = []

    def run(self):
        is_sound = False
        try:
            self._run()
            is_sound = not self.record.violations
        finally:
            try:
                if not is_sound:
                    self.record.keep_evidence(self.rig)
            finally:
                self.rig.down()
        self.record.say("done")
        return self.record

    def _run(self):
        say = self.record.say
        self.rig.up()
        self._configure()
        say("loading the targets")
        self._each_driver(lambda driver: driver.prepare())
        say("injecting faults")
        self._inject()
        with self._repeating(self._watches()):
            say("waiting for the runs to end")
            if self._go_quiet():
                say("rerunning, as an operator would")
                self._each_driver(lambda driver: driver.finish())
                self._go_quiet()
        say("judging")
        self._each_driver(self._judge)
        self.rig.monitor()
        self.rig.lookout.search_all()
        self.record.count("Judged", "stacks, to the end")

    def _inject(self):
        """After an error of the soak's own, what the faults have done until then is still judged."""
        try:
            with self._repeating(self._watches() + self._traffic()):
                Injector(self.plan, self.rig, self.drivers, self._configure).run(self._must_stop)
        except Exception:
            self.record.violate(f"broken off: {traceback.format_exc()}")
            self.record.keep_evidence(self.rig)
            self.rig.is_abandoned, self._chores = False, []

    def _configure(self):
        tables = {flow: self.drivers[flow].settings() if flow in self.drivers else None for flow in DRIVERS}
        return self.rig.configure(**tables)

    def _must_stop(self):
        self._check_chores()
        if self.record.violations:
            self.record.keep_evidence(self.rig)
            return True
        return bool(self.plan.minutes) and self.record.seconds() > 60 * self.plan.minutes

    def _judge(self, driver):
        self._claims[driver].judge_runs()
        self._claims[driver].judge_health()
        driver.judge()
        self.record.count("Written at the sources", driver.flow, driver.written)

    def _each_driver(self, work):
        with ThreadPoolExecutor(len(self.drivers)) as pool:
            list(pool.map(work, self.drivers.values()))

    def _watches(self):
        watches = [
            (_unless_recovering(driver, chore), pause)
            for driver, claims in self._claims.items()
            for chore, pause in ((driver.watch, 0.4), (claims.judge_runs, 0.5), (claims.judge_health, 4))
        ]
        lookout = self.rig.lookout
        return [*watches, (lookout.search_messages, 0.25), (lookout.search_new_logs, 1), (self.rig.sweep, 2)]

    def _traffic(self):
        writers = [(_unless_recovering(driver, driver.write), driver.write_every) for driver in self.drivers.values()]
        return [*writers, *((driver.tick, 1) for driver in self.drivers.values()), (self.rig.monitor, 20)]

    def _go_quiet(self):
        deadline = time.monotonic() + _SECONDS_TO_GO_QUIET
        while (running := self.rig.running()) and time.monotonic() < deadline:
            time.sleep(0.2)
        for flow, action, run, progress in running:
            self.record.violate(f"left running: {flow}: {action} {run} {progress}")
        return not running

    @contextmanager
    def _repeating(self, chores):
        """Do each chore again and again, with its pause in between, for as long as the block lasts."""
        over = threading.Event()

        def repeat(chore, pause):
            while not over.is_set():
                self.rig.undisturbed(chore)()
                over.wait(pause)

        with ThreadPoolExecutor(len(chores)) as pool:
            self._chores += [pool.submit(repeat, *chore) for chore in chores]
            try:
                yield
            except BaseException:
                self.rig.is_abandoned = True
                raise
            finally:
                over.set()
        self._check_chores()

    def _check_chores(self):
        """A writer or a watcher that has died would make the rest of the soak meaningless."""
        for chore in self._chores:
            if chore.done():
                chore.result()


def _unless_recovering(driver, chore):
    def attempt():
        with driver.operator:
            chore()

    return attempt
