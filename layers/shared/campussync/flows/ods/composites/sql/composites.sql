-- name: stored
SELECT name, ltrim(version, '+') AS version, meaning, plan::text, plan_stamp, columns, owed_why, behind_why,
       slices, shadow_of, filled, secret_columns IS NOT NULL AS has_secrets,
       EXISTS (SELECT FROM pg_constraint WHERE conrelid = its.oid AND starts_with(conname, 'made_by_campussync_')) AS is_ours,
       (SELECT json_agg(json_build_array(attname, format_type(atttypid, atttypmod), format_type(atttypid, -1),
                                         attcollation::regcollation::text) ORDER BY attnum)
        FROM pg_attribute WHERE attrelid = its.oid AND attnum > 0 AND NOT attisdropped) AS present_columns,
       (SELECT md5(string_agg(concat_ws(' ', read.oid,
                   (SELECT string_agg(xmin::text, ' ' ORDER BY attnum) FROM pg_attribute WHERE attrelid = read.oid AND attnum > 0),
                   (SELECT string_agg(indexrelid::text, ' ' ORDER BY indexrelid) FROM pg_index WHERE indrelid = read.oid)),
                   ',' ORDER BY read.oid))
        FROM (SELECT to_regclass(value)::oid FROM jsonb_each_text(plan -> 'relations') UNION SELECT its.oid) AS read (oid)
       ) AS tables_stamp
FROM campussync_ods.composites,
     LATERAL (SELECT to_regclass(format('%%I.%%I', split_part(name, '.', 1), split_part(name, '.', 2)))::oid) AS its (oid)
WHERE name = ANY (%(names)s);

-- name: register
-- One that is not configured misses changes from now on, so it must be computed in full if it comes back.
WITH added AS (INSERT INTO campussync_ods.composites (name) SELECT unnest(%(names)s::text[]) ON CONFLICT DO NOTHING)
UPDATE campussync_ods.composites
SET version = NULL, plan = NULL, shadow_of = NULL, last_read = coalesce(last_read, plan -> 'columns_read')
WHERE name <> ALL (%(names)s) AND (version IS NOT NULL OR plan IS NOT NULL)
RETURNING name;

-- name: retired
SELECT name FROM campussync_ods.tables WHERE name = ANY (%(names)s)
UNION ALL
SELECT name FROM campussync_ods.composites WHERE name = ANY (%(names)s);

-- name: unavailable
SELECT name FROM unnest(%(names)s::text[]) AS name
WHERE NOT EXISTS (
    SELECT FROM campussync_ods.tables AS t
    WHERE t.name = name.name AND fingerprint IS NOT NULL AND behind_why IS NULL AND to_regclass(relation) IS NOT NULL
);

-- name: watched
SELECT DISTINCT jsonb_object_keys(plan -> 'relations') FROM campussync_ods.composites;

-- name: has_owed
SELECT FROM campussync_ods.composites WHERE name = ANY (%(names)s) AND owed_why IS NOT NULL LIMIT 1;

-- name: store_plan
UPDATE campussync_ods.composites SET plan = %(plan)s, plan_stamp = %(stamp)s WHERE name = %(name)s;

-- name: fall_behind
UPDATE campussync_ods.composites
SET behind_why = %(why)s, owed_why = coalesce(owed_why, %(owed)s), filled = CASE WHEN %(restart)s THEN 0 ELSE filled END
WHERE name = %(name)s;

-- name: computed
-- After a rollback, the plus has version 0.1 rebuild it, as that cannot tell what it is owed.
UPDATE campussync_ods.composites
SET version = '+' || %(version)s, meaning = %(meaning)s, columns = %(columns)s, row_count = %(rows)s,
    owed_why = NULL, behind_why = NULL, shadow_of = NULL, filled = 0, slices = %(slices)s, refreshed_at = %(at)s,
    last_read = %(read)s, secret_columns = NULL
WHERE name = %(name)s;

-- name: grown
UPDATE campussync_ods.composites SET row_count = row_count + %(rows)s WHERE name = %(name)s;

-- name: at_moment
UPDATE campussync_ods.composites SET refreshed_at = %(at)s, behind_why = NULL WHERE name = ANY (%(names)s);

-- name: progress
UPDATE campussync_ods.composites SET shadow_of = %(shadow_of)s, slices = %(slices)s, filled = %(filled)s
WHERE name = %(name)s;

-- name: indexes
SELECT indisunique, ARRAY(
    SELECT attname::text FROM unnest((indkey::int2[])[0:indnkeyatts - 1]) WITH ORDINALITY AS key (attnum, place)
    JOIN pg_attribute AS a ON (attrelid, a.attnum) = (indrelid, key.attnum) ORDER BY place
)
FROM pg_index JOIN pg_class ON oid = indexrelid
WHERE indrelid = %(relation)s::regclass AND indisvalid AND indpred IS NULL AND indexprs IS NULL
  AND relam = (SELECT oid FROM pg_am WHERE amname = 'btree');

-- name: materialized_views
-- Those that hold rows and that this login may refresh, with what was last found out about each.
SELECT v.name, stamp, is_unsteady, is_owed,
       EXISTS (SELECT FROM pg_index
               WHERE indrelid = c.oid AND indisunique AND indisvalid AND indpred IS NULL AND indexprs IS NULL)
FROM pg_class AS c JOIN pg_namespace AS n ON n.oid = relnamespace
CROSS JOIN LATERAL format('%I.%I', nspname, relname) AS v (name)
LEFT JOIN campussync_ods.materialized_views AS known ON known.name = v.name
WHERE relkind = 'm' AND relispopulated AND pg_has_role(relowner, 'USAGE')
ORDER BY 1;

-- name: note_view
INSERT INTO campussync_ods.materialized_views AS known VALUES (%(name)s, %(stamp)s, %(meaning)s, %(unsteady)s, false)
ON CONFLICT (name) DO UPDATE
SET stamp = excluded.stamp, meaning = excluded.meaning, is_unsteady = excluded.is_unsteady,
    is_owed = known.is_owed OR known.meaning <> excluded.meaning
RETURNING is_owed;
