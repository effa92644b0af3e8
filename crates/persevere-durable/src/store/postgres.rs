use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::{FutureExt, TryFutureExt};
use persevere::prelude::*;
use sqlx::postgres::{PgConnectOptions, PgPoolOptions};
use sqlx::{AssertSqlSafe, ConnectOptions, Connection, Executor, PgConnection, PgPool, Postgres};

use super::call::ServerLimits;
use super::insert::InsertLimit;
use super::pool::{ConnectionPool, PING_TIMEOUT};
use super::spare::{FRESH_FOR, PoolWithSpare};
use super::sql::{self, Arg, Dialect, Driver, Row};
use super::{Backend, Store};
use crate::error::{Error, ErrorKind, Result};

static DIALECT: Dialect = Dialect {
    name: "PostgreSQL",
    embedded: false,
    now: "COALESCE($1, floor(date_part('epoch', statement_timestamp()) * 1000)::bigint)",
    begin,
    server_now: "(date_part('epoch', clock_timestamp()) * 1000)::bigint",
    limited_insert: Some(limited_insert),
    skip_locked: "FOR UPDATE SKIP LOCKED",
    // With `IN`, the planner may expect a tenth of the table and scan all of it.
    is_picked: "seq = ANY (ARRAY (SELECT picked_seq FROM picked))",
    joins_picked: "seq = picked_seq AND seq = ANY (ARRAY (SELECT picked_seq FROM picked))",
    json_rows: "jsonb_array_elements($2::jsonb)",
    find_migrations: "SELECT 1 WHERE to_regclass('persevere_migrations') IS NOT NULL",
    // The key is "persever" in ASCII.
    lock_migration: Some("SELECT pg_advisory_xact_lock(x'7065727365766572'::bigint)"),
    migrations: &[
        include_str!("../../migrations/postgres/0001.sql"),
        include_str!("../../migrations/postgres/0002.sql"),
    ],
    is_transient,
};

/// `SET LOCAL` changes nothing for the connection's next user, also behind a pooler.
fn begin(ServerLimits { lock_wait, statement, idle }: ServerLimits) -> String {
    let [lock_wait, statement, idle] = [lock_wait, statement, idle].map(crate::time::millis);
    format!(
        "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = {lock_wait}; \
         SET LOCAL statement_timeout = {statement}; \
         SET LOCAL idle_in_transaction_session_timeout = {idle}"
    )
}

fn limited_insert(values: &str, limit: InsertLimit) -> String {
    let (limits, server_now) = match limit {
        InsertLimit::NotAfter(_) => ("NULL, $8", DIALECT.server_now),
        // A shorter `lock_timeout` of the user's own still holds.
        InsertLimit::LockWait(_) => (
            "LEAST($8, NULLIF(date_part('epoch', current_setting('lock_timeout')::interval), 0) * 1000)::bigint, NULL",
            "NULL",
        ),
    };
    format!(
        "SELECT persevere_enqueue({values}, {limits}) IS NOT NULL AS is_new, {server_now} AS server_now"
    )
}

fn is_transient(code: &str) -> bool {
    const CONNECTION: &str = "08";
    const ROLLED_BACK: &str = "40";
    const OUT_OF_RESOURCES: &str = "53";
    const SHUTDOWN_OR_CANCELLED: &str = "57";
    const SYSTEM: &str = "58";
    const READ_ONLY_AFTER_FAILOVER: &str = "25006";
    const IDLE_TOO_LONG: &str = "25P03";
    const LOCK_TIMEOUT: &str = "55P03";
    let class = code.get(..2).unwrap_or_default();
    matches!(class, CONNECTION | ROLLED_BACK | OUT_OF_RESOURCES | SHUTDOWN_OR_CANCELLED | SYSTEM)
        || matches!(code, READ_ONLY_AFTER_FAILOVER | IDLE_TOO_LONG | LOCK_TIMEOUT)
}

impl Driver for PgConnection {
    fn dialect(&self) -> &'static Dialect {
        &DIALECT
    }

    fn fetch<'a>(
        &'a mut self,
        sql: String,
        args: &'a [Arg<'a>],
    ) -> BoxFuture<'a, sqlx::Result<Vec<Row>>> {
        sql::fetch::<Postgres>(self, sql, args).boxed()
    }

    fn script(&mut self, sql: String) -> BoxFuture<'_, sqlx::Result<()>> {
        self.execute(AssertSqlSafe(sql)).map_ok(drop).boxed()
    }
}

impl Store {
    /// Keeps jobs in the PostgreSQL database behind your own pool, and migrates it.
    ///
    /// Leases are renewed through the pool, so handlers must not hold all of its connections.
    /// The time limits that the store sets on the server apply only to its own statements.
    ///
    /// # Errors
    /// As for [`open`](Self::open).
    pub async fn from_postgres_pool(pool: PgPool) -> Result<Self> {
        Self::on_postgres(pool).await
    }

    async fn on_postgres(pool: impl ConnectionPool + Clone + 'static) -> Result<Self> {
        let store = Self::new(Backend::new(&DIALECT, pool.clone(), pool));
        let encoding = store.call(|this_try| async move {
            let sql = "SELECT current_setting('server_encoding') AS encoding";
            this_try.reader().await?.fetch(sql, &[]).await?[0].text("encoding")
        });
        let encoding = encoding.await?;
        // Any other would refuse some error's text, and that attempt could never be recorded.
        if !matches!(&*encoding, "UTF8" | "SQL_ASCII") {
            return Err(Error::invalid(format!("the database's encoding is {encoding}, not UTF8")));
        }
        store.migrate().await?;
        Ok(store)
    }
}

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) async fn open_url(rest: &str) -> Result<Store> {
    let options: PgConnectOptions = format!("postgres:{rest}").parse().map_err(|error| {
        Error::caused_by(ErrorKind::Invalid, "the PostgreSQL URL is wrong", error)
    })?;
    // The pool would report a wrong address only as a timeout, and much later.
    let context = format!("cannot connect to {}:{}", options.get_host(), options.get_port());
    let probe = options.connect().and_then(Connection::close).timeout_total(CONNECT_TIMEOUT);
    probe.await.map_err(|error| match error.into_failure() {
        Ok(error) => DIALECT.error(error).context(context),
        Err(timeout) => Error::new(ErrorKind::Unavailable, format!("{context}: {timeout}")),
    })?;
    let pool = PgPoolOptions::new().acquire_timeout(CONNECT_TIMEOUT).test_before_acquire(false);
    // Only a connection that has been idle is pinged. After a restart all idle ones are stale, and
    // this discards them without a backoff for each.
    let pool = pool.before_acquire(|connection, about| {
        Box::pin(async move {
            if about.idle_for > FRESH_FOR {
                let ping = connection.ping().timeout_total(PING_TIMEOUT).await;
                ping.map_err(std::io::Error::other)?;
            }
            Ok(true)
        })
    });
    Store::on_postgres(PoolWithSpare::new(pool.connect_lazy_with(options))).await
}
