-- The status of a withheld row. It may be free text about a student, so it is kept apart from the cause.
ALTER TABLE transcript_items ADD COLUMN withheld_as text;
