-- name: note
INSERT INTO problems AS problem (flow, kind, subject, what, remedy, urgency, cause, run_id)
VALUES (%(flow)s, %(kind)s, %(subject)s, %(what)s, %(remedy)s, %(urgency)s, %(cause)s, %(run_id)s)
ON CONFLICT (flow, kind, md5(subject)) DO UPDATE
SET what = excluded.what, remedy = excluded.remedy, urgency = excluded.urgency, cause = excluded.cause,
    run_id = excluded.run_id, times = problem.times + 1;

-- name: clear
DELETE FROM problems
WHERE flow = %(flow)s AND kind = %(kind)s AND (%(subjects)s::text[] IS NULL OR subject = ANY (%(subjects)s));

-- name: keep_only
DELETE FROM problems WHERE flow = %(flow)s AND kind = %(kind)s AND subject <> ALL (%(subjects)s::text[]);

-- name: stored
SELECT kind, subject, what, remedy, urgency, cause, run_id, since FROM problems
WHERE flow = %(flow)s ORDER BY since, subject;

-- name: delete
DELETE FROM problems WHERE flow = %(flow)s AND kind = %(kind)s AND subject = %(subject)s;

-- name: dismiss
INSERT INTO dismissals (id, flow, what) VALUES (%(id)s, %(flow)s, %(what)s)
ON CONFLICT (id) DO UPDATE SET what = excluded.what;

-- name: dismissals
SELECT id, what FROM dismissals WHERE flow = %(flow)s;

-- name: forget_dismissal
DELETE FROM dismissals WHERE id = %s AND what = %s;

-- name: note_request
-- What a person asked for stays theirs to look at, even if a schedule then fails at the same.
UPDATE problems
SET action = %(action)s, parameters = %(parameters)s, is_repeated = %(is_repeated)s AND (is_repeated OR times = 1)
WHERE flow = %(flow)s AND kind = %(kind)s AND subject = %(subject)s;

-- name: of_runs
-- A run that began later may have been after changes that this one never saw.
SELECT subject, action, parameters FROM problems
WHERE flow = %(flow)s AND kind = %(kind)s
  AND NOT EXISTS (SELECT FROM runs WHERE id = problems.run_id AND started_at > %(started_at)s);

-- name: repeated
SELECT subject, action, times FROM problems WHERE flow = %(flow)s AND kind = %(kind)s AND is_repeated;

-- name: clear_runs
DELETE FROM problems WHERE kind = %(kind)s AND run_id = ANY (%(ids)s::text[]);

-- name: clear_holds
DELETE FROM problems WHERE flow = %(flow)s AND kind = %(kind)s AND remedy -> 'words' = %(words)s;
