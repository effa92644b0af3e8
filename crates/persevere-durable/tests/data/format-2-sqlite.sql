-- A format-2 database as `sqlite3 .dump` wrote it. Every later version must open it. Never edit it.
BEGIN TRANSACTION;
CREATE TABLE persevere_migrations (format BIGINT PRIMARY KEY, applied_at BIGINT NOT NULL);
INSERT INTO persevere_migrations VALUES(1,1798281808256);
INSERT INTO persevere_migrations VALUES(2,1798281808257);
CREATE TABLE persevere_jobs (
    seq                INTEGER PRIMARY KEY AUTOINCREMENT,
    queue              TEXT NOT NULL,
    id                 TEXT NOT NULL,
    status             TEXT NOT NULL DEFAULT 'waiting',
    revision           INTEGER NOT NULL DEFAULT 0,
    received_at        INTEGER NOT NULL,
    due_at             INTEGER,
    finished_at        INTEGER,
    attempts           INTEGER NOT NULL DEFAULT 0,
    deferrals          INTEGER NOT NULL DEFAULT 0,
    run                INTEGER NOT NULL DEFAULT 1,
    replayed_at        INTEGER,
    replay_asked       INTEGER NOT NULL DEFAULT FALSE,
    earlier_attempts   INTEGER NOT NULL DEFAULT 0,
    first_attempt_at   INTEGER,
    last_wait          INTEGER NOT NULL DEFAULT 0,
    lease              TEXT,
    attempt_id         TEXT,
    attempt_started_at INTEGER,
    needs_confirmation INTEGER NOT NULL DEFAULT FALSE,
    confirm_by         INTEGER,
    confirmation       TEXT,
    hooked             INTEGER NOT NULL DEFAULT FALSE,
    message            TEXT,
    progress           TEXT,
    payload            TEXT NOT NULL, enqueued_at INTEGER,
    UNIQUE (id, queue)
) STRICT;
INSERT INTO persevere_jobs VALUES(1,'jobs','cancelled','cancelled',2,1800000000000,NULL,1800000000000,1,0,1,NULL,0,0,1800000000000,0,NULL,NULL,NULL,0,NULL,NULL,0,'withdrawn',NULL,'7',NULL);
INSERT INTO persevere_jobs VALUES(2,'jobs','timed out','waiting',2,1800000000000,1800000060000,NULL,1,0,1,NULL,0,0,1800000000000,60000,NULL,NULL,NULL,0,NULL,NULL,1,'the handler timed out after 1s',NULL,'7',NULL);
INSERT INTO persevere_jobs VALUES(3,'jobs','later','waiting',0,1800000050000,1800000100000,NULL,0,0,1,NULL,0,0,NULL,0,NULL,NULL,NULL,1,NULL,NULL,0,NULL,NULL,'7',1800000000000);
CREATE TABLE persevere_attempts (
    job         INTEGER NOT NULL REFERENCES persevere_jobs (seq) ON DELETE CASCADE,
    number      INTEGER NOT NULL,
    id          TEXT NOT NULL,
    run         INTEGER NOT NULL,
    started_at  INTEGER NOT NULL,
    finished_at INTEGER NOT NULL,
    outcome     TEXT NOT NULL,
    error       TEXT,
    PRIMARY KEY (job, number)
) STRICT, WITHOUT ROWID;
INSERT INTO persevere_attempts VALUES(1,1,'86640a528b71492789230697c2e67756-1',1,1800000000000,1800000000000,'cancelled','withdrawn');
INSERT INTO persevere_attempts VALUES(2,1,'86640a528b71492789230697c2e67756-2',1,1800000000000,1800000000000,'timed_out','the handler timed out after 1s');
CREATE TABLE persevere_notices (
    seq         INTEGER PRIMARY KEY AUTOINCREMENT,
    job         INTEGER NOT NULL REFERENCES persevere_jobs (seq) ON DELETE CASCADE,
    queue       TEXT NOT NULL,
    run         INTEGER NOT NULL,
    status      TEXT NOT NULL,
    attempts    INTEGER NOT NULL,
    finished_at INTEGER NOT NULL,
    due_at      INTEGER NOT NULL,
    lease       TEXT,
    message     TEXT, failures INTEGER NOT NULL DEFAULT 0,
    UNIQUE (job, run)
) STRICT;
INSERT INTO persevere_notices VALUES(1,1,'jobs',1,'cancelled',1,1800000000000,1800000033000,NULL,'withdrawn',7);
DELETE FROM sqlite_sequence;
INSERT INTO sqlite_sequence VALUES('persevere_jobs',3);
INSERT INTO sqlite_sequence VALUES('persevere_notices',1);
CREATE INDEX persevere_jobs_due ON persevere_jobs (queue, due_at, seq) WHERE due_at IS NOT NULL;
CREATE INDEX persevere_jobs_confirm ON persevere_jobs (queue, confirm_by)
    WHERE confirm_by IS NOT NULL;
CREATE INDEX persevere_jobs_status ON persevere_jobs (status, queue, seq);
CREATE INDEX persevere_notices_due ON persevere_notices (queue, due_at, seq);
CREATE INDEX persevere_jobs_finished ON persevere_jobs (status, queue, finished_at, seq)
    WHERE finished_at IS NOT NULL;
COMMIT;
