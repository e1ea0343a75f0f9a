-- name: open_snapshots
SELECT pid || ' ' || virtualxid
FROM pg_stat_activity JOIN pg_locks USING (pid)
WHERE datname = current_database() AND backend_xmin IS NOT NULL AND usesysid IS NOT NULL
  AND application_name <> 'campussync' AND pid <> pg_backend_pid()
  AND locktype = 'virtualxid' AND virtualxid = virtualtransaction;

-- name: indexes
SELECT indexrelid::bigint, i.relname, indisunique, coalesce(contype = 'u', false),
       substr(definition, strpos(definition, ' ON ' || relation || ' USING ') + length(' ON ' || relation))
FROM pg_index
JOIN pg_class AS i ON i.oid = indexrelid
LEFT JOIN pg_constraint ON conindid = indexrelid AND conrelid = indrelid AND contype IN ('p', 'u', 'x')
CROSS JOIN LATERAL pg_get_indexdef(indexrelid) AS definition
CROSS JOIN LATERAL (
    SELECT format('%%I.%%I', nspname, relname) AS relation
    FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace WHERE pg_class.oid = indrelid
) AS named
WHERE indrelid = %(relation)s::regclass AND indisvalid AND coalesce(contype, 'u') = 'u';

-- name: has_dependents
SELECT FROM pg_depend
WHERE refclassid = 'pg_class'::regclass AND classid = 'pg_rewrite'::regclass
  AND refobjid = ANY (ARRAY(SELECT to_regclass(name)::oid FROM unnest(%(relations)s::text[]) AS name))
LIMIT 1;

-- name: dependents
-- Every view and materialized view that is built on these relations, each after all that it reads.
WITH RECURSIVE edge AS (
    SELECT DISTINCT refobjid AS read, ev_class AS reader
    FROM pg_depend JOIN pg_rewrite ON pg_rewrite.oid = objid AND classid = 'pg_rewrite'::regclass
    WHERE refclassid = 'pg_class'::regclass AND refobjid <> ev_class AND rulename = '_RETURN'
), above AS (
    SELECT reader, 1 AS depth FROM edge
    WHERE read IN (SELECT to_regclass(name) FROM unnest(%(relations)s::text[]) AS name)
    UNION
    SELECT edge.reader, depth + 1 FROM above JOIN edge ON edge.read = above.reader WHERE depth < 100
)
SELECT format('%%I.%%I', nspname, relname), relowner::regrole::text, relkind = 'm', min(depth) = 1, relispopulated,
       coalesce('WITH (' || array_to_string(reloptions, ', ') || ')', ''),
       rtrim(pg_get_viewdef(c.oid), ';'),
       EXISTS (SELECT FROM pg_index
               WHERE indrelid = c.oid AND indisunique AND indisvalid AND indpred IS NULL AND indexprs IS NULL)
FROM above JOIN pg_class AS c ON c.oid = reader JOIN pg_namespace AS n ON n.oid = relnamespace
WHERE relpersistence <> 't'
GROUP BY c.oid, nspname, relname, relowner, relkind, relispopulated, reloptions
ORDER BY max(depth), 1;

