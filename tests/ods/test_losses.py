import pytest

from campussync.core import runs
from campussync.core.errors import BadInput, Conflict

FILL = "INSERT INTO big SELECT generate_series(1, 1000) ON CONFLICT DO NOTHING"


@pytest.fixture
def big(site):
    site.load(
        f"CREATE TABLE big (id int PRIMARY KEY); CREATE TABLE small (id int); {FILL}", "public.big", "public.small"
    )
    return site


@pytest.mark.parametrize("loss", ["TRUNCATE big", "DELETE FROM big WHERE id > 400"])
def test_a_mass_loss_is_held_until_the_rows_come_back_or_it_is_approved(big, loss):
    big.banner.execute(f"{loss}; INSERT INTO small VALUES (1)")
    for action in ("refresh", "reload"):
        report = big.run(action)
        assert (report.status, "from 1,000 rows" in report.errorMessage) == ("held", True)
    assert (len(big.rows("big")), big.agrees("small")) == (1000, True)
    assert [need["command"] for need in big.call("standing")["needs"]] == [
        "campussync ods approve public.big --reason ..."
    ]
    big.banner.execute(FILL)
    big.ok("refresh")
    with pytest.raises(BadInput, match="not waiting"):
        big.open("approve", tables=["public.big"])

    big.banner.execute(loss)
    assert big.run("refresh").status == "held"
    assert "as approved" in big.ok("approve", tables=["public.big"]).notes
    assert (big.agrees(), big.call("standing")["needs"]) == (True, [])


def test_an_approval_does_not_cover_a_greater_loss_and_a_work_table_needs_none(big):
    big.banner.execute("DELETE FROM big WHERE id > 400")
    big.run("refresh")
    big.banner.execute("DELETE FROM big")
    assert "to 0," in big.run("approve", tables=["public.big"]).errorMessage
    big.configure(work_tables=["public.big"])
    big.ok("refresh")
    assert big.rows("big") == []


def test_an_approval_is_of_the_loss_that_it_names_whenever_that_changes(big, before):
    def lose(above):
        big.banner.execute("DELETE FROM big WHERE id > %s", [above])
        big.run("refresh")
        return {"tables": ["public.big"], "rowsLeft": big.call("losses")}

    first, second = lose(400), lose(200)
    with pytest.raises(Conflict):
        big.open("approve", **first)
    before(runs, "new_id", lambda: lose(100))  # After the request was checked, and before its run exists.
    assert (big.run("approve", **second).status, len(big.rows("big"))) == ("held", 1000)
    big.ok("approve", **lose(100))
    assert big.agrees()
