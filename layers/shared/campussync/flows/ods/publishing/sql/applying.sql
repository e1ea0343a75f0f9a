-- Each statement probes the index once for each key, so that its time follows the changes and not the table's size.

-- name: begin_keeping
CREATE TEMP TABLE IF NOT EXISTS {old} (LIKE {table}) ON COMMIT DROP;
CREATE TEMP TABLE IF NOT EXISTS {new} (LIKE {table}) ON COMMIT DROP;

-- name: keep_new
INSERT INTO {new} SELECT {columns} FROM {batch} WHERE campussync_exists

-- name: delete
DELETE FROM {table} WHERE ctid = ANY (ARRAY(
    SELECT (SELECT ctid FROM {table} AS t WHERE {same_key}) FROM {batch} AS b WHERE NOT campussync_exists
))

-- name: delete_and_keep
{keep_new};
WITH deleted AS ({delete} RETURNING *) INSERT INTO {old} TABLE deleted;

-- name: upsert
INSERT INTO {table} AS b ({columns}) SELECT {columns} FROM {batch} WHERE campussync_exists AND {after}
ON CONFLICT ({key}) DO UPDATE SET ({columns}) = ROW({excluded})
RETURNING xmax = 0 AS inserted

-- name: count_upserted
WITH written AS ({upsert}) SELECT count(*), count(*) FILTER (WHERE inserted) FROM written;

-- name: write_and_keep
-- The subquery still sees the row as it was, and finds it on pages that have just been read.
WITH deleted AS ({delete} RETURNING *), written AS (
    {upsert}, CASE WHEN xmax <> 0 THEN (SELECT ROW(t.*)::{table} FROM {table} AS t WHERE {same_key}) END AS was
), lost AS (
    INSERT INTO {old} TABLE deleted UNION ALL SELECT (was).* FROM written WHERE was IS DISTINCT FROM NULL
), gained AS ({keep_new})
SELECT count(*), count(*) FILTER (WHERE inserted), (SELECT count(*) FROM deleted) FROM written;

-- name: merge
-- It spares the lock that ON CONFLICT takes on each row. Only EXPLAIN tells its insertions from its updates.
SET LOCAL enable_hashjoin = off; SET LOCAL enable_mergejoin = off; SET LOCAL enable_material = off;
SET LOCAL enable_memoize = off; SET LOCAL enable_seqscan = off;
EXPLAIN (ANALYZE, TIMING off, FORMAT json)
MERGE INTO {table} AS t USING (SELECT * FROM {batch} WHERE campussync_exists) AS b ON {same_key}
WHEN MATCHED THEN UPDATE SET ({columns}) = ROW({values})
WHEN NOT MATCHED THEN INSERT ({columns}) VALUES ({values});
SET LOCAL enable_hashjoin TO DEFAULT; SET LOCAL enable_mergejoin TO DEFAULT; SET LOCAL enable_material TO DEFAULT;
SET LOCAL enable_memoize TO DEFAULT; SET LOCAL enable_seqscan TO DEFAULT;

-- name: keep_unmatched
INSERT INTO {old}
SELECT * FROM {table} WHERE ctid = ANY (ARRAY(SELECT ours FROM pg_temp.unmatched WHERE ours IS NOT NULL));
INSERT INTO {new}
SELECT * FROM {batch} WHERE ctid = ANY (ARRAY(SELECT theirs FROM pg_temp.unmatched WHERE theirs IS NOT NULL));

-- name: cannot_stream
-- Without the statistics of many rows, MERGE might probe another index than the key's.
SELECT FROM pg_class WHERE oid = %(table)s::regclass
  AND (reltuples < 1000 OR relhassubclass
       OR NOT EXISTS (SELECT FROM pg_index WHERE indrelid = pg_class.oid AND indisprimary))
UNION ALL
SELECT FROM pg_index WHERE indrelid = %(table)s::regclass AND (indisunique OR indisexclusion) AND NOT indisprimary
UNION ALL
SELECT FROM pg_trigger WHERE tgrelid = %(table)s::regclass;  -- Foreign keys have triggers too.
