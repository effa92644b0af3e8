-- The function belongs beside the tables, which need not be in the first schema of the path.
SELECT set_config('search_path', relnamespace::regnamespace::text, true)
FROM pg_class WHERE oid = 'persevere_jobs'::regclass;

ALTER TABLE persevere_jobs ADD COLUMN enqueued_at BIGINT;
ALTER TABLE persevere_notices ADD COLUMN failures BIGINT NOT NULL DEFAULT 0;

CREATE INDEX persevere_jobs_finished ON persevere_jobs (status, queue, finished_at, seq)
    WHERE finished_at IS NOT NULL;

-- A plain INSERT waits for the table's lock before it could set a limit on that wait. The SET
-- clause makes the server restore the caller's own limit on return. The function outlives
-- tables that are dropped, or restored from an earlier backup.
CREATE OR REPLACE FUNCTION persevere_enqueue(
    TEXT, TEXT, TEXT, BOOLEAN, BIGINT, BIGINT, BIGINT, lock_wait BIGINT, not_after BIGINT
) RETURNS BIGINT LANGUAGE plpgsql SET lock_timeout = '5s' AS $$
DECLARE
    new_seq BIGINT;
BEGIN
    IF lock_wait IS NOT NULL THEN
        PERFORM set_config('lock_timeout', lock_wait::text, true);
    END IF;
    INSERT INTO persevere_jobs
        (queue, id, payload, needs_confirmation, received_at, enqueued_at, due_at)
    VALUES ($1, $2, $3, $4, $5, $6, $7)
    ON CONFLICT (id, queue) DO NOTHING RETURNING seq INTO new_seq;
    IF date_part('epoch', clock_timestamp()) * 1000 > not_after THEN
        RAISE query_canceled USING MESSAGE = 'the time limit of the call has passed';
    END IF;
    RETURN new_seq;
END
$$;

-- It runs with the caller's rights, so a role that could enqueue before still can, and no other.
GRANT EXECUTE ON FUNCTION persevere_enqueue TO PUBLIC;
