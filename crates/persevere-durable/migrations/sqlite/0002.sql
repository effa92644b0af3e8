ALTER TABLE persevere_jobs ADD COLUMN enqueued_at INTEGER;
ALTER TABLE persevere_notices ADD COLUMN failures INTEGER NOT NULL DEFAULT 0;

CREATE INDEX persevere_jobs_finished ON persevere_jobs (status, queue, finished_at, seq)
    WHERE finished_at IS NOT NULL;
