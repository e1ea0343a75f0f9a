-- name: owe
INSERT INTO section_debts (id) SELECT json_array_elements_text(%(ids)s::json) ON CONFLICT DO NOTHING;

-- name: clear
DELETE FROM section_debts WHERE id = ANY (ARRAY(SELECT json_array_elements_text(%(ids)s::json)));

-- name: park
-- The wait doubles from 15 seconds to 15 minutes.
INSERT INTO section_debts AS debt (id, cause, detail, label, class_number, attempts, due_at, run_id)
SELECT id, cause, detail, label, class_number, 1, now() + interval '15 s', %(run_id)s
FROM json_to_recordset(%(rows)s::json) AS r (id text, cause text, detail text, label text, class_number bigint)
ON CONFLICT (id) DO UPDATE
SET cause = excluded.cause, detail = excluded.detail, label = excluded.label, class_number = excluded.class_number,
    attempts = debt.attempts + 1,
    due_at = now() + least(15 * 2 ^ least(debt.attempts, 6), 900) * interval '1 s',
    run_id = coalesce(debt.run_id, excluded.run_id)
RETURNING id, attempts;

-- name: due
SELECT id FROM section_debts WHERE cause IS NULL
UNION ALL
(SELECT id FROM section_debts WHERE cause IS NOT NULL AND (due_at <= now() OR %(everything)s)
 ORDER BY due_at, id LIMIT %(limit)s);

-- name: parked
SELECT id, label AS section, class_number AS "classNumber", cause, detail, attempts, since, due_at AS "nextTryAt",
       run_id AS "runId"
FROM section_debts
WHERE cause IS NOT NULL AND (%(all)s OR id = ANY (%(ids)s) OR class_number = %(class_number)s
    -- A label is the course, a space and the section.
    OR %(name)s::text IN (upper(replace(substring(label FROM '^(.*) '), ' ', '')),
                          upper(replace(substring(label FROM '^(.*) '), ' ', '') || ' ' || substring(label FROM ' 0*([^ ]*)$'))))
ORDER BY since, id LIMIT %(limit)s;

-- name: parked_ids
SELECT id FROM section_debts WHERE cause IS NOT NULL;

-- name: parked_totals
SELECT count(*), count(*) FILTER (WHERE since < now() - %(patience)s), min(since)
FROM section_debts WHERE cause IS NOT NULL;

-- name: note_removals
INSERT INTO section_removals (id, label, class_number, course, run_id)
SELECT id, label, class_number, upper(replace(course, ' ', '')), %(run_id)s
FROM json_to_recordset(%(rows)s::json) AS r (id text, label text, class_number bigint, course text)
ON CONFLICT (id) DO UPDATE
SET label = excluded.label, class_number = excluded.class_number, course = excluded.course, run_id = excluded.run_id,
    at = now();

-- name: removals
SELECT removal.id, label, class_number, runs.id, at FROM section_removals AS removal LEFT JOIN runs ON runs.id = run_id
WHERE removal.id = ANY (%(ids)s) OR class_number = %(class_number)s OR course = %(course)s
ORDER BY at DESC, removal.id;

-- name: recent_losses
SELECT coalesce(sum(deleted), 0), coalesce(sum(emptied), 0)
FROM section_losses WHERE term = %(term)s AND at > now() - interval '1 hour';

-- name: note_losses
WITH old AS (DELETE FROM section_losses WHERE at < now() - interval '1 hour')
INSERT INTO section_losses (term, deleted, emptied) VALUES (%(term)s, %(deleted)s, %(emptied)s);

-- name: forgive_losses
DELETE FROM section_losses WHERE term = %(term)s;

-- name: note_hold
WITH old AS (DELETE FROM section_holds WHERE at < now() - interval '7 days' AND name <> %(name)s)
INSERT INTO section_holds (name, harms) VALUES (%(name)s, %(harms)s) ON CONFLICT (name) DO UPDATE SET at = now();

-- name: harms_of_holds
SELECT unnest(harms) FROM section_holds WHERE name = ANY (%(names)s::text[]);

-- name: terms
SELECT term, is_missing FROM section_terms WHERE is_retired IS NOT TRUE ORDER BY term;

-- name: retired_terms
SELECT term FROM section_terms WHERE is_retired;

