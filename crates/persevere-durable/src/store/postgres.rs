use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::{FutureExt, TryFutureExt};
use persevere::prelude::*;
use sqlx::error::DatabaseError;
use sqlx::postgres::{PgConnectOptions, PgDatabaseError, PgSeverity};
use sqlx::{AssertSqlSafe, ConnectOptions, Connection, Executor, PgConnection, PgPool, Postgres};

use super::backend::Backend;
use super::dialect::{Dialect, Fault};
use super::driver::{self, Driver, Prepare};
use super::handle::Store;
use super::limits::{InsertLimit, ServerLimits};
use super::own_pool::OwnPool;
use super::pool::ConnectionPool;
use super::row::{Arg, Row};
use super::users_pool::UsersPool;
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
    classify,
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

/// The codes are those of the appendix "PostgreSQL Error Codes" in the server's manual.
fn classify(error: &dyn DatabaseError) -> Fault {
    const CONNECTION: &str = "08";
    const ROLLED_BACK: &str = "40";
    const OUT_OF_RESOURCES: &str = "53";
    const SHUTDOWN_OR_CANCELLED: &str = "57";
    const SYSTEM: &str = "58";
    const NOT_SUPPORTED: &str = "0A000";
    const IN_TRANSACTION: &str = "25001";
    const READ_ONLY_AFTER_FAILOVER: &str = "25006";
    const IN_FAILED_TRANSACTION: &str = "25P02";
    const IDLE_TOO_LONG: &str = "25P03";
    const TRANSACTION_TIMEOUT: &str = "25P04";
    const NO_SUCH_STATEMENT: &str = "26000";
    const STATEMENT_EXISTS: &str = "42P05";
    const OBJECT_IN_USE: &str = "55006";
    const LOCK_TIMEOUT: &str = "55P03";
    const SNAPSHOT_TOO_OLD: &str = "72000";
    // Any error that has no code of its own, such as a race with a change to the catalog.
    const INTERNAL: &str = "XX000";

    let Some(error) = error.try_downcast_ref::<PgDatabaseError>() else { return Fault::Permanent };
    match (error.code().get(..2).unwrap_or_default(), error.code()) {
        (CONNECTION | ROLLED_BACK | OUT_OF_RESOURCES | SHUTDOWN_OR_CANCELLED | SYSTEM, _)
        | (_, READ_ONLY_AFTER_FAILOVER | IDLE_TOO_LONG | TRANSACTION_TIMEOUT)
        | (_, OBJECT_IN_USE | LOCK_TIMEOUT | SNAPSHOT_TOO_OLD | INTERNAL) => Fault::Transient,
        (_, NO_SUCH_STATEMENT | STATEMENT_EXISTS) => Fault::WrongSession,
        // A user's pool can lend a connection that was left in a transaction.
        (_, IN_TRANSACTION | IN_FAILED_TRANSACTION) => Fault::BadConnection,
        // A column has changed under a prepared statement, and a new connection prepares it anew.
        (_, NOT_SUPPORTED) if error.routine() == Some("RevalidateCachedQuery") => Fault::Transient,
        // The session has ended. A pooler may report a failed login this way, on a statement.
        _ if matches!(error.severity(), PgSeverity::Fatal | PgSeverity::Panic) => Fault::NoAccess,
        _ => Fault::Permanent,
    }
}

impl Driver for PgConnection {
    fn dialect(&self) -> &'static Dialect {
        &DIALECT
    }

    fn fetch<'a>(
        &'a mut self,
        sql: String,
        args: &'a [Arg<'a>],
        prepare: Prepare,
    ) -> BoxFuture<'a, sqlx::Result<Vec<Row>>> {
        Box::pin(async move {
            let prepare = match prepare {
                Prepare::OnceIfDirect if is_direct(self).await? => Prepare::Once,
                Prepare::OnceIfDirect => Prepare::EachTimeInTransaction,
                prepare => prepare,
            };
            if prepare != Prepare::EachTimeInTransaction || is_in_transaction(self).await? {
                return driver::fetch::<Postgres>(self, sql, args, prepare).await;
            }
            let mut transaction = self.begin().await?;
            let rows = driver::fetch::<Postgres>(&mut transaction, sql, args, prepare).await?;
            transaction.commit().await.map(|()| rows)
        })
    }

    fn script(&mut self, sql: String) -> BoxFuture<'_, sqlx::Result<()>> {
        self.execute(AssertSqlSafe(sql)).map_ok(drop).boxed()
    }
}

