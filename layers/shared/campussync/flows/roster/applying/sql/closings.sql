-- name: note
INSERT INTO roster_closings SELECT key, key IN (SELECT unnest(%(open)s::text[])) FROM unnest(%(keys)s::text[]) AS key
ON CONFLICT (key) DO UPDATE SET was_open = excluded.was_open;

-- name: were_closed
SELECT key FROM roster_closings WHERE key = ANY (%(keys)s) AND NOT was_open;
