-- A format-2 database that release 0.1.1 wrote, as `sqlite3 .dump` gave it.
-- Every later version must open it. Never edit it.
BEGIN TRANSACTION;
CREATE TABLE persevere_migrations (format BIGINT PRIMARY KEY, applied_at BIGINT NOT NULL);
INSERT INTO persevere_migrations VALUES(1,1798617935425);
INSERT INTO persevere_migrations VALUES(2,1798617935426);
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
INSERT INTO persevere_jobs VALUES(1,'jobs','done','done',2,1800000000000,NULL,1800000000000,1,0,1,NULL,0,0,1800000000000,0,NULL,NULL,NULL,0,NULL,NULL,1,NULL,NULL,'7',NULL);
INSERT INTO persevere_jobs VALUES(2,'jobs','failed','failed',2,1800000000000,NULL,1800000000000,1,0,1,NULL,0,0,1800000000000,0,NULL,NULL,NULL,0,NULL,NULL,1,'it''s "gone" 🦀',NULL,'7',NULL);
INSERT INTO persevere_jobs VALUES(3,'jobs','rejected','rejected',2,1800000000000,NULL,1800000000000,0,0,1,NULL,0,0,NULL,0,NULL,NULL,NULL,0,NULL,NULL,1,'still deferred at its deadline; last failure: away',NULL,'7',NULL);
INSERT INTO persevere_jobs VALUES(4,'jobs','hook owed','done',2,1800000000000,NULL,1800000000000,1,0,1,NULL,0,0,1800000000000,0,NULL,NULL,NULL,0,NULL,NULL,1,NULL,NULL,'7',NULL);
INSERT INTO persevere_jobs VALUES(5,'jobs','replayed','waiting',3,1800000000000,1800000030000,NULL,1,0,2,1800000030000,0,1,NULL,0,NULL,NULL,NULL,0,NULL,NULL,1,NULL,NULL,'7',NULL);
INSERT INTO persevere_jobs VALUES(6,'jobs','unconfirmed','unconfirmed',2,1800000000000,NULL,1800000000000,1,0,1,NULL,0,0,1800000000000,0,NULL,NULL,NULL,1,NULL,NULL,1,'no confirmation came in time',NULL,'7',NULL);
INSERT INTO persevere_jobs VALUES(7,'jobs','confirmed','confirmed',3,1800000000000,NULL,1800000000000,1,0,1,NULL,0,0,1800000000000,0,NULL,NULL,NULL,1,NULL,'ok',1,'ok',NULL,'7',NULL);
INSERT INTO persevere_jobs VALUES(8,'jobs','to confirm','awaiting_confirmation',2,1800000000000,NULL,NULL,1,0,1,NULL,0,0,1800000000000,0,NULL,NULL,NULL,1,1800000300000,NULL,1,NULL,NULL,'7',NULL);
INSERT INTO persevere_jobs VALUES(9,'jobs','to time out','awaiting_confirmation',2,1800000000000,NULL,NULL,1,0,1,NULL,0,0,1800000000000,0,NULL,NULL,NULL,1,1800000300000,NULL,1,NULL,NULL,'7',NULL);
INSERT INTO persevere_jobs VALUES(10,'jobs','retrying','waiting',4,1800000000000,1800000060000,NULL,2,0,1,NULL,0,0,1800000000000,40000,NULL,NULL,NULL,0,NULL,NULL,1,'down',NULL,'7',NULL);
INSERT INTO persevere_jobs VALUES(11,'jobs','deferred','deferred',2,1800000000000,1800000300000,NULL,0,1,1,NULL,0,0,NULL,0,NULL,NULL,NULL,0,NULL,NULL,1,'away','"scanned"','7',NULL);
INSERT INTO persevere_jobs VALUES(12,'jobs','timed out','waiting',2,1800000030000,1800000050000,NULL,1,0,1,NULL,0,0,1800000030000,20000,NULL,NULL,NULL,0,NULL,NULL,1,'the handler timed out after 1s',NULL,'7',NULL);
INSERT INTO persevere_jobs VALUES(13,'jobs','received','waiting',0,1800000010000,1800000100000,NULL,0,0,1,NULL,0,0,NULL,0,NULL,NULL,NULL,1,NULL,NULL,0,NULL,NULL,'7',1800000030000);
INSERT INTO persevere_jobs VALUES(14,'jobs','reminder','waiting',0,1800000030000,1800259230000,NULL,0,0,1,NULL,0,0,NULL,0,NULL,NULL,NULL,0,NULL,NULL,0,NULL,NULL,'7',NULL);
INSERT INTO persevere_jobs VALUES(15,'jobs','cancelled','cancelled',2,1800000030000,NULL,1800000030000,1,0,1,NULL,0,0,1800000030000,0,NULL,NULL,NULL,0,NULL,NULL,0,'withdrawn',NULL,'7',NULL);
INSERT INTO persevere_jobs VALUES(16,'jobs','running','running',1,1800000030000,1800000090000,NULL,0,0,1,NULL,0,0,NULL,0,'b1ced7b4b32f4906b86dd7b48ce4f506','b1ced7b4b32f4906b86dd7b48ce4f506-16',1800000030000,0,NULL,NULL,0,NULL,NULL,'7',NULL);
INSERT INTO persevere_jobs VALUES(17,'jobs','new','waiting',0,1800000030000,1800000030000,NULL,0,0,1,NULL,0,0,NULL,0,NULL,NULL,NULL,0,NULL,NULL,0,NULL,NULL,'7',NULL);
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
INSERT INTO persevere_attempts VALUES(1,1,'6f08e26b8db94341b76c359e3b101a63-1',1,1800000000000,1800000000000,'done',NULL);
INSERT INTO persevere_attempts VALUES(2,1,'6f08e26b8db94341b76c359e3b101a63-2',1,1800000000000,1800000000000,'failed','it''s "gone" 🦀');
INSERT INTO persevere_attempts VALUES(4,1,'6f08e26b8db94341b76c359e3b101a63-4',1,1800000000000,1800000000000,'done',NULL);
INSERT INTO persevere_attempts VALUES(5,1,'6f08e26b8db94341b76c359e3b101a63-5',1,1800000000000,1800000000000,'done',NULL);
INSERT INTO persevere_attempts VALUES(6,1,'6f08e26b8db94341b76c359e3b101a63-6',1,1800000000000,1800000000000,'done',NULL);
INSERT INTO persevere_attempts VALUES(7,1,'28410c89ebb24dcbb275be82f2fbb00f-7',1,1800000000000,1800000000000,'done',NULL);
INSERT INTO persevere_attempts VALUES(8,1,'28410c89ebb24dcbb275be82f2fbb00f-8',1,1800000000000,1800000000000,'done',NULL);
INSERT INTO persevere_attempts VALUES(9,1,'28410c89ebb24dcbb275be82f2fbb00f-9',1,1800000000000,1800000000000,'done',NULL);
INSERT INTO persevere_attempts VALUES(10,1,'28410c89ebb24dcbb275be82f2fbb00f-10',1,1800000000000,1800000000000,'retry','down');
INSERT INTO persevere_attempts VALUES(10,2,'27d10ba1ef984dbe8c14373dc6e37748-10',1,1800000020000,1800000020000,'retry','down');
INSERT INTO persevere_attempts VALUES(12,1,'34543799f0944fa1a3ef84c0bfe52397-12',1,1800000030000,1800000030000,'timed_out','the handler timed out after 1s');
INSERT INTO persevere_attempts VALUES(15,1,'b1ced7b4b32f4906b86dd7b48ce4f506-15',1,1800000030000,1800000030000,'cancelled','withdrawn');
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
INSERT INTO persevere_notices VALUES(4,4,'jobs',1,'done',1,1800000000000,1800000033000,NULL,NULL,7);
INSERT INTO persevere_notices VALUES(8,15,'jobs',1,'cancelled',1,1800000030000,1800000030000,NULL,'withdrawn',0);
DELETE FROM sqlite_sequence;
INSERT INTO sqlite_sequence VALUES('persevere_jobs',17);
INSERT INTO sqlite_sequence VALUES('persevere_notices',8);
CREATE INDEX persevere_jobs_due ON persevere_jobs (queue, due_at, seq) WHERE due_at IS NOT NULL;
CREATE INDEX persevere_jobs_confirm ON persevere_jobs (queue, confirm_by)
    WHERE confirm_by IS NOT NULL;
CREATE INDEX persevere_jobs_status ON persevere_jobs (status, queue, seq);
CREATE INDEX persevere_notices_due ON persevere_notices (queue, due_at, seq);
CREATE INDEX persevere_jobs_finished ON persevere_jobs (status, queue, finished_at, seq)
    WHERE finished_at IS NOT NULL;
COMMIT;
