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
    payload            TEXT NOT NULL,
    UNIQUE (id, queue)
) STRICT;

CREATE INDEX persevere_jobs_due ON persevere_jobs (queue, due_at, seq) WHERE due_at IS NOT NULL;
CREATE INDEX persevere_jobs_confirm ON persevere_jobs (queue, confirm_by)
    WHERE confirm_by IS NOT NULL;
CREATE INDEX persevere_jobs_status ON persevere_jobs (status, queue, seq);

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
    message     TEXT,
    UNIQUE (job, run)
) STRICT;

CREATE INDEX persevere_notices_due ON persevere_notices (queue, due_at, seq);