-- name: attachments
-- Statements that give a new relation of the same name what this one has. Those with a column need it to exist.
WITH it AS (
    SELECT *, oid::regclass::text AS name,
           CASE relkind WHEN 'v' THEN 'VIEW' WHEN 'm' THEN 'MATERIALIZED VIEW' ELSE 'TABLE' END AS kind
    FROM pg_class WHERE oid = %(relation)s::regclass
), attribute AS (
    SELECT a.* FROM pg_attribute AS a JOIN it ON attrelid = it.oid WHERE attnum > 0 AND NOT attisdropped
), statistic AS (
    SELECT s.* FROM pg_statistic_ext AS s JOIN it ON stxrelid = it.oid WHERE stxnamespace <> 'campussync_ods'::regnamespace
), index AS (
    SELECT pg_index.*, i.relname AS index_name
    FROM pg_index JOIN it ON indrelid = it.oid JOIN pg_class AS i ON i.oid = indexrelid
)
SELECT statement, attname, what FROM (
    SELECT 1, format('ALTER TABLE %%s ADD CONSTRAINT %%I %%s', name, conname, pg_get_constraintdef(c.oid)), NULL::name,
           'constraint ' || conname
    FROM it JOIN pg_constraint AS c ON conrelid = it.oid
    WHERE contype IN ('c', 'f', 'x') AND NOT starts_with(conname, 'made_by_campussync_')
    UNION ALL
    SELECT 1, pg_get_indexdef(indexrelid), NULL, 'index ' || indexrelid::regclass
    FROM it JOIN pg_index ON indrelid = it.oid WHERE relkind = 'm'
    UNION ALL
    SELECT 1, pg_get_triggerdef(t.oid), NULL, 'trigger ' || tgname
    FROM it JOIN pg_trigger AS t ON tgrelid = it.oid WHERE NOT tgisinternal
    UNION ALL
    SELECT 2, format('ALTER TABLE %%s %%s TRIGGER %%I', name,
                     CASE tgenabled WHEN 'D' THEN 'DISABLE' WHEN 'A' THEN 'ENABLE ALWAYS' ELSE 'ENABLE REPLICA' END, tgname),
           NULL, 'trigger ' || tgname
    FROM it JOIN pg_trigger ON tgrelid = it.oid WHERE NOT tgisinternal AND tgenabled <> 'O'
    UNION ALL
    SELECT 1, pg_get_ruledef(r.oid), NULL, 'rule ' || rulename
    FROM it JOIN pg_rewrite AS r ON ev_class = it.oid WHERE rulename <> '_RETURN'
    UNION ALL
    SELECT 2, format('ALTER TABLE %%s DISABLE RULE %%I', name, rulename), NULL, 'rule ' || rulename
    FROM it JOIN pg_rewrite ON ev_class = it.oid WHERE ev_enabled = 'D'
    UNION ALL
    SELECT 1, format('ALTER PUBLICATION %%I ADD TABLE ONLY %%s %%s %%s', pubname, name,
                     (SELECT '(' || string_agg(quote_ident(attname), ', ') || ')' FROM attribute WHERE attnum = ANY (prattrs)),
                     'WHERE (' || pg_get_expr(prqual, prrelid) || ')'), NULL, 'publication ' || pubname
    FROM it JOIN pg_publication_rel ON prrelid = it.oid JOIN pg_publication AS p ON p.oid = prpubid
    UNION ALL
    SELECT 1, format('ALTER TABLE %%s REPLICA IDENTITY %%s', name, CASE relreplident WHEN 'f' THEN 'FULL' ELSE 'NOTHING' END),
           NULL, 'replica identity'
    FROM it WHERE relkind = 'r' AND relreplident IN ('f', 'n')
    UNION ALL
    SELECT 2, format('ALTER TABLE %%s REPLICA IDENTITY USING INDEX %%I', name, index_name), NULL, 'replica identity'
    FROM it, index WHERE indisreplident AND NOT indisprimary
    UNION ALL
    SELECT 2, format('ALTER %%s %%s CLUSTER ON %%I', kind, name, index_name), NULL, 'clustering index ' || index_name
    FROM it, index WHERE indisclustered
    UNION ALL
    SELECT 1, pg_get_statisticsobjdef(s.oid), NULL, 'statistics ' || stxname
    FROM statistic AS s
    UNION ALL
    SELECT 2, format('ALTER STATISTICS %%s.%%I SET STATISTICS %%s', stxnamespace::regnamespace, stxname, stxstattarget),
           NULL, 'statistics ' || stxname
    FROM statistic WHERE stxstattarget >= 0
    UNION ALL
    SELECT 5, format('ALTER STATISTICS %%s.%%I OWNER TO %%s', stxnamespace::regnamespace, stxname, stxowner::regrole),
           NULL, 'statistics ' || stxname
    FROM statistic WHERE pg_get_userbyid(stxowner) <> current_user
    UNION ALL
    SELECT 1, format('ALTER TABLE %%s SET (%%s)', name, array_to_string(reloptions, ', ')), NULL, 'storage options'
    FROM it WHERE relkind = 'r' AND reloptions <> '{fillfactor=90}'
    UNION ALL
    SELECT 1, format('ALTER TABLE %%s SET (toast.%%s)', name, array_to_string(toast.reloptions, ', toast.')), NULL,
           'storage options'
    FROM it JOIN pg_class AS toast ON toast.oid = it.reltoastrelid WHERE it.relkind = 'r' AND toast.reloptions IS NOT NULL
    UNION ALL
    SELECT 1, format('ALTER %%s %%s ALTER %%I %%s', kind, name, attname, setting), attname, 'setting of column ' || attname
    FROM it, attribute LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum), unnest(ARRAY[
        'SET STATISTICS ' || nullif(attstattarget, -1),
        (SELECT 'SET (' || string_agg(each, ', ') || ')' FROM unnest(attoptions) AS each WHERE each ^@ 'n_distinct'),
        'SET DEFAULT ' || pg_get_expr(adbin, adrelid),
        CASE WHEN attnotnull AND NOT EXISTS (SELECT FROM index WHERE indisprimary AND attnum = ANY (indkey))
             THEN 'SET NOT NULL' END
    ]) AS setting WHERE setting IS NOT NULL
    UNION ALL
    SELECT 3, format('SECURITY LABEL FOR %%I ON %%s IS %%L', provider,
                     CASE objsubid WHEN 0 THEN kind || ' ' || name ELSE format('COLUMN %%s.%%I', name, attname) END, label),
           attname, 'security label'
    FROM it JOIN pg_seclabel ON objoid = it.oid AND classoid = 'pg_class'::regclass LEFT JOIN attribute ON attnum = objsubid
    UNION ALL
    SELECT 2, format('ALTER TABLE %%s ENABLE ROW LEVEL SECURITY', name), NULL, 'security' FROM it WHERE relrowsecurity
    UNION ALL
    SELECT 2, format('ALTER TABLE %%s FORCE ROW LEVEL SECURITY', name), NULL, 'security' FROM it WHERE relforcerowsecurity
    UNION ALL
    SELECT 2, format('CREATE POLICY %%I ON %%s AS %%s FOR %%s TO %%s %%s %%s', policyname, name, permissive, cmd,
                     (SELECT string_agg(quote_ident(role), ', ') FROM unnest(roles) AS role),
                     'USING (' || qual || ')', 'WITH CHECK (' || with_check || ')'), NULL, 'policy ' || policyname
    FROM it JOIN pg_policies ON format('%%I.%%I', schemaname, tablename) = name
    UNION ALL
    SELECT 3, format('COMMENT ON %%s %%s IS %%L', kind, name, comment), NULL, 'comment'
    FROM it, obj_description(it.oid, 'pg_class') AS comment WHERE comment IS NOT NULL
    UNION ALL
    SELECT 3, format('COMMENT ON COLUMN %%s.%%I IS %%L', name, attname, comment), attname, 'comment'
    FROM it, attribute, col_description(it.oid, attnum) AS comment WHERE comment IS NOT NULL
    UNION ALL
    -- A right that was passed on is granted by the same role again, in its turn, or that role could not take it back.
    SELECT CASE WHEN is_passed_on THEN 5 + ordinality + CASE WHEN attname IS NULL THEN 0 ELSE 1e6 END ELSE 4 END,
           format(CASE WHEN is_passed_on THEN 'SET LOCAL ROLE %%2$s; %%1$s; SET LOCAL ROLE %%3$I' ELSE '%%s' END,
                  format('GRANT %%s %%s ON %%s TO %%s %%s', privilege_type, '(' || quote_ident(attname) || ')', name,
                         CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,
                         CASE WHEN is_grantable THEN 'WITH GRANT OPTION' END),
                  grantor::regrole, current_user), attname, 'grant'
    FROM it, LATERAL (SELECT relacl, NULL::name UNION ALL SELECT attacl, attname FROM attribute) AS acls (acl, attname),
         aclexplode(acl) WITH ORDINALITY,
         LATERAL (SELECT grantor <> relowner AND pg_has_role(grantor, 'MEMBER')) AS how (is_passed_on)
    WHERE grantee <> relowner
    UNION ALL
    SELECT 5, format('ALTER %%s %%s OWNER TO %%s', kind, name, relowner::regrole), NULL, 'owner'
    FROM it WHERE pg_get_userbyid(relowner) <> current_user
) AS attachments (turn, statement, attname, what)
ORDER BY turn, statement DESC;

