-- name: in_step
WITH missed AS (UPDATE campussync_ods.tables SET has_history = false WHERE has_history AND name = ANY (%(missed)s))
SELECT name FROM campussync_ods.tables WHERE has_history;

-- name: note_in_step
UPDATE campussync_ods.tables SET has_history = true WHERE name = %(name)s;

-- name: columns
-- Without lengths or precisions, so that a column that is widened or narrowed still takes old and new values.
SELECT attname, format_type(atttypid, -1) || coalesce(' COLLATE ' || nullif(attcollation, 0)::regcollation, '')
FROM pg_attribute WHERE attrelid = %(relation)s::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum;

-- name: our_indexes
SELECT indexrelid::regclass::text FROM pg_index JOIN pg_class ON pg_class.oid = indexrelid
WHERE indrelid = %(history)s::regclass AND relname ~ '^campussync_[0-9a-f]{16}$';

-- name: create
CREATE TABLE {history} ({columns}, valid_from timestamptz NOT NULL, valid_to timestamptz) WITH (fillfactor = 90);
COMMENT ON TABLE {history} IS {comment};

-- name: begin
INSERT INTO {history} ({columns}, valid_from) SELECT *, {at} FROM {table};

-- name: close_and_open
UPDATE {history} SET valid_to = {at} WHERE ctid = ANY (ARRAY(SELECT ours FROM pg_temp.unmatched WHERE ours IS NOT NULL));
INSERT INTO {history} ({columns}, valid_from)
SELECT *, {at} FROM {table} WHERE ctid = ANY (ARRAY(SELECT theirs FROM pg_temp.unmatched WHERE theirs IS NOT NULL));
DROP TABLE pg_temp.unmatched;

-- name: follow
UPDATE {history} SET valid_to = {at} WHERE ctid = ANY (ARRAY(
    SELECT (SELECT ctid FROM {history} AS h WHERE {same_key} AND valid_to IS NULL ORDER BY valid_from DESC LIMIT 1)
    FROM (SELECT {key} FROM {old} EXCEPT SELECT {key} FROM {new}) AS b
));
WITH changed AS MATERIALIZED (
    SELECT b.*, latest.place AS campussync_place
    FROM {new} AS b LEFT JOIN LATERAL (
        SELECT ctid AS place, record_image_eq(ROW({kept}), ROW(b.*)) AS is_same
        FROM {history} AS h WHERE {same_key} AND valid_to IS NULL ORDER BY valid_from DESC LIMIT 1
    ) AS latest ON true
    WHERE latest.is_same IS NOT TRUE
), closed AS (
    UPDATE {history} SET valid_to = {at} WHERE ctid = ANY (ARRAY(SELECT campussync_place FROM changed))
)
INSERT INTO {history} ({columns}, valid_from) SELECT {columns}, {at} FROM changed;
