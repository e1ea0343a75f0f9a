import os
import secrets

import pytest
from hypothesis import HealthCheck, settings

from campussync.core.migrate import migrate
from campussync.local import postgres
from campussync.local.aws import isolated_environment
from tests.support.stack import LocalStack

# Before anything makes a client: an endpoint where nothing listens, dummy keys and no profile.
for name in [name for name in os.environ if name.startswith(("AWS_", "CAMPUSSYNC_STACK"))]:
    del os.environ[name]
os.environ.update(isolated_environment("http://127.0.0.1:9"))

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def stack(tmp_path_factory):
    """One local stack for all of a process's tests. Each flow's fixtures reset what they use."""
    local = LocalStack(tmp_path_factory.mktemp("stack") / "a home with spaces")
    try:
        yield local.up("--no-schedules")
    finally:
        local.down()


@pytest.fixture
def new_database(stack):
    """Makes empty databases in the stack's cluster, and gives their URLs."""
    names = []

    def create(template="template0"):
        names.append(f"test_{secrets.token_hex(4)}")
        stack.sql("postgres", f"CREATE DATABASE {names[-1]} TEMPLATE {template}")
        return stack.home.database_url(names[-1])

    yield create
    for name in names:
        stack.sql("postgres", f"DROP DATABASE IF EXISTS {name} WITH (FORCE)")


@pytest.fixture(scope="session")
def ledger_template(stack):
    postgres.ensure_database(stack.home, "ledger_template")
    migrate(stack.home.database_url("ledger_template"))
    return "ledger_template"


@pytest.fixture
def ledger(new_database, ledger_template, monkeypatch):
    """A connection to a ledger of this test's own, which code in this process uses as the ledger."""
    from campussync.core import ledger

    monkeypatch.setenv("CAMPUSSYNC_LEDGER", new_database(ledger_template))
    monkeypatch.setenv("CAMPUSSYNC_LOCAL", "true")
    monkeypatch.setenv("CAMPUSSYNC_STACK", "campussync")
    monkeypatch.setenv("CAMPUSSYNC_SCHEDULE_STATE", "ENABLED")
    monkeypatch.setenv("CAMPUSSYNC_MACHINE_ARN_PREFIX", "arn:aws:states:us-east-1:000000000000:stateMachine:test-")
    with ledger.borrow() as connection:
        yield connection
