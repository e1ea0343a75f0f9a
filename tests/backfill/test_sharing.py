"""Records that share a transaction end as they would have one at a time."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from campussync.flows.backfill import dispatch
from campussync.flows.backfill.crew import Crew
from campussync.flows.backfill.models import Entangled, Message
from tests.support.cis import Cis, add, bad, edit
from tests.support.histories import apply_one_at_a_time, random_history, release
from tests.support.stack import eventually


def crew_for(cis, due):
    messages = [Message(1, "apply", dispatch.plan_lanes(cis.target, due))]
    settings = cis.settings.model_copy(update={"workers": 2})
    return Crew(settings, cis.target.identity(), cis.target.years(), "test", messages)


def all_due(cis):
    return dispatch.survey(cis.target, cis.target.last_id()).due


def test_a_lane_goes_as_far_as_its_first_record_that_needs_more_care(cis):
    cis.apply(add("2.1", equivalents=["2.2"]), add("3.1"), add("4.1"))
    plain = cis.enqueue(add("1.1"), edit("1.1", "Second"), edit("1.1", "Third"))
    to_widen = cis.enqueue(add("2.3"), edit("2.3", "Joins", equivalents=["2.2"]), edit("2.3", "After"))
    gapped = cis.enqueue(edit("3.1", "Left out"), edit("3.1", "Early"))
    overtaken, _ = cis.enqueue(edit("4.1", "Gated") | {"term": "2029FA"}, edit("4.1", "Newer"))
    cis.processor().process(overtaken + 1)
    cis.set_years(2028, 2029)
    assert cis.processor().apply_together([plain, to_widen, gapped[1:], [overtaken]]) == {*plain, to_widen[0]}
    assert cis.processor().apply_together([plain]) == set()
    assert cis.warehouse() == dict.fromkeys(("2.1", "2.3", "3.1"), "A subject") | {"1.1": "Third", "4.1": "Newer"}


def test_one_refusal_applies_none_and_blames_none(cis):
    ids = cis.enqueue(add("1.1"), add("2.1"), bad("2.1"))
    with pytest.raises(Entangled):
        cis.processor().apply_together([ids[:1], ids[1:]])
    assert (set(cis.statuses().values()), cis.warehouse()) == ({None}, {})


def test_procedures_that_keep_rows_until_the_commit_get_a_transaction_for_each_record(cis):
    cis.sql(
        """
        CREATE OR REPLACE PROCEDURE sp_backfill_scrci_urls(in_subject_key text, in_url text) LANGUAGE plpgsql AS $$
        BEGIN
            CREATE TEMPORARY TABLE IF NOT EXISTS staged (url text) ON COMMIT DELETE ROWS;
            INSERT INTO staged VALUES (in_url);
            UPDATE scrci_warehouse SET url = (SELECT string_agg(url, ' ') FROM staged)
            WHERE subject_key = in_subject_key;
        END $$
        """
    )
    cis.enqueue(*(add(f"1.{n}", url=str(n)) for n in range(20)))
    crew_for(cis, all_due(cis)).work()
    assert cis.warehouse("url") == {f"1.{n}": str(n) for n in range(20)}


def test_a_subject_that_someone_has_locked_keeps_no_other_waiting(cis):
    cis.apply(*(add(f"1.{n}") for n in range(60)))
    cis.enqueue(*(edit(f"1.{n}", "Edited") for n in range(60)))
    crew = crew_for(cis, all_due(cis))
    with Cis(cis.url) as person, ThreadPoolExecutor() as pool, person.connection.transaction():
        person.sql("SELECT FROM scrci_warehouse WHERE subject_key = '1.30' FOR UPDATE")
        pool.submit(crew.work), pool.submit(crew.work)
        eventually(lambda: list(cis.warehouse().values()).count("Edited") == 59)
    assert (set(cis.warehouse().values()), crew.error) == ({"Edited"}, None)


def test_quotes_and_percent_signs_stay_text(cis):
    titles = ["'); DROP TABLE scrci_url; --", 'a \\ b \\\' "c"', "100% %(key)s %s $$", "two\nlines é😀"]
    ids = cis.enqueue(*(add(f"1.{n}", title, url=title) for n, title in enumerate(titles)))
    assert cis.processor().apply_together([[each] for each in ids]) == set(ids)
    assert cis.warehouse() == cis.warehouse("url") == {f"1.{n}": title for n, title in enumerate(titles)}


@pytest.mark.parametrize("seed", range(3, 5))
def test_racing_crews_equal_one_at_a_time(cis, seed):
    history = random_history(random.Random(seed), 150)
    expected = apply_one_at_a_time(cis, history)

    cis.reset().enqueue(*history)
    with ThreadPoolExecutor() as pool:
        while due := all_due(cis):
            crews = [crew_for(cis, due) for _ in range(2)]
            list(pool.map(Crew.work, crews * 2))
            assert [crew.error for crew in crews] == [None, None]
            release(cis)
    assert (cis.contents(), cis.statuses()) == expected
    [(applied, transactions)] = cis.sql(
        "SELECT count(*), count(DISTINCT xmin::text) FROM subject_backfill_log WHERE event = 'applied'"
    )
    assert transactions < applied == list(expected[1].values()).count(1)