/// A connection that has named statements can keep them, so only one without any has to ask.
async fn is_direct(connection: &mut PgConnection) -> sqlx::Result<bool> {
    if connection.cached_statements_size() > 0 {
        return Ok(true);
    }
    let server = connection.fetch_one(DESCRIBE_SERVER).await?;
    Ok(!sqlx::Row::try_get::<bool, _>(&server, "behind_pooler")?)
}

/// sqlx does not know of a transaction that a plain `BEGIN` began, and we must not commit that one.
async fn is_in_transaction(connection: &mut PgConnection) -> sqlx::Result<bool> {
    if connection.is_in_transaction() {
        return Ok(true);
    }
    // The two times are the same only in a transaction's first statement.
    let sql = "SELECT 1 WHERE pg_catalog.statement_timestamp() <> pg_catalog.now()";
    Ok(!connection.fetch_all(sql).await?.is_empty())
}

/// sqlx sends `extra_float_digits` as it connects. The server has it from the client only if that
/// very connection reached it, because a pooler logs in by itself.
const DESCRIBE_SERVER: &str = "SELECT current_setting('server_encoding') AS encoding,
    source <> 'client' AS behind_pooler FROM pg_settings WHERE name = 'extra_float_digits'";

impl Store {
    /// Keeps jobs in the PostgreSQL database behind your own pool, and migrates it.
    ///
    /// Leases are renewed through the pool, so handlers must not hold all of its connections.
    /// The time limits that the store sets on the server apply only to its own statements.
    ///
    /// The store keeps a connection for up to 20 ms after it borrowed it, so that calls in a row
    /// share it. pgbouncer turns away sqlx's connections unless they have
    /// `extra_float_digits(None)` or it ignores that startup parameter. [`open`](Self::open) sees
    /// to this, but your own pool is yours to set.
    ///
    /// # Errors
    /// As for [`open`](Self::open).
    pub async fn from_postgres_pool(pool: PgPool) -> Result<Self> {
        Self::on_postgres(Arc::new(UsersPool::new(pool))).await
    }

    async fn on_postgres(pool: Arc<dyn ConnectionPool>) -> Result<Self> {
        let store = Self::new(Backend::new(&DIALECT, pool));
        let describe = store.call(|this_try| async move {
            let server = &this_try.reader().await?.fetch(DESCRIBE_SERVER, &[]).await?[0];
            Ok((server.text("encoding")?, server.flag("behind_pooler")?))
        });
        let (encoding, behind_pooler) = describe.await?;
        store.backend.behind_pooler.store(behind_pooler, Relaxed);
        // Any other would refuse some error's text, and that attempt could never be recorded.
        if !matches!(&*encoding, "UTF8" | "SQL_ASCII") {
            return Err(Error::invalid(format!("the database's encoding is {encoding}, not UTF8")));
        }
        store.migrated().await
    }
}

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

const CONNECTIONS: u32 = 10;

pub(super) async fn open_url(rest: &str) -> Result<Store> {
    let options: PgConnectOptions = format!("postgres:{rest}").parse().map_err(|error| {
        Error::caused_by(ErrorKind::Invalid, "the PostgreSQL URL is wrong", error)
    })?;
    // A call would try a wrong address again for much longer.
    let context = format!("cannot connect to {}:{}", options.get_host(), options.get_port());
    let options = probe(options).timeout_total(CONNECT_TIMEOUT).await;
    let options = options.map_err(|error| match error.into_failure() {
        Ok(error) => DIALECT.error_on_opening(error).context(context),
        Err(timeout) => Error::new(ErrorKind::Unavailable, format!("{context}: {timeout}")),
    })?;
    Store::on_postgres(OwnPool::<PgConnection>::new(options, CONNECTIONS)).await
}

/// Connects once, and gives the options with which that worked.
async fn probe(options: PgConnectOptions) -> sqlx::Result<PgConnectOptions> {
    match options.connect().and_then(Connection::close).await {
        // pgbouncer refuses this setting unless it is told to ignore it. The queue reads no floats.
        Err(sqlx::Error::Database(error)) if error.message().contains("extra_float_digits") => {
            let options = options.extra_float_digits(None);
            options.connect().and_then(Connection::close).await.map(|()| options)
        }
        result => result.map(|()| options),
    }
}
