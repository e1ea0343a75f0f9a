"""The edits file, the settings and the planning of partitions: all without a database."""

import io
import json

import pytest

from campussync.core.errors import BadInput
from campussync.core.models import parse
from campussync.flows.backfill.adapters import edit_file
from campussync.flows.backfill.domain import order
from campussync.flows.backfill.domain.models import Entry, Link
from campussync.flows.backfill.settings import BackfillSettings
from tests.support.cis import add, lines


def read(text):
    return list(edit_file.read(io.StringIO(text), "2028FA", BackfillSettings(database="env:CIS").fields.values()))


def test_used_keys_come_from_both_sides_however_they_are_spelled():
    previous = {"subject_key": " 21m.011j", "Title": "Old", "CrossLists": "14.32, 14.320", "equivalents": None}
    new = {"subjectKey": "21M.011", "title": "New", "meets_with": ["1.1"], "state": "Approved"}
    [record] = read("\r\n" + json.dumps({"Term": "2027sp", "previous": previous, "new": new}) + "\r\n\r\n")
    assert (record.keys, record.term) == (["1.1", "14.32", "14.320", "21M.011"], "2027SP")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"new": {"subjectKey": 14.320, "title": "T"}}', "line 2: new.subjectKey: must be in quotes"),
        ('{"new": {"subjectKey": "1.1"}}', "line 2: new.title: is required"),
        ('{"new": {"subjectKey": "1.1", "title": "T", "crossList": ["2.1"]}}', "did you mean 'crossLists'"),
        ('{"new": {"subjectKey": "1.1", "title": "T", "status": "Approved"}}', "did you mean 'state'"),
        ('{"new": {"subjectKey": "1.1", "title": "T", "lectureUnit": 3}}', "did you mean 'lectureUnits'"),
        ('{"nwe": {}, "previus": 1}', "did you mean 'previous'"),
        ('{"previous": {"subjectKey": "1.1", "title": "T"}}', '"processType": "DE"'),
        ('{"term": "Fall 2027", "new": {"subjectKey": "1.1", "title": "T"}}', "term: must be a year"),
        ('{"new": {"subjectKey": "1.1", "tit', "line 2: is not one JSON object"),
        ("[" * 5000, "line 2: is not one JSON object"),
        ("x" * 200_000, "100,000 characters"),
    ],
    ids=range(11),
)
def test_a_wrong_line_is_named(line, cause):
    with pytest.raises(BadInput) as raised:
        read(lines([add("1.1")]) + line)
    assert cause in str(raised.value)


@pytest.mark.parametrize(
    "procedures",
    [{"archiv": {}}, {"archive": {"name": "x(); DROP TABLE y"}}, {"archive": {"parameters": {"key": "p"}}}],
)
def test_a_procedure_must_have_a_known_role_and_a_plain_name(procedures):
    with pytest.raises(BadInput, match="procedures"):
        parse(BackfillSettings, {"database": "env:CIS", "procedures": procedures})


def test_partitions_follow_shared_keys_and_clusters():
    keys = [["A"], ["B"], ["C"], ["A", "B"], ["D"], ["E"]]
    entries = [Entry(number, "ready", each[0], each) for number, each in enumerate(keys, 1)]
    partitions = order.partitions(entries, [Link("EQ", "M", "D"), Link("EQ", "M", "E")])
    assert [[record_id for record_id, _ in partition] for partition in partitions] == [[1, 2, 4], [5, 6], [3]]
    assert order.bundles(partitions, 3) == [[partition] for partition in partitions]
    assert order.bundles(partitions, 2) == [partitions[:1], partitions[1:]]


@pytest.mark.parametrize("indent", [None, 2])
def test_a_json_array_is_told_how_to_become_lines(indent):
    with pytest.raises(BadInput, match="jq -c"):
        read(json.dumps([add("1.1")], indent=indent))
