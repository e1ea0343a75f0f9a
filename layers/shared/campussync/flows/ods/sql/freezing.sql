-- name: originals
SELECT name, relation, key, refreshed_at, behind_why FROM campussync_ods.tables
WHERE name = ANY (%(names)s) AND fingerprint IS NOT NULL AND to_regclass(relation) IS NOT NULL
UNION ALL
SELECT name, relation, '{}', refreshed_at, behind_why
FROM campussync_ods.composites, format('%%I.%%I', split_part(name, '.', 1), split_part(name, '.', 2)) AS relation
WHERE name = ANY (%(names)s) AND version IS NOT NULL AND to_regclass(relation) IS NOT NULL;

-- name: create
CREATE SCHEMA {schema};
CREATE FUNCTION {schema}.refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION '%.% is frozen, and cannot be changed', TG_TABLE_SCHEMA, TG_TABLE_NAME;
END $$;

-- name: seal
CREATE TRIGGER frozen BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON {table}
FOR EACH STATEMENT EXECUTE FUNCTION {schema}.refuse_change();
ALTER TABLE {table} ENABLE ALWAYS TRIGGER frozen;
ANALYZE {table};

-- name: given_by_default
SELECT DISTINCT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END
FROM (
    SELECT relacl, relowner FROM pg_class WHERE relnamespace = %(schema)s::regnamespace
    UNION ALL
    SELECT nspacl, nspowner FROM pg_namespace WHERE oid = %(schema)s::regnamespace
) AS made (acl, owner), aclexplode(acl)
WHERE grantee <> owner;

-- name: readers
-- Who can read the original, and which columns. A right on a table counts only together with one on its schema.
WITH it AS (
    SELECT c.oid, relacl, relowner, relnamespace, nspacl FROM pg_class AS c JOIN pg_namespace AS n ON n.oid = relnamespace
    WHERE c.oid = %(relation)s::regclass
), granted AS (
    SELECT grantee, attname
    FROM it, LATERAL (
        SELECT coalesce(relacl, acldefault('r', relowner)), NULL::name
        UNION ALL
        SELECT attacl, attname FROM pg_attribute WHERE attrelid = it.oid AND attnum > 0 AND NOT attisdropped
    ) AS acls (acl, attname), aclexplode(acl)
    WHERE privilege_type = 'SELECT'
)
SELECT DISTINCT CASE reader WHEN 0 THEN 'PUBLIC' ELSE reader::regrole::text END, attname::text
FROM it, granted, LATERAL (
    SELECT granted.grantee WHERE granted.grantee <> 0 AND has_schema_privilege(granted.grantee, relnamespace, 'USAGE')
    UNION
    SELECT usage.grantee FROM aclexplode(nspacl) AS usage
    WHERE usage.privilege_type = 'USAGE'
      AND (granted.grantee = 0 OR usage.grantee <> 0 AND pg_has_role(usage.grantee, granted.grantee, 'USAGE'))
) AS readers (reader)
WHERE reader IS DISTINCT FROM (SELECT oid FROM pg_roles WHERE rolname = current_user);

-- name: record
INSERT INTO campussync_ods.frozen
VALUES (%(schema)s, %(table)s, %(original)s, %(key)s, %(rows)s, %(moment)s, %(run)s, %(reason)s)
ON CONFLICT (schema, "table") DO UPDATE
SET (original, key, row_count, moment, run_id, reason)
    = (excluded.original, excluded.key, excluded.row_count, excluded.moment, excluded.run_id, excluded.reason);

-- name: made_by_run
SELECT count(*), sum(row_count)::bigint, min(moment) FROM campussync_ods.frozen WHERE run_id = %(run)s;

-- name: forget_dropped
-- What is recorded of an earlier freeze by that name.
WITH columns AS (DELETE FROM campussync_ods.frozen_columns WHERE schema = %(schema)s)
DELETE FROM campussync_ods.frozen_rights WHERE schema = %(schema)s;

-- name: note_right
INSERT INTO campussync_ods.frozen_rights VALUES (%(schema)s, %(table)s, %(original)s, %(reader)s, %(column)s);

-- name: outdated_rights
-- A right to a column that the original has lost has nothing left to follow.
SELECT r.schema, r.table, r.original, reader, r.column
FROM campussync_ods.frozen_rights AS r
JOIN pg_class AS original ON original.oid = to_regclass(r.original)
JOIN pg_class AS copy ON copy.oid = to_regclass(format('%I.%I', r.schema, r.table))
LEFT JOIN pg_attribute ON attrelid = original.oid AND attname = r.column
CROSS JOIN LATERAL (
    SELECT CASE reader WHEN 'PUBLIC' THEN 'public' ELSE (SELECT rolname FROM pg_roles WHERE oid = to_regrole(reader)) END
) AS named (role)
CROSS JOIN LATERAL (
    SELECT EXISTS (
        SELECT FROM campussync_ods.narrowed AS n
        WHERE to_regclass(n.relation) = original.oid AND NOT EXISTS (
            SELECT FROM pg_attribute AS kept
            WHERE kept.attrelid = original.oid AND kept.attname = ANY (n.columns)
              AND NOT has_column_privilege(role, original.oid, kept.attnum, 'SELECT')
        )
    )
) AS secrets (is_narrowed_by_us)
WHERE role IS NOT NULL AND pg_has_role(copy.relowner, 'USAGE')
  AND (NOT has_schema_privilege(role, original.relnamespace, 'USAGE')
       OR NOT CASE r.column WHEN '' THEN has_table_privilege(role, original.oid, 'SELECT') OR is_narrowed_by_us
                            ELSE has_column_privilege(role, original.oid, attnum, 'SELECT') END
       OR original.relrowsecurity AND NOT copy.relrowsecurity);

-- name: forget_right
DELETE FROM campussync_ods.frozen_rights
WHERE (schema, "table", reader, "column") = (%(schema)s, %(table)s, %(reader)s, %(column)s);
