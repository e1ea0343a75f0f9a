"""A PeopleSoft and a scheduling database as new for each test, with the flow's steps run in this process."""

import asyncio
import re
import secrets
import threading
from types import SimpleNamespace

import httpx
import psycopg
import pytest
from aiohttp import web

from campussync.core.config import configuration
from campussync.core.config.configuration import Configuration
from campussync.core.database import ledger as ledger_database
from campussync.core.runs import executions, steps
from campussync.flows.sections import sample
from campussync.flows.sections.definition import FLOW
from campussync.flows.sections.sample import server
from campussync.flows.sections.steps import work
from campussync.local import postgres
from campussync.operations import dispatch, lifecycle

CONTEXT = SimpleNamespace(get_remaining_time_in_millis=lambda: 900_000)
OF_CLASS = """
    (strm, crse_id, crse_offer_nbr, session_code, class_section) IN (
        SELECT strm, crse_id, crse_offer_nbr, session_code, class_section FROM ps_class_tbl
        WHERE strm = '2268' AND class_nbr = ANY (%(numbers)s)
    )
"""


class Site:
    def __init__(self, ledger, source_url, target_url):
        self.ledger, self.source_url, self.target_url = ledger, source_url, target_url
        self.source = psycopg.connect(source_url, autocommit=True)
        self.target = psycopg.connect(target_url, autocommit=True)
        self.configure()

    def configure(self, **keys):
        table = {"source": self.source_url, "target": {"kind": "database", "url": self.target_url}} | keys
        configuration.store(self.ledger, Configuration({"sections": table}, {}), "test")

    def open(self, action, by="test", reason=None, **arguments):
        with ledger_database.borrow() as ledger:
            return executions.open_run(ledger, FLOW, action, arguments, by, reason, secrets.token_hex(8))

    def step(self, run):
        return steps.perform(run.action, work, {"runId": run.id}, CONTEXT)["outcome"]

    def finish(self, run):
        while self.step(run) in ("more", "wait"):
            pass
        with ledger_database.borrow() as ledger:
            return lifecycle.close(ledger, run.id)

    def run(self, action="sync", **arguments):
        return self.finish(self.open(action, **arguments))

    def call(self, operation, **arguments):
        return dispatch.call(f"sections.{operation}", arguments, "test")

    def change(self, statement, *numbers, on=None):
        """Run an UPDATE or DELETE that lacks its WHERE on these classes of the autumn term."""
        (on or self.source).execute(f"{statement} WHERE {OF_CLASS}", {"numbers": list(numbers)})

    def delete(self, *numbers):
        for table in ("ps_class_instr", "ps_class_mtg_pat", "ps_class_tbl"):
            self.change(f"DELETE FROM {table}", *numbers)

    def audit_rows(self):
        return self.source.execute("SELECT count(*) FROM ps_audit_ad_astra7").fetchone()[0]

    def forget_audit(self):
        self.source.execute("DELETE FROM ps_audit_ad_astra7")

    def held(self, column, *numbers):
        """A column of the target for each of these classes that it holds, with its first meeting."""
        query = f"""
            SELECT {column} FROM scheduling.sections s
            LEFT JOIN scheduling.meetings m ON m.section_id = s.id AND number = 1
            LEFT JOIN scheduling.cross_lists x ON x.section_id = s.id
            WHERE term = '2268' AND class_number = ANY (%s) ORDER BY class_number
        """
        return [value for [value] in self.target.execute(query, [list(numbers)])]

    def count(self):
        return self.target.execute("SELECT count(*) FROM scheduling.sections").fetchone()[0]

    def assert_in_step(self):
        """Compares the two databases by SQL of its own."""
        source = """
            SELECT concat_ws('|', strm, crse_id, session_code, class_section, class_nbr, descr, enrl_cap,
                             class_mtg_nbr, nullif(facility_id, ' '), nullif(emplid, ' '), sctn_combined_id)
            FROM ps_class_tbl
            LEFT JOIN ps_class_mtg_pat USING (strm, crse_id, crse_offer_nbr, session_code, class_section)
            LEFT JOIN ps_class_instr USING (strm, crse_id, crse_offer_nbr, session_code, class_section, class_mtg_nbr)
            LEFT JOIN ps_sctn_cmbnd USING (strm, session_code, class_nbr)
        """
        target = """
            SELECT concat_ws('|', term, course_id, session, section, class_number, title, capacity,
                             number, room, person_id, right(cross_list, 4))
            FROM scheduling.sections s
            LEFT JOIN scheduling.meetings m ON m.section_id = s.id
            LEFT JOIN scheduling.instructors i ON (i.section_id, meeting_number) = (s.id, number)
            LEFT JOIN scheduling.cross_lists x ON x.section_id = s.id
        """
        assert sorted(self.target.execute(target)) == sorted(self.source.execute(source))
        assert self.audit_rows() == 0


def hold_of(run):
    return re.findall(r"--seen (\w+)", run.error_message)


@pytest.fixture
def new_site(cluster, ledger):
    """300 sections wait in its audit table. Classes 10001, 10005 and 10009 are combined, as are 10041 to 10049."""
    # Emptying two databases is much quicker than creating and dropping them.
    for name in ("sections_source", "sections_target"):
        postgres.ensure_database(cluster.home, name)
        cluster.sql(name, "DROP SCHEMA IF EXISTS public, sysadm, scheduling, campussync CASCADE; CREATE SCHEMA public")
    site = Site(ledger, cluster.home.database_url("sections_source"), cluster.home.database_url("sections_target"))
    sample.fill_peoplesoft(site.source)
    with site.source, site.target:
        yield site


@pytest.fixture
def site(new_site):
    assert new_site.run().counts["upserted"] == 300
    return new_site


@pytest.fixture(scope="session")
def sample_server():
    """The sample UniTime alone, in a thread."""
    loop, home = asyncio.new_event_loop(), SimpleNamespace(password=secrets.token_hex(8))
    application = web.Application(client_max_size=2**30)
    application.add_subapp("/sections", server.application(home))
    loop.run_until_complete((runner := web.AppRunner(application)).setup())
    loop.run_until_complete(web.TCPSite(runner, "127.0.0.1", 0).start())
    (thread := threading.Thread(target=loop.run_forever, daemon=True)).start()
    home.samples_url = f"http://127.0.0.1:{runner.addresses[0][1]}"
    with httpx.Client(base_url=home.samples_url, trust_env=False) as client:
        yield SimpleNamespace(
            home=home, samples=lambda method, path, body=None: client.request(method, path, json=body).json()
        )
    asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()