-- name: refinements
-- Further statements of that kind, each of which means nothing once its index, column or type has gone.
WITH part AS (
    SELECT classid, objid FROM pg_depend
    WHERE refclassid = 'pg_class'::regclass AND refobjid = %(relation)s::regclass AND deptype = 'a'
    UNION
    SELECT 'pg_class'::regclass, indexrelid FROM pg_index WHERE indrelid = %(relation)s::regclass
)
SELECT format('COMMENT ON %%s %%s IS %%L', replace(replace(type, 'table c', 'c'), ' object', ''), identity, description)
FROM part JOIN pg_description ON (classoid, objoid, objsubid) = (classid, objid, 0), pg_identify_object(classid, objid, 0)
UNION ALL
SELECT format('ALTER INDEX %%s ALTER %%s SET STATISTICS %%s', indexrelid::regclass, attnum, attstattarget)
FROM pg_index JOIN pg_attribute ON attrelid = indexrelid WHERE indrelid = %(relation)s::regclass AND attstattarget >= 0
UNION ALL
SELECT format('ALTER TABLE %%s ALTER %%I SET %%s', attrelid::regclass, attname, setting)
FROM pg_attribute JOIN pg_type AS t ON t.oid = atttypid, unnest(ARRAY[
    'STORAGE ' || CASE nullif(attstorage, typstorage)
        WHEN 'p' THEN 'PLAIN' WHEN 'e' THEN 'EXTERNAL' WHEN 'm' THEN 'MAIN' WHEN 'x' THEN 'EXTENDED' END,
    'COMPRESSION ' || CASE attcompression WHEN 'p' THEN 'pglz' WHEN 'l' THEN 'lz4' END
]) AS setting
WHERE attrelid = %(relation)s::regclass AND attnum > 0 AND setting IS NOT NULL;

