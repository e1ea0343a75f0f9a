-- name: acquire
-- Tokens follow the clock, so they go on rising after the ledger is restored from a backup.
INSERT INTO leases AS lease (name, token, holder, expires_at)
VALUES (%(name)s, extract(epoch FROM clock_timestamp()) * 1e6, %(holder)s,
        clock_timestamp() + make_interval(secs => %(seconds)s))
ON CONFLICT (name) DO UPDATE
SET token = CASE WHEN lease.holder = excluded.holder THEN lease.token
                 ELSE greatest(lease.token + 1, excluded.token) END,
    holder = excluded.holder,
    expires_at = excluded.expires_at
WHERE lease.holder = excluded.holder OR lease.expires_at < clock_timestamp()
RETURNING token;

-- name: queue
-- Returns whether it is this run's turn.
INSERT INTO lease_queue AS mine (name, run_id, expires_at)
VALUES (%(name)s, %(run_id)s, clock_timestamp() + make_interval(secs => %(seconds)s))
ON CONFLICT (run_id, name) DO UPDATE SET expires_at = excluded.expires_at
RETURNING NOT EXISTS (
    SELECT FROM lease_queue AS other
    WHERE other.name = mine.name AND other.since < mine.since AND other.expires_at > clock_timestamp()
);

-- name: leave_queue
DELETE FROM lease_queue WHERE name = %(name)s AND run_id = %(run_id)s;

-- name: extend
UPDATE leases SET expires_at = clock_timestamp() + make_interval(secs => %(seconds)s)
WHERE name = %(name)s AND token = %(token)s;

-- name: has_worker
SELECT FROM leases WHERE starts_with(holder, %(run_id)s || '/') AND expires_at > clock_timestamp();

-- name: create_fences
CREATE SCHEMA IF NOT EXISTS campussync;
CREATE TABLE IF NOT EXISTS campussync.fences (name text PRIMARY KEY, token bigint NOT NULL);

-- name: raise_fence
INSERT INTO campussync.fences AS fence (name, token)
SELECT %(name)s, %(token)s
WHERE NOT EXISTS (SELECT FROM campussync.fences WHERE name = %(name)s AND token >= %(token)s)
ON CONFLICT (name) DO UPDATE SET token = greatest(fence.token, excluded.token);

-- name: check_fence
SELECT FROM campussync.fences WHERE name = %(name)s AND token = %(token)s FOR SHARE;
