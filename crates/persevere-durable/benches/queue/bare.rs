//! The same writes by hand, with no renewals, reconnection, tasks or rules. Two ways to write it:
//!
//! - `each`: a transaction for each job, as it is usually done. PostgreSQL gets 10 connections.
//! - `batched`: one transaction ends 10 jobs and claims the next 10, as the scheduler's does.

use std::time::{SystemTime, UNIX_EPOCH};

use futures_util::future::join_all;
use sqlx::pool::PoolOptions;
use sqlx::{Connection, Executor, PgConnection, PgPool, SqliteConnection};
use uuid::Uuid;

use crate::CONCURRENCY;

pub enum Workers {
    /// SQLite has one writer at a time, so more connections would only slow it.
    Sqlite(SqliteConnection),
    Postgres(Vec<PgConnection>, PgPool),
}

fn now() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_millis() as i64
}

/// A macro, because sqlx's bounds for "either database" are longer than the code.
macro_rules! run_due {
    ($connection:expr, $batched:expr, $begin:literal, $lock:literal, $picked:literal, $listed:literal) => {{
        let claim = concat!(
            "WITH picked AS MATERIALIZED (SELECT seq FROM persevere_jobs
                 WHERE queue = 'jobs' AND due_at <= $1 ORDER BY due_at, seq LIMIT 10 ",
            $lock,
            ") UPDATE persevere_jobs SET status = 'running', revision = revision + 1, lease = $2,
                 due_at = $1 + 60000, attempt_id = $2 || '-' || seq, attempt_started_at = $1
             WHERE ",
            $picked,
            " RETURNING seq, payload"
        );
        let add = concat!(
            "INSERT INTO persevere_attempts
             SELECT seq, attempts + 1, attempt_id, run, attempt_started_at, $3, 'done', NULL
             FROM persevere_jobs WHERE lease = CAST($2 AS TEXT) AND ",
            $listed
        );
        let end = concat!(
            "UPDATE persevere_jobs SET status = 'done', revision = revision + 1, due_at = NULL,
                 lease = NULL, attempt_id = NULL, attempt_started_at = NULL, finished_at = $3,
                 attempts = attempts + 1, first_attempt_at = attempt_started_at
             WHERE lease = CAST($2 AS TEXT) AND ",
            $listed
        );
        let (lease, mut claimed) = (Uuid::new_v4().simple().to_string(), Vec::<i64>::new());
        loop {
            let mut transaction = $connection.begin_with($begin).await.unwrap();
            let ended = claimed.split_off(if $batched { 0 } else { claimed.len().saturating_sub(1) });
            for sql in if ended.is_empty() { vec![] } else { vec![add, end] } {
                let list = serde_json::to_string(&ended).unwrap();
                transaction.execute(sqlx::query(sql).bind(list).bind(&lease).bind(now())).await.unwrap();
            }
            if claimed.is_empty() {
                let claim = sqlx::query_as::<_, (i64, String)>(claim).bind(now()).bind(&lease);
                for (seq, payload) in claim.fetch_all(&mut *transaction).await.unwrap() {
                    std::hint::black_box(serde_json::from_str::<String>(&payload).unwrap());
                    claimed.push(seq);
                }
            }
            transaction.commit().await.unwrap();
            if claimed.is_empty() {
                break;
            }
        }
    }};
}

impl Workers {
    pub async fn connect(url: &str) -> Self {
        if url.starts_with("sqlite") {
            let mut connection = SqliteConnection::connect(url).await.unwrap();
            connection.execute("PRAGMA synchronous = FULL").await.unwrap();
            return Self::Sqlite(connection);
        }
        let connections = join_all((0..CONCURRENCY).map(|_| PgConnection::connect(url))).await;
        let pool = PoolOptions::new().test_before_acquire(false).connect(url).await.unwrap();
        Self::Postgres(connections.into_iter().map(Result::unwrap).collect(), pool)
    }

    pub async fn run_due(&mut self, batched: bool) {
        match self {
            Self::Sqlite(connection) => run_due!(
                connection,
                batched,
                "BEGIN IMMEDIATE",
                "",
                "seq IN picked",
                "seq IN (SELECT value FROM json_each($1))"
            ),
            Self::Postgres(connections, _) => {
                let connections = connections.iter_mut().take(if batched { 1 } else { usize::MAX });
                let workers = connections.map(async |connection| {
                    run_due!(
                        connection,
                        batched,
                        "BEGIN",
                        "FOR UPDATE SKIP LOCKED",
                        "seq = ANY (ARRAY (SELECT seq FROM picked))",
                        "seq = ANY (translate($1, '[]', '{}')::bigint[])"
                    )
                });
                join_all(workers).await;
            }
        }
    }

    pub async fn enqueue(&mut self, payload: &str) {
        let sql = "INSERT INTO persevere_jobs (queue, id, payload, received_at, due_at)
                   VALUES ('jobs', $1, $2, $3, $3)";
        let (id, json) = (Uuid::now_v7().to_string(), serde_json::to_string(payload).unwrap());
        match self {
            Self::Sqlite(connection) => {
                let insert = sqlx::query(sql).bind(id).bind(json).bind(now());
                insert.execute(connection).await.map(drop)
            }
            // A service enqueues from many requests, and so through a pool.
            Self::Postgres(_, pool) => {
                let insert = sqlx::query(sql).bind(id).bind(json).bind(now());
                insert.execute(&*pool).await.map(drop)
            }
        }
        .unwrap()
    }
}
