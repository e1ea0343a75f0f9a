"""The stack under test, with what surrounds it: the relay, the sample services and the lookout."""

import json
import random
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import CancelledError
from contextlib import nullcontext
from dataclasses import replace
from unittest.mock import patch

import httpx
import psutil
import psycopg
from botocore.exceptions import BotoCoreError, ClientError

from campussync.client import Stack
from campussync.core.errors import BadInput, CampusSyncError
from campussync.local import postgres, postgres_install, processes, samples, stack
from campussync.local.home import STACK_NAME, Home
from tests.soak import engine
from tests.soak.markers import Lookout
from tests.soak.proxy import Proxy
from tests.soak.services import Services
from tests.support.stack import LocalStack, eventually

_DISTURBANCES = (CampusSyncError, psycopg.OperationalError, BotoCoreError, ClientError, httpx.HTTPError, psutil.Error)
_MORE_CONNECTIONS = patch.dict(postgres._SETTINGS, max_connections="400")  # The soak's own threads keep about 100.


class ForkingStack(LocalStack):
    """A local stack on the soak's engine, with the schedules off: the soak ticks them much faster itself."""

    def __init__(self, path):
        super().__init__(path)
        path.mkdir(parents=True)
        self.without_fsync()
        self.home = Home.load(path)

    def up(self):
        usual = processes.start

        def start(home, name, command, *more, **options):
            usual(
                home, name, [sys.executable, "-P", engine.__file__] if name == "engine" else command, *more, **options
            )

        with patch.object(processes, "start", start), _MORE_CONNECTIONS:
            stack.up(self.home, None, schedules=False, say=lambda _: None)
        self.outputs, self.client, self.info = self.home.outputs, Stack(home=self.home), stack.describe(self.home)

    def down(self):
        stack.down(self.home)


