-- name: create_formats
CREATE TABLE IF NOT EXISTS campussync_ods.formats (name text PRIMARY KEY);

-- name: note_formats
INSERT INTO campussync_ods.formats SELECT unnest(%(names)s::text[]) ON CONFLICT DO NOTHING;

-- name: copies
-- A table's m-log is made with it, and so shows the columns that we gave it.
SELECT name, relation, to_regclass(relation) IS NOT NULL, is_marked, fingerprint, key, excluded,
       nullif(reload_why, %(unpublished)s),
       load_id, ltrim(load_fingerprint, '+'), load_run, coalesce(now.definitions <> made.definitions, false),
       ARRAY(SELECT each FROM unnest(now.names) AS each WHERE each <> ALL (made.names)),
       load_id IS NOT NULL AND later.indexed IS TRUE, to_regclass(stage) IS NOT NULL, coalesce(later.through, 0), later.why,
       later.files, row_count,
       to_jsonb(tables) -> 'may_not_capture' IS NOT DISTINCT FROM 'true'
FROM unnest(%(names)s::text[], %(mlogs)s::text[], %(marks)s::text[], %(stages)s::text[]) AS wanted (name, mlog, mark, stage)
JOIN campussync_ods.tables USING (name)
CROSS JOIN LATERAL (  -- The doctor and a dry run may meet format 1, which lacks these columns.
    SELECT (record -> 'load_is_indexed')::boolean, (record -> 'published_through')::bigint, record ->> 'behind_why',
           record ->> 'file_fingerprint'
    FROM to_jsonb(tables) AS record
) AS later (indexed, through, why, files)
CROSS JOIN LATERAL (
    SELECT count(*) > 0 FROM pg_constraint WHERE conrelid = to_regclass(relation) AND conname = mark::name
) AS marked (is_marked)
CROSS JOIN LATERAL (
    SELECT array_agg(attname::text ORDER BY attnum), array_agg((attname, atttypid, atttypmod)::text ORDER BY attnum)
    FROM pg_attribute WHERE attrelid = to_regclass(mlog) AND attnum > 0 AND NOT attisdropped
) AS made (names, definitions)
CROSS JOIN LATERAL (
    SELECT array_agg(attname::text ORDER BY attnum), array_agg((attname, atttypid, atttypmod)::text ORDER BY attnum)
    FROM pg_attribute WHERE attrelid = to_regclass(relation) AND attnum > 0 AND NOT attisdropped AND is_marked
) AS now (names, definitions);

-- name: known_columns
-- Format 1 kept no list, but its table and its exclusions say the same.
SELECT name, coalesce(nullif(to_jsonb(tables) -> 'known_columns', 'null'), to_jsonb(ARRAY(
    SELECT attname::text FROM pg_attribute WHERE attrelid = to_regclass(relation) AND attnum > 0 AND NOT attisdropped
    UNION ALL
    SELECT jsonb_object_keys(excluded)
)))
FROM campussync_ods.tables WHERE loaded_at IS NOT NULL;

-- name: note_staged
UPDATE campussync_ods.tables SET known_columns = %(columns)s, may_not_capture = %(refused)s WHERE name = %(name)s;

-- name: publication_of_all
SELECT pubname FROM pg_publication
WHERE puballtables AND EXISTS (SELECT FROM pg_replication_slots WHERE database = current_database() AND plugin = 'pgoutput');

-- name: is_marked
SELECT FROM pg_constraint WHERE conrelid = to_regclass(%(relation)s) AND conname = %(mark)s;

-- name: register
INSERT INTO campussync_ods.tables (name, relation, excluded, reload_why)
VALUES (%(name)s, %(relation)s, %(excluded)s, 'it has not been loaded')
ON CONFLICT (name) DO UPDATE
SET relation = excluded.relation, excluded = excluded.excluded, fingerprint = NULL, row_count = 0,
    reload_why = excluded.reload_why;

-- name: want_reload
WITH abandoned AS (
    DELETE FROM campussync_ods.chunks WHERE load_id = (SELECT load_id FROM campussync_ods.tables WHERE name = %(name)s)
)
UPDATE campussync_ods.tables SET reload_why = coalesce(%(why)s, reload_why), load_id = NULL, load_fingerprint = NULL, load_run = NULL
WHERE name = %(name)s;

-- name: note_unpublished
UPDATE campussync_ods.tables SET reload_why = %(unpublished)s WHERE name = %(name)s AND reload_why IS NULL;

