from campussync.flows.ods.adapters.postgresql import Reader
from campussync.flows.ods.domain import rules


def test_verify_finds_and_repair_mends_only_what_differs(banner):
    banner.configure(chunk_mb=0.01)
    banner.ods.execute("""
        UPDATE saturn.sfrstcr SET sfrstcr_grde_code = 'X' WHERE sfrstcr_pidm = 3 AND sfrstcr_reg_seq = 1;
        DELETE FROM saturn.shrtckg WHERE shrtckg_pidm = 4 AND shrtckg_tckn_seq_no = 1;
        INSERT INTO saturn.stvsubj VALUES ('ZZZ', 'Stray');
        INSERT INTO saturn.ssrmeet SELECT * FROM saturn.ssrmeet LIMIT 1;
        UPDATE composite.person_detail SET last_name = 'Wrong' WHERE person_uid = 5
    """)
    report = banner.run("verify")
    assert (report.status, report.counts["different"]) == ("partial", 4 + 5)  # Four composite rows follow from them.
    assert banner.run("verify", repair=True, dryRun=True).counts["different"] == 9
    untouched = "(SELECT xmin FROM saturn.sfrstcr WHERE sfrstcr_pidm <> 3)"
    versions = banner.rows(untouched)
    assert banner.ok("verify", repair=True).counts["different"] == 5
    assert banner.rows(untouched) == versions
    assert banner.ok("verify").counts["different"] == 0


def test_changes_in_flight_are_no_alarm_and_hide_no_real_difference(simple):
    simple.banner.execute("UPDATE s.t SET id = 10 WHERE id = 1; TRUNCATE s.other; INSERT INTO s.other VALUES (1)")
    counts = simple.ok("verify").counts
    assert (counts["different"], counts["pending"], counts["skipped"]) == (0, 2, 1)
    simple.ods.execute("DELETE FROM s.t WHERE id = 2")
    assert simple.run("verify").counts["different"] == 1


def test_a_write_that_bypassed_capture_is_found(simple):
    simple.banner.execute("ALTER TABLE s.t DISABLE TRIGGER ALL; DELETE FROM s.t WHERE id < 3")
    assert simple.run("verify").counts["different"] == 2
    assert simple.ok("verify", repair=True).counts["deleted"] == 2
    assert simple.agrees()


def test_a_table_that_cannot_be_compared_is_reported_and_repaired_by_a_reload(simple):
    simple.ods.execute("ALTER TABLE s.t DROP v")
    assert "waits to be reloaded" in simple.run("verify").errorMessage
    simple.ok("verify", repair=True)
    assert simple.agrees()


def test_databases_that_sort_differently_still_agree(site):
    ddl = """
        CREATE TABLE t (k text COLLATE "en-x-icu" PRIMARY KEY, v int);
        INSERT INTO t SELECT CASE n % 2 WHEN 0 THEN upper(md5(n::text)) ELSE md5(n::text) END, n
        FROM generate_series(1, 2000) AS n
    """
    site.load(ddl, "public.t", chunk_mb=0.03)
    assert site.ok("verify").counts["different"] == 0
    site.ods.execute("UPDATE t SET v = 0 WHERE v <= 100")
    assert site.ok("verify", repair=True).counts["different"] == 100
    assert site.agrees()


def test_a_key_that_the_source_cannot_hold_is_a_difference_and_is_repaired(site):
    site.load("CREATE TYPE day AS ENUM ('mon'); CREATE TABLE days (day day PRIMARY KEY)", "public.days")
    site.ods.execute("ALTER TYPE day ADD VALUE 'never'")
    site.ods.execute("INSERT INTO days VALUES ('never')")
    assert site.run("verify").counts["different"] == 1
    site.ok("verify", repair=True)
    assert site.agrees()


def test_a_large_table_with_no_key_is_compared_by_checksum_and_repaired_by_a_reload(site, monkeypatch):
    site.load("CREATE TABLE bare AS SELECT n % 3 AS n FROM generate_series(1, 9) AS n", "public.bare")
    monkeypatch.setattr(rules, "_MERGE_WHOLE_UP_TO", 0)
    for checksum in (Reader.checksum, lambda *range_: None):  # Oracle has none.
        monkeypatch.setattr(Reader, "checksum", checksum)
        assert site.ok("verify").counts["compared"] == 9
        site.ods.execute("UPDATE bare SET n = 1")
        assert "too large to compare" in site.run("verify").errorMessage
        assert site.ok("verify", repair=True).counts["reloaded"] == 1
        assert site.agrees()


def test_search_says_that_a_table_differs_until_it_is_repaired(simple):
    simple.ods.execute("DELETE FROM s.t WHERE id = 1")
    simple.run("verify")
    [hit] = simple.call("search", text="t")
    assert (hit["state"], hit["command"]) == ("different", "campussync ods verify --repair")
    simple.ok("verify", repair=True)
    assert [hit["state"] for hit in simple.call("search", text="t")] == ["loaded"]
