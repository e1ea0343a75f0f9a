"""The faults. Each gives the name of what it struck, and is not counted if it found nothing."""

import threading
import time
from collections import defaultdict
from contextlib import contextmanager, suppress
from functools import partial

import psutil

from campussync.core.runs.leases import WORKER_SECONDS
from tests.soak.markers import NAME, SECRET
from tests.soak.proxy import ANY, BEGIN, COMMIT, Trap

_PATIENCE = 5
"""Seconds that a fault waits for its chance."""
_LONGEST_RESPITE = 10
_FULL_WAITS = 0.05
"""The share of dead and frozen workers whose leases are left to run out by themselves."""
_QUOTING = {"message": f"Trouble with {NAME}, whose password is {SECRET}."}
_SERVICE_FAULTS = {
    "service timed out": [{"hang": 4}, {"hang": 4, "commit": True}],
    "service throttled": [{"status": 429, "headers": {"Retry-After": "1"}}, {"status": 429}, {"status": 503}],
    "service failed after committing": [{"commit": True, "drop": True}, {"commit": True, "status": 502}],
}
SERVICE_TIMEOUT = 3
_PLANNED_EDITS = b"EXECUTE backfill_take_turn"


class Chaos:
    def __init__(self, rig, drivers, hurry):
        self._rig, self._drivers, self._full_waits = rig, drivers, 0 if hurry else _FULL_WAITS
        self._one_at_a_time = defaultdict(threading.Lock)
        self._setbacks = defaultdict(list)
        """By flow, those since its target last moved: the number of moves then, and the time."""

    def kinds(self):
        """Each kind that can strike these flows, with its weight. The two restarts go by a timetable instead."""
        setbacks = {
            "worker killed": (5, self._kill),
            "worker frozen": (2, self._freeze),
            "connection cut": (4, partial(self._cut, after=False)),
            "connection cut after a commit": (4, partial(self._cut, after=True)),
            "connections terminated": (2, self._terminate),
            "execution stopped": (1, self._stop_execution),
        }
        kinds = {kind: (weight, partial(self._once_it_moves, fault)) for kind, (weight, fault) in setbacks.items()}
        kinds["tick repeated"] = (1, self._repeat_tick)
        if any(driver.api for driver in self._drivers.values()):
            kinds["connection cut in an API call"] = (1, self._cut_an_api_call)
        if "backfill" in self._drivers:
            kinds["message repeated"] = (1, self._repeat_message)
        if "transcripts" in self._drivers:
            kinds["tokens expired"] = (1, self._expire_tokens)
        if any(driver.calls for driver in self._drivers.values()):
            kinds |= {kind: (1, partial(self._upset_service, kind)) for kind in _SERVICE_FAULTS}
        return kinds

    @contextmanager
    def _alone(self, system):
        """Whether no other fault is waiting at this system, where the two could not be told apart."""
        is_alone = self._one_at_a_time[system].acquire(timeout=1)
        try:
            yield is_alone
        finally:
            if is_alone:
                self._one_at_a_time[system].release()

    def _once_it_moves(self, fault, chance):
        """Strike a flow that has got somewhere since it was last struck. One that is always down proves nothing."""
        if not (chosen := _soon(partial(self._choose, chance))):
            return None
        driver, setback = chosen
        if not (struck := fault(driver, chance)):
            with self._one_at_a_time["choosing"], suppress(ValueError):
                self._setbacks[driver].remove(setback)
        return struck

    def _choose(self, chance):
        with self._one_at_a_time["choosing"]:
            now = time.monotonic()
            for driver in chance.sample(list(self._drivers.values()), len(self._drivers)):
                setbacks = self._setbacks[driver]
                setbacks[:] = [(moves, at) for moves, at in setbacks if moves == driver.moves]
                if len(setbacks) < driver.setbacks_per_move or now - setbacks[-1][1] > _LONGEST_RESPITE:
                    setbacks.append((driver.moves, now))
                    return driver, setbacks[-1]
        return None

    def _at_a_statement(self, driver, chance, texts, after, act):
        """Most are aimed at the flow's own steps. `act` gets the login, and says whether its connection survives."""
        struck = []

        def strike(login):
            with suppress(psutil.Error):
                survives = act(login)
                struck.append(f"{login.function} at {login.database}")
                return survives
            return True

        database, text = chance.choice([*driver.statements, *((name, t) for name in driver.databases for t in texts)])
        functions = (driver.flow,)
        if database == "ledger" and text in texts and chance.random() < 0.25:
            functions = chance.choice([("runsbegin", "runsfinish"), ("runsfinish",), ("operate", "runssweep")])
        skip = chance.randrange(40 if text == ANY else 4)
        self._rig.proxy.lie_in_wait(Trap(database, functions, text, skip, after, strike), _PATIENCE)
        return struck and struck[0]

    def _take_for_dead(self, chance, function):
        """Gives the seconds after which that will have happened."""
        if chance.random() < self._full_waits:
            return WORKER_SECONDS
        threading.Timer(0.2, self._rig.undisturbed(self._rig.skip_the_wait), [function]).start()
        return 0

    def _kill(self, driver, chance):
        def kill(login):
            psutil.Process(login.pid).kill()
            self._take_for_dead(chance, login.function)
            return True

        return self._at_a_statement(driver, chance, (COMMIT, ANY), chance.random() < 0.4, kill)

    def _freeze(self, driver, chance):
        """For longer than its lease, so that it wakes to find a successor at work."""

        def freeze(login):
            worker = psutil.Process(login.pid)
            worker.suspend()
            time.sleep(self._take_for_dead(chance, login.function) + 4)
            worker.resume()
            return True

        return self._at_a_statement(driver, chance, (BEGIN, BEGIN, ANY), chance.random() < 0.4, freeze)

    def _cut(self, driver, chance, after):
        return self._at_a_statement(driver, chance, (COMMIT,) if after else (COMMIT, ANY), after, lambda login: False)

    def _cut_an_api_call(self, chance):
        """Its caller must not be told what the error quotes."""
        functions = tuple(driver.api for driver in self._drivers.values() if driver.api)
        struck = []
        trap = Trap("ledger", functions, ANY, chance.randrange(8), chance.random() < 0.4, struck.append)
        self._rig.proxy.lie_in_wait(trap, _PATIENCE)
        return struck and f"{struck[0].function} at ledger"

    def _terminate(self, driver, chance):
        query = """
            SELECT pg_terminate_backend(pid), state <> 'idle' OR state_change > now() - interval '0.5 s'
            FROM pg_stat_activity WHERE client_port = ANY (%s)
        """
        database, logins = chance.choice(driver.databases), self._rig.proxy.logins.copy()
        ports = [port for port, each in logins.items() if each.database == database and driver.flow in each.function]
        return any(map(all, self._rig.sql("postgres", query, [ports]))) and f"all of {driver.flow} at {database}"

    def _stop_execution(self, driver, chance):
        """As when it times out: its workers go on."""
        machines = self._rig.aws("stepfunctions")
        for arn in _soon(lambda: self._rig.executions(driver.machine), 0.3)[-1:]:
            machines.stop_execution(executionArn=arn)
            return machines.describe_execution(executionArn=arn)["status"] == "ABORTED" and driver.machine
        return False

    def _repeat_tick(self, chance):
        driver = chance.choice(list(self._drivers.values()))
        typed = driver.tick_input(chance)
        tick = partial(self._rig.tick, driver.machine, typed)
        return tick(unless_running=3) and tick(unless_running=9) and driver.machine

    def _repeat_message(self, chance):
        """A second consumer gets the messages that the first has, and the queue delivers one of them again later.

        The first is kept waiting, mostly between planning its edits and making them. It would win a fair race.
        """
        rig, struck = self._rig, []

        def overtake():
            bodies = [each["Body"] for each in rig.lookout.queued("backfill.fifo")[:10]]
            repeats = {f"repeat-{chance.getrandbits(64):x}": body for body in bodies}
            if repeats:
                rig.invoke("BackfillConsume", {"Records": [_redelivered(*each) for each in repeats.items()]})
                name, body = repeats.popitem()
                again = {"MessageBody": body, "MessageGroupId": name, "MessageDeduplicationId": name}
                rig.aws("sqs").send_message(QueueUrl=rig.backfill_queue(), **again)
                struck.append("backfillconsume")

        def strike(login):
            rig.undisturbed(overtake)()
            return True

        # Before either statement the first holds no lock, for which the second would wait.
        text = chance.choice([_PLANNED_EDITS, _PLANNED_EDITS, BEGIN])
        with self._alone("messages") as is_alone:
            if is_alone:
                rig.proxy.lie_in_wait(Trap("cis", ("backfillconsume",), text, 0, False, strike), _PATIENCE)
        return struck and struck[0]

    def _expire_tokens(self, chance):
        services = self._rig.services
        with self._alone("tokens") as is_alone:
            if not is_alone:
                return False
            before = services.refusals
            services.call("POST", "/issuer/_revoke", {})
            return _soon(lambda: services.refusals > before) and "transcripts"

    def _upset_service(self, kind, chance):
        driver = chance.choice([driver for driver in self._drivers.values() if driver.calls])
        # Only the first of a flow's calls has a timeout short enough to wait for.
        call = driver.calls[0] if kind == "service timed out" else chance.choice(driver.calls)
        fault = {"call": call, "times": 1, "body": _QUOTING, **chance.choice(_SERVICE_FAULTS[kind])}
        services, path = self._rig.services, f"/{driver.flow}/_faults"
        with self._alone(path) as is_alone:
            if not is_alone:
                return False
            services.call("PUT", path, {"latency": 0.05, "faults": [fault]})
            struck = _soon(lambda: call in services.call("GET", path)["calls"], 0.1)
            services.call("PUT", path, {"latency": 0.05})
        return struck and f"{driver.flow}: {call}"


def _redelivered(name, body):
    attributes = {"MessageGroupId": name, "ApproximateReceiveCount": "2"}
    return {"messageId": name, "receiptHandle": name, "body": body, "attributes": attributes}


def _soon(condition, pause=0.05):
    deadline = time.monotonic() + _PATIENCE
    while not (value := condition()) and time.monotonic() < deadline:
        time.sleep(pause)
    return value