-- name: note_published
UPDATE campussync_ods.tables SET reload_why = NULL
WHERE name = %(name)s AND reload_why = %(unpublished)s AND load_id IS NULL;

-- name: notice_rollback
UPDATE campussync_ods.origin SET last_sent = consumer || sent
WHERE sent > 0 AND last_sent IS DISTINCT FROM consumer || sent;

-- name: forget_what_was_derived
-- Version 0.1 keeps none of this up to date.
WITH owed AS (UPDATE campussync_ods.composites SET version = '+' || version, meaning = NULL, shadow_of = NULL)
UPDATE campussync_ods.tables SET has_history = false, load_is_indexed = false
RETURNING name, reload_why = %(unpublished)s OR starts_with(load_fingerprint, '+');

-- name: begin_load
-- The plus keeps version 0.1 from taking up this load, whose chunks may need changes that are staged.
UPDATE campussync_ods.tables
SET load_id = %(load_id)s, load_fingerprint = '+' || %(fingerprint)s, load_run = %(run)s, excluded = %(excluded)s,
    load_is_indexed = load_is_indexed AND load_id IS NOT DISTINCT FROM %(load_id)s
WHERE name = %(name)s
RETURNING (SELECT count(*) FROM campussync_ods.chunks WHERE load_id = %(load_id)s);

-- name: chunks_to_copy
SELECT name, load_id, array_agg(number ORDER BY number)
FROM campussync_ods.tables JOIN campussync_ods.chunks USING (load_id)
WHERE name = ANY (%(names)s) AND rows IS NULL
GROUP BY name, load_id
ORDER BY count(*) DESC, name;

-- name: unindexed
SELECT name FROM campussync_ods.tables
WHERE name = ANY (%(names)s) AND load_id IS NOT NULL AND NOT load_is_indexed ORDER BY name;

-- name: load_indexed
UPDATE campussync_ods.tables SET load_is_indexed = true WHERE load_id = %(load)s;

-- name: load_is_level
UPDATE campussync_ods.tables SET level_load = load_id WHERE name = ANY (%(names)s);

-- name: is_out_of_step
SELECT FROM campussync_ods.tables, campussync_ods.origin
WHERE name = %(name)s AND level_load IS DISTINCT FROM load_id AND moment IS NOT NULL;

-- name: lock_records
SELECT FROM campussync_ods.tables WHERE name = ANY (%(names)s) ORDER BY name FOR UPDATE;

-- name: claim_chunk
SELECT low, high FROM campussync_ods.chunks
WHERE load_id = %(load)s AND number = %(number)s AND rows IS NULL
FOR UPDATE;

-- name: chunk_copied
UPDATE campussync_ods.chunks SET rows = %(rows)s WHERE load_id = %(load)s AND number = %(number)s;

-- name: load_grew
UPDATE campussync_ods.chunks SET rows = rows + %(rows)s WHERE load_id = %(load)s AND number = 0;

-- name: end_load
WITH copied AS (DELETE FROM campussync_ods.chunks WHERE load_id = %(load_id)s RETURNING rows)
UPDATE campussync_ods.tables
SET fingerprint = ltrim(load_fingerprint, '+'), key = %(key)s, row_count = (SELECT sum(rows) FROM copied),
    reload_why = NULL, load_id = NULL, load_fingerprint = NULL, load_run = NULL,
    loaded_at = now()
WHERE name = %(name)s AND load_id = %(load_id)s
RETURNING row_count;

-- name: introduce
INSERT INTO campussync_ods.origin (consumer, source, target) VALUES (%(consumer)s, %(source)s, %(target)s)
ON CONFLICT DO NOTHING;

-- name: draw
UPDATE campussync_ods.origin SET sent = sent + 1, last_sent = consumer || (sent + 1)
WHERE consumer = %(consumer)s RETURNING confirmed, sent;

-- name: confirm
UPDATE campussync_ods.origin SET confirmed = greatest(confirmed, %(sent)s) WHERE consumer = %(consumer)s;

-- name: adopt
INSERT INTO campussync_ods.origin (consumer, source, target) VALUES (%(consumer)s, %(source)s, %(target)s)
ON CONFLICT (only_one) DO UPDATE
SET consumer = excluded.consumer, source = excluded.source, target = excluded.target, confirmed = 0, sent = 0;

-- name: forget_loads
DELETE FROM campussync_ods.chunks;
UPDATE campussync_ods.tables
SET reload_why = 'the source was adopted', load_id = NULL, load_fingerprint = NULL, load_run = NULL;