-- name: may_have_edits
SELECT FROM section_terms WHERE term = %(term)s AND may_have_edits;

-- name: note_edits
UPDATE section_terms SET may_have_edits = true WHERE term = %(term)s;

-- name: retire_missing_terms
UPDATE section_terms SET is_retired = true, is_missing = false WHERE is_missing;

-- name: note_terms
INSERT INTO section_terms (term) SELECT unnest(%(terms)s::text[]) ON CONFLICT DO NOTHING;

-- name: note_missing_terms
WITH filtered_out AS (DELETE FROM section_terms WHERE term <> ALL (%(ours)s) AND is_retired IS NOT TRUE)
UPDATE section_terms SET is_missing = true WHERE term = ANY (%(found)s);

-- name: note_whole_terms
INSERT INTO section_terms (term) SELECT unnest(%(terms)s::text[])
ON CONFLICT (term) DO UPDATE SET is_missing = false, is_retired = false, may_have_edits = false;

-- name: forget_terms
DELETE FROM section_terms WHERE term = ANY (%(terms)s) AND is_missing = %(is_missing)s;

-- name: note_alive
UPDATE section_poller SET shift_started_at = %(started_at)s, polled_at = now() WHERE shift_started_at <= %(started_at)s;

-- name: note_backlog
UPDATE section_poller
SET backlog = %(rows)s, waiting_since = CASE WHEN %(rows)s > 0 THEN coalesce(waiting_since, now()) END
WHERE backlog <> %(rows)s;

-- name: note_trouble
UPDATE section_poller
SET trouble = %(kind)s, trouble_message = %(message)s, trouble_remedy = %(remedy)s,
    trouble_since = CASE WHEN trouble = %(kind)s THEN trouble_since ELSE now() END,
    trouble_reported = trouble_reported AND trouble = %(kind)s;

-- name: clear_trouble
UPDATE section_poller SET trouble = NULL, trouble_message = NULL, trouble_since = NULL, trouble_reported = false
WHERE trouble IS NOT NULL;

-- name: claim_report
UPDATE section_poller SET trouble_reported = true
WHERE NOT trouble_reported AND (trouble <> 'outage' OR trouble_since < now() - %(patience)s);

-- name: stalled_since
-- When the first poller began, of those that are still on their first look while no other gets any further.
SELECT min(started_at) FROM runs, section_poller
WHERE status = 'running' AND flow = 'sections' AND action = 'poll' AND started_at > coalesce(polled_at, '-infinity');

-- name: poller
SELECT backlog, waiting_since, trouble, trouble_message, trouble_since, trouble_remedy FROM section_poller;

-- name: is_polling
SELECT FROM section_poller WHERE polled_at > now() - interval '2 minutes' AND trouble IS NULL;

-- name: set_in_flight
UPDATE section_poller SET in_flight_until = clock_timestamp() + make_interval(secs => %(seconds)s);

-- name: is_quiet
SELECT FROM section_poller WHERE in_flight_until IS NULL OR in_flight_until <= clock_timestamp();

-- name: forget_differences
DELETE FROM section_differences WHERE term = %(term)s;

-- name: copy_differences
COPY section_differences (term, id, label, class_number, field, peoplesoft, target, state) FROM STDIN

-- name: keep_differences
DELETE FROM section_differences WHERE term <> ALL (%(terms)s::text[]);

-- name: note_repaired
UPDATE section_differences SET state = 'repaired'
WHERE term = %(term)s AND state = 'different' AND id NOT IN (SELECT id FROM section_debts);

-- name: note_delivered
UPDATE section_differences SET state = 'repaired'
WHERE term = %(term)s AND state = 'different' AND id IN (SELECT json_array_elements_text(%(ids)s::json));

-- name: still_differs
SELECT FROM section_differences WHERE term = %(term)s AND state = 'different' LIMIT 1;

-- name: differences
SELECT term, id, label AS section, class_number AS "classNumber", field, peoplesoft, target, state
FROM section_differences WHERE term = coalesce(%(term)s, term)
ORDER BY state = 'repaired', term, label, id, field LIMIT %(limit)s;

-- name: differing_fields
SELECT id, string_agg(field, ', ' ORDER BY field) FROM section_differences
WHERE id = ANY (%(ids)s::text[]) AND state = 'different' GROUP BY id;
