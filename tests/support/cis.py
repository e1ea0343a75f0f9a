"""A CIS database as tests and benchmarks drive it."""

import io
import json

from campussync.core import database
from campussync.flows.backfill.adapters import edit_file
from campussync.flows.backfill.adapters.counter import InCis
from campussync.flows.backfill.adapters.postgresql import PostgresTarget
from campussync.flows.backfill.settings import BackfillSettings
from campussync.flows.backfill.workers.processor import Processor

CIS_TABLES = ("proposal", "seminar", "cluster", "term_plan", "bulletin", "url", "warehouse")


def subject(key, title="A subject", **fields):
    return {"subjectKey": key, "title": title, **fields}


def add(key, title="A subject", **fields):
    return {"new": subject(key, title, **fields)}


def edit(key, title, **fields):
    return {"previous": subject(key, **fields), "new": subject(key, title, **fields)}


def bad(key, **fields):
    """An edit that CIS's procedures refuse until `Cis.mend` is called."""
    return {"previous": subject(key, **fields), "new": subject(key, "Mended", gradeType="X", **fields)}


def lines(changes):
    return "".join(json.dumps(change) + "\n" for change in changes)


class Cis:
    def __init__(self, url, **settings):
        self.url = url
        self.settings = BackfillSettings(database="env:UNUSED", **settings).model_copy(update={"database": url})
        self.connection = database.connect(url, "CIS")
        self.target = PostgresTarget(self.connection, self.settings)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.connection.close()

    def reset(self):
        """An empty CIS whose current year is 2027 and whose proposal year is 2028."""
        counter = InCis(self.target)
        mark = counter.read() if self.target.is_installed() else None
        self.sql("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
        self.target.install()
        if mark:  # Or the stack would take it for a restored database.
            counter.replace(mark)
        self.set_years(2027, 2028)
        return self

    def sql(self, query, values=None):
        cursor = self.connection.execute(query, values, prepare=False)
        return cursor.fetchall() if cursor.description else None

    def set_years(self, first, last):
        for key, year in (("From", first), ("Upto", last)):
            query = "UPDATE subject_mgmt_config SET config_value = %s WHERE config_key = %s"
            self.sql(query, [str(year), f"cisBackfillAllowed{key}Year"])

    def enqueue(self, *changes):
        return self.target.enqueue(edit_file.read(io.StringIO(lines(changes)), "2028FA", self.settings.fields.values()))

    def update(self, record_id, assignments):
        self.sql(f"UPDATE subject_backfill_queue SET {assignments} WHERE subject_backfill_queue_id = {record_id}")

    def mend(self, record_id):
        self.update(record_id, """new_data = replace(new_data, '"X"', '"L"')""")

    def processor(self):
        return Processor(self.target, self.settings, self.target.years(), "test")

    def drain(self):
        """Offer each open record once, in queue order, and return what became of each."""
        processor = self.processor()
        return [processor.process(entry.id) for entry in list(self.target.open_entries())]

    def apply(self, *changes):
        self.enqueue(*changes)
        assert self.drain() == ["applied"] * len(changes), self.target.troubles()

    def statuses(self):
        query = "SELECT subject_backfill_queue_id, cis_backfill_status FROM subject_backfill_queue"
        return dict(self.sql(query))

    def warehouse(self, column="title"):
        return dict(self.sql(f"SELECT subject_key, {column} FROM scrci_warehouse"))

    def clusters(self, kind):
        query = """
            SELECT master_key, array_agg(subject_key ORDER BY subject_key) FILTER (WHERE subject_key <> master_key)
            FROM scrci_cluster WHERE cluster_type = %s AND to_term IS NULL GROUP BY master_key
        """
        return dict(self.sql(query, [kind]))

    def contents(self):
        """All seven tables, but for subject_id, which depends on the order of unrelated subjects."""
        query = "SELECT (to_jsonb(t) - 'subject_id')::text FROM scrci_{} AS t ORDER BY 1"
        return {table: self.sql(query.format(table)) for table in CIS_TABLES}
