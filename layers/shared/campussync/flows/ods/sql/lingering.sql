-- name: columns
SELECT name, relation, attname::text, behind_why IS NOT NULL
FROM campussync_ods.tables JOIN pg_attribute ON attrelid = to_regclass(relation) AND attnum > 0 AND NOT attisdropped
WHERE name = ANY (%(names)s);

-- name: first_value_is_plain
-- A table is hashed whole, so one value tells.
SELECT FROM (SELECT {column}::text AS value FROM {relation} WHERE {column} IS NOT NULL LIMIT 1) AS first
WHERE value COLLATE "C" !~ '^[0-9a-f]{{64}}$';

-- name: mark
UPDATE campussync_ods.composites
SET secret_columns = ARRAY(SELECT unnest(secret_columns) UNION SELECT unnest(%(columns)s::text[]))
WHERE name = %(name)s AND NOT coalesce(secret_columns, '{}') @> %(columns)s::text[];

-- name: unmark_current
UPDATE campussync_ods.composites SET secret_columns = NULL
WHERE secret_columns IS NOT NULL AND name = ANY (%(configured)s) AND behind_why IS NULL AND owed_why IS NULL
RETURNING format('%%I.%%I', split_part(name, '.', 1), split_part(name, '.', 2));

-- name: marked
SELECT relation, attname::text, behind_why IS NOT NULL OR name <> ALL (%(configured)s)
FROM campussync_ods.composites
CROSS JOIN LATERAL format('%%I.%%I', split_part(name, '.', 1), split_part(name, '.', 2)) AS relation
JOIN pg_attribute ON attrelid = to_regclass(relation) AND attname = ANY (secret_columns) AND NOT attisdropped;

-- name: remember_rights
WITH narrower AS (
    UPDATE campussync_ods.narrowed SET columns = ARRAY(SELECT unnest(columns) EXCEPT SELECT unnest(%(closed)s::text[]))
    WHERE relation = %(relation)s::regclass::text AND columns && %(closed)s::text[]
)
INSERT INTO campussync_ods.narrowed
SELECT %(relation)s::regclass::text, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,
       bool_or(is_grantable),
       ARRAY(SELECT attname::text FROM pg_attribute
             WHERE attrelid = %(relation)s::regclass AND attnum > 0 AND NOT attisdropped
             EXCEPT SELECT unnest(%(closed)s::text[]))
FROM pg_class, aclexplode(relacl)
WHERE oid = %(relation)s::regclass AND privilege_type = 'SELECT' AND grantee <> relowner
GROUP BY grantee
ON CONFLICT DO NOTHING;

-- name: rights_to_give_back
-- The last column says whether the reader still has all that it was left. If it was left none, a REVOKE would not show.
WITH caught_up AS (
    SELECT to_regclass(relation) AS oid FROM campussync_ods.tables WHERE name = ANY (%(names)s) AND behind_why IS NULL
    UNION ALL
    SELECT to_regclass(format('%%I.%%I', split_part(name, '.', 1), split_part(name, '.', 2)))
    FROM campussync_ods.composites WHERE name = ANY (%(names)s) AND behind_why IS NULL
), ended AS (
    DELETE FROM campussync_ods.narrowed
    WHERE to_regclass(relation) IN (TABLE caught_up) AND to_regclass(relation) <> ALL (%(secret)s::text[]::regclass[])
    RETURNING *
)
SELECT relation, reader, is_grantable, (
    SELECT bool_and(reader IN (
        SELECT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END
        FROM aclexplode(attacl) WHERE privilege_type = 'SELECT'
    ))
    FROM pg_attribute WHERE attrelid = to_regclass(relation) AND attname = ANY (columns) AND NOT attisdropped
) IS TRUE
FROM ended;