-- name: has_comment
SELECT FROM pg_description WHERE objoid = %(relation)s::regclass AND classoid = 'pg_class'::regclass
AND objsubid = coalesce((SELECT attnum FROM pg_attribute WHERE attrelid = objoid AND attname = %(column)s), 0);

-- name: ties
-- A parent or a child, or a right passed on by a role that we cannot act as. Or a publication that has
-- a subscriber, who would be sent none of a new table's rows.
SELECT 'table ' || (CASE inhrelid WHEN %(relation)s::regclass THEN inhparent ELSE inhrelid END)::regclass
FROM pg_inherits WHERE %(relation)s::regclass IN (inhrelid, inhparent)
UNION ALL
SELECT 'grant by ' || grantor::regrole
FROM pg_class AS c, LATERAL (SELECT relacl UNION ALL SELECT attacl FROM pg_attribute WHERE attrelid = c.oid) AS acls (acl),
     aclexplode(acl)
WHERE c.oid = %(relation)s::regclass AND grantor <> relowner AND NOT pg_has_role(grantor, 'MEMBER')
UNION ALL
SELECT 'publication ' || pubname FROM pg_publication, pg_get_publication_tables(pubname) AS published
WHERE published.relid = %(relation)s::regclass
  AND EXISTS (SELECT FROM pg_replication_slots WHERE database = current_database())
LIMIT 1;

-- name: policies_that_read
-- Statements that point other tables' policies at whatever has this table's name by then.
SELECT format('ALTER POLICY %%I ON %%s %%s %%s', polname, polrelid::regclass, 'USING (' || pg_get_expr(polqual, polrelid) || ')',
              'WITH CHECK (' || pg_get_expr(polwithcheck, polrelid) || ')'),
       format('policy %%s of %%s', polname, polrelid::regclass)
FROM pg_policy JOIN pg_class AS c ON c.oid = polrelid
WHERE polrelid <> %(relation)s::regclass AND pg_has_role(relowner, 'USAGE') AND pg_policy.oid IN (
    SELECT objid FROM pg_depend
    WHERE classid = 'pg_policy'::regclass AND refclassid = 'pg_class'::regclass AND refobjid = %(relation)s::regclass
);

-- name: columns
SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute
WHERE attrelid = to_regclass(%(relation)s) AND attnum > 0 AND NOT attisdropped ORDER BY attnum;
