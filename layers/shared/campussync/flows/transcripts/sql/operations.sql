-- name: show
-- Transfers that were attempted, then those that a run listed and never sent, as its latest run saw them.
WITH never_sent AS (
    SELECT DISTINCT ON (transfer_id) item.*, runs.parameters ->> 'teachingSchoolMISCode' AS teaching_college
    FROM transcript_items AS item JOIN runs ON runs.id = run_id
    WHERE (transfer_id = ANY (%(transfer)s) OR cccid = ANY (%(student)s) AND cause IS NOT NULL)
      AND outcome IS DISTINCT FROM 'foreign' AND NOT (runs.parameters -> 'dryRun')::boolean
      AND NOT EXISTS (SELECT FROM transcript_transfers WHERE id = transfer_id)
    ORDER BY transfer_id, runs.started_at DESC
)
SELECT id, cccid, teaching_college AS "teachingSchoolMISCode", home_college AS "homeSchoolMISCode",
       transfer_date AS "transferDate", state, cause, answer::json, reported, sent_at AS "sentAt",
       run_id AS "runId", requested_by AS "requestedBy"
FROM transcript_transfers
WHERE id = ANY (%(transfer)s) OR cccid = ANY (%(student)s)
UNION ALL
SELECT transfer_id, cccid, teaching_college, home_college, transfer_date, coalesce(outcome, 'waiting'), cause,
       NULL, NULL, NULL, run_id, NULL
FROM never_sent
ORDER BY "transferDate", id;

-- name: unknown
SELECT id, cccid, teaching_college AS "teachingSchoolMISCode", home_college AS "homeSchoolMISCode",
       transfer_date AS "transferDate", state, cause, sent_at AS "sentAt", run_id AS "runId"
FROM transcript_transfers WHERE state = 'unknown'
ORDER BY home_college, sent_at, id LIMIT %(limit)s;

-- name: resolve
UPDATE transcript_transfers
SET state = %(state)s, answer = %(answer)s, cause = %(cause)s, reported = false
WHERE state = 'unknown'
  AND (%(ids)s::text[] IS NULL OR id = ANY (%(ids)s))
  AND (%(home_college)s::text IS NULL OR home_college = %(home_college)s)
  AND (%(run_id)s::text IS NULL
       OR EXISTS (SELECT FROM transcript_items AS item WHERE transfer_id = id AND item.run_id = %(run_id)s))
RETURNING id;

-- name: disclosures
-- A transfer in doubt may have been disclosed, so it is listed as well.
SELECT id AS "transferId", cccid, teaching_college AS "teachingSchoolMISCode", home_college AS "homeSchoolMISCode",
       sent_at AS "sentAt", requested_by AS "requestedBy", legal_basis AS "legalBasis",
       CASE state WHEN 'delivered' THEN 'delivered' ELSE 'unknown' END AS outcome, run_id AS "runId"
FROM transcript_transfers
WHERE state <> 'failed'
  AND (sent_at, id) > (coalesce(%(past_time)s::timestamptz, '-infinity'), %(past_id)s)
  AND (%(student)s::text[] IS NULL OR cccid = ANY (%(student)s))
  AND (%(college)s::text IS NULL OR %(college)s IN (teaching_college, home_college))
  AND (%(after)s::date IS NULL OR sent_at >= %(after)s::date::timestamp AT TIME ZONE %(zone)s)
  AND (%(before)s::date IS NULL OR sent_at < (%(before)s::date + 1)::timestamp AT TIME ZONE %(zone)s)
ORDER BY sent_at, id LIMIT %(limit)s;
