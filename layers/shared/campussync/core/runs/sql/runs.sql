-- name: open
INSERT INTO runs (id, flow, action, parameters, config_version, execution_arn, requested_by, reason)
VALUES (%(id)s, %(flow)s, %(action)s, %(parameters)s, %(config_version)s, %(execution_arn)s,
        %(requested_by)s, %(reason)s)
ON CONFLICT (execution_arn) DO UPDATE SET execution_arn = excluded.execution_arn
RETURNING *;

-- name: stop
-- The first reason to stop is the cause; later ones are its consequences.
UPDATE runs
SET stopping_as = %(status)s, error_message = %(message)s, error_detail = %(detail)s,
    progress = progress || jsonb_strip_nulls(jsonb_build_object(
        'cause', coalesce(progress ->> 'outage', %(message)s), 'remedy', %(remedy)s::jsonb
    ))
WHERE id = %(id)s AND status = 'running' AND stopping_as IS NULL;

-- name: note_outage
UPDATE runs
SET progress = progress || jsonb_build_object('outage', %(message)s::text), error_detail = %(detail)s
WHERE id = %(id)s AND status = 'running' AND stopping_as IS NULL;

-- name: may_go_on
SELECT flow, status = 'running' AND stopping_as IS NULL, coalesce(paused, false)
FROM runs LEFT JOIN flows ON flows.name = runs.flow
WHERE id = %(id)s;

-- name: enter_stage
WITH cleared AS (
    UPDATE runs SET progress = progress - 'waiting' - 'outage' || jsonb_build_object('stage', %(name)s::text)
    WHERE id = %(id)s
)
INSERT INTO run_stages (run_id, name) VALUES (%(id)s, %(name)s)
ON CONFLICT (run_id, name) DO UPDATE SET ended_at = NULL
RETURNING checkpoint;

-- name: leave_stage
UPDATE run_stages SET ended_at = now() WHERE run_id = %(id)s AND name = %(name)s;

-- name: save_checkpoint
UPDATE run_stages SET checkpoint = %(checkpoint)s WHERE run_id = %(id)s AND name = %(name)s;

-- name: close
WITH released AS (
    UPDATE leases SET expires_at = '-infinity' WHERE holder = %(id)s
), left_queues AS (
    DELETE FROM lease_queue WHERE run_id = %(id)s
), heard AS (
    INSERT INTO flows (name, last_ended_at, last_succeeded_at)
    VALUES (%(flow)s, now(), CASE WHEN %(freshens)s THEN clock_timestamp() END)
    ON CONFLICT (name) DO UPDATE
    SET last_ended_at = now(), last_succeeded_at = coalesce(excluded.last_succeeded_at, flows.last_succeeded_at)
)
UPDATE runs
SET status = %(status)s, counts = %(counts)s, error_message = %(message)s, ended_at = clock_timestamp(),
    error_detail = CASE WHEN stopping_as IS NOT NULL THEN error_detail END,
    progress = jsonb_strip_nulls(jsonb_build_object('remedy', %(remedy)s::jsonb)) || (progress - 'waiting' - 'outage')
WHERE id = %(id)s
RETURNING *;
