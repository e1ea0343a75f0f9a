"""What the backfill makes of the Oracle driver's answers."""

import json
import re

import pytest

from campussync.core.database.dialects import Rejected
from campussync.core.errors import PermanentError, TransientError
from campussync.flows.backfill.adapters.oracle import SQL, blame, converted
from campussync.flows.backfill.domain.models import Refused
from tests.support.cis import add, edit


@pytest.mark.parametrize("fetched", [{"title": "é"}, '{"title": "é"}', '{"title": "é"}'.encode()])
def test_json_arrives_as_text_whatever_its_column(fetched):
    record = converted({"previous_data": None, "new_data": fetched, "keys": ["2.1", "1.1"]})
    assert (record["previous_data"], json.loads(record["new_data"])) == (None, {"title": "é"})
    assert record["keys"] == ["1.1", "2.1"]


@pytest.mark.parametrize(
    ("words", "meaning"),
    [
        ("ORA-01536: space quota exceeded for tablespace 'CIS'", PermanentError),
        ("ORA-20001: Not saved: ORA-01950: no privileges on tablespace 'CIS'", PermanentError),
        ("ORA-02019: connection description for remote database not found", PermanentError),
        ("ORA-12541: TNS:no listener", TransientError),
        ("ORA-02068: following severe error from SIS\nORA-03113: end-of-file on communication channel", TransientError),
        ("ORA-00001: unique constraint violated\nORA-02063: preceding line from SIS", Refused),
        ("ORA-12899: value too large for column", Refused),
    ],
)
def test_a_quota_or_a_link_is_not_the_records_fault(words, meaning):
    assert type(blame("SAVE", Rejected("Refused.", code=int(words[4:9]), detail=words))) is meaning


def test_an_edit_that_one_of_oracles_packages_committed_is_not_applied_again(cis, monkeypatch):
    call, words = cis.target.call, re.search("'(ORA-00034.*)'", SQL["call"])[1]

    def commit_regardless(role, **values):
        call(role, **values)
        if role == "subject":
            cis.connection.execute("COMMIT; BEGIN")
            raise blame("SAVE", Rejected("Refused.", code=20000, detail=f"ORA-20000: {words}"))

    cis.apply(add("1.1", "First", state="approved"))
    cis.enqueue(edit("1.1", "Second", state="approved"), edit("1.1", "Third", state="approved"))
    monkeypatch.setattr(cis.target, "call", commit_regardless)
    with pytest.raises(PermanentError, match="commits by itself"):
        cis.drain()
    monkeypatch.setattr(cis.target, "call", call)
    cis.drain()
    assert cis.sql("SELECT title FROM scrci_proposal ORDER BY version") == [("First",), ("Second",)]
    assert "may have some or all" in cis.target.troubles()[0].message