class Rig(ForkingStack):
    def __init__(self, path, record):
        super().__init__(path)
        self.record = record
        self._is_deployed = False
        self.is_abandoned = False
        """After Ctrl-C or an error of the soak's own, so that its threads wait for nothing more."""
        self.steady = threading.Lock()
        """No restart happens while it is held. It is for writers who must know whether their write went in."""
        self._connections = threading.local()
        self.proxy = Proxy(lambda: self.home.ports["postgres"])
        self.services = Services(self.home)
        self.lookout = Lookout(self, record.violate)

    def up(self):
        super().up()
        self._connections = threading.local()
        relayed = replace(self.home, ports={"postgres": self.proxy.server_address[1]})
        for name in ("ledger", *samples.databases()):
            url = relayed.database_url(name)
            self.aws("secretsmanager").put_secret_value(SecretId=f"campussync/{name}", SecretString=url)
        self.lookout.subscribe()
        self.call("config.reapply")  # A new engine has no schedules.
        machines = self.aws("stepfunctions").list_state_machines()["stateMachines"]
        self._machines = {each["name"]: each["stateMachineArn"] for each in machines}
        self._functions = [each["FunctionName"] for each in self.aws("lambda").list_functions()["Functions"]]
        self._is_deployed = True

    def connection(self, name):
        """This thread's own, kept open: a login costs more than all that is asked of it."""
        kept = vars(self._connections)
        if name not in kept or kept[name].closed:
            kept[name] = postgres.connect(self.home, name)
        return kept[name]

    def database(self, name):
        return nullcontext(self.connection(name))

    def dump(self, name):
        """It fails when a table is dropped just as it begins, as by a reload, and is then tried again."""
        command = [postgres_install.find() / "pg_dump", "--rows-per-insert=500", self.home.database_url(name)]
        for _ in range(5):
            if not (result := subprocess.run(command, capture_output=True, text=True)).returncode:
                return result.stdout
        raise OSError(result.stderr)

    def invoke(self, function, event):
        [name] = [name for name in self._functions if function in name]
        self.aws("lambda").invoke(FunctionName=name, Payload=json.dumps(event))

    def start(self, flow, action, /, **arguments):
        """Half of the time through the HTTP API."""
        if random.getrandbits(1):
            return super().start(flow, action, **arguments)
        response = self.signed(
            "POST", "/operations/runs.start", {"flow": flow, "action": action, "arguments": arguments}
        )
        return self.answer_of("POST /operations/runs.start", response)["runId"]

    def answer_of(self, route, response):
        # A record may be quoted in one place: the `detail` of an operation's error, to an operator whom IAM let in.
        is_signed = response.request.headers["Authorization"].startswith("AWS4")
        has_detail = is_signed and "/operations/" in route and response.is_error and "errorMessage" in response.text
        self.lookout.search("API's reports", response.json() | {"detail": None} if has_detail else response.text)
        if response.status_code in (400, 404, 409) and "errorMessage" in response.text:  # Not a new engine's 404.
            raise BadInput(response.text)
        answer = response.raise_for_status().json()
        self.record.count("API calls answered", route)
        return answer

    def down(self):
        super().down()
        self.proxy.shutdown()
        self.proxy.server_close()
        self.services.stop()

    def kill_engine(self):
        eventually(self.undisturbed(lambda: self.lookout.search_all() or True))
        with self.steady:
            self._is_deployed = False
            processes.find(self.home, "engine").kill()
            processes.stop(self.home, "engine")
            self.up()

    def restart_postgres(self, crash):
        """After a crash it recovers from its write-ahead log, and its unlogged tables are empty."""
        with self.steady:
            processes.stop(self.home, "postgres", signal.SIGQUIT if crash else signal.SIGINT, patience=60)
            with _MORE_CONNECTIONS:
                postgres.start(self.home)
            self.forget_connections()

    def forget_connections(self):
        self._connections = threading.local()

    def undisturbed(self, work):
        """`work`, but giving None when a fault strikes it too, or the stack is being deployed again."""

        def attempt(*arguments):
            if self.is_abandoned:
                raise CancelledError
            try:
                return work(*arguments) if self._is_deployed else None
            except BadInput:
                raise
            except _DISTURBANCES:
                return None

        return attempt

    def surely(self, work):
        """Its result, however often faults strike it."""
        return eventually(self.undisturbed(lambda: [work()]), 300)[0]

    def executions(self, machine):
        """The ARNs of those that are running."""
        listed = self.aws("stepfunctions").list_executions(stateMachineArn=self.arn(machine), statusFilter="RUNNING")
        return [each["executionArn"] for each in listed["executions"]]

    def arn(self, machine):
        return self._machines[f"campussync-{machine}"]

    def tick(self, machine, typed, unless_running):
        """Start a machine as its schedule does, unless that many of its executions are running already."""
        if len(self.executions(machine)) >= unless_running:
            return False
        typed = json.dumps({"trigger": "schedule"} | typed)
        self.aws("stepfunctions").start_execution(stateMachineArn=self.arn(machine), input=typed)
        return True

    def fire(self, flow, action):
        """Do what the stack's own schedule for this action says. Gives the run's report, unless the run failed."""
        scheduler, machines = self.aws("scheduler"), self.aws("stepfunctions")
        target = scheduler.get_schedule(Name=f"{flow}-{action}", GroupName=STACK_NAME)["Target"]
        arn = machines.start_execution(stateMachineArn=target["Arn"], input=target["Input"])["executionArn"]
        while (execution := machines.describe_execution(executionArn=arn))["status"] == "RUNNING":
            assert time.time() - execution["startDate"].timestamp() < 300, f"the scheduled {flow} {action} does not end"
            time.sleep(0.2)
        return json.loads(execution["output"]) if execution["status"] == "SUCCEEDED" else None

    def sweep(self):
        self.invoke("RunsSweep", {})

    def monitor(self):
        self.invoke("Monitor", {})

    def skip_the_wait(self, function):
        """Let the time pass after which a worker of this function is taken for dead."""
        if function == "backfillconsume":
            self.aws("sqs").purge_queue(QueueUrl=self.backfill_queue())
            self.sql("ledger", "UPDATE backfill_messages SET heard_at = now() - interval '1 minute'")
        query = """
            UPDATE leases SET expires_at = now()
            WHERE holder LIKE '%%/%%' AND strpos(%s, substring(name FROM '^[a-z]+')) > 0
        """
        self.sql("ledger", query, [function])

    def backfill_queue(self):
        return self.aws("sqs").get_queue_url(QueueName="campussync-backfill.fifo")["QueueUrl"]

    def running(self):
        return self.sql("ledger", "SELECT flow, action, id, progress FROM runs WHERE status = 'running'")
