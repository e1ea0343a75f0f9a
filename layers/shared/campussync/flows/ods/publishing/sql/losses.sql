-- name: note
INSERT INTO ods_losses (name, rows_left) VALUES (%(name)s, %(after)s)
ON CONFLICT (name) DO UPDATE SET rows_left = excluded.rows_left, found_at = now();

-- name: shown
SELECT rows_left, found_at FROM ods_losses WHERE name = %(name)s;

-- name: waiting
SELECT name, rows_left FROM ods_losses;

-- name: forget
DELETE FROM ods_losses WHERE name = ANY (%(names)s);
